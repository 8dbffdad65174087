"""Finds the mistakes in a study that show only when its files are loaded, before any job starts."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from mhlab import limits
from mhlab.errors import InputError, located
from mhlab.model.data import Unreadable
from mhlab.study.building import bind, set_up_variant
from mhlab.study.dataset import load_dataset
from mhlab.study.loading import member
from mhlab.study.spec import Study


def check_study(study: Study) -> None:
    prepared: dict[str | None, Any] = {None: None}
    kept_bytes = 0
    for variant in study.variants.values():
        if variant.data and variant.data.digest not in prepared:
            prepared[variant.data.digest] = load_dataset(variant.data).columns
        columns = prepared[variant.data_digest]
        with _blaming_the_data(columns or {}), located(f"{study.path}: variants.{variant.name}"):
            model = bind(variant, columns)
            variant.check_size(len(model.names))
            derived = model.check(set_up_variant(variant, model).starts[0].point)
            variant.check_size(len(model.names), len(derived.names))
        kept_bytes += variant.bytes_for(len(model.names) + len(derived.names))
        with located(f"{study.path}: published"):
            for entry in study.published:
                if entry.variant == variant.name:
                    member(entry.parameter, model.names, "parameter")
    with located(study.path):
        limits.check_memory(kept_bytes, "The report", "Use `thin`, or fewer variants.")


@contextmanager
def _blaming_the_data(columns: Mapping[str, Any]) -> Iterator[None]:
    """A faulty cell shows when the model reads it, but where the model was does not matter."""
    try:
        yield
    except InputError as error:
        for column in columns.values():
            if isinstance(column, Unreadable) and column.reason in str(error):
                raise InputError(column.reason) from error
        raise
