"""Forks local jobs from one process that has imported the libraries.

A fresh interpreter would take longer to import them than most jobs take to run.
"""

import atexit
import contextlib
import gc
import logging
import os
import runpy
import signal
import socket
import subprocess
import sys
import threading
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from multiprocessing.connection import Connection, wait
from pathlib import Path
from typing import Any, NoReturn

import psutil

from mhlab.errors import InputError
from mhlab.pipeline.warming import warm_for_reporting, warm_for_sampling

# Elsewhere, system libraries are not safe to fork.
FORKS = sys.platform == "linux" and os.environ.get("MHLAB_FORK") != "0"
STDERR = 2
RARELY = 200_000  # For the garbage collector: importing makes many objects, and no garbage.
# As Snakemake sets them for a job of one thread. Sums then cannot depend on the number of cores.
_ONE_THREAD = {f"{name}_NUM_THREADS": "1" for name in ("OMP", "OPENBLAS", "MKL", "NUMEXPR")}


class JobKilledError(OSError):
    """A job's process ended before it could answer."""


class _Server:
    """Starts when it is first needed. It ends with this process, and takes its jobs with it."""

    def __init__(self) -> None:
        self._process: subprocess.Popen[bytes] | None = None
        self._lock = threading.Lock()
        self.is_interrupted = False  # Snakemake may swallow the interruption, and go on.

    def start(self) -> None:
        if self._process or not FORKS:
            return
        self._socket, theirs = socket.socketpair()
        # The server inherits the blocked signal. On Ctrl-C it stays quiet, and we stop it.
        blocked = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
        with theirs:
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-m", __name__, str(theirs.fileno())],
                pass_fds=[theirs.fileno()],
                env=os.environ | _ONE_THREAD,
            )
        atexit.register(self.stop)
        signal.pthread_sigmask(signal.SIG_SETMASK, blocked)

    def call(self, function: Callable[..., Any], *arguments: Any) -> Any:
        """In a new process, which has this one's folder, environment and standard error."""
        if self.is_interrupted:
            raise JobKilledError("The run was interrupted.")
        if not FORKS:
            with ProcessPoolExecutor(1, get_context("spawn")) as pool:
                return pool.submit(function, *arguments).result()
        ours, theirs = socket.socketpair()
        with self._lock, theirs:
            self.start()
            socket.send_fds(self._socket, [b"."], [theirs.fileno(), STDERR])
        with Connection(ours.detach()) as connection:
            try:
                connection.send((Path.cwd(), os.environ | _ONE_THREAD, function, arguments))
                answer = connection.recv()
            except (EOFError, ConnectionError):
                raise JobKilledError(
                    "A job ended without a word. It crashed, or was killed for want of memory."
                ) from None
        if isinstance(answer, Exception):
            raise answer
        return answer

    def stop(self) -> None:
        if self._process:
            self._process.terminate()
            self._process.wait()
            self._process = None


SERVER = _Server()


def run_script(path: str) -> bool:
    """Whether it succeeded."""
    try:
        runpy.run_path(path, run_name="__main__")
    except SystemExit:
        return False
    return True


def kill_children() -> None:
    for process in psutil.Process().children(recursive=True):
        with contextlib.suppress(psutil.NoSuchProcess):
            process.kill()


def _reap(options: int) -> None:
    with contextlib.suppress(ChildProcessError):
        while os.waitpid(-1, options)[0]:
            pass


def _shut_down(*_: Any) -> NoReturn:
    kill_children()
    _reap(0)
    os._exit(0)


def _work(connection: Connection, errors: int) -> NoReturn:
    try:
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
        signal.signal(signal.SIGINT, signal.SIG_DFL)
        signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGINT])
        os.dup2(errors, sys.stdout.fileno())
        os.dup2(errors, sys.stderr.fileno())
        folder, environment, function, arguments = connection.recv()
        try:
            os.chdir(folder)
            os.environ.update(environment)
            answer = function(*arguments)
        except (InputError, OSError) as error:
            answer = error
        except Exception as error:
            sys.excepthook(*sys.exc_info())
            answer = RuntimeError(repr(error))
        sys.stdout.flush()
        connection.send(answer)
    finally:
        os._exit(0)


def _show_first_warning() -> None:
    """That the sampler is being compiled. A job's own standard error may go to a log."""
    terminal = logging.StreamHandler(os.fdopen(os.dup(STDERR), "w"))
    once = get_context("fork").Lock()
    terminal.addFilter(lambda _: once.acquire(block=False))
    logging.getLogger("mhlab").addHandler(terminal)


def _serve(requests: socket.socket) -> NoReturn:
    signal.signal(signal.SIGTERM, _shut_down)
    gc.set_threshold(RARELY)
    _show_first_warning()
    warm_for_sampling()
    later = warm_for_reporting()
    while True:
        while not wait([requests], timeout=0) and next(later, False):
            pass
        message, descriptors, *_ = socket.recv_fds(requests, 1, 2)
        if not message:
            _shut_down()
        _reap(os.WNOHANG)
        gc.freeze()
        if not os.fork():
            requests.close()
            _work(Connection(descriptors[0]), errors=descriptors[1])
        for descriptor in descriptors:
            os.close(descriptor)


if __name__ == "__main__":
    _serve(socket.socket(fileno=int(sys.argv[1])))
