"""A data file as people save it gives the clean result, or an error that names the line."""

import datetime
import io

import numpy as np
import openpyxl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mhlab import limits
from mhlab.errors import InputError
from mhlab.model.data import as_data
from mhlab.study.dataset import load_dataset
from mhlab.study.decoding import decode
from mhlab.study.loading import load_study
from mhlab.study.reading import Reading

CLEAN = "hours,status,note\n1.5,Failed,a\n20,Running,b\n1234.25,Failed,c\n"
ROWS = [["hours", "status", "note"], [1.5, "Failed", "a"], [20, "Running"], [1234.25, "Failed", 3]]
EUROPEAN = CLEAN.replace(",", ";").replace(".", ",")
RESULT = ([1.5, 20, 1234.25], [True, False, True])
MODELS = {
    "columns": """
        def use(data):
            return data.hours, data.status == "Failed"
    """,
    "prepare": """
        def prepare(table):
            return {"hours": table["hours"] * 1.0, "failed": table.status == "Failed"}

        def use(data):
            return data.hours, data.failed
    """,
}


def workbook(merged=None, hidden=(), **sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        sheet.sheet_state = "hidden" if name in hidden else "visible"
        for row in rows:
            sheet.append(row)
        if merged:
            sheet.merge_cells(merged)
    book.save(content := io.BytesIO())
    return content.getvalue()


@pytest.fixture
def load(write, tmp_path):
    def load_file(content, model="", settings="", parameters="[a]"):
        (tmp_path / "data.csv").write_bytes(content.encode() if type(content) is str else content)
        write("model.py", model)
        study = f"model: model.py\ndata: data.csv\nparameters: {parameters}\n{settings}"
        return load_dataset(load_study(write("study.yaml", study)).variants["auto"].data)

    return load_file


@pytest.fixture
def column(load):
    def read_column(content, name="y", model="", **options):
        return as_data(load(content, model, **options).columns)[name].tolist()

    return read_column


@pytest.fixture(params=MODELS)
def read(request, load, tmp_path):
    def read_as_the_model_does(content, settings=""):
        data = as_data(load(content, MODELS[request.param], settings).columns)
        exec((tmp_path / "model.py").read_text(), model := {})
        return tuple(values.tolist() for values in model["use"](data))

    return read_as_the_model_does


ORDINARY = {
    "clean": CLEAN,
    "mark": "\ufeff" + CLEAN,
    "windows": CLEAN.replace("\n", "\r\n"),
    "old mac": CLEAN.replace("\n", "\r"),
    "empty rows": "\n" + CLEAN.replace("\n", "\n\n  \n") + ",,\n",
    "spaces": CLEAN.replace(",", " , "),
    "empty columns": CLEAN.replace("\n", ",,\n"),
    "quotes": CLEAN.replace("Failed", '"Failed"').replace("20", '"2e1"'),
    "odd notes": CLEAN.replace(",a", ",").replace(",b", ',"1,5; x"').replace(",c", ',5" worn'),
    "note on two lines": CLEAN.replace(",b", ',"worn,\nthen replaced, at 3, by Li"'),
    "note amid numbers": 'status,hours,note,a,b\nFailed,1.5,"worn, then\nreplaced",5,6\n'
    + "Running,20,x,5,6\nFailed,1234.25,y,5,6\n",
    "row numbers": ",hours,status\n0,1.5,Failed\n1,20,Running\n2,1234.25,Failed",
    "numbered by #": "#,hours,status\n1,1.5,Failed\n2,20,Running\n3,1234.25,Failed",
    "numpy's header": "# " + CLEAN,
    "semicolons": CLEAN.replace(",", ";"),
    "decimal commas": EUROPEAN,
    "thousands points": EUROPEAN.replace("1234", "1.234"),
    "thousands spaces": EUROPEAN.replace("1234", "1\xa0234"),
    "thousands commas": CLEAN.replace("1234.25", '"1,234.25"'),
    "swiss": CLEAN.replace("1234", "1'234"),
    "quoted decimal commas": CLEAN.replace("1.5", '"1,5"').replace("1234.25", '"1234,25"'),
    "wide digits": CLEAN.replace("20", "\uff12\uff10"),
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "aligned": CLEAN.replace(",", "   "),
    "sep line": "sep=;\n" + EUROPEAN,
    "title": "Bearing tests\n\n" + CLEAN,
    "padded title": "Bearing tests,,\n,,\n" + CLEAN,
    "title with commas": "Bearings, pumps, fans\nLi, 2024\n" + EUROPEAN,
    "comments": "# hours, status, note\n# Source: lab; rig 2\n" + CLEAN,
    "settings above": "Operator,Li\nRig,2\n" + CLEAN,
    "groups above": "Life,Details,\n" + CLEAN,
    "names' case": CLEAN.replace("hours,status", "Hours,STATUS"),
    "one label's case": CLEAN.replace("5,Failed,c", "5,FAILED,c"),
    "every label's case": CLEAN.upper(),
    "the result's own name": CLEAN.replace("Failed", "failed"),
    "full stop": CLEAN.replace("Failed,c", "Failed.,c"),
    "short rows": CLEAN.replace(",a", "").replace(",c", ""),
    "cp1252": CLEAN.replace(",a", ",µm défaut").encode("cp1252"),
    "gbk": ("轴承寿命试验\n" + CLEAN).encode("gbk"),
    "utf-16": CLEAN.replace(",", "\t").encode("utf-16"),
    "workbook": workbook(data=ROWS),
    "notes first": workbook(notes=[["Read me"], ["From the lab"]], data=ROWS),
    "hidden copy": workbook(data=ROWS, old=ROWS[:2], hidden=["old"]),
    "margins": workbook(data=[["Tests"], [], *([None, *row] for row in ROWS), [*[None] * 5, "Li"]]),
}


@pytest.mark.parametrize("form", ORDINARY)
def test_an_ordinary_file_gives_the_clean_result(read, form):
    assert read(ORDINARY[form]) == RESULT


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (CLEAN.replace("1.5", '"1,5"'), "'hours', line 2: '1,5' has another decimal mark"),
        (CLEAN.replace("1.5", "1,5"), "line 2 has more cells.*decimal comma"),
        (CLEAN.replace("20", "about 20"), "line 3: 'about 20' is not a number"),
        (CLEAN.replace("20", "2_0"), "line 3: '2_0' is not a number"),
        (CLEAN.replace("20", "10²"), "line 3: '10²' is not a number"),
        (CLEAN.replace("5,", "5 h,"), "line 2: '1.5 h' is not a number"),
        (CLEAN.replace("20,", ","), "'hours', line 3: the cell is empty"),
        ("\n" + CLEAN.replace(",a", ',"a\nb"').replace("20,", "NA,"), "line 5: 'NA' is empty"),
        (CLEAN.replace("25,Failed", "25,"), "'status', line 4: the cell is empty"),
        (CLEAN.replace("Failed", "").replace("Running", ""), "'status', has no values"),
        (CLEAN.replace("note", "hours"), "two columns are named 'hours'"),
        (CLEAN + "Source: the lab\n", "line 5"),
        (CLEAN + CLEAN, "line 5: 'hours' is not a number"),
        ("hours;status\n1,234;Failed\n20;Running", "line 2: '1,234' may have.*decimal: comma"),
        ("hours;status\n20;Failed\n1.234;Running", "line 3: '1.234' may have"),
        (CLEAN.replace(",b", ',"worn'), "line 3 opens a quote.*never closed"),
        (CLEAN.replace(",a", ',"worn').replace(",c", ',5"'), "line 2 opens a quote.*line 4"),
        (CLEAN.replace(",b", ',"').replace(",c", ',"'), "line 3 opens a quote.*ditto"),
        (CLEAN.replace("Failed", "Failure"), "line 2: 'Failure' is nearly 'Failed'"),
        (CLEAN.replace("Failed", "F"), "line 2: 'F' is nearly 'Failed'"),
        ('hours,status,a,b\n1,"Failed\n2"\n3,Failed,a,b', "line 2 opens a quote"),
        ("1,2.5\n3,4.5\n", "must hold the column names"),
        ("", "needs a header row"),
        ("hours,status\n", "needs a header row"),
        (b"PK\x03\x04 cut short", "cannot be opened as a workbook"),
        (workbook(a=ROWS, b=ROWS), "which of its sheets.*'a', 'b'"),
        (workbook(a=[[], *ROWS[:2], ["#DIV/0!", "Failed"]]), "line 4: '#DIV/0!' is not a number"),
        (workbook(a=[]), "needs a header row"),
    ],
    ids=lambda value: "" if isinstance(value, bytes) else None,
)
def test_an_error_names_the_file_and_the_cause(read, content, message):
    with pytest.raises(InputError, match=f"data.csv.*{message}"):
        read(content)


UNITS = "unit,group,y\nA,a,1\nB,a,2.5\nC,b,4\n"


@pytest.mark.parametrize(
    "below",
    [
        ",Total,7.5",
        "Total:,b,99",
        "Mean,,2.5\nSD,,1.5",
        "SD,a,1.5",
        "Summe,,7.5",
        "合计,,7.5",
        "Yhteensä,,7.5",
        ",,7.5",
        ",,2.5",
        "Σ,a,7.5",
        "Mean,a,2.5\nCV,a,0.6",
        "Total of A to C,a,7.5\nD,c,3",
        "Subtotal,a,7.5\nD,c,3\nE,c,1\nSubtotal,c,4",
    ],
)
def test_a_summary_row_is_named(column, below):
    with pytest.raises(InputError, match=r"line 5 is .* not an observation"):
        column(UNITS + below)


@pytest.mark.parametrize("last", ["SD,b,9", "Max,b,3", "D,Average,9", "Total hip,b,3", "D,b,7.5"])
def test_a_row_that_only_sounds_like_a_summary_is_data(column, last):
    assert len(column(UNITS + last)) == 4


def test_a_total_is_found_in_an_otherwise_english_file_in_gbk(column):
    with pytest.raises(InputError, match="line 5 is a '合计' row"):
        column(f"{UNITS}合计,a,8".encode("gbk"))


def test_an_unlabelled_sum_is_a_summary_row(column):
    with pytest.raises(InputError, match="line 7 is the sum"):
        column("y\n3\n1\n4\n1\n5\n14\n")
    assert column("y\n3\n1\n4\n1\n5\n14\n", settings="raw_columns: y")[-1] == 14


def test_rows_that_prepare_drops_do_no_harm(column):
    model = "def prepare(table): return table[table.group == 'a']"
    assert column(UNITS + "D,c,\nTotal,,7.5", model=model) == [1, 2.5]


COUNT_GROUPS = "def prepare(table): return {'y': table.rig.factorize()[0]}"


@pytest.mark.parametrize("pair", [("01", "1"), ("1.1", "1.10"), (10**19, 10**19 + 1)])
def test_identifiers_stay_apart(column, pair):
    content = "rig\n{0}\n{1}\n{0}\n".format(*pair)
    assert column(content, model=COUNT_GROUPS) == [0, 1, 0]


def test_measurements_are_numbers_however_many_digits_they_show(column):
    assert column("y\n1.1\n1.10\n12\n12.0\n") == [1.1, 1.1, 12, 12]
    assert column("y\n01\n02\n") == [1, 2]


def test_codes_that_the_model_takes_as_numbers_stay_numbers(column):
    model = "def prepare(table): return {'y': table.code == 1, 'n': table.code.nunique()}"
    assert column("code\n01\n1\n2\n", model=model) == [True, True, False]
    with pytest.raises(InputError, match="line 3: '1x' is not a number"):
        column("code\n1\n1x\n2\n", model=model)


def test_a_column_that_labels_a_parameter_keeps_its_identifiers(column):
    assert column("Y\n1.1\n1.10\n", parameters="{a: {labels: y}}") == ["1.1", "1.10"]


def test_identifiers_may_have_a_suffix(column):
    assert column("rig\n1\n2\n2b\n", model=COUNT_GROUPS) == [0, 1, 2]


def test_a_number_that_the_model_quotes_is_a_label(column):
    model = "def prepare(table): return {'y': table.rig == '01'}"
    assert column("rig\n01\n02\n", model=model) == [True, False]


@pytest.mark.parametrize("pair", [("AA", "Aa"), ("mW", "MW"), ("AaBb", "aabb")])
def test_labels_whose_case_may_be_their_meaning_are_never_merged(column, pair):
    content = "y\n{0}\n{0}\n{1}\n".format(*pair)
    with pytest.raises(InputError, match=f"line 4: '{pair[1]}' is nearly"):
        column(content)
    assert set(column(content, settings="raw_columns: [y]")) == set(pair)
    assert set(column(content, model=f"KINDS = {pair}")) == set(pair)


@pytest.mark.parametrize(
    "test",
    [
        "table.s.isin(['Failed'])",
        "table.s.map({'Failed': True, 'Running': False})",
        "table.eval(\"s == 'Failed'\")",
        "table.s == FAILED",
        "table.s.str.lower() == 'failed'",
        "labels_of_the_rig.has_failed(table)",
    ],
)
def test_labels_meet_the_model_however_it_asks(column, write, test):
    write("labels_of_the_rig.py", "def has_failed(table): return table['s'] == 'Failed'")
    head = "FAILED = 'Failed'" if "FAILED" in test else "import labels_of_the_rig" * ("rig" in test)
    model = f"{head}\ndef prepare(table): return {{'failed': {test}}}"
    assert column("S\nFAILED\nRUNNING\n", "failed", model) == [True, False]


@pytest.mark.parametrize(
    ("label", "encoding"),
    [
        ("Défaillant", "cp1252"),
        ("łożysko", "cp1250"),
        ("Отказ", "cp1251"),
        ("运行中", "gbk"),
        ("軸承", "cp950"),
        ("故障", "cp932"),
        ("고장", "cp949"),
    ],
)
def test_a_label_in_any_usual_encoding(column, label, encoding):
    content = f"x,y\n1,{label}\n2,b\n".encode(encoding)
    assert column(content, model=f"WANTED = {label!r}") == [label, "b"]
    assert column(content, settings=f"encoding: {encoding}") == [label, "b"]


@given(st.text(st.characters(categories=["Lo", "So"], min_codepoint=0x4E00), min_size=1))
def test_utf_8_is_never_taken_for_something_else(label):
    assert decode(f"x,y\n1,{label}\n".encode()) == (f"x,y\n1,{label}\n", "utf-8")


@pytest.mark.parametrize(
    ("content", "settings", "values"),
    [
        ("y\n1,5\n\u22122,25\n", "", [1.5, -2.25]),
        ("y\n1.234\n2.345\n", "", [1.234, 2.345]),
        ("x;y\n0,5;1,234\n", "", [1.234]),
        ("x;y\n0,5;1.234\n", "", [1234]),
        ('x,y\n0.5,"1,234"\n', "", [1234]),
        ("x;y\n1;1,234\n", "decimal: comma", [1.234]),
        ("x;y\n1;1,234\n", "decimal: point", [1234]),
        ("# failures,y\n3,1\n4,2\n", "", [1, 2]),
        ("# Source: Li, 2024\ny\n1,5\n", "", [1.5]),
        ("y\n1\ninf\n", "", [1, np.inf]),
        ("y\nWAHR\nfalsch\n", "", [True, False]),
        (workbook(a=[["y"], [1]], b=[["y"], [1.234]]), "sheet: B", [1.234]),
        (workbook(a=[["y"], [datetime.date(2024, 1, 31)]]), "", ["2024-01-31"]),
        (workbook(a=[["y"], [True], [False]]), "", [True, False]),
        (workbook("A2:A3", a=[["y", "x"], ["P", 1], [None, 2], ["Q", 4]]), "", ["P", "P", "Q"]),
    ],
    ids=lambda value: "" if isinstance(value, bytes) else None,
)
def test_values(column, content, settings, values):
    assert column(content, settings=settings) == values


def test_a_row_of_units_is_named_when_it_breaks_prepare_twice(load):
    with pytest.raises(InputError, match="column 'a', line 2: 'mm' is not a number"):
        load("a,b\nmm,kg\n1,2\n3,4\n", "def prepare(table): return {'y': table.a / table.b}")


@pytest.mark.parametrize("result", ["table", "{'c1': table.iloc[:, 1:].sum(axis=1)}"])
def test_a_gap_is_found_in_a_column_that_the_model_does_not_name(column, result):
    model = f"def prepare(table): return {result}"
    with pytest.raises(InputError, match="column 'c1', line 3: the cell is empty"):
        column("c0,c1,c2\n,1,2\n3,,4\n5,6,7\n", "c1", model)


def test_a_raw_column_reaches_the_model_as_typed(load):
    content = 'a,b,c,d\n1.5,"1,234.5",01,Yes\n,<5,1,YES\n'
    table = load(content, settings="raw_columns: [a, b, c, d]").table
    np.testing.assert_array_equal(table["a"], [1.5, np.nan])
    assert table[["b", "c", "d"]].to_numpy().tolist() == [["1,234.5", 1, "Yes"], ["<5", 1, "YES"]]


def test_prepare_may_parse_thousands_itself(column):
    model = "def prepare(table): return {'y': table.y.str.replace(',', '').astype(float)}"
    assert column('x,y\n1,"1,234.5"\n2,3\n', model=model) == [1234.5, 3]


def test_the_record_of_how_a_file_was_read(load):
    content = "Essais de durée\n" + EUROPEAN.replace("hours", "Hours").replace("Failed", "FAILED")
    assert load(content.encode("cp1252"), MODELS["prepare"]).reading == Reading(
        file="data.csv",
        sheet=None,
        encoding="cp1252",
        separator=";",
        decimal=",",
        header_line=2,
        rows=3,
        columns={"hours": "numbers", "status": "text", "note": "text"},
        notes=[
            "The lines above the header were skipped.",
            "Names were read as the model spells them: 'Hours' as 'hours'.",
            "In 'status', 'FAILED' was read as 'Failed'.",
        ],
    )


def test_a_label_that_no_row_has_is_noted(load):
    reading = load(CLEAN.replace("Failed", "Running"), MODELS["prepare"]).reading
    assert reading.notes == ["In 'status', no cell is 'Failed', which the model looks for."]


def test_a_file_that_would_not_fit_in_memory_is_refused(load, monkeypatch):
    monkeypatch.setattr(limits, "MEMORY_SHARE", 0.0)
    with pytest.raises(InputError, match=r"data.csv: Reading it would need .* of memory"):
        load("y\n" + "1\n" * 5 * 10**6)


def test_numbers_are_read_to_the_last_digit(column):
    bits = np.random.default_rng(0).integers(2**64, size=2_000, dtype=np.uint64)
    values = [value for value in bits.view(float).tolist() if np.isfinite(value)]
    text = "\n".join(["y", *map(repr, values)])
    assert column(text) == column(text.replace(".", ",")) == values
