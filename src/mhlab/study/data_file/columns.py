"""From a column's text to its values, with what is doubtful about them."""

import re
from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass, field
from functools import cached_property
from itertools import compress, product
from typing import Any

import numpy as np
import pandas as pd

from mhlab.errors import suggestion
from mhlab.study.data_file.vocabulary import Vocabulary, plain_forms, plain_name
from mhlab.study.numerals import PATTERNS, is_number, is_plain, to_numbers

_MISSING = {
    "".join(letters)
    for word in ("", "na", "n/a", "nan", "null", "#n/a")
    for letters in product(*zip(word, word.upper(), strict=True))
}
_MOST_TRIALS = 8  # Each costs a call of `prepare`.
_SAMPLED_ROWS = 5_000  # Enough to tell a column of numbers from one of text.
_TRUTHS = [("true", "false"), ("wahr", "falsch"), ("vrai", "faux"), ("verdadero", "falso")]
_NEARLY_A_NUMBER = re.compile(
    r"[-+\u2212($€£¥<>]*\s?[\d.,'\s]*\d(?:[eE][-+]?\d+)?(\s?[-%)€]|\s\S{1,6})?"
)
_IDENTIFIER = re.compile(r"(?i:(^|[\W_])(id|no|code|unit|group|batch|lot|specimen)$)|[a-z]I[dD]$")


@dataclass(frozen=True)
class Doubt:
    """Cells that cannot be trusted. They matter only if the model's data depend on them."""

    reason: str
    trials: list[Any]  # The column with other values in those cells. None stands for no column.


@dataclass(frozen=True)
class Column:
    values: Any
    kind: str
    doubts: list[Doubt] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


class Text:
    """A column as typed. Each spelling is looked at once, however many rows have it."""

    def __init__(self, cells: pd.Series) -> None:
        self.lines = cells.index
        self.codes, spellings = pd.factorize(np.array(list(map(str.strip, cells.tolist())), object))
        self.spellings: list[str] = spellings.tolist()
        self.missing = np.fromiter(map(_MISSING.__contains__, self.spellings), bool)
        self.present: list[str] = spellings[~self.missing].tolist()

    @cached_property
    def readings(self) -> dict[str, Any]:
        """The numbers that the present cells stand for, under each decimal mark that fits."""
        point = to_numbers(self.present, ".")
        if point is not None and not re.search("[.,]", "".join(self.present)):
            return {".": point, ",": point}
        both = {".": point, ",": to_numbers(self.present, ",")}
        return {mark: numbers for mark, numbers in both.items() if numbers is not None}

    @cached_property
    def plain_forms(self) -> list[str]:
        return plain_forms(self.spellings)

    @cached_property
    def is_plain(self) -> bool:
        return is_plain(self.present)

    def spread(self, values: Any) -> Any:
        """From a value for each present spelling to one for each row, with NaN in the gaps."""
        full = pd.Series(values, np.flatnonzero(~self.missing)).reindex(range(len(self.missing)))
        return full.to_numpy()[self.codes]

    def doubts(self, flags: Any, problem: str, values: Any, fills: list[Any]) -> list[Doubt]:
        """One about the rows whose spellings are flagged, if there are any."""
        if not (rows := np.asarray(flags)[self.codes]).any():
            return []
        cell = self.spellings[self.codes[rows.argmax()]]
        place = f"line {self.lines[rows.argmax()]}: {repr(cell[:60]) if cell else 'the cell'}"
        return [Doubt(f"{place} {problem}", [pd.Series(values).mask(rows, fill) for fill in fills])]

    def gaps(self, values: Any, fills: list[Any]) -> list[Doubt]:
        problem = "is empty or missing. Fill it in, or remove the row."
        return self.doubts(self.missing, problem, values, fills)

    def as_typed(self) -> Any:
        return _as_labels(self, self.spellings)


def find_decimal_mark(texts: Collection[Text]) -> str | None:
    """The mark, if some columns can be read with it alone and none with the other alone."""
    marks = {mark for text in texts if len(text.readings) == 1 for mark in text.readings}
    return marks.pop() if len(marks) == 1 else None


@dataclass(frozen=True)
class Reader:
    words: Vocabulary
    separator: str | None
    stated_decimal: str | None
    found_decimal: str | None

    def read(self, name: str, text: Text, raw: bool) -> Column:
        if not text.present:
            return Column(text.spread([]).astype(float), "empty", [Doubt("has no values.", [None])])
        if raw:
            is_clear = text.readings and (text.is_plain or self.separator not in (",", None))
            column = _truths(text, _TRUTHS[:1]) or (self._numbers(text) if is_clear else None)
            return column or Column(text.as_typed(), "text")
        plain = plain_name(name)
        is_counted, is_grouped = plain in self.words.counted, plain in self.words.grouped
        if is_grouped and not is_counted and not self.words.labels.isdisjoint(text.present):
            return self._labels(name, text)
        if not text.readings:
            column = _truths(text, _TRUTHS) or self._spoilt_numbers(
                text, is_grouped and not is_counted
            )
            return column or self._labels(name, text)

        # 1.1 and 1.10 are one measurement, but two specimens.
        is_twin = pd.Series(next(iter(text.readings.values()))).duplicated(keep=False)
        twins = [] if is_counted else list(compress(text.present, is_twin.tolist()))
        if twins and (
            is_grouped or _IDENTIFIER.search(name) or any(re.match(r"0\d", t) for t in twins)
        ):
            note = f"the cells were read as labels, to keep {twins[0]!r} apart from its like."
            return Column(labels := text.as_typed(), "text", text.gaps(labels, twins[:2]), [note])
        return self._numbers(text)

    def _numbers(self, text: Text) -> Column:
        mark = self._mark(text)
        numbers = text.readings.get(mark or ".", next(iter(text.readings.values())))
        values, fills = text.spread(numbers), [numbers.min(), numbers.max()]
        kind = "whole numbers" if numbers.dtype.kind == "i" else "numbers"
        if mark in text.readings:
            return Column(values, kind, text.gaps(values, fills))
        marked = np.array([bool(re.search("[.,]", cell)) for cell in text.spellings])
        problem = (
            f"does not fit `decimal: '{mark}'`."
            if mark
            else "may have a decimal mark or a thousands mark. Say which mark is the decimal one, "
            "with `decimal: point` or `decimal: comma` in the study file."
        )
        return Column(values, kind, text.doubts(marked, problem, values, [0, fills[1] + 1]))

    def _mark(self, text: Text) -> str | None:
        """None where `1,234` or `1.234` could be either, and no other column settles it."""
        readings = text.readings
        if self.stated_decimal or len(readings) == 1 or readings["."] is readings[","]:
            return self.stated_decimal or next(iter(readings))
        if text.is_plain and self.separator != ";":
            return "." if self.separator in (",", None) else self.found_decimal or "."
        return self.found_decimal

    def _spoilt_numbers(self, text: Text, is_grouped: bool) -> Column | None:
        """Text, with a doubt, if at least half of the cells are numbers or nearly so."""
        codes = text.codes[~text.missing[text.codes]]
        sample = [text.spellings[code] for code in codes[:: 1 + len(codes) // _SAMPLED_ROWS]]
        if 2 * sum(map(bool, map(_NEARLY_A_NUMBER.fullmatch, sample))) < len(sample):
            return None
        fits = {
            m: np.array([bool(p.fullmatch(c)) for c in text.spellings]) for m, p in PATTERNS.items()
        }
        mark = self.stated_decimal or max(fits, key=lambda mark: fits[mark].sum())
        odd = ~fits[mark] & ~text.missing
        if is_grouped and all(re.search(r"\d", cell) for cell in compress(text.spellings, odd)):
            return None  # Specimens 1, 2 and 2b.
        problem = (
            "has another decimal mark than the rest of its column."
            if is_number(text.spellings[odd.argmax()])
            else "is not a number. Write numbers with no units or remarks."
        )
        numbers = np.ones(len(odd))
        if fits[mark].any():
            numbers[fits[mark]] = to_numbers(list(compress(text.spellings, fits[mark])), mark)
        values, fills = numbers[text.codes], [numbers.max(), numbers.min()]
        return Column(text.as_typed(), "text", text.doubts(odd, problem, values, fills))

    def _labels(self, name: str, text: Text) -> Column:
        labels, clashes = self._respelt(text)
        changes = [(a, b) for a, b in zip(text.spellings, labels, strict=True) if a is not b]
        notes = [f"{typed!r} was read as {label!r}." for typed, label in changes]
        for i in np.flatnonzero(
            text.missing
        ).tolist():  # If the model names it, NA is North America.
            text.missing[i] = not labels[i] or labels[i] not in self.words.labels
        for asked in sorted(self.words.compared.get(plain_name(name), set()).difference(labels)):
            notes.append(f"no cell is {asked!r}, which the model looks for.")
            for i, label in enumerate(labels[:_SAMPLED_ROWS]):
                if label not in self.words.labels and _is_near(label, asked):
                    clashes[i] = asked

        values = _as_labels(text, labels)
        usual = [labels[i] for i in np.argsort(-np.bincount(text.codes))[:3] if labels[i]]
        known = sorted(self.words.labels.intersection(labels) - {""})
        fills = list(dict.fromkeys([*clashes.values(), *known, *usual]))[:_MOST_TRIALS]
        doubts = text.gaps(values, fills)
        if clashes:
            problem = f"is nearly {clashes[min(clashes)]!r}. If they are one, use one spelling."
            doubts += text.doubts(
                np.isin(range(len(labels)), list(clashes)), problem, values, fills
            )
        return Column(values, "text", doubts, notes)

    def _respelt(self, text: Text) -> tuple[list[str], dict[int, str]]:
        """Each label as the model spells it, or else as most rows do; and those left in doubt."""
        asked, spelt = defaultdict(list), defaultdict(list)
        for word in sorted(self.words.labels):
            asked[plain_forms([word])[0]].append(word)
        forms, counts = pd.Series(text.plain_forms, dtype=object), np.bincount(text.codes)
        for i in np.flatnonzero(
            (forms.duplicated(False) | forms.isin(asked)) & (forms != "")
        ).tolist():
            spelt[text.plain_forms[i]].append(i)
        labels, clashes = list(text.spellings), {}
        for form, group in spelt.items():
            spellings = [labels[i] for i in group]
            commonest = labels[max(group, key=counts.__getitem__)]
            wanted = [w for w in asked[form] if w in spellings] or asked[form] or [commonest]
            for i in (i for i in group if labels[i] not in wanted):
                if len(wanted) == 1 and (len(group) == 1 or _are_one_word(spellings)):
                    labels[i] = wanted[0]
                else:
                    clashes[i] = wanted[0]
        return labels, clashes


def _truths(text: Text, languages: list[tuple[str, str]]) -> Column | None:
    forms = plain_forms(text.present[:_SAMPLED_ROWS])
    for true, false in languages:
        if set(forms) <= {true, false}:
            values = text.spread([form == true for form in forms])
            return Column(values, "true or false", text.gaps(values, [True, False]))
    return None


def _is_near(label: str, asked: str) -> bool:
    """`F`, `Fail`, `Failure` and `Faield` may all have been meant as `Failed`."""
    label, asked = label.casefold(), asked.casefold()
    if not label or re.search(r"\d", label + asked):  # B02 is no slip for B01.
        return False
    return asked.startswith(label) or label.startswith(asked) or bool(suggestion(label, [asked]))


def _are_one_word(spellings: list[str]) -> bool:
    """`FAILED` is `Failed`. But in `Aa` and `AA`, or `mW` and `MW`, the case is the meaning."""
    if len({re.sub(r"[\s.]", "", spelling) for spelling in spellings}) == 1:
        return not any(character.isdigit() for character in spellings[0])
    return all(
        re.search(r"[^\W\d]{3}|^(no|ok)$", s, re.IGNORECASE)
        and s in (s.lower(), s.upper(), s.title(), s.capitalize())
        for s in spellings
    )


def _as_labels(text: Text, labels: list[str]) -> Any:
    return pd.array(np.array([label or None for label in labels], object)[text.codes], dtype="str")
