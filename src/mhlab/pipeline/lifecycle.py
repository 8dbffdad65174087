"""What happens before the first job and after the last. A mistake ends the run in a few lines."""

import json
import os
import sys
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, ClassVar, TextIO

from mhlab.errors import InputError
from mhlab.files import write_text
from mhlab.pipeline.folder import CONCLUSIONS, REPORT, Folder
from mhlab.pipeline.forking import Server
from mhlab.pipeline.plan import Job, Plan, Wildcards, check_settings, results_path, study_path
from mhlab.study.spec import Study

_OUTDATED_MARK = ".snakemake/outdated"


def each(patterns: str | Iterable[str], jobs: Iterable[Wildcards]) -> list[str]:
    """Like Snakemake's `expand`, for the combinations of wildcards that exist."""
    patterns = [patterns] if isinstance(patterns, str) else patterns
    return [str(pattern).format(**wildcards) for wildcards in jobs for pattern in patterns]


def _check(study: Study) -> None:
    """Runs the user's code, so it gets a process of its own."""
    from mhlab.pipeline.watching import Watch
    from mhlab.study.checking import check_study

    Watch(ignored=())  # For its imports from source.
    os.chdir(study.folder)
    check_study(study)


@contextmanager
def _plain_errors(terminal: TextIO) -> Iterator[None]:
    try:
        yield
    except (InputError, OSError) as error:
        print(f"Error: {error}", file=terminal, flush=True)
        os._exit(2)  # Snakemake would print a traceback for any exception, SystemExit included.


class Execution:
    """The command makes one, or else the Snakefile does."""

    of_the_command: ClassVar["Execution | None"] = None

    def __init__(self, config: Mapping[str, Any], server: Server, dry: bool) -> None:
        """Loads the studies, and checks a user's if it has changed."""
        check_settings(config)
        self.server, self.folder = server, Folder(results_path(config), study_path(config))
        self.on_start: Callable[[int], None] = lambda jobs: None
        self.terminal = sys.stderr
        self._workflow: Any = None
        self._marked = self._started = False
        try:
            self.plan = Plan(config)
            self.folder.belongs_to(list(self.plan.catalogue.studies))
            if study_path(config) and not self._has_been_checked():
                server.call(_check, *self.plan.catalogue.studies.values())
        except BaseException:
            if self.folder.holds_our_results and not dry:
                with suppress(InputError, OSError):  # The first error is the one to report.
                    self.folder.lock()
                    self.folder.withdraw(CONCLUSIONS)
                    self.folder.settle(complete=False)
            raise

    def _has_been_checked(self) -> bool:
        plan = self.plan
        jobs = [("data", wildcards) for wildcards in plan.sources(plan.studies)]
        jobs += [("chains", wildcards) for wildcards in plan.batches(plan.variants(plan.studies))]
        return all(plan.is_current(*job) for job in jobs)

    def attach(self, workflow: Any) -> None:
        self._workflow = workflow
        self.server.take_scripts()

    def if_outdated(self, rule: str, wildcards: Wildcards) -> list[str]:
        """A file that is newer than any output, unless the job's receipt still holds."""
        if self.plan.is_current(rule, wildcards):
            return []
        if not self._marked:
            self.folder.leave_the_future()
            write_text(_OUTDATED_MARK, f"{time.time()}\n")
            self._marked = True
        return [_OUTDATED_MARK]

    @property
    def has_executed(self) -> bool:
        """False after an option such as --dag, whose output the verdict must not spoil."""
        return getattr(self._workflow, "scheduler", None) is not None

    def lock(self) -> None:
        self.folder.lock()
        self.plan.receipts.refresh()

    def begin(self) -> None:
        """There is something to do."""
        dag = self._workflow.dag
        with _plain_errors(self.terminal):
            self.lock()
            self._claim_jobs()
            rules = {job.rule.name for job in dag.needrun_jobs()}
            if "write_report" in rules:
                self.folder.withdraw(CONCLUSIONS if "contents" in rules else REPORT)
        self._started = True
        self.on_start(len(dag))

    def claim(self, rule: Any, added: list[Wildcards]) -> None:
        """The files of the jobs that the checkpoint has added to a rule."""
        if self._started:
            outputs, logs = each(rule.output, added), each(rule.log, added)
            receipts = [self.plan.job(rule.rule.name, wildcards).receipt for wildcards in added]
            with _plain_errors(self.terminal):
                self.folder.claim([*outputs, *logs, *receipts], outputs)

    def _claim_jobs(self) -> None:
        dag = self._workflow.dag
        jobs = [job for job in dag.jobs if job.output]
        files = [file for job in jobs for file in (*job.output, *job.log)]
        files += [self.plan.job(job.rule.name, job.wildcards_dict).receipt for job in jobs]
        self.folder.claim(files, [file for job in dag.needrun_jobs() for file in job.output])

    def end(self, succeeded: bool) -> None:
        complete = succeeded and any(
            job.rule.name == "write_report" for job in self._workflow.dag.finished_jobs
        )
        with _plain_errors(self.terminal):
            self.folder.settle(complete)
        if complete and self is not Execution.of_the_command:
            self.announce()

    def verdict(self) -> dict[str, Any] | None:
        """The report's own, if there is a report."""
        paths = [self.folder.path / name for name in REPORT]
        return json.loads(paths[-1].read_bytes()) if all(map(Path.exists, paths)) else None

    def announce(self) -> None:
        lines = [f"Kept a copy of a file that mhlab replaced: {path}" for path in self.folder.kept]
        if verdict := self.verdict():
            markdown, page = (self.folder.path / name for name in REPORT[:2])
            lines += [verdict["text"], f"To print or send: {page}", f"Report: {markdown}"]
        for line in lines:
            encoding = sys.stdout.encoding or "utf-8"
            print(line.encode(encoding, "backslashreplace").decode(encoding), flush=True)


class Lifecycle:
    """What the rules call. A cluster job reads the Snakefile again, and needs only the plan."""

    def __init__(self, config: Mapping[str, Any], workflow: Any) -> None:
        self.run = Execution.of_the_command
        with _plain_errors(sys.stderr):
            self.results = str(results_path(config))
            if set("{}<>") & set(self.results):
                raise InputError(
                    f"Snakemake takes the brackets in {self.results} for wildcards. Use mhlab run."
                )
            if workflow.is_main_process:
                self.run = self.run or Execution(config, Server(), workflow.output_settings.dryrun)
                self.run.attach(workflow)
            self.plan = self.run.plan if self.run else Plan(config)

    def job(self, rule: str) -> Callable[[Any], Job]:
        return lambda wildcards: self.plan.job(rule, dict(wildcards.items()))

    def if_outdated(self, rule: str) -> Callable[[Any], list[str]]:
        run = self.run
        return lambda wildcards: run.if_outdated(rule, dict(wildcards.items())) if run else []

    def claim(self, rule: Any, added: list[Wildcards]) -> None:
        if self.run:
            self.run.claim(rule, added)
