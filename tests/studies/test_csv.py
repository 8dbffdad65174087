"""A CSV file as people save it gives the clean result, or an error that names the cause."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mhlab.model.data import as_data
from mhlab.study.csv_file import read_csv
from mhlab.study.dataset import load_dataset
from mhlab.study.spec import DataSource

CLEAN = "hours,status,note\n1.5,Failed,a\n20,Running,b\n3.25,Failed,c\n"
PREPARE = """
    def prepare(table):
        status = table.status.map({"Failed": "Failed"}).fillna("Running")
        return {"hours": table.hours * 1.0, "status": status}
"""


@pytest.fixture(params=["", PREPARE], ids=["columns", "prepare"])
def read(request, write, tmp_path):
    def read_columns(text, raw=(), encoding="utf-8"):
        (path := tmp_path / "data.csv").write_bytes(text.encode(encoding))
        source = DataSource(path, None, {}, raw, write("model.py", request.param), "")
        data = as_data(load_dataset(source).columns)
        return data.hours.tolist(), data.status.tolist()

    return read_columns


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "\ufeff" + CLEAN,
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        "\n" + CLEAN.replace("\n", "\n\n") + ",,\n",
        CLEAN.replace(",", " , "),
        CLEAN.replace("\n", ",,\n"),
        CLEAN.replace("Failed", '"Failed"').replace("20", '"2e1"'),
        CLEAN.replace(",a", ",").replace(",b", ',"1,5; x"'),
        ",hours,status\n0,1.5,Failed\n1,20,Running\n2,3.25,Failed",
    ],
)
def test_the_same_result(read, text):
    assert read(text) == ([1.5, 20, 3.25], ["Failed", "Running", "Failed"])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CLEAN.replace(",", ";").replace(".", ","), "semicolons"),
        (CLEAN.replace(",", "\t"), "tabs"),
        (CLEAN.replace("1.5", '"1,5"'), "column 'hours', line 2: '1,5' is not a number"),
        (CLEAN.replace("1.5", "1,5"), "line 2 has more cells.*decimals"),
        ("hours\n1,5\n2,5\n", "decimals"),
        ("Bearing tests\n" + CLEAN, "title row"),
        ("Bearing tests,,\n" + CLEAN, "title row"),
        (CLEAN.replace("20,", ","), "column 'hours', line 3: the cell is empty"),
        (CLEAN.replace("20,", "NA,"), "line 3: 'NA' is empty or missing"),
        (CLEAN.replace("3.25,Failed", "3.25,"), "column 'status', line 4: the cell is empty"),
        (CLEAN.replace("3.25,Failed", "3.25,failed"), "line 4: 'failed' is also spelt"),
        (CLEAN.replace("3.25,Failed", "3.25,Failed."), "line 4: 'Failed.' is also spelt"),
        (CLEAN.replace("Failed", "").replace("Running", ""), "'status', has no values"),
        (CLEAN.replace("note", "hours"), "two columns are named 'hours'"),
        (CLEAN + "Source: the lab\n", "line 5 has 1 cells"),
        (CLEAN + "Total,,\n", "not an observation"),
        ("1,2\n3,4\n", "must hold the column names"),
        ("", "needs a header row"),
    ],
)
def test_an_error_that_names_the_file_and_the_cause(read, text, message):
    with pytest.raises(ValueError, match=f"data.csv.*{message}"):
        read(text)


def test_another_encoding_is_refused(read):
    with pytest.raises(ValueError, match="UTF-8"):
        read(CLEAN, encoding="utf-16")


def test_a_raw_column_reaches_the_model_with_its_gaps(read):
    hours, _ = read(CLEAN.replace("20,", ","), raw=("hours",))
    np.testing.assert_array_equal(hours, [1.5, np.nan, 3.25])


@given(st.lists(st.floats(allow_nan=False, allow_infinity=False), min_size=1))
def test_numbers_are_read_to_the_last_digit(tmp_path_factory, values):
    (path := tmp_path_factory.mktemp("csv") / "y.csv").write_text(
        "\n".join(["y", *map(repr, values)])
    )
    assert read_csv(path)[0]["y"].tolist() == values
