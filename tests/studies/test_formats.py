import pandas as pd

from mhlab.reports.tables.formats import to_csv, to_latex, to_markdown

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


def test_markup_in_a_name_stays_text():
    assert r"| a\|\<b\>\_\* | -1e-07 |" in to_markdown(TABLE)
    assert "| rw_0.01 |  |" in to_markdown(TABLE)
    assert r"a\textbar{}\textless{}b\textgreater{}\_* & -1e-07" in to_latex(TABLE)


def test_a_narrow_posterior_keeps_the_digits_that_matter():
    assert "1,000,000.12" in to_markdown(pd.DataFrame({"mean": [1_000_000.123], "sd": [0.01]}))
