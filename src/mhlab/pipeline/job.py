"""What every script shares: its log, its errors and its work files."""

import gc
import pickle
import sys
import traceback
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from mhlab.errors import InputError
from mhlab.files import replacing

# Importing the libraries makes many objects and no garbage. Collect rarely.
gc.set_threshold(200_000)


@contextmanager
def job(script_globals: dict[str, Any]) -> Iterator[Any]:
    """Yields Snakemake's description of the job. A failure goes to the log and the terminal."""
    snakemake = script_globals["snakemake"]
    try:
        yield snakemake
    except Exception as error:
        expected = isinstance(error, InputError | OSError)
        message = f"Error: {error}\n" if expected else traceback.format_exc()
        sys.stderr.write(message)
        Path(snakemake.log[0]).write_text(message, encoding="utf-8")
        sys.exit(1)
    gc.freeze()  # Spares the interpreter a slow sweep of the libraries' objects as it exits.


def store(value: Any, path: str) -> None:
    with replacing(path) as partial, partial.open("wb") as file:
        pickle.dump(value, file, protocol=pickle.HIGHEST_PROTOCOL)


def load(path: str) -> Any:
    with Path(path).open("rb") as file:
        return pickle.load(file)


def load_columns(paths: Iterable[str]) -> dict[str | None, Any]:
    """What the models get, by the digest of their data. A model without data gets None."""
    return {None: None, **{Path(path).stem: load(path)["columns"] for path in paths}}
