"""The largest inputs that mhlab takes. Anything past them is refused before work starts."""

import os

import psutil

from mhlab.errors import InputError

MAX_STEPS = 10**9
MAX_CHAINS = 10**6
MAX_PARAMETERS = 20_000
MAX_DATA_BYTES = 10**9
MEMORY_SHARE = 0.75


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def size_text(size: float) -> str:
    return f"{size / 1e9:,.1f} GB" if size >= 1e8 else f"{size / 1e6:,.1f} MB"


def check_run(steps: int, chains: int, parameters: int, needed_bytes: float) -> None:
    need = f"The run would need {size_text(needed_bytes)} of memory"
    for value, limit, what in (
        (steps, MAX_STEPS, "steps"),
        (chains, MAX_CHAINS, "chains or seeds"),
        (parameters, MAX_PARAMETERS, "parameters"),
    ):
        if value > limit:
            raise InputError(f"{value:,} {what} is past the limit of {limit:,}. {need}.")
    check_memory(needed_bytes, "The run", "Use `thin`, or fewer steps or chains.")


def check_memory(needed_bytes: float, what: str, advice: str) -> None:
    allowed = MEMORY_SHARE * psutil.virtual_memory().total if needed_bytes > 1e8 else 1e8
    if needed_bytes > allowed:
        raise InputError(
            f"{what} would need {size_text(needed_bytes)} of memory, and the limit on this "
            f"machine is {size_text(allowed)}. {advice}"
        )


def check_burn_in(burn_in: int, steps: int) -> None:
    if burn_in >= steps:
        raise InputError(
            f"burn_in ({burn_in:,}) must be less than steps ({steps:,}), which include it."
        )


def check_data(size: int, what: str) -> None:
    if size > MAX_DATA_BYTES:
        # Parsing, the table and the compiled model each hold a copy.
        raise InputError(
            f"{what} is {size_text(size)}, past the limit of {size_text(MAX_DATA_BYTES)}. "
            f"It would need about {size_text(4 * size)} of memory."
        )
