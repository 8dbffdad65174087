"""Work files. Each is a NumPy .npz archive of arrays, and one JSON text that says how they nest."""

import json
import pickle
from dataclasses import fields, is_dataclass
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from mhlab.files import replacing
from mhlab.study.spec import slug

_INDEX = "index.json"
_OUR_PACKAGES = ("mhlab.", "papers.")


def store(value: Any, path: str | Path) -> None:
    """Any nest of records, dicts, lists, tuples, arrays, tables, text and numbers."""
    arrays: dict[str, Any] = {}
    index = json.dumps(_encode(value, "value", arrays))
    arrays[_INDEX] = np.array(index.encode())
    with replacing(path) as partial, partial.open("wb") as file:
        np.savez(file, **arrays)


def load(path: str | Path) -> Any:
    with np.load(path) as arrays:
        return _decode(json.loads(arrays[_INDEX].item()), arrays)


def _encode(value: Any, name: str, arrays: dict[str, Any]) -> Any:
    """JSON's own types stay as they are. Any other becomes {kind: content}."""

    def nested(part: Any, key: Any = name) -> Any:
        return _encode(part, str(key), arrays)

    def added(array: Any) -> str:
        key = slug(name) if slug(name) not in {*arrays, _INDEX, "file", "allow_pickle"} else None
        arrays[key := key or f"{slug(name)}~{len(arrays)}"] = array
        return key

    kind = type(value)
    if value is None or kind in (bool, int, float, str):
        return value
    if kind is list:
        return list(map(nested, value))
    if kind is tuple:
        return {"tuple": list(map(nested, value))}
    if kind is dict:
        return {"dict": [[nested(key), nested(part, key)] for key, part in value.items()]}
    if isinstance(value, Path):
        return {"path": str(value)}
    if value is pd.NA:
        return {"missing": None}
    if isinstance(value, np.generic):
        return {"scalar": added(value)}
    if kind in (np.ndarray, np.memmap):
        if value.dtype == object:
            return {"objects": [nested(list(value.ravel())), value.shape]}
        return {"array": added(value)}
    if isinstance(value, pd.api.extensions.ExtensionArray):
        return {"column": [nested(value.tolist()), str(value.dtype)]}
    if isinstance(value, pd.MultiIndex):
        return {"levels": [nested(value.get_level_values(i)) for i in range(value.nlevels)]}
    if isinstance(value, pd.Index):
        return {"index": [nested(_values(value)), nested(value.name)]}
    if isinstance(value, pd.Series):
        return {"series": [nested(_values(value)), nested(_row_labels(value)), nested(value.name)]}
    if isinstance(value, pd.DataFrame):
        # The numbers become one structured array, which is quicker to read than one for each.
        columns = {key: _values(column) for key, column in value.items()}
        numbers = {k: v for k, v in columns.items() if isinstance(k, str) and k and _is_plain(v)}
        block = np.empty(len(value), [(key, column.dtype) for key, column in numbers.items()])
        for key, column in numbers.items():
            block[key] = column
        others = {key: None if key in numbers else column for key, column in columns.items()}
        return {"table": [nested(block), nested(others), nested(_row_labels(value))]}
    if kind.__module__.startswith(_OUR_PACKAGES) and (names := _field_names(value)) is not None:
        parts = {key: nested(getattr(value, key), key) for key in names}
        return {"record": [kind.__module__, kind.__qualname__, parts]}
    # What is left is a user's own object, such as a sparse matrix that `prepare` returned.
    return {"pickle": added(np.frombuffer(pickle.dumps(value), np.uint8))}


def _field_names(record: Any) -> Any:
    if is_dataclass(record):
        return [field.name for field in fields(record) if field.init]
    return getattr(record, "_fields", None)


def _values(column: Any) -> Any:
    return column.to_numpy() if isinstance(column.dtype, np.dtype) else column.array


def _is_plain(values: Any) -> bool:
    return isinstance(values, np.ndarray) and values.dtype != object


def _row_labels(table: Any) -> Any:
    counted = table.index.name is None and table.index.equals(pd.RangeIndex(len(table)))
    return None if counted else table.index


def _decode(node: Any, arrays: Any) -> Any:
    def nested(part: Any) -> Any:
        return _decode(part, arrays)

    match node:
        case list():
            return list(map(nested, node))
        case {"tuple": parts}:
            return tuple(nested(parts))
        case {"dict": pairs}:
            return dict(nested(pairs))
        case {"path": text}:
            return Path(text)
        case {"missing": _}:
            return pd.NA
        case {"scalar": key}:
            return arrays[key][()]
        case {"array": key}:
            return arrays[key]
        case {"objects": [parts, shape]}:
            return np.fromiter(nested(parts), object, len(parts)).reshape(shape)
        case {"column": [values, dtype]}:
            return pd.array(nested(values), dtype)
        case {"levels": levels}:
            return pd.MultiIndex.from_arrays(nested(levels))
        case {"index": parts}:
            values, name = nested(parts)
            return pd.Index(values, values.dtype, name=name)
        case {"series": parts}:
            values, index, name = nested(parts)
            return pd.Series(values, index, values.dtype, name)
        case {"table": parts}:
            block, others, index = nested(parts)
            columns = {key: block[key] if part is None else part for key, part in others.items()}
            texts = {
                k: pd.Series(v, index, object) for k, v in columns.items() if v.dtype == object
            }
            return pd.DataFrame(columns | texts, index)  # Else pandas would guess their type.
        case {"record": [module, name, parts]}:
            return getattr(import_module(module), name)(**{k: nested(v) for k, v in parts.items()})
        case {"pickle": key}:
            return pickle.loads(arrays[key].tobytes())
    return node
