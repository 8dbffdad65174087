import numpy as np
import pandas as pd
import pytest

from mhlab.reports.tables.formats import Column, rounded, to_csv, to_latex, to_markdown

TABLE = pd.DataFrame(
    {"name": ["=1+1", "a|<b>_*", "-1", "rw_0.01"], "value": [1 / 3, -1e-7, 12345.678, None]}
)


def test_csv_has_six_digits_and_no_formulas():
    assert to_csv(TABLE).split() == [
        "name,value",
        "'=1+1,0.333333",
        "a|<b>_*,-1e-07",
        "-1,12345.7",
        "rw_0.01,",
    ]


def test_csv_keeps_the_digits_of_a_julian_date():
    posterior = pd.DataFrame({"mean": [2459412.34372, 1 / 3], "sd": [0.004, 0.1]})
    assert to_csv(posterior).split()[1:] == ["2459412.3437,0.004", "0.333333,0.1"]
    curve = pd.DataFrame({"x": 2459412 + np.arange(3) / 100})
    assert to_csv(curve).split()[1:] == ["2459412", "2459412.01", "2459412.02"]


def test_markup_in_a_name_stays_text():
    assert r"| a\|\<b\>\_\* | -1e-07 |" in to_markdown(TABLE)
    assert "| rw_0.01 |  |" in to_markdown(TABLE)
    assert r"a\textbar{}\ensuremath{<}b\ensuremath{>}\_* " in to_latex(TABLE)
    latex = to_latex(pd.DataFrame({"a_b": ["[1]", "*", r"\input{x} 5% $&#"]}))
    rows = [row.removesuffix(r"\\").strip() for row in latex.splitlines()[2:7]]
    escaped = r"\textbackslash{}input\{x\} 5\% \$\&\#"
    assert rows == [r"a\_b", r"\midrule", "{}[1]", "{}*", escaped]


def test_a_narrow_posterior_keeps_the_digits_that_matter():
    assert "1,000,000.12" in to_markdown(pd.DataFrame({"mean": [1_000_000.123], "sd": [0.01]}))


def test_columns_get_headings_formats_errors_and_labels():
    table = pd.DataFrame({"v": ["a_*"], "rate": [0.234], "iat": [12.345], "mcse": [0.21], "n": [1]})
    columns = {
        "v": "Proposal",
        "rate": Column("Accepted", ".0%"),
        "iat": Column(r"$\tau$", error="mcse"),
        "n": Column("Start", labels={1: "far"}),
    }
    assert to_markdown(table, columns).splitlines() == [
        r"| Proposal | Accepted | $\tau$ | Start |",
        "| --- | --: | --: | --- |",
        r"| a\_\* | 23% | 12.35 ± 0.21 | far |",
    ]


@pytest.mark.parametrize(
    ("value", "scale", "shown"),
    [
        (27.04, 6.3, "27.0"),
        (11_792.3, 4_000, "11,800"),
        (-0.001, 1, "0.0"),
        (5.9722e24, 6e20, "5.97220e+24"),
        (1.234e-9, 3e-10, "1.23e-09"),
        (3.0, 0, "3"),
    ],
)
def test_a_value_is_rounded_to_its_uncertainty(value, scale, shown):
    assert rounded(value, scale) == shown
