"""A run's work files, as the tables, the figures, the claims and the report read them."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import chdir
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import h5py
import numpy as np
import pandas as pd

from mhlab.arrays import Floats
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
        self._loaded: dict[Path, Any] = {}

    def data(self, study: str, variant: str | None = None) -> Dataset | None:
        """Of the study's first variant, unless another is named. A user's file has no `table`."""
        variants = self._studies[study].variants
        source = variants[variant or next(iter(variants))].data
        if source is None:
            return None
        with chdir(self._studies[study].folder):
            load_module(source.model)  # `prepare` may have returned objects of its classes.
        return self._load("data", slug(study), source.name)

    def outcome(self, study: str, variant: str) -> Outcome:
        stem = self._stem(study, variant)
        named = [path for path in self._inputs["draws"] if path.stem == stem]
        draws = named[0] if len(named) == 1 else self._find("draws", slug(study), stem)
        if draws not in self._loaded:
            place = (slug(study), stem)
            batches = [path for path in self._inputs["chains"] if path.parts[-3:-1] == place]
            outcome, chains = Outcome.join(list(map(pd.read_pickle, batches))), _read_draws(draws)
            kept = chains.reshape(len(outcome.kept), -1, *chains.shape[1:])
            self._loaded[draws] = replace(outcome, kept=kept)
        return self._loaded[draws]

    def summary(self, study: str, variant: str) -> Any:
        return self._load("summaries", slug(study), self._stem(study, variant))

    def exact(self, study: str) -> Any:
        return self._load("exact", slug(study))

    def assessment(self, study: str, posterior: str) -> Any:
        stem = slugs(self._studies[study].posteriors)[posterior]
        return self._load("assessments", slug(study), stem)

    def experiment(self, paper: str, name: str) -> Any:
        return self._load("experiments", paper, name)

    @cached_property
    def tables(self) -> dict[str, pd.DataFrame]:
        """At full precision."""
        (path,) = self._inputs["tables"]
        return pd.read_pickle(path)

    def _stem(self, study: str, variant: str) -> str:
        return slugs(self._studies[study].variants)[variant]

    def _find(self, kind: str, *names: str) -> Path:
        for path in self._inputs.get(kind, ()):
            if (*path.parent.parts, path.stem)[-len(names) :] == names:
                return path
        raise LookupError(f"{'/'.join(names)} is not among this rule's inputs under {kind!r}.")

    def _load(self, kind: str, *names: str) -> Any:
        path = self._find(kind, *names)
        if path not in self._loaded:
            self._loaded[path] = pd.read_pickle(path)
        return self._loaded[path]


def store(value: Any, path: str | Path) -> None:
    """A work file. Only the code that wrote one reads it, since any change of code remakes it."""
    with replacing(path) as partial:
        pd.to_pickle(value, partial)


def _read_draws(path: Path) -> Floats:
    """(chain, draw, quantity), from ArviZ's layout. Coordinates have one axis, and draws more."""
    with h5py.File(path, locking=False) as file:
        variables = [found[...] for found in file["posterior"].values() if found.ndim > 1]
    columns = [values.reshape(*values.shape[:2], -1) for values in variables]
    return np.concatenate(columns, axis=2, dtype=float)


def select(table: pd.DataFrame, **wanted: Any) -> pd.DataFrame:
    """The rows with these values. A list allows any of its items."""
    for column, value in wanted.items():
        table = table[table[column].isin(value if isinstance(value, list) else [value])]
    return table


def only(table: pd.DataFrame, **wanted: Any) -> pd.Series:
    ((_, row),) = select(table, **wanted).iterrows()
    return row
