"""What a run covers: the values of the rules' wildcards, and what each job depends on."""

import hashlib
import math
import operator
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cache, cached_property, reduce
from importlib.metadata import version
from pathlib import Path
from typing import Any

from mhlab import limits
from mhlab.errors import InputError, located
from mhlab.locations import PACKAGE, PAPERS
from mhlab.pipeline.footprints import Footprint, Survey, survey
from mhlab.pipeline.settings import Settings
from mhlab.study.catalogue import Catalogue
from mhlab.study.loading import member
from mhlab.study.spec import Study, Variant, digest, slug, slugs

_MAX_JOBS = 20_000
_LIBRARIES = ("numpy", "scipy", "numba", "pandas")  # Those that can change a number.
# What each stage does without, so that an edit to a plot reruns no chain.
_UNUSED = {"sampling": ["reports"], "analysis": ["reports/figures"], "report": []}

Wildcards = Any  # Snakemake's, which have `items`.


@cache
def code_digest(stage: str) -> str:
    """Of mhlab and its libraries. Snakemake itself watches only the scripts."""
    unused = [PACKAGE / name for name in ("bundled", *_UNUSED[stage])]
    files = [path for kind in ("py", "jinja", "css") for path in PACKAGE.rglob(f"*.{kind}")]
    used = sorted(path for path in files if not any(map(path.is_relative_to, unused)))
    code = hashlib.sha256(b"\0".join(path.read_bytes() for path in used)).hexdigest()
    return digest(code, [version(name) for name in _LIBRARIES])


@dataclass
class Row:
    """A variant, as a line of a sample sheet."""

    study: Study
    study_file: Path  # Absolute.
    variant: Variant
    posterior: str
    wildcards: dict[str, Collection[str]]  # Each one's values in the paths of this variant's files.
    is_side: bool  # A paper's side study gets chains, and no summary.
    survey: Survey


class Plan:
    def __init__(self, settings: Settings) -> None:
        """Runs none of the user's code. A job on a cluster needs no more than this."""
        self.settings, own = settings, settings.study
        seed = {} if settings.base_seed is None else {"base_seed": settings.base_seed}
        self.catalogue = Catalogue.of_study(own, **seed) if own else Catalogue.of_papers(**seed)
        self.base = own.resolve().parent if own else PAPERS
        studies = self.catalogue.all_studies.values()
        seeds = (variant.seeds for study in studies for variant in study.variants.values())
        self._chain_jobs = sum(math.ceil(count / settings.seeds_per_job) for count in seeds)
        if self._chain_jobs > _MAX_JOBS:
            raise InputError(f"That is over {_MAX_JOBS:,} jobs. Raise seeds_per_job.")
        self.rows = [row for study in studies for row in self._rows(study)]
        self.study_files = Footprint.of({row.study_file for row in self.rows}, self.base)
        self.experiment_files = Footprint.of(self.catalogue.files(for_report=False), PAPERS)
        self.article_files = Footprint.of(self.catalogue.files(for_report=True), PAPERS)

    def _rows(self, study: Study) -> Iterable[Row]:
        size, stems = self.settings.seeds_per_job, slugs(study.variants)
        posteriors = {v.name: name for name, group in study.posteriors.items() for v in group}
        posterior_stems, paper = slugs(study.posteriors), self.catalogue.paper_of(study)
        file = study.path.resolve()
        for name, variant in study.variants.items():
            firsts = range(0, variant.seeds, size)
            wildcards: dict[str, Collection[str]] = {
                "study": [slug(study.name)],
                "variant": [stems[name]],
                "batch": dict.fromkeys(f"{n}-{min(n + size, variant.seeds) - 1}" for n in firsts),
                "source": [variant.data.name] if variant.data else [],
                # Only a user's models are assessed.
                "posterior": [] if paper else [posterior_stems[posteriors[name]]],
                "paper": [paper] if paper else [],
            }
            is_side = study.name in self.catalogue.side_studies
            yield Row(study, file, variant, posteriors[name], wildcards, is_side, Survey())

    def load_models(self, call: Callable[..., Any]) -> None:
        """Checks every variant, and notes what it depends on. `call` runs a function apart."""
        groups: dict[Any, list[Row]] = {}
        for row in self.rows:
            files = row.variant.model, row.variant.data_digest, row.variant.proposal.get("file")
            groups.setdefault((row.study.name, *files), []).append(row)
        for rows in groups.values():
            part = replace(rows[0].study, variants={row.variant.name: row.variant for row in rows})
            found = call(survey, part, self.base)
            for row in rows:
                row.survey = found[row.variant.name]
        for study in self.catalogue.all_studies.values():
            names = {name for row in self.rows for name in row.survey.quantities}
            with located(f"{study.path}: quantities"):
                for name in study.quantities:
                    member(name, sorted(names), "quantity")
        with located(self.settings.study):
            kept = sum(row.survey.kept_bytes for row in self.rows)
            limits.check_memory(kept, "The report", "Use `thin`, or fewer variants.")

    def matching(self, wildcards: Wildcards) -> list[Row]:
        """The variants that a job is about. With no wildcards, that is all of them."""
        return [
            row
            for row in self.rows
            if all(value in row.wildcards.get(key, [value]) for key, value in wildcards.items())
        ]

    def row(self, wildcards: Wildcards) -> Row:
        for row in self.matching(wildcards):
            return row
        raise InputError(f"The study has nothing with {dict(wildcards.items())}.")

    def footprint(self, wildcards: Wildcards) -> Footprint:
        if "source" in dict(wildcards.items()):
            return self.row(wildcards).survey.data
        models = (row.survey.model for row in self.matching(wildcards))
        return reduce(operator.or_, models, Footprint())

    def digests(self, wildcards: Wildcards) -> Mapping[str, str]:
        """Short, since Snakemake prints them as its reason for a rerun."""
        found = self.footprint(wildcards)
        return {name: content[:12] for name, content in found.hashes.items()} | found.digests

    def variant_digests(self, wildcards: Wildcards) -> Mapping[str, str]:
        return {row.variant.name: row.variant.digest for row in self.matching(wildcards)}

    @cached_property
    def digest(self) -> str:
        """Of all that decides the results."""
        studies = [study.digest for study in self.catalogue.all_studies.values()]
        models = [(row.survey.model.hashes, row.survey.model.digests) for row in self.rows]
        return digest(studies, models, self.article_files.hashes, code_digest("report"))

    def threads(self, cores: int | None) -> int:
        """For a job on one variant. Many jobs on one thread each hide one another's start-up."""
        return self.settings.threads_per_job or max(1, min(8, (cores or 1) // self._chain_jobs))
