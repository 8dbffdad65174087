"""mhlab's own records as bytes, and back, with no pickle.

The bytes are compressed JSON. A record is the name of one of mhlab's classes and the values of its
attributes. Reading one calls none of its methods, and can make an object of no other class.
"""

import base64
import io
import json
import sys
import zlib
from collections.abc import Callable
from functools import cached_property
from importlib import import_module
from typing import Any

import numpy as np

from mhlab.errors import InputError

_LAYERS = ("library", "analysis", "sampler", "proposals", "model")
_HOMES = tuple(f"mhlab.{layer}." for layer in _LAYERS)
_MULTIVARIATE = {"multivariate_normal": ("mean", "cov"), "multivariate_t": ("loc", "shape", "df")}


class UnsaveableError(TypeError):
    """The value holds code, or an object of the user's own."""


def encode(value: Any) -> bytes:
    parts: list[Any] = []
    places: dict[int, int] = {}
    alive = []  # So that no two of them share an id.

    def node(value: Any) -> Any:
        """JSON's own scalars stay. Any other is listed once, since two names may share an array."""
        if value is None or type(value) in (bool, int, float, str):
            return value
        if id(value) not in places:
            parts.append(_part(value, node))
            places[id(value)] = len(parts) - 1
            alive.append(value)
        return [places[id(value)]]

    node([value])
    return zlib.compress(json.dumps(parts).encode(), level=1)


def _part(value: Any, node: Any) -> dict[str, Any]:
    kind = type(value)
    if kind in (list, tuple):
        return {kind.__name__: list(map(node, value))}
    if kind is dict:
        return {"dict": [[node(key), node(item)] for key, item in value.items()]}
    if kind is range:
        return {"range": [value.start, value.stop, value.step]}
    if isinstance(value, np.ndarray | np.generic) and not value.dtype.hasobject:
        buffer = io.BytesIO()
        np.save(buffer, value, allow_pickle=False)
        text = base64.b64encode(buffer.getvalue()).decode()
        return {"array" if isinstance(value, np.ndarray) else "scalar": text}
    if kind.__module__.startswith(_HOMES):
        content = tuple(value) if isinstance(value, tuple) else _attributes(value)
        return {"record": [kind.__module__, kind.__name__, node(content)]}
    name = kind.__name__.removesuffix("_frozen")
    if name in _MULTIVARIATE:
        return {"scipy": [name, node([getattr(value, k) for k in _MULTIVARIATE[name]]), node({})]}
    name = getattr(getattr(value, "dist", None), "name", "")
    if name and type(value.dist) is type(getattr(sys.modules.get("scipy.stats"), name, None)):
        return {"scipy": [name, node(value.args), node(value.kwds)]}
    raise UnsaveableError(f"a {kind.__name__} cannot be saved")


def _attributes(record: Any) -> dict[str, Any]:
    """Without what it can work out again."""
    return {
        name: value
        for name, value in vars(record).items()
        if not isinstance(getattr(type(record), name, None), cached_property)
    }


def _own_class(module: str, name: str) -> type:
    kind = getattr(import_module(module), name) if module.startswith(_HOMES) else None
    if isinstance(kind, type) and kind.__module__ == module:
        return kind
    raise ValueError(f"mhlab does not write a {module}.{name}")


def decode(content: bytes, find_class: Callable[[str, str], type] = _own_class) -> Any:
    made: list[Any] = []

    def value(node: Any) -> Any:
        return made[node[0]] if isinstance(node, list) else node

    try:
        for part in json.loads(zlib.decompress(content)):
            made.append(_made(part, value, find_class))
    except (zlib.error, ValueError, LookupError, AttributeError, ImportError, TypeError) as error:
        raise InputError(f"the file is damaged: {error}") from error
    return made[-1][0]


def _made(part: dict[str, Any], value: Any, find_class: Callable[[str, str], type]) -> Any:
    match part:
        case {"list": items}:
            return list(map(value, items))
        case {"tuple": items}:
            return tuple(map(value, items))
        case {"dict": pairs}:
            return {value(key): value(item) for key, item in pairs}
        case {"range": ends}:
            return range(*ends)
        case {"array": text} | {"scalar": text}:
            array = np.load(io.BytesIO(base64.b64decode(text)), allow_pickle=False)
            return array if "array" in part else array[()]
        case {"record": [module, name, content]}:
            kind: Any = find_class(module, name)
            if issubclass(kind, tuple):
                return tuple.__new__(kind, value(content))
            record = object.__new__(kind)
            vars(record).update(value(content))
            return record
        case {"scipy": [name, arguments, keywords]}:
            from scipy import stats

            family = getattr(stats, name)
            if name in _MULTIVARIATE or isinstance(family, stats.rv_continuous):
                return family(*value(arguments), **value(keywords))
    raise ValueError(f"mhlab does not write {str(part)[:80]}")
