"""What every script shares: its inputs, its working folder, its log and its receipt."""

import os
import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import Any

from mhlab.errors import InputError
from mhlab.locations import WORKFLOW_ROOT
from mhlab.pipeline.plan import Job
from mhlab.pipeline.watching import Watch
from mhlab.study.results import Results
from mhlab.study.spec import Study


@dataclass(frozen=True)
class Rule:
    """Snakemake's description of a job, with absolute paths."""

    input: dict[str, list[Path]]
    output: list[Path]
    params: Any
    wildcards: Any
    threads: int
    results: Results

    @property
    def study(self) -> Study:
        """The one that the wildcards name."""
        return self.params.job.study


def _absolute(files: Any) -> list[Path]:
    names = [files] if isinstance(files, str) else files
    return [Path(os.path.abspath(name)) for name in names]  # noqa: PTH100  (it follows no link)


@contextmanager
def job(script_globals: dict[str, Any]) -> Iterator[Rule]:
    """Runs the block in the study's folder, and watches what it reads."""
    snakemake = script_globals["snakemake"]
    planned: Job = snakemake.params.job
    inputs = {name: _absolute(files) for name, files in snakemake.input.items()}
    outputs, (log,) = _absolute(snakemake.output), _absolute(snakemake.log)
    results = Results(planned.catalogue, planned.results, inputs)
    # Snakemake has added our scripts' folder, where data.py would hide a user's own.
    sys.path[:] = [entry for entry in sys.path if Path(entry).name != "scripts"]
    try:
        planned.receipt.unlink(missing_ok=True)  # A kill must not leave it beside newer outputs.
        watch = Watch(ignored=_absolute(snakemake.input))
        os.chdir(planned.study.folder if planned.study else planned.base)
        yield Rule(
            inputs, outputs, snakemake.params, snakemake.wildcards, snakemake.threads, results
        )
        watch.receipt(planned.digest, planned.base).save(planned.receipt)
    except Exception as error:
        expected = isinstance(error, InputError | OSError)
        message = f"Error: {error}\n" if expected else traceback.format_exc()
        sys.stderr.write(message)
        log.write_text(message, encoding="utf-8", errors="backslashreplace")
        sys.exit(1)


def import_hooks(name: str) -> ModuleType:
    """A module that says what goes into the results: one of ours, or one under papers/."""
    if name.startswith("papers.") and str(WORKFLOW_ROOT) not in sys.path[:1]:
        sys.path.insert(0, str(WORKFLOW_ROOT))
    return import_module(name)
