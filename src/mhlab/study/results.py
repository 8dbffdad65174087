"""A run's work files, as the tables, the figures, the claims and the report read them."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import chdir
from dataclasses import dataclass, replace
from functools import cache, cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import h5py
import numpy as np
import pandas as pd

from mhlab.files import replacing
from mhlab.study.catalogue import Catalogue
from mhlab.study.dataset import Dataset
from mhlab.study.outcome import Outcome
from mhlab.study.spec import slug, slugs
from mhlab.study.user_code import load_module

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True)
class Drawing:
    """A figure that is not drawn yet."""

    draw: Callable[[], "Figure"]
    caption: str


@dataclass(frozen=True)
class Report:
    markdown: str
    verdict: str  # What the command prints when it ends.
    converged: bool  # Whether any variant did.


class Results:
    """Reads a file when it is first asked for. A job sees only what its rule names as input."""

    def __init__(self, catalogue: Catalogue, inputs: Mapping[str, Sequence[Path]]) -> None:
        self.papers = catalogue.papers
        self.studies, self.side_studies = catalogue.studies, catalogue.side_studies
        self._studies, self._inputs = catalogue.all_studies, inputs

    def data(self, study: str, variant: str | None = None) -> Dataset | None:
        """Of the study's first variant, unless another is named. A user's file has no `table`."""
        variants = self._studies[study].variants
        source = variants[variant or next(iter(variants))].data
        if source is None:
            return None
        with chdir(self._studies[study].folder):
            load_module(source.model)  # `prepare` may have returned objects of its classes.
        return _read(self._find("data", slug(study), source.name))

    def outcome(self, study: str, variant: str) -> Outcome:
        place = slug(study), slugs(self._studies[study].variants)[variant]
        batches = [path for path in self._inputs["chains"] if path.parts[-3:-1] == place]
        draws = self._find("draws", *place) if self.papers else self._find("draws", place[1])
        return _read_outcome(draws, *batches)

    def summary(self, study: str, variant: str) -> Any:
        stem = slugs(self._studies[study].variants)[variant]
        return _read(self._find("summaries", slug(study), stem))

    def exact(self, study: str) -> Any:
        return _read(self._find("exact", slug(study)))

    def assessment(self, study: str, posterior: str) -> Any:
        stem = slugs(self._studies[study].posteriors)[posterior]
        return _read(self._find("assessments", slug(study), stem))

    def experiment(self, paper: str, name: str) -> Any:
        return _read(self._find("experiments", paper, name))

    @cached_property
    def tables(self) -> dict[str, pd.DataFrame]:
        """At full precision."""
        return pd.read_pickle(self._inputs["tables"][0])

    def _find(self, kind: str, *names: str) -> Path:
        """The input of this kind whose path ends in these names."""
        for path in self._inputs.get(kind, ()):
            if path.with_suffix("").parts[-len(names) :] == names:
                return path
        raise LookupError(f"{'/'.join(names)} is not among this rule's inputs under {kind!r}.")


def store(value: Any, path: str | Path) -> None:
    """A work file. Only the code that wrote one reads it, since any change of code remakes it."""
    with replacing(path) as partial:
        pd.to_pickle(value, partial)


_read = cache(pd.read_pickle)


@cache
def _read_outcome(draws: Path, *batches: Path) -> Outcome:
    """The draws are in ArviZ's layout, where a coordinate has one axis and a variable more."""
    outcome = Outcome.join([pd.read_pickle(path) for path in batches])
    with h5py.File(draws, locking=False) as file:
        variables = [found[...] for found in file["posterior"].values() if found.ndim > 1]
    columns = [v.reshape(len(outcome.kept), -1, v.shape[1], v[0, 0].size) for v in variables]
    return replace(outcome, kept=np.concatenate(columns, axis=3, dtype=float))


def select(table: pd.DataFrame, **wanted: Any) -> pd.DataFrame:
    """The rows with these values. A list allows any of its items."""
    for column, value in wanted.items():
        table = table[table[column].isin(value if isinstance(value, list) else [value])]
    return table


def only(table: pd.DataFrame, **wanted: Any) -> pd.Series:
    ((_, row),) = select(table, **wanted).iterrows()
    return row
