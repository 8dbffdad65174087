"""Reads a study file and holds it to the schema."""

import re
from functools import cache
from pathlib import Path
from typing import Any

from jsonschema import Draft202012Validator
from ruamel.yaml import YAML
from ruamel.yaml.constructor import ConstructorError, SafeConstructor
from ruamel.yaml.error import YAMLError

from mhlab.errors import InputError, suggestion
from mhlab.locations import WORKFLOW_ROOT

_TYPES = {
    "object": "a mapping of keys to values",
    "array": "a list",
    "integer": "a whole number",
    "number": "a number",
    "string": "text",
    "boolean": "true or false",
    "null": "empty",
}
_MAX_BYTES = 10**7


class _Constructor(SafeConstructor):
    def construct_mapping(self, node: Any, deep: bool = False) -> Any:
        for key, value in node.value:
            if not str(key.tag).endswith(":merge"):
                key.tag = "tag:yaml.org,2002:str"  # A start named 0.10 or `true` stays as typed.
            if key.value in ("steps", "burn_in", "seeds") and re.fullmatch(
                r"\d+\.\d{3}", str(value.value)
            ):
                problem = f"{key.value}: {value.value} is ambiguous. Write it with no separator"
                raise ConstructorError(None, None, problem, value.start_mark)
        return super().construct_mapping(node, deep)


def _parse(path: Path) -> Any:
    yaml = YAML(typ="safe", pure=True)  # YAML 1.2, in which 1e-2 is a number and `no` is text.
    yaml.Constructor = _Constructor
    return yaml.load(path)


@cache
def _validator() -> Any:
    return Draft202012Validator(_parse(WORKFLOW_ROOT / "workflow/schemas/study.schema.yaml"))


def read_document(path: Path) -> dict[str, Any]:
    if not path.is_file():
        raise InputError("there is no such file.")
    if path.stat().st_size > _MAX_BYTES:
        raise InputError("it is too large to be a study file.")
    try:
        document = _parse(path)
    except YAMLError as error:
        raise InputError(_syntax_problem(error)) from error
    problems = sorted(
        _validator().iter_errors(document), key=lambda e: e.validator != "additionalProperties"
    )
    if problems:
        raise InputError(_schema_problem(problems[0]))
    return dict(document)


def _syntax_problem(error: Any) -> str:
    mark = getattr(error, "problem_mark", None)
    if mark is None:
        return f"it is not UTF-8 text ({error.reason}). Save it as UTF-8."
    hint = " Indent with spaces, not tabs." if "'\\t'" in error.problem else ""
    return f"line {mark.line + 1}: {error.problem.split(' with value')[0]}.{hint}"


def _schema_problem(error: Any) -> str:
    place = ".".join(map(str, error.absolute_path))
    value, rule = error.instance, error.validator_value
    match error.validator:
        case "additionalProperties":
            allowed = list(error.schema["properties"])
            key = next(key for key in value if key not in allowed)
            text = f"unknown key {key!r}.{suggestion(key, allowed)} Allowed: {', '.join(allowed)}."
        case "enum":
            text = (
                f"{value!r} is not allowed.{suggestion(str(value), rule)} Allowed: "
                f"{', '.join(rule)}."
            )
        case "type":
            kinds = " or ".join(
                _TYPES[kind] for kind in ([rule] if isinstance(rule, str) else rule)
            )
            text = f"must be {kinds}, but is {'empty' if value is None else repr(value)[:60]}."
        case "required":
            text = f"the key {next(key for key in rule if key not in value)!r} is missing."
        case _:
            text = f"{error.message}."
    return f"{place}: {text}" if place else text
