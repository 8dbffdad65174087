"""Every job of a run and the files that it writes. The rules only read this."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from mhlab.errors import InputError, suggestion
from mhlab.locations import PACKAGE, WORKFLOW_ROOT
from mhlab.papers import catalogue
from mhlab.study.imports import with_imports
from mhlab.study.loading import load_study
from mhlab.study.spec import DataSource, Study, Variant, digest, slug, variant_slugs

SETTINGS = ("study", "out", "seeds_per_job", "threads_per_job")
VARIANT_FIGURES = ("traces", "histograms", "autocorrelation", "pairs")
SIMULATION_TABLES = ("summary", "published", "ranking", "posterior")
EXACT_TABLES = ("exact", "approach", "comparison")
_SEEDS_PER_JOB = 1_000
_MAX_JOBS = 20_000
_BASE_MB = 600


@dataclass(frozen=True)
class ChainJob:
    study: str
    variants: tuple[Variant, ...]
    seeds: range

    @property
    def mem_mb(self) -> int:
        kept = sum(variant.kept_bytes for variant in self.variants)
        data = max(v.data.path.stat().st_size if v.data else 0 for v in self.variants)
        return _BASE_MB + int(3 * kept + 6 * data) // 10**6

    @property
    def minutes(self) -> int:
        """Generous: it allows 20 microseconds a step, where a compiled model takes about one."""
        steps = sum(v.steps * len(v.starts) * min(len(self.seeds), v.seeds) for v in self.variants)
        return 10 + math.ceil(steps * 20e-6 / 60)


def default_folder(study: Path | None) -> Path:
    return Path("results") if study is None else study.with_name(f"{study.stem}_results")


def _study_path(given: str) -> Path:
    return Path(unquote(given.removeprefix("file://")) if given.startswith("file://") else given)


def _count(config: Mapping[str, Any], key: str, default: int) -> int:
    value = config.get(key, default)
    if not isinstance(value, int | float) or value < 1 or value % 1:
        raise InputError(f"--config {key} must be a whole number of at least 1, not {value!r}.")
    return int(value)


class Plan:
    """A work file's name holds a digest of its inputs' contents, so it can never be stale."""

    def __init__(self, config: Mapping[str, Any]) -> None:
        for key in config.keys() - set(SETTINGS):
            allowed = ", ".join(SETTINGS)
            raise InputError(
                f"Unknown --config key {key!r}.{suggestion(key, SETTINGS)} Allowed: {allowed}."
            )
        own = _study_path(str(config["study"])) if config.get("study") else None
        self.papers = own is None
        self.out = Path(str(config.get("out") or default_folder(own)))
        self._seeds_per_job = _count(config, "seeds_per_job", _SEEDS_PER_JOB)
        self._threads = _count(config, "threads_per_job", 0) if "threads_per_job" in config else 0
        files = [own] if own else [WORKFLOW_ROOT / "config" / f"{n}.yaml" for n in catalogue.PAPERS]
        self.studies = [load_study(path) for path in files]
        side = sorted(WORKFLOW_ROOT.glob("config/experiments/*.yaml")) if self.papers else []
        self.side_studies = [load_study(path) for path in side]
        self.variants = [variant for study in self.studies for variant in study.variants.values()]
        self.by_slug = {slug(study.name): study for study in self.studies}

    def path(self, *parts: str) -> str:
        return str(self.out.joinpath(*parts))

    def threads(self, cores: int | None) -> int:
        """For a chains job. Many jobs on one thread each hide one another's start-up."""
        return self._threads or max(1, min(8, (cores or 1) // len(self.chain_jobs)))

    @staticmethod
    def code(*modules: str) -> list[str]:
        """The source files that these modules of the package depend on."""
        files = [PACKAGE.joinpath(*module.split(".")).with_suffix(".py") for module in modules]
        return sorted(
            {str(f) for file in files for f in with_imports(file, PACKAGE.parent, "mhlab")}
        )

    @cached_property
    def data_sources(self) -> dict[str, DataSource]:
        variants = [
            v for study in self.studies + self.side_studies for v in study.variants.values()
        ]
        return {variant.data.digest: variant.data for variant in variants if variant.data}

    def data_mb(self, source: str) -> int:
        return _BASE_MB + 30 * self.data_sources[source].path.stat().st_size // 10**6

    def data_files(self, variants: Iterable[Variant]) -> list[str]:
        return sorted(
            {self.path("work", "data", f"{v.data.digest}.pkl") for v in variants if v.data}
        )

    @cached_property
    def chain_jobs(self) -> dict[str, ChainJob]:
        jobs = {}
        for study in self.studies + self.side_studies:
            variants = tuple(study.variants.values())
            for batch in [variants] if study.one_job else [(variant,) for variant in variants]:
                seeds = range(max(variant.seeds for variant in batch))
                label = slug(study.name if study.one_job else batch[0].name)
                for first in seeds[:: self._seeds_per_job]:
                    part = seeds[first : first + self._seeds_per_job]
                    identity = digest(
                        study.name, [(v.digest, min(v.seeds, part.stop)) for v in batch]
                    )
                    jobs[f"{label}.{first}-{part[-1]}.{identity}"] = ChainJob(
                        study.name, batch, part
                    )
                    if len(jobs) > _MAX_JOBS:
                        raise InputError(f"That is over {_MAX_JOBS:,} jobs. Raise seeds_per_job.")
        return jobs

    def chain_files(self, *studies: Study) -> list[str]:
        names = {study.name for study in studies}
        jobs = (key for key, job in self.chain_jobs.items() if job.study in names)
        return [self.path("work", "chains", f"{key}.pkl") for key in jobs]

    def summary_file(self, study: Study) -> str:
        return self.path("work", "summaries", f"{slug(study.name)}.{study.digest}.pkl")

    def seeds_file(self, study: Study) -> str:
        return self.path("seeds", f"{slug(study.name)}.csv")

    def summary_mb(self, study: Study) -> int:
        return (
            _BASE_MB + 4 * sum(variant.kept_bytes for variant in study.variants.values()) // 10**6
        )

    def draws_files(self, study: Study) -> dict[str, str]:
        names = {} if self.papers else variant_slugs(study)
        return {name: self.path("draws", f"{stem}.nc") for name, stem in names.items()}

    @cached_property
    def exact_jobs(self) -> dict[str, tuple[str, list[Variant]]]:
        jobs = {}
        for study in self.studies:
            fixed = [v for v in study.variants.values() if v.proposal["proposal"] != "auto"]
            if variants := [variant for variant in fixed if len(variant.parameters) == 1]:
                identity = digest(study.name, [variant.digest for variant in variants])
                jobs[f"{slug(study.name)}.{identity}"] = (study.name, variants)
        return jobs

    @property
    def summary_files(self) -> list[str]:
        return [self.summary_file(study) for study in self.studies]

    @property
    def exact_files(self) -> list[str]:
        return [self.path("work", "exact", f"{key}.pkl") for key in self.exact_jobs]

    def experiment_file(self, name: str) -> str:
        identity = digest([study.digest for study in self.studies])
        return self.path("work", "experiments", f"{name}.{identity}.pkl")

    @property
    def experiments(self) -> tuple[str, ...]:
        return catalogue.EXPERIMENTS if self.papers else ()

    def tables(self, *names: str) -> list[str]:
        return [
            self.path("tables", f"{name}.{kind}") for name in names for kind in ("csv", "md", "tex")
        ]

    @property
    def evidence_tables(self) -> list[str]:
        return self.tables("claims", *catalogue.EVIDENCE) if self.papers else []

    @property
    def claims_files(self) -> list[str]:
        return [self.path("work", "claims.pkl")] if self.papers else []

    @property
    def report_module(self) -> str:
        return "papers.report" if self.papers else "reports.study"

    @property
    def report_texts(self) -> list[str]:
        """The templates and the captions."""
        return sorted(str(path) for path in (WORKFLOW_ROOT / "workflow/report").iterdir())

    @cached_property
    def figure_jobs(self) -> dict[str, dict[str, str]]:
        """For each drawing module of the package: its figures, each with its caption's name."""
        if self.papers:
            return {
                module: {name: name for name in names}
                for module, names in catalogue.FIGURES.items()
            }
        (study,) = self.studies
        figures = {"ranking": "ranking", **({"published": "published"} if study.published else {})}
        for name, stem in variant_slugs(study).items():
            kinds = VARIANT_FIGURES[: 3 + (len(study.variants[name].parameters) > 1)]
            figures |= {f"{stem}.{kind}": kind for kind in kinds}
        return {"reports.figures.study": figures}

    def figure(self, name: str, kind: str = "png") -> str:
        return self.path("figures", f"{name}.{kind}")

    def outputs(self) -> list[str]:
        """All of them, so that a fresh clone recomputes what lies behind its committed files."""
        figures = [name for job in self.figure_jobs.values() for name in job]
        return [
            *(self.path("work", "data", f"{key}.pkl") for key in self.data_sources),
            *self.chain_files(*self.studies, *self.side_studies),
            *self.summary_files,
            *map(self.seeds_file, self.studies),
            *(file for study in self.studies for file in self.draws_files(study).values()),
            *self.exact_files,
            *map(self.experiment_file, self.experiments),
            *self.tables(*SIMULATION_TABLES, *EXACT_TABLES),
            *self.evidence_tables,
            *self.claims_files,
            *(self.figure(name, kind) for name in figures for kind in ("png", "pdf")),
            *map(self.path, ("README.md", "work/verdict.txt", "provenance.json")),
        ]
