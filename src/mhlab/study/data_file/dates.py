"""Dates as people write them."""

import re

import pandas as pd

from mhlab.errors import InputError

_NUMERIC = r"(?<![-./:\d])(?P<first>\d\d?)[-./ ]+(?P<second>\d\d?)[-./ ]+(\d\d|\d{4})(?![:\d])"
_ISO = r"\d{4}-\d\d-\d\d"
ZONE = r".*:\d\d(?:\.\d+)? ?(?:Z|UTC|[-+]\d)"
_HAS_A_YEAR = r".*(?:\d{4}|\d[-./]\d\d?[-./]\d|\d\W?[A-Za-z]{3,}\W\d)"
_SERIAL = r"\d{5}(?:[.,]\d*)?"  # A spreadsheet's count of days, from 1927 on.
_MONTHS = 12
MONTH = r"(0?[1-9]|1[0-2])\.((?:19|20)\d\d)"


def to_dates(cells: pd.Series, form: str = "mixed", day_first: bool = False) -> pd.Series:
    """NaT where a cell is no date. A time with a zone is given in UTC."""
    cells = cells.astype("str")
    if cells.str.match(_ISO).all() and not form.startswith("%Y"):  # As a workbook's dates are.
        form = "mixed"
    if form == "mixed":
        if cells.str.fullmatch(_SERIAL).all():
            days = pd.to_timedelta(cells.str.replace(",", ".").astype(float), "D")
            return pd.Timestamp("1899-12-30") + days.dt.round("s")
        cells = cells.str.replace(f"^{MONTH}$", r"\2-\1", regex=True)
        cells = cells.where(cells.str.match(_HAS_A_YEAR))  # Else pandas fills in today's.
        if day_first:  # pandas's own `dayfirst` would swap those in 2020-01-05 too.
            cells = cells.str.replace(_NUMERIC, r"\2/\1/\3", regex=True)
    try:
        return pd.to_datetime(cells, errors="coerce", format=form, utc=True).dt.tz_localize(None)
    except (ValueError, re.error) as error:
        raise InputError(f"`date {form}` is no format: {error}.") from error


def day_and_month(cells: pd.Series) -> tuple[bool, pd.Series]:
    """Whether the day comes first, and which cells could be read in another order."""
    parts = cells.astype("str").str.extract(_NUMERIC)[["first", "second"]].astype(float)
    day_first, month_first = (parts > _MONTHS).any()
    has_short_year = cells.astype("str").str.match(r"\d\d[-/]\d\d[-/]\d\d(?!\d)")
    is_open = parts["first"].notna() & (parts["first"] != parts["second"])
    return bool(day_first), is_open & ((day_first == month_first) | has_short_year)
