"""The published numbers and the claims of wang2016."""

import pandas as pd

from mhlab.study.results import Results
from papers.judging import judge_claims
from papers.lookup import dataset
from papers.wang2016.claims import advice, example, numbers


def tables(results: Results) -> dict[str, pd.DataFrame]:
    return {
        **judge_claims("wang2016", (*example.CLAIMS, *advice.CLAIMS), results),
        **numbers.tables(results),
        "data": pd.DataFrame({"study": "wang2016", "y": dataset(results, "wang2016").table["y"]}),
    }
