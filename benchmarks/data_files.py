"""CPU time to read a data file of a million rows, as a program and as a European Excel save it."""

import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd

from mhlab.study.dataset import load_dataset
from mhlab.study.loading import load_study

ROWS = 10**6
FORMS = {"plain": {}, "European": {"sep": ";", "decimal": ",", "encoding": "cp1252"}}


def main() -> None:
    rng = np.random.default_rng(0)
    table = pd.DataFrame(
        {
            "unit": [f"B{i}" for i in range(ROWS)],
            "months": (80 * rng.weibull(2, ROWS)).round(6),
            "status": rng.choice(["Défaillant", "En service"], ROWS),
        }
    )
    with tempfile.TemporaryDirectory() as name:
        study = Path(name) / "study.yaml"
        study.write_text(
            "{model: model.py, data: data.csv, parameters: {a: {}}, starts: {s: {a: 0}}}"
        )
        study.with_name("model.py").touch()
        for form, options in FORMS.items():
            table.to_csv(study.with_name("data.csv"), index=False, **options)
            source = load_study(study).variants["auto"].data
            before = time.process_time()
            load_dataset(source)
            print(f"{form}: {time.process_time() - before:.1f} s")


if __name__ == "__main__":
    main()
