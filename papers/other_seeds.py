"""Repeats the replication under other base seeds, and sets the verdicts beside the committed ones.

Run `python -m papers.other_seeds [SEED ...]` in a checkout. It fails if a claim's verdict changes,
or that of a published number which the report does not say could move.
"""

import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import pandas as pd

ROOT = Path(__file__).parents[1]
SEEDS = (1, 2, 3)
COMPARED = {  # Each table's keys, and its column of verdicts.
    "claim_parts": (["claim", "case", "test"], "outcome"),
    "published_numbers": (["variant", "start", "statistic", "published"], "verdict"),
    "advice": (["target"], "use"),
}


def changes(committed: Path, repeated: Path) -> dict[str, pd.DataFrame]:
    """By table, the committed rows whose verdict differs, with the new one as `now`."""
    found = {}
    for name, (_, verdict) in COMPARED.items():
        old, new = (pd.read_csv(folder / f"{name}.csv") for folder in (committed, repeated))
        found[name] = old.assign(now=new[verdict])[old[verdict] != new[verdict]]
    return found


def is_stable(changed: dict[str, pd.DataFrame]) -> bool:
    """The advice may differ in its ties, which are no verdict on a paper."""
    return changed["claim_parts"].empty and bool(changed["published_numbers"]["could_move"].all())


def _repeat(seed: int) -> bool:
    with TemporaryDirectory() as out:
        targets = [f"{out}/tables/{name}.csv" for name in COMPARED]
        command = [sys.executable, "-m", "snakemake", *targets, "--cores", "all", "--quiet", "all"]
        settings = ["--config", f"out={out}", f"base_seed={seed}"]
        subprocess.run([*command, *settings], cwd=ROOT, check=True)
        changed = changes(ROOT / "results/tables", Path(out, "tables"))
    print(f"Base seed {seed}: {len(changed['claim_parts'])} parts of the claims' rules changed.")
    for name, (keys, verdict) in COMPARED.items():
        for _, row in changed[name].iterrows():
            which = " ".join(map(str, row[keys].dropna()))
            print(f"  {name}: {which} went from {row[verdict]!r} to {row['now']!r}")
    return is_stable(changed)


if __name__ == "__main__":
    stable = [_repeat(int(seed)) for seed in sys.argv[1:] or SEEDS]
    sys.exit(not all(stable))
