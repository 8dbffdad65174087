"""What happens before the first job and after the last. A mistake ends the run in a few lines."""

import os
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

from mhlab.errors import InputError
from mhlab.pipeline.folder import check_folder, claim_folder
from mhlab.pipeline.plan import Plan

# `mhlab run` and the Snakefile share a process. The command checks first, and has the last word.
_checked: set[str] = set()
_command_will_announce = ContextVar("command_will_announce", default=False)


@contextmanager
def _plain_errors() -> Iterator[None]:
    try:
        yield
    except (InputError, OSError) as error:
        print(f"Error: {error}", file=sys.stderr, flush=True)
        os._exit(2)  # Snakemake would print a traceback for any exception, SystemExit included.


def checked_plan(config: Mapping[str, Any]) -> Plan:
    plan = Plan(config)
    check_folder(plan)
    for study in [] if plan.papers else plan.studies:
        if study.digest not in _checked:
            from mhlab.study.checking import check_study

            check_study(study)
            _checked.add(study.digest)
    return plan


def make_plan(config: Mapping[str, Any], main_process: bool) -> Plan:
    """A cluster job reads the Snakefile again, and need not check again."""
    with _plain_errors():
        plan = checked_plan(config) if main_process else Plan(config)
        if set("{}") & set(str(plan.out)):
            raise InputError(
                f"Snakemake takes the braces in {plan.out} for wildcards. Use mhlab run."
            )
        return plan


def begin(plan: Plan) -> None:
    with _plain_errors():
        claim_folder(plan)


def announce(plan: Plan) -> None:
    """Say what was found and where the report is, if the report exists."""
    verdict, report = plan.out / "work/verdict.txt", (plan.out / "README.md").resolve()
    if verdict.exists() and report.exists() and not _command_will_announce.get():
        print(f"\n{verdict.read_text(encoding='utf-8')}\nReport: {report}", flush=True)


@contextmanager
def holding_announcement() -> Iterator[None]:
    token = _command_will_announce.set(True)
    try:
        yield
    finally:
        _command_will_announce.reset(token)
