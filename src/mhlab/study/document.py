"""Reads a study file and holds it to the schema."""

import re
from collections.abc import Collection
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

from jsonschema import Draft202012Validator
from ruamel.yaml import YAML, MappingNode, ScalarNode, SequenceNode
from ruamel.yaml.error import YAMLError

from mhlab.errors import InputError, suggestion
from mhlab.locations import WORKFLOW_ROOT
from mhlab.study.decoding import decode
from mhlab.study.names import spelt_as

_TYPES = {"object": "a mapping", "array": "a list", "integer": "a whole number", "string": "text"}
_TYPES |= {"number": "a number", "boolean": "true or false", "null": "empty"}
_MAX_BYTES, _MOST_LISTED = 10**7, 30
_TAG = "tag:yaml.org,2002:"
_NUMBERS = "Write a number with no thousands mark or decimal comma."
_SYNTAX = "Indent with spaces, put a space after each key's colon, and quote text that has a colon."


@cache
def _schema() -> Any:
    return YAML(typ="safe").load(WORKFLOW_ROOT / "workflow/schemas/study.schema.yaml")


def read_document(path: Path) -> dict[str, Any]:
    if not path.is_file():
        raise InputError("there is no such file.")
    if path.stat().st_size > _MAX_BYTES:
        raise InputError("it is too large to be a study file.")
    yaml = YAML(typ="safe", pure=True)  # YAML 1.2, in which 1e-2 is a number and `no` is text.
    lines: dict[tuple[Any, ...], int] = {}
    try:
        root = yaml.compose(decode(path.read_bytes()).text.replace("\xa0", " "))  # From web pages.
        if root is None:
            raise InputError("it is empty.")
        _as_typed(root, _schema(), (), lines)
        document = yaml.constructor.construct_document(root)
    except YAMLError as error:
        raise InputError(_syntax_problem(error)) from error
    except RecursionError as error:
        raise InputError("an alias (*) stands inside its own anchor (&).") from error
    problems = Draft202012Validator(_schema()).iter_errors(document)
    for problem in sorted(problems, key=lambda found: found.validator != "additionalProperties"):
        raise InputError(_schema_problem(problem, lines))
    return dict(document)


def _as_typed(node: Any, schema: Any, path: tuple[Any, ...], lines: dict[Any, int]) -> None:
    """Keeps names as typed, where YAML would make 0.1 of `0.10`, and notes each key's line."""
    if "$ref" in schema:
        schema = _schema()["$defs"][schema["$ref"].rpartition("/")[2]]
    line = lines.setdefault(path, node.start_mark.line + 1)
    if isinstance(node, SequenceNode):
        for index, item in enumerate(node.value):
            _as_typed(item, schema.get("items", schema), (*path, index), lines)
    elif isinstance(node, MappingNode):
        known = schema.get("properties", {})
        for key, value in node.value:
            if not isinstance(key, ScalarNode):
                raise InputError(f"line {line}: text that starts with {{ or [ needs quotes.")
            if key.tag == f"{_TAG}merge":
                _as_typed(value, schema, path, lines)
                continue
            key.tag, key.value = f"{_TAG}str", spelt_as(key.value, known)
            lines[*path, key.value] = key.start_mark.line + 1
            inner = known.get(key.value, schema.get("additionalProperties") or {})
            _as_typed(value, inner, (*path, key.value), lines)
    elif node.tag != f"{_TAG}null":
        kinds = schema.get("type", ())
        if "string" in kinds or "enum" in schema or node.tag == f"{_TAG}timestamp":
            choices = schema.get("enum") or schema.get("examples", ())
            node.tag, node.value = f"{_TAG}str", spelt_as(node.value, choices)
        elif "integer" in kinds and re.fullmatch(r"[1-9]\d?\d?(\.\d{3})+", node.value):
            node.tag = f"{_TAG}str"  # 20.000 may be 20 or 20,000, so the schema refuses it.
        elif "integer" in kinds and re.fullmatch(r"\d+([, ]\d{3})*", node.value):
            node.tag, node.value = f"{_TAG}int", re.sub("[, ]", "", node.value)
        elif "number" in kinds and node.tag == f"{_TAG}str":
            with suppress(ValueError):  # Such as `inf`, which YAML spells `.inf`.
                node.value, node.tag = str(float(node.value)), f"{_TAG}float"


def _syntax_problem(error: Any) -> str:
    mark = getattr(error, "problem_mark", None)
    if mark is None:
        return f"it is not a YAML file: {str(error).splitlines()[0]}."
    if "expected ':'" in error.problem or "end of stream" in error.problem:
        mark = error.context_mark or mark  # Where the key or the quote began.
    problem = error.problem.split(" with value")[0].removeprefix("but ")
    return f"line {mark.line + 1}: {problem}. {'Keep one.' if 'duplicate' in problem else _SYNTAX}"


def _schema_problem(error: Any, lines: dict[Any, int]) -> str:
    """In jsonschema's own words, unless we can give a hint."""
    path, value, rule = tuple(error.absolute_path), error.instance, error.validator_value
    place, text = f"{'.'.join(map(str, path))}: " if path else "", f"{error.message}."
    match error.validator:
        case "additionalProperties":
            key = next(key for key in value if key not in error.schema["properties"])
            path, text = (*path, key), unknown(key, error.schema["properties"], "key")
        case "enum":
            text = unknown(str(value), rule, "choice")
        case "type" | "pattern":
            kinds = " or ".join(_TYPES[kind] for kind in _TYPES if kind in error.schema["type"])
            given = "empty" if value is None else repr(value)[:60]
            text = f"must be {error.schema.get('description', kinds)}, but is {given}."
            text += (
                f" {_NUMBERS}"
                if "number" in kinds and re.fullmatch(r"empty|'[-\d., ]+'", given)
                else ""
            )
    return f"line {lines.get(path, lines[()])}: {place}{text}"


def unknown(name: str, allowed: Collection[str], kind: str) -> str:
    listed = ", ".join(list(allowed)[:_MOST_LISTED])
    return f"unknown {kind} {name!r}.{suggestion(name, allowed)} Allowed: {listed}."
