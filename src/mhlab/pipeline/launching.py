"""Runs the workflow for the `mhlab` command, with the results folder as its working directory."""

import gc
import io
import logging
import os
import signal
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, chdir, contextmanager, redirect_stderr
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, TextIO

import platformdirs

from mhlab.errors import InputError
from mhlab.limits import usable_cores
from mhlab.locations import WORKFLOW_ROOT
from mhlab.pipeline.forking import RARELY, STDERR, Server

NOT_CONVERGED = 3  # The exit status under --strict. 1 is a failed job, and 2 a mistake.
SNAKEMAKE_LOG = "logs/snakemake.log"
_SHOWN_ERRORS, _SHOWN_LINES = 3, 12
_CLOCK_SLACK = 0.05  # A file's time comes from a coarser clock than ours.


@dataclass(frozen=True)
class Request:
    study: Path | None
    out: Path | None
    slurm: bool
    verbose: bool
    strict: bool
    options: list[str]  # Snakemake's.


class Interrupted(KeyboardInterrupt):
    def __init__(self, number: int) -> None:
        self.status = 128 + number


class _Signals:
    """Ctrl-C and SIGTERM both end the run at once, with its jobs."""

    def __init__(self, server: Server) -> None:
        self._server = server
        self.heard: Interrupted | None = None

    def listen(self) -> None:
        signal.signal(signal.SIGINT, self._stop)
        signal.signal(signal.SIGTERM, self._stop)

    def _stop(self, number: int, _frame: Any) -> None:
        self.heard = Interrupted(number)
        self._server.stop()
        raise self.heard


class _Progress(logging.Handler):
    """A bar that follows Snakemake's events. It shows on a terminal only."""

    def __init__(self, jobs: int, terminal: TextIO) -> None:
        from tqdm import tqdm

        super().__init__()
        layout = "{percentage:3.0f}% |{bar}| {n} of {total} jobs, {elapsed}"
        self.bar = tqdm(total=jobs, file=terminal, disable=None, leave=False, bar_format=layout)

    def emit(self, record: logging.LogRecord) -> None:
        if hasattr(record, "done") and hasattr(record, "total"):
            self.bar.total = record.total
            self.bar.update(record.done - self.bar.n)


@contextmanager
def _errors_into(log: Path) -> Iterator[TextIO]:
    """Send standard error, ours and the jobs', to a log. Yields the terminal."""
    log.parent.mkdir(exist_ok=True)
    like_ours: Any = {"encoding": sys.stderr.encoding, "errors": "backslashreplace"}
    with log.open("wb") as file, os.fdopen(os.dup(STDERR), "w", **like_ours) as terminal:
        os.dup2(file.fileno(), STDERR)
        try:
            yield terminal
        finally:
            os.dup2(terminal.fileno(), STDERR)


def _has_cache_folder() -> bool:
    path = platformdirs.user_cache_path("snakemake")
    return os.access(next(filter(os.path.exists, [path, *path.parents])), os.W_OK)


def _parse(request: Request, folder: Path) -> tuple[Any, Any]:
    from snakemake.cli import parse_args

    words = ["--snakefile", str(WORKFLOW_ROOT / "Snakefile"), "--directory", str(folder)]
    # By name, since Snakemake would prefer any profiles/default in the current folder.
    words += ["--workflow-profile", str(WORKFLOW_ROOT / "profiles/default")]
    words += ["--profile", str(WORKFLOW_ROOT / "profiles/slurm")] if request.slurm else []
    try:
        with redirect_stderr(said := io.StringIO()):
            parser, args = parse_args([*words, *request.options])
    except SystemExit as error:
        if not error.code:
            raise
        raise InputError(said.getvalue().rpartition("error: ")[2].strip()) from None
    if args.cores is None and args.executor in (None, "local"):
        args.cores = args.jobs or usable_cores()
    # The rules' paths start with "./" here, and so must a target that is a file.
    args.targets = [
        f"./{os.path.relpath(folder / t, folder)}" if "." in t else t for t in args.targets
    ]
    args.target_files_omit_workdir_adjustment = True
    if args.report and folder / args.report == folder / "report.html":
        args.report = Path("snakemake-report.html")
        print(f"report.html is mhlab's own, so Snakemake's is {folder / args.report}")
    return parser, args


def _explain(folder: Path, began: float, log: Path | None) -> None:
    """What the failed jobs said, or else what Snakemake did."""
    logs = [path for path in folder.glob("logs/**/*.log") if path.stat().st_mtime >= began]
    texts = {path: path.read_text(encoding="utf-8", errors="replace").strip() for path in logs}
    snakemakes = texts.pop(folder / SNAKEMAKE_LOG, "").splitlines()[-_SHOWN_LINES:]
    messages = sorted(set(texts.values()) - {""})[:_SHOWN_ERRORS] or snakemakes
    where = f" The log is {log}" if log else ""
    print(f"The run stopped. Finished jobs are kept.{where}", *messages, sep="\n", file=sys.stderr)


def launch(request: Request) -> int:
    server = Server()
    signals = _Signals(server)
    with ExitStack() as undo:
        for number in (signal.SIGINT, signal.SIGTERM):
            undo.callback(signal.signal, number, signal.getsignal(number))
        undo.callback(gc.freeze)  # Spares the interpreter a slow sweep as it exits.
        undo.callback(gc.set_threshold, *gc.get_threshold())
        gc.set_threshold(RARELY)
        if not _has_cache_folder():  # Snakemake cannot do without one.
            os.environ["XDG_CACHE_HOME"] = undo.enter_context(TemporaryDirectory())
        undo.callback(server.stop)
        signals.listen()
        server.start()  # It imports its libraries while we import Snakemake.
        return _run(request, server, signals)


def _run(request: Request, server: Server, signals: _Signals) -> int:
    from snakemake.cli import args_to_api, parse_config
    from snakemake.logging import logger

    from mhlab.pipeline.lifecycle import Execution
    from mhlab.pipeline.plan import default_folder

    study = request.study
    if study is not None and study.is_dir():
        study = study / "study.yaml"
    folder = (request.out or default_folder(study)).expanduser().resolve()
    parser, args = _parse(request, folder)
    settings = parse_config(args.config)
    for key in settings.keys() & {"study", "out"}:
        raise InputError(f"Give the {key} as `mhlab run STUDY.yaml --out DIR`, not with --config.")
    run = Execution(settings | {"study": study, "out": folder}, server, args.dryrun)
    args.config = [*(args.config or ()), "out=."]
    if study is not None:  # As a URI, because Snakemake would read a # or a colon in it as YAML.
        args.config.append(f"study={study.resolve().as_uri()}")
    logger.addFilter(lambda record: "starts with './'" not in str(record.msg))  # Of out=.
    if not args.dryrun:
        run.lock()
        run.folder.claim([folder / SNAKEMAKE_LOG])

    log = None if request.verbose or args.dryrun else folder / SNAKEMAKE_LOG
    began = time.time() - _CLOCK_SLACK
    with chdir(Path.cwd()), ExitStack() as undo:
        undo.callback(run.folder.unlock)
        if log:
            run.terminal = undo.enter_context(_errors_into(log))

        def on_start(jobs: int) -> None:
            signals.listen()  # Snakemake has just set SIGTERM to wait for the running jobs.
            if log:
                logger.addHandler(progress := _Progress(jobs, run.terminal))
                undo.callback(progress.bar.close)

        run.on_start, Execution.of_the_command = on_start, run
        undo.callback(setattr, Execution, "of_the_command", None)
        succeeded = args_to_api(args, parser)
    if signals.heard:  # Snakemake has swallowed it.
        raise signals.heard
    if not succeeded:
        _explain(folder, began, log)
        return 1
    if args.dryrun or not run.has_executed:
        return 0
    run.announce()
    verdict = run.verdict()
    return NOT_CONVERGED if request.strict and verdict and not verdict["converged"] else 0
