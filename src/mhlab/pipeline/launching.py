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
from tqdm import tqdm

from mhlab.errors import InputError
from mhlab.limits import usable_cores
from mhlab.locations import WORKFLOW_ROOT
from mhlab.pipeline.folder import SNAKEMAKE_LOG
from mhlab.pipeline.forking import RARELY, SERVER, STDERR, kill_children
from mhlab.pipeline.settings import Settings, results_path

NOT_CONVERGED = 3  # The exit status under --strict. 1 is a failed job, and 2 a mistake.
_BAR = "{percentage:3.0f}% |{bar}| {n} of {total} jobs, {elapsed}"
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


def _listen(heard: list[Interrupted]) -> None:
    """Ctrl-C and SIGTERM both end the run at once, with its jobs."""

    def stop(number: int, _frame: Any) -> None:
        heard.append(Interrupted(number))
        SERVER.is_interrupted = True
        SERVER.stop()
        kill_children()
        raise heard[0]

    signal.signal(signal.SIGINT, stop)
    signal.signal(signal.SIGTERM, stop)


@contextmanager
def _quietly(log: Path) -> Iterator[TextIO]:
    """Sends standard error, ours and the jobs', to a log. Yields the terminal, which gets a bar."""
    from snakemake.logging import logger

    bar = tqdm(disable=True)  # Until there are jobs.

    def follow(record: logging.LogRecord) -> bool:
        nonlocal bar
        if hasattr(record, "done") and hasattr(record, "total"):
            bar.total = record.total
            bar.update(record.done - bar.n)
            if record.done == record.total:
                bar.close()
        elif hasattr(record, "stats"):
            total = record.stats["total"]
            bar = tqdm(total=total, file=terminal, bar_format=_BAR, disable=None, leave=False)
        return True

    log.parent.mkdir(exist_ok=True)
    like_ours: Any = {"encoding": sys.stderr.encoding, "errors": "backslashreplace", "buffering": 1}
    with log.open("wb") as file, os.fdopen(os.dup(STDERR), "w", **like_ours) as terminal:
        os.dup2(file.fileno(), STDERR)
        logger.addFilter(follow)
        try:
            yield terminal
        finally:
            logger.removeFilter(follow)
            bar.close()
            os.dup2(terminal.fileno(), STDERR)


def _has_cache_folder() -> bool:
    path = platformdirs.user_cache_path("snakemake")
    return os.access(next(filter(os.path.exists, [path, *path.parents])), os.W_OK)


def _target(name: str, folder: Path) -> str:
    """A rule's name, or a file as seen from here or from the results folder."""
    if "." not in name:
        return name
    path = Path(name).resolve()
    return f"./{os.path.relpath(path if path.is_relative_to(folder) else folder / name, folder)}"


def _parse(request: Request, folder: Path) -> tuple[Any, Any]:
    from snakemake.cli import parse_args

    words = ["--snakefile", str(WORKFLOW_ROOT / "Snakefile"), "--directory", str(folder)]
    # By name, since Snakemake would prefer any profiles/default in the current folder.
    words += ["--workflow-profile", str(WORKFLOW_ROOT / "profiles/default")]
    words += ["--profile", str(WORKFLOW_ROOT / "profiles/slurm")] if request.slurm else []
    said = io.StringIO()
    try:
        with redirect_stderr(said):
            parser, args = parse_args([*words, *request.options])
    except SystemExit as error:
        if not error.code:
            raise
        raise InputError(said.getvalue().rpartition("error: ")[2].strip()) from None
    if args.cores is None and args.executor in (None, "local"):
        args.cores = args.jobs or usable_cores()
    # The rules' paths start with "./" here, and so must an argument that names a file.
    for option in ("targets", "forcerun", "until", "omit_from", "prioritize"):
        if getattr(args, option):
            setattr(args, option, [_target(name, folder) for name in getattr(args, option)])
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
    heard: list[Interrupted] = []
    with ExitStack() as undo:
        for number in (signal.SIGINT, signal.SIGTERM):
            undo.callback(signal.signal, number, signal.getsignal(number))
        undo.callback(gc.freeze)  # Spares the interpreter a slow sweep as it exits.
        undo.callback(gc.set_threshold, *gc.get_threshold())
        gc.set_threshold(RARELY)
        if not _has_cache_folder():  # Snakemake cannot do without one.
            os.environ["XDG_CACHE_HOME"] = undo.enter_context(TemporaryDirectory())
        undo.callback(SERVER.stop)
        _listen(heard)
        SERVER.start()  # It imports its libraries while we import Snakemake.
        return _run(request, heard)


def _run(request: Request, heard: list[Interrupted]) -> int:
    from snakemake.cli import args_to_api, parse_config
    from snakemake.logging import logger

    from mhlab.pipeline.execution import Execution

    study = request.study
    if study is not None and study.is_dir():
        study = study / "study.yaml"
    folder = results_path({"study": study, "out": request.out}).expanduser().resolve()
    parser, args = _parse(request, folder)
    config = parse_config(args.config)
    for key in config.keys() & {"study", "out"}:
        raise InputError(f"Give the {key} as `mhlab run STUDY.yaml --out DIR`, not with --config.")
    run = Execution(Settings.of(config | {"study": study}), folder, args.dryrun)
    args.config = [*(args.config or ()), "out=."]
    if study is not None:  # As a URI, because Snakemake would read a # or a colon in it as YAML.
        args.config.append(f"study={study.resolve().as_uri()}")
    logger.addFilter(lambda record: "starts with './'" not in str(record.msg))  # Of out=.

    log = None if request.verbose or args.dryrun else folder / SNAKEMAKE_LOG
    began = time.time() - _CLOCK_SLACK
    with chdir(Path.cwd()), ExitStack() as undo:
        if log:
            undo.enter_context(run.folder.locked())
            run.folder.claim([SNAKEMAKE_LOG])
            run.terminal = undo.enter_context(_quietly(log))
        Execution.of_the_command = run
        undo.callback(setattr, Execution, "of_the_command", None)
        succeeded = args_to_api(args, parser)
    if heard:  # Snakemake has swallowed it.
        raise heard[0]
    if not succeeded:
        _explain(folder, began, log)
        return 1
    return NOT_CONVERGED if request.strict and run.converged is False else 0
