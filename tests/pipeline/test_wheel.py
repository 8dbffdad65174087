"""The built wheel carries the workflow, and runs away from the checkout."""

import json
import os
import subprocess
import sys

import pytest
from helpers import ROOT, succeed


@pytest.mark.long
def test_the_wheel_runs_every_example_and_carries_the_papers(tmp_path):
    succeed("build", "--wheel", "--no-isolation", "--outdir", tmp_path, ROOT)
    (wheel,) = tmp_path.glob("*.whl")
    succeed("pip", "install", "--no-deps", "--no-index", "--target", tmp_path / "site", wheel)
    options = {"cwd": tmp_path, "env": os.environ | {"PYTHONPATH": str(tmp_path / "site")}}
    where = "from mhlab.locations import WORKFLOW_ROOT; print(WORKFLOW_ROOT)"
    assert str(tmp_path) in subprocess.check_output(
        [sys.executable, "-c", where], text=True, **options
    )

    for example in (path.name for path in ROOT.glob("examples/*/")):
        new = [tmp_path / "site/bin/mhlab", "new", example, "--example", example]
        subprocess.run(new, check=True, **options)
        succeed("mhlab", "run", example, "--strict", **options)
        provenance = json.loads((tmp_path / example / "study_results/provenance.json").read_bytes())
        written = {path.name for path in (tmp_path / example).glob("*.*")}
        assert provenance["files"].keys() == written
    succeed("mhlab", "run", "--out", "papers", "--", "work/exact/chen2018.pkl", **options)
    bundled = tmp_path / "site/mhlab/bundled"
    for path in ROOT.glob("papers/**/*.*"):
        assert "__pycache__" in path.parts or (bundled / path.relative_to(ROOT)).exists()
