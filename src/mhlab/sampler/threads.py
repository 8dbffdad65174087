"""Runs chains on threads. The loop releases the GIL, and the main thread stays free for Ctrl-C."""

import os
import threading
import time
from collections.abc import Callable
from typing import Any

import numpy as np

from mhlab.sampler.chain import Control, StoppedError

GROUP_SIZE = 8
_POLL_SECONDS = 0.1


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def run_chains(
    work: Callable[[range, Control], None],
    chains: int,
    steps: int,
    threads: int,
    label: str | None,
    delay: float = 2.0,
) -> None:
    """Call `work(indices, control)` on groups of the chains; with no threads, on the caller's own.

    After `delay` seconds it shows a progress bar, unless `label` is None.
    """
    control = Control(np.zeros(1, dtype=np.bool_))
    size = min(GROUP_SIZE, -(-chains // max(threads, 1)))
    waiting = iter(range(0, chains, size))
    failures: dict[int, BaseException] = {}

    def serve() -> None:
        with np.errstate(all="ignore"):
            for index in waiting:
                try:
                    work(range(chains)[index : index + size], control)
                except StoppedError:
                    return
                except BaseException as error:
                    failures[index] = error
                    control.stop[0] = True
                    return

    if threads == 0:
        serve()
    workers = [threading.Thread(target=serve, daemon=True) for _ in range(min(threads, chains))]
    try:
        for worker in workers:
            worker.start()
        _wait(workers, control, chains * steps, label, delay)
    finally:
        control.stop[0] = True
        for worker in filter(threading.Thread.is_alive, workers):
            worker.join(5 * _POLL_SECONDS)
    if failures:
        raise failures[min(failures)]


def _wait(
    workers: list[threading.Thread], control: Control, total: int, label: str | None, delay: float
) -> None:
    began = time.monotonic()
    bar: Any = None
    try:
        for worker in workers:
            while worker.is_alive():
                worker.join(_POLL_SECONDS)
                if bar is not None:
                    bar.update(control.steps - bar.n)
                elif label is not None and time.monotonic() - began > delay:
                    bar = _progress_bar(label, control.steps, total)
    finally:
        if bar is not None:
            bar.close()


def _progress_bar(label: str, done: int, total: int) -> Any:
    from tqdm import tqdm

    interval = 0.2 if os.isatty(2) else 10.0  # A log file wants few lines.
    return tqdm(
        desc=label,
        initial=done,
        total=total,
        unit="step",
        unit_scale=True,
        mininterval=interval,
        leave=False,
    )
