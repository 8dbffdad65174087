"""Reads a study file and holds it to the schema."""

import re
from functools import cache
from pathlib import Path
from typing import Any

from jsonschema import Draft202012Validator
from ruamel.yaml import YAML, MappingNode, ScalarNode, SequenceNode
from ruamel.yaml.error import YAMLError

from mhlab.errors import InputError, suggestion
from mhlab.locations import WORKFLOW_ROOT
from mhlab.study.decoding import decode
from mhlab.study.numerals import PATTERNS, tidy, to_numbers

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
_TAG = "tag:yaml.org,2002:"
# The parser's words, and what they usually come from.
_HINTS = {
    r"'\\t'": "Indent with spaces, not tabs.",
    "mapping values are not allowed": (
        "Text with a colon in it needs quotes. If there is none, check the indentation, "
        "and that a space follows the colon on the line above."
    ),
    "another document": "A study file has no --- line after its first key.",
    "end of stream": "A quote is never closed.",
    "escape": "Write a path with / or in 'single quotes'.",
    "'`'": "Remove the code fence.",
    "could not find expected ':'": "Each key needs a plain colon, and a space after it.",
    "cannot start any token|undefined alias|expected <block end>|determine a constructor": (
        "Check the indentation, and put text that starts with a symbol in quotes."
    ),
}


def _yaml() -> YAML:
    return YAML(typ="safe", pure=True)  # YAML 1.2, in which 1e-2 is a number and `no` is text.


@cache
def _schema() -> Any:
    return _yaml().load(WORKFLOW_ROOT / "workflow/schemas/study.schema.yaml")


def read_document(path: Path) -> dict[str, Any]:
    if not path.is_file():
        raise InputError("there is no such file.")
    if path.stat().st_size > _MAX_BYTES:
        raise InputError("it is too large to be a study file.")
    # Text copied from a web page has no-break spaces in its indentation and after its colons.
    text = re.sub(
        r"(?m)(^|[:,-])[ \xa0]+",
        lambda m: m[0].replace("\xa0", " "),
        decode(path.read_bytes()).text,
    )
    yaml = _yaml()
    try:
        if (root := yaml.compose(text)) is None:
            raise InputError("it is empty.")
        _as_meant(root, _schema(), "", set())
        document = yaml.constructor.construct_document(root)
    except YAMLError as error:
        raise InputError(_syntax_problem(error)) from error
    problems = sorted(
        Draft202012Validator(_schema()).iter_errors(document),
        key=lambda problem: problem.validator != "additionalProperties",
    )
    if problems:
        raise InputError(_schema_problem(problems[0]))
    return dict(document)


def _as_meant(node: Any, schema: Any, key: str, seen: set[int]) -> None:
    """Give each value the type that the schema expects: `title: 2024` is text, `upper: inf` not."""
    if id(node) in seen:
        return
    seen.add(id(node))
    if "$ref" in (schema := schema or {}):
        schema = _schema()["$defs"][schema["$ref"].rpartition("/")[2]]
    if isinstance(node, ScalarNode):
        _type_scalar(node, schema, key)
    elif isinstance(node, SequenceNode):
        for item in node.value:
            _as_meant(item, schema if key == "<<" else schema.get("items"), key, seen)
    elif isinstance(node, MappingNode):
        _check_keys(node)
        known = schema.get("properties", {})
        for name, value in node.value:
            if name.tag == f"{_TAG}merge":
                _as_meant(value, schema, "<<", seen)
            else:
                name.tag, name.value = f"{_TAG}str", _spelt_as(name.value, known)
                inner = known.get(name.value, schema.get("additionalProperties"))
                _as_meant(value, inner, name.value, seen)


def _check_keys(mapping: MappingNode) -> None:
    before = None
    for name, value in mapping.value:
        if not isinstance(name, ScalarNode):
            raise _at(name, "a key must be a name. Text that starts with { or [ needs quotes.")
        if isinstance(value, ScalarNode) and value.value == "" and mapping.flow_style:
            if (
                before
                and before.end_mark.index + 1 == name.start_mark.index
                and name.value[:1].isdigit()
            ):
                raise _at(
                    name,
                    f"in braces, the comma of {before.value},{name.value} starts a new entry. "
                    "Write numbers with a decimal point and no thousands mark.",
                )
            if ":" in tidy(name.value):
                raise _at(name, f"{name.value} needs a plain colon, and a space after it.")
        before = value


def _type_scalar(node: ScalarNode, schema: Any, key: str) -> None:
    kinds, text = _kinds(schema), tidy(node.value.strip())
    if node.tag == f"{_TAG}null" or not str(node.tag).startswith(_TAG):
        return
    if "enum" in schema:
        node.tag, node.value = f"{_TAG}str", _spelt_as(text, schema["enum"])
    elif "boolean" in kinds and text.lower() in ("true", "false", "yes", "no", "on", "off"):
        node.tag, node.value = f"{_TAG}bool", text
    elif "string" in kinds or node.tag == f"{_TAG}timestamp":
        node.tag = f"{_TAG}str"
    elif "integer" in kinds and re.fullmatch(r"\d+\.\d{3}", text):
        raise _at(node, f"{key}: {text} is ambiguous. Write it with no separator.")
    elif {"integer", "number"} & set(kinds) and node.tag == f"{_TAG}str":
        # A count has no decimals, so the comma of 20,000 steps can only mark thousands.
        is_either = "," in text and PATTERNS[","].fullmatch(text)
        numbers = to_numbers([text.replace("∞", "inf")], ".")
        if is_either and (numbers is None or "integer" not in kinds):
            raise _at(node, f"{key}: write {text} with a decimal point and no thousands mark.")
        if numbers is not None:
            node.tag = _TAG + ("int" if numbers.dtype.kind == "i" else "float")
            node.value = str(numbers[0])


def _kinds(schema: Any) -> list[str]:
    kinds = schema.get("type", [])
    return [kinds] if isinstance(kinds, str) else kinds


def _spelt_as(word: str, allowed: Any) -> str:
    """`Random Walk` and `RandomWalk` are `random_walk`."""
    plain = {name.replace("_", "").lower(): name for name in allowed}
    return plain.get(re.sub("[-_ ]", "", word).lower(), word)


def _at(node: Any, problem: str) -> InputError:
    return InputError(f"line {node.start_mark.line + 1}: {problem}")


def _syntax_problem(error: Any) -> str:
    mark = getattr(error, "problem_mark", None)
    if mark is None:
        return f"it is not a YAML file: {str(error).splitlines()[0]}."
    if "expected ':'" in error.problem or "end of stream" in error.problem:
        mark = error.context_mark or mark  # Where the key or the quote began.
    hint = next((hint for sign, hint in _HINTS.items() if re.search(sign, error.problem)), "")
    problem = error.problem.split(" with value")[0].removeprefix("but ")
    return f"line {mark.line + 1}: {problem}. {hint}".strip()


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
            kinds = " or ".join(_TYPES[kind] for kind in _kinds(error.schema))
            text = f"must be {kinds}, but is {'empty' if value is None else repr(value)[:60]}."
        case "required":
            text = f"the key {next(key for key in rule if key not in value)!r} is missing."
        case _:
            text = f"{error.message}."
    return f"{place}: {text}" if place else text
