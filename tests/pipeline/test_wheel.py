"""The built wheel carries the workflow, and runs away from the checkout."""

import os
import subprocess
import sys
from pathlib import Path

import tqdm
from helpers import ROOT, read_table, succeed


def test_the_wheel_runs_the_example_and_plans_the_papers(tmp_path):
    succeed("build", "--wheel", "--no-isolation", "--outdir", tmp_path, ROOT)
    (wheel,) = tmp_path.glob("*.whl")
    succeed("pip", "install", "--no-deps", "--no-index", "--target", tmp_path / "site", wheel)
    # As in any real install, other libraries lie beside the package. They are no rule's input.
    (tmp_path / "site/tqdm").symlink_to(Path(tqdm.__file__).parent)
    options = {"cwd": tmp_path, "env": os.environ | {"PYTHONPATH": str(tmp_path / "site")}}
    where = "from mhlab.locations import WORKFLOW_ROOT; print(WORKFLOW_ROOT)"
    assert str(tmp_path) in subprocess.check_output(
        [sys.executable, "-c", where], text=True, **options
    )

    subprocess.run([tmp_path / "site/bin/mhlab", "new", "demo"], check=True, **options)
    succeed("mhlab", "run", "demo/study.yaml", **options)
    assert read_table(tmp_path / "demo/study_results", "ranking")["variant"][0] == "tuned"
    plan = succeed("mhlab", "run", "--out", "papers", "--dry-run", **options)
    assert "wang2016_figure6.png" in plan
    assert str(ROOT / "src") not in plan
    assert "site/tqdm" not in plan
