"""A DataFrame for results, every column of which matters."""

import pandas as pd


class Table(pd.DataFrame):  # type: ignore[misc]
    """It prints all its columns, where pandas would hide the middle ones in a narrow terminal."""

    def __repr__(self) -> str:
        rows = pd.get_option("display.max_rows")
        return str(self.to_string(max_rows=rows, min_rows=10, float_format="{:.5g}".format))
