"""The workflow's `config`."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from mhlab.errors import InputError
from mhlab.study.loading import member

_LEAST = {"base_seed": 0, "seeds_per_job": 1, "threads_per_job": 1}


@dataclass(frozen=True)
class Settings:
    study: Path | None  # None for the papers.
    base_seed: int | None = None
    seeds_per_job: int = 1_000
    threads_per_job: int | None = None

    @classmethod
    def of(cls, config: Mapping[str, Any], is_shared: bool = False) -> "Settings":
        """A config that is shared with an importing workflow may have other keys too."""
        for key in () if is_shared else config:
            member(key, ["study", "out", *_LEAST], "--config key")
        counts = {key: config[key] for key in _LEAST if key in config}
        for key, value in counts.items():
            if not isinstance(value, int | float) or value < _LEAST[key] or value % 1:
                raise InputError(
                    f"--config {key} must be a whole number of at least {_LEAST[key]}, "
                    f"not {value!r}."
                )
        study = Path(str(config["study"])) if config.get("study") else None
        return cls(study, **{key: int(value) for key, value in counts.items()})


def results_path(config: Mapping[str, Any]) -> Path:
    study = Path(str(config.get("study") or ""))
    default = study.with_name(f"{study.stem}_results") if study.name else "results"
    return Path(str(config.get("out") or default))
