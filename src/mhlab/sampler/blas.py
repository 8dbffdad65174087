"""Keeps BLAS to one thread during a run.

The chains already use the cores, and NumPy and SciPy each bring threads that spin against the
other's. A sum that is split among threads also rounds differently, and would change the draws.
"""

import sys
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import lru_cache

from threadpoolctl import ThreadpoolController

# The limit holds for the whole process, so it lasts until the last of any overlapping runs ends.
_lock, _limits, _runs = threading.Lock(), ExitStack(), set[object]()


@lru_cache(maxsize=1)
def _libraries(_modules_imported: int) -> ThreadpoolController:
    """Finding them takes longer than a short run, and only an import can add one."""
    return ThreadpoolController()


@contextmanager
def one_blas_thread() -> Iterator[None]:
    with _lock:
        _runs.add(run := object())
        _limits.enter_context(_libraries(len(sys.modules)).limit(limits=1, user_api="blas"))
    try:
        yield
    finally:
        with _lock:
            _runs.remove(run)
            if not _runs:
                _limits.close()
