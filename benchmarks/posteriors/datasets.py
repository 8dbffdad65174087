"""Each posterior's data, from a checkout of posteriordb. It needs NumPy alone."""

import json
import zipfile
from pathlib import Path
from types import SimpleNamespace

import numpy as np

FILES = {
    "kilpisjarvi": "kilpisjarvi_mod",
    "gaussian_process": "gp_pois_regr",
    "dugongs": "dugongs_data",
    "garch": "garch",
    "hidden_markov": "hmm_example",
    "earnings": "earnings",
    "ar5": "arK",
    "wells": "wells_data",
    "nes": "nes2000",
    "eight_schools": "eight_schools",
    "seeds": "seeds_data",
    "rats": "rats_data",
    "radon": "radon_mn",
    "item_response": "irt_2pl",
    "lotka_volterra": "hudson_lynx_hare",
    "hmm_drive": "bball_drive_event_1",
    "prophet": "rstan_downloads",
    "election88": "election88",
    "state_space": "uk_drivers",
    "hier_2pl": "sat",
    "horseshoe": "ovarian",
}


def _ar5(raw):
    lags = np.column_stack([raw.y[raw.K - lag : -lag] for lag in range(1, raw.K + 1)])
    return {"y": raw.y[raw.K :], "lags": lags}


def _nes(raw):
    ages = [raw.age_discrete == group for group in (2, 3, 4)]
    columns = [
        np.ones(raw.N),
        raw.real_ideo,
        raw.race_adj,
        *ages,
        raw.educ1,
        raw.gender,
        raw.income,
    ]
    return {"y": raw.partyid7, "X": np.column_stack(columns)}


def _wells(raw):
    distance, arsenic, school = (v - v.mean() for v in (raw.dist / 100, raw.arsenic, raw.educ / 4))
    products = [distance * arsenic, distance * school, arsenic * school]
    return {"switched": raw.switched, "X": np.column_stack([distance, arsenic, school, *products])}


def _seeds(raw):
    design = np.column_stack([np.ones(raw.I), raw.x1, raw.x1 * raw.x2, raw.x2])
    return {"germinated": raw.n, "sown": raw.N, "X": design}


# The other models take their files as they are.
_PREPARE = {
    "kilpisjarvi": lambda raw: {"year": raw.x, "y": raw.y},
    "gaussian_process": lambda raw: {"y": raw.y, "squared_gaps": (raw.x[:, None] - raw.x) ** 2},
    "dugongs": lambda raw: {"age": raw.x, "length": raw.Y},
    "earnings": lambda raw: {"log_earn": np.log(raw.earn), "height": raw.height, "male": raw.male},
    "ar5": _ar5,
    "wells": _wells,
    "nes": _nes,
    "seeds": _seeds,
    "rats": lambda raw: {"rat": raw.rat - 1, "day": raw.x, "y": raw.y},
    "radon": lambda raw: {
        "county": raw.county_idx - 1,
        "log_uranium": raw.log_uppm,
        "floor": raw.floor_measure,
        "log_radon": raw.log_radon,
    },
    "item_response": lambda raw: {"correct": raw.y},
}


def load(checkout: Path, posterior: str) -> dict:
    path = checkout / f"posterior_database/data/data/{FILES[posterior]}.json.zip"
    stored = json.loads(zipfile.Path(path, path.stem).read_bytes())
    raw = {key: np.array(v) if isinstance(v, list) else v for key, v in stored.items()}
    return _PREPARE.get(posterior, vars)(SimpleNamespace(**raw))
