"""The paper does not say where its prior is centred. How much does that matter?"""

import pandas as pd
from scipy import stats

import mhlab
from mhlab.study.results import Results
from papers.chen2018.models import chen2018
from papers.lookup import dataset

CENTRES = (0.0, 5.0)  # The standard Student-t, and one on the value that made our data.


def run(results: Results) -> pd.DataFrame:
    rows = []
    for centre in CENTRES:
        exact = mhlab.exact_analysis(
            lambda x, data, centre=centre: chen2018.log_density(x, data, centre),
            mhlab.RandomWalk(stats.norm(0, 0.5**0.5)),
            start=[5.0],
            data=dataset(results, "chen2018").columns,
        )
        rows.append({"centre": centre, "mean": exact.mean, "sd": exact.sd, "walk_iat": exact.iat})
    return pd.DataFrame(rows)
