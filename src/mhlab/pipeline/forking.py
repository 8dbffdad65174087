"""Forks local jobs from a server process that has imported the libraries.

A fresh interpreter would take longer to import them than most jobs take to run. Python's own fork
server will not do: it imports everything before its first job, fails where TMPDIR is long, and
breaks a model that has a pool of processes.
"""

import atexit
import gc
import logging
import os
import runpy
import signal
import socket
import subprocess
import sys
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from contextlib import suppress
from importlib import import_module
from multiprocessing import get_context
from multiprocessing.connection import Connection, wait
from pathlib import Path
from typing import Any, NoReturn

import psutil

from mhlab.errors import InputError

# Elsewhere, system libraries are not safe to fork.
FORKS = sys.platform == "linux" and os.environ.get("MHLAB_FORK") != "0"
STDOUT, STDERR = 1, 2
GC_THRESHOLD = 200_000  # Collect rarely: importing makes many objects, and no garbage.
# As Snakemake sets them for a job of one thread. Sums then cannot depend on the number of cores.
_ONE_THREAD = {f"{name}_NUM_THREADS": "1" for name in ("OMP", "OPENBLAS", "MKL", "NUMEXPR")}
_IMPORTED_FIRST = """scipy.stats snakemake.io snakemake.iocontainers mhlab.pipeline.job
    mhlab.proposals.auto.proposal mhlab.proposals.custom mhlab.study.checking
    mhlab.study.simulation""".split()
# In the order in which a run needs them. A job waits for one of these at most.
_IMPORTED_WHEN_IDLE = """mhlab.analysis.export h5netcdf matplotlib.figure mhlab.reports.steps
    mhlab.reports.figures.saving matplotlib.backends.backend_pdf fontTools.subset""".split()


class Server:
    """It ends with this process, and takes its jobs with it. Once stopped, it starts no job."""

    _process: subprocess.Popen[bytes] | None = None

    def start(self) -> None:
        if FORKS and not self._process:
            self._requests, theirs = socket.socketpair()
            with theirs:
                self._process = subprocess.Popen(
                    [sys.executable, "-P", "-m", __name__, str(theirs.fileno())],
                    pass_fds=[theirs.fileno()],
                    env=os.environ | _ONE_THREAD | {"PYTHONHASHSEED": "0"},  # Sets keep one order.
                )
            atexit.register(self.stop)

    def call(self, function: Callable[..., Any], *arguments: Any) -> Any:
        """In a new process, which has this one's folder, environment and standard error."""
        if not FORKS:
            with ProcessPoolExecutor(1, get_context("spawn")) as pool:
                return pool.submit(function, *arguments).result()
        self.start()
        ours, theirs = socket.socketpair()
        try:
            with Connection(ours.detach()) as job:
                with theirs:
                    socket.send_fds(self._requests, [b"."], [theirs.fileno(), STDERR])
                job.send((Path.cwd(), os.environ | _ONE_THREAD, function, arguments))
                answer = job.recv()
        except (EOFError, ConnectionError):
            raise ChildProcessError(
                "A job ended without a word. It crashed, or was killed for want of memory."
            ) from None
        if isinstance(answer, Exception):
            raise answer
        return answer

    def stop(self) -> None:
        if self._process:
            self._process.terminate()
            self._process.wait()


SERVER = Server()


def run_script(path: str) -> bool:
    """Whether it succeeded."""
    try:
        runpy.run_path(path, run_name="__main__")
    except SystemExit:
        return False
    return True


def kill_children() -> None:
    for process in psutil.Process().children(recursive=True):
        with suppress(psutil.NoSuchProcess):
            process.kill()


def _reap(options: int) -> None:
    with suppress(ChildProcessError):
        while os.waitpid(-1, options)[0]:
            pass


def _shut_down(*_: Any) -> NoReturn:
    kill_children()
    _reap(0)
    os._exit(0)


def _work(caller: Connection, errors: int) -> NoReturn:
    """The whole life of a forked job."""
    try:
        os.dup2(errors, STDOUT)
        os.dup2(errors, STDERR)
        folder, environment, function, arguments = caller.recv()
        os.chdir(folder)
        os.environ.update(environment)
        try:
            answer = function(*arguments)
        except (InputError, OSError) as error:
            answer = error
        except Exception as error:  # It may not survive pickling, and its traceback would not.
            sys.excepthook(*sys.exc_info())
            answer = RuntimeError(repr(error))
        sys.stdout.flush()
        caller.send(answer)
    finally:
        os._exit(0)


def _show_first_warning() -> None:
    """It says that the sampler is being compiled. A job's own standard error may go to a log."""
    terminal = logging.StreamHandler(os.fdopen(os.dup(STDERR), "w"))
    once = get_context("fork").Lock()
    terminal.addFilter(lambda _: once.acquire(block=False))
    logging.getLogger("mhlab").addHandler(terminal)


def _serve(requests: socket.socket) -> NoReturn:
    signal.signal(signal.SIGINT, _shut_down)  # Each job inherits these two.
    signal.signal(signal.SIGTERM, _shut_down)
    gc.set_threshold(GC_THRESHOLD)
    _show_first_warning()
    for name in _IMPORTED_FIRST:
        import_module(name)
    import_module("mhlab.compiler.numba_internals").prepare_to_load()
    while True:
        while _IMPORTED_WHEN_IDLE and not wait([requests], timeout=0):
            import_module(_IMPORTED_WHEN_IDLE.pop(0))
        message, descriptors, *_ = socket.recv_fds(requests, 1, 2)
        if not message:  # The caller has ended.
            _shut_down()
        _reap(os.WNOHANG)
        gc.freeze()  # Else a job's collector would touch, and so copy, all of our memory.
        if not os.fork():
            requests.close()
            _work(Connection(descriptors[0]), errors=descriptors[1])
        for descriptor in descriptors:
            os.close(descriptor)


if __name__ == "__main__":
    _serve(socket.socket(fileno=int(sys.argv[1])))
