"""The values of the rules' wildcards, and the digest of each job's settings."""

import hashlib
import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from mhlab.errors import InputError, suggestion
from mhlab.locations import PACKAGE, PAPERS, WORKFLOW_ROOT
from mhlab.pipeline.receipts import Receipts, versions
from mhlab.study.catalogue import Catalogue, has_module
from mhlab.study.spec import DataSource, Study, Variant, digest, slug, slugs

SETTINGS = ("study", "out", "base_seed", "seeds_per_job", "threads_per_job")
CHAIN_TABLES = ("summary", "published", "ranking", "posterior")
_WILDCARDS = "paper experiment study source posterior variant batch table figure".split()
_RECEIPTS = "work/receipts"
_SEEDS_PER_JOB = 1_000
_MAX_JOBS = 20_000
_BASE_MB = 600
# The parts of the package that a rule does not use, so that an edit to a plot reruns no chain.
_TEXT = ("reports/figures",)
_UNUSED: dict[str, tuple[str, ...]] = dict.fromkeys(
    ("data", "chains", "draws"), ("reports", *_TEXT)
)
_UNUSED |= dict.fromkeys(("summarise", "exact", "assess", "experiment"), _TEXT)

Wildcards = Mapping[str, str]


@dataclass(frozen=True)
class Job:
    """What a script gets as `params.job`."""

    digest: str
    receipt: Path
    base: Path  # The study's folder, or papers/.
    results: Path
    catalogue: Catalogue
    study: Study | None


def default_folder(study: Path | None) -> Path:
    return Path("results") if study is None else study.with_name(f"{study.stem}_results")


def study_path(config: Mapping[str, Any]) -> Path | None:
    given = str(config.get("study") or "")
    if given.startswith("file://"):
        given = unquote(given.removeprefix("file://"), errors="surrogateescape")
    return Path(given) if given else None


def results_path(config: Mapping[str, Any]) -> Path:
    return Path(str(config.get("out") or default_folder(study_path(config))))


def check_settings(config: Mapping[str, Any]) -> None:
    for key, value in config.items():
        if key not in SETTINGS:
            raise InputError(
                f"Unknown --config key {key!r}.{suggestion(key, SETTINGS)} "
                f"Allowed: {', '.join(SETTINGS)}."
            )
        least = 0 if key == "base_seed" else 1
        whole = isinstance(value, int | float) and value >= least and not value % 1
        if not whole and key not in ("study", "out"):
            raise InputError(
                f"--config {key} must be a whole number of at least {least}, not {value!r}."
            )


@cache
def _code_digest(unused: tuple[str, ...]) -> str:
    folders = [PACKAGE / name for name in (*unused, "bundled")]
    files = [path for path in PACKAGE.rglob("*.py") if not any(map(path.is_relative_to, folders))]
    files += WORKFLOW_ROOT.glob("scripts/*.py")
    files += [] if unused else WORKFLOW_ROOT.glob("workflow/report/*.*")
    return hashlib.sha256(b"\0".join(path.read_bytes() for path in sorted(files))).hexdigest()


class Plan:
    def __init__(self, config: Mapping[str, Any]) -> None:
        check_settings(config)
        own = study_path(config)
        replaced = {"base_seed": config["base_seed"]} if "base_seed" in config else {}
        self.catalogue = (
            Catalogue.of_study(own, **replaced) if own else Catalogue.of_papers(**replaced)
        )
        self.results = results_path(config).resolve()
        self._base = own.resolve().parent if own else PAPERS
        self._seeds_per_job = int(config.get("seeds_per_job", _SEEDS_PER_JOB))
        self._threads = int(config.get("threads_per_job", 0))
        self._studies = {slug(name): study for name, study in self.catalogue.all_studies.items()}
        self.receipts = Receipts(self.results / _RECEIPTS, self._base)
        self._chain_jobs = sum(
            math.ceil(variant.seeds / self._seeds_per_job)
            for study in self._studies.values()
            for variant in study.variants.values()
        )
        if self._chain_jobs > _MAX_JOBS:
            raise InputError(f"That is over {_MAX_JOBS:,} jobs. Raise seeds_per_job.")

    # The wildcards' values.

    @property
    def studies(self) -> list[str]:
        return list(map(slug, self.catalogue.studies))

    @property
    def all_studies(self) -> list[str]:
        return list(self._studies)

    def studies_of(self, paper: str) -> list[str]:
        return [slug(study.name) for study in self.catalogue.studies_of(paper)]

    def sources(self, studies: Iterable[str]) -> list[Wildcards]:
        return [{"study": s, "source": name} for s in studies for name in self._sources(s)]

    def sources_of(self, wildcards: Wildcards) -> list[Wildcards]:
        """A variant's one source of data, or none."""
        source = self.variant(wildcards).data
        return [{"study": wildcards["study"], "source": source.name}] if source else []

    def variants(self, studies: Iterable[str]) -> list[Wildcards]:
        return [{"study": s, "variant": stem} for s in studies for stem in self._variants(s)]

    def variants_of(self, wildcards: Wildcards) -> list[Wildcards]:
        """Those that sample a posterior."""
        shared = self.study(wildcards).posteriors[self.posterior(wildcards)]
        return [w for w in self.variants([wildcards["study"]]) if self.variant(w) in shared]

    def batches(self, variants: Iterable[Wildcards]) -> list[Wildcards]:
        """A batch is a range of seeds, such as 0-999."""
        size = self._seeds_per_job
        found: list[Wildcards] = []
        for wildcards in variants:
            seeds = self.variant(wildcards).seeds
            for first in range(0, seeds, size):
                batch = f"{first}-{min(first + size, seeds) - 1}"
                found.append({"study": self._study_stem(wildcards), **wildcards, "batch": batch})
        return found

    def posteriors(self) -> list[Wildcards]:
        """Only a user's models are assessed."""
        return [
            {"study": study, "posterior": stem}
            for study in ([] if self.catalogue.papers else self.studies)
            for stem in slugs(self._studies[study].posteriors).values()
        ]

    def experiments(self) -> list[Wildcards]:
        return [
            {"paper": paper, "experiment": name}
            for paper in self.catalogue.papers
            for name in self.catalogue.experiments_of(paper)
        ]

    @property
    def drawing_modules(self) -> list[str]:
        if not self.catalogue.papers:
            return ["mhlab.reports.steps"]
        shared = ["papers.figures"] * has_module(PAPERS, "figures")
        return [*shared, *(f"papers.{name}.figures" for name in self.catalogue.having("figures"))]

    # What the wildcards name.

    def study(self, wildcards: Wildcards) -> Study:
        return self._studies[self._study_stem(wildcards)]

    def source(self, wildcards: Wildcards) -> DataSource:
        return self._sources(wildcards["study"])[wildcards["source"]]

    def variant(self, wildcards: Wildcards) -> Variant:
        return self._variants(self._study_stem(wildcards))[wildcards["variant"]]

    def seeds(self, wildcards: Wildcards) -> range:
        first, last = map(int, wildcards["batch"].split("-"))
        return range(first, last + 1)

    def posterior(self, wildcards: Wildcards) -> str:
        names = {stem: name for name, stem in slugs(self.study(wildcards).posteriors).items()}
        return names[wildcards["posterior"]]

    def _study_stem(self, wildcards: Wildcards) -> str:
        """A user's draws/ has no folder for the study, since there is only one."""
        return wildcards.get("study") or self.studies[0]

    def _sources(self, study: str) -> dict[str, DataSource]:
        return {v.data.name: v.data for v in self._studies[study].variants.values() if v.data}

    @cached_property
    def _by_stem(self) -> dict[str, dict[str, Variant]]:
        return {
            key: {stem: study.variants[name] for name, stem in slugs(study.variants).items()}
            for key, study in self._studies.items()
        }

    def _variants(self, study: str) -> dict[str, Variant]:
        return self._by_stem[study]

    # Jobs.

    def job(self, rule: str, wildcards: Wildcards) -> Job:
        code = _code_digest(_UNUSED.get(rule, ()))
        settings = digest(self._settings(wildcards), code, versions())
        name = "/".join([rule, *(wildcards[key] for key in _WILDCARDS if key in wildcards)])
        receipt = self.results / _RECEIPTS / f"{name}.json"
        study = self.study(wildcards) if {"study", "variant"} & wildcards.keys() else None
        return Job(settings, receipt, self._base, self.results, self.catalogue, study)

    def is_current(self, rule: str, wildcards: Wildcards) -> bool:
        """Whether the job last ran with these settings, on files that are still the same."""
        job = self.job(rule, wildcards)
        return self.receipts.hold(job.receipt, job.digest)

    def computing_receipts(self) -> dict[Path, str]:
        """Of each job that may run a study's or a paper's own code, with the digest it needs."""
        jobs: dict[str, Iterable[Wildcards]] = {
            "data": self.sources(self.all_studies),
            "chains": self.batches(self.variants(self.all_studies)),
            "exact": [{"study": name} for name in self.studies],
            "assess": self.posteriors(),
            "experiment": self.experiments(),
            "claims": [{"paper": name} for name in self.catalogue.having("claims")],
        }
        found = [self.job(rule, one) for rule, wildcards in jobs.items() for one in wildcards]
        return {job.receipt: job.digest for job in found}

    def _settings(self, wildcards: Wildcards) -> Any:
        if "source" in wildcards:
            return self.source(wildcards).digest
        if "variant" in wildcards:
            variant = self.variant(wildcards)
            return variant.digest, wildcards.get("batch") or variant.seeds
        if "posterior" in wildcards:
            variants = map(self.variant, self.variants_of(wildcards))
            return self.posterior(wildcards), [(v.digest, v.seeds) for v in variants]
        return self.study(wildcards).digest if "study" in wildcards else self._everything

    @cached_property
    def _everything(self) -> Any:
        studies = [study.digest for study in self._studies.values()]
        return studies, self.experiments(), self.catalogue.having("claims"), self.drawing_modules

    # Resources.

    def threads(self, cores: int | None) -> int:
        """For a job on one variant. Many jobs on one thread each hide one another's start-up."""
        return self._threads or max(1, min(8, (cores or 1) // self._chain_jobs))

    def chains_mb(self, wildcards: Wildcards) -> int:
        variant = self.variant(wildcards)
        data = variant.data.path.stat().st_size if variant.data else 0
        return _BASE_MB + (3 * variant.kept_bytes + 6 * data) // 10**6

    def chains_minutes(self, wildcards: Wildcards) -> int:
        """Generous: it allows 20 microseconds a step, where a compiled model takes about one."""
        variant = self.variant(wildcards)
        steps = variant.steps * len(variant.starts) * len(self.seeds(wildcards))
        return 10 + math.ceil(steps * 20e-6 / 60)

    def data_mb(self, wildcards: Wildcards) -> int:
        return _BASE_MB + 30 * self.source(wildcards).path.stat().st_size // 10**6
