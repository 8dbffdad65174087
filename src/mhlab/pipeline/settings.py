"""The workflow's `config`."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from mhlab.errors import InputError, suggestion

_LEAST = {"base_seed": 0, "seeds_per_job": 1, "threads_per_job": 1}
_KEYS = ("study", "out", *_LEAST)


@dataclass(frozen=True)
class Settings:
    study: Path | None  # None for the papers.
    base_seed: int | None = None
    seeds_per_job: int = 1_000
    threads_per_job: int | None = None

    @classmethod
    def of(cls, config: Mapping[str, Any], is_shared: bool = False) -> "Settings":
        """A config that is shared with an importing workflow may have other keys too."""
        for key in () if is_shared else config.keys() - _KEYS:
            raise InputError(
                f"Unknown --config key {key!r}.{suggestion(key, _KEYS)} "
                f"Allowed: {', '.join(_KEYS)}."
            )
        counts = {key: config[key] for key in _LEAST if key in config}
        for key, value in counts.items():
            if not isinstance(value, int | float) or value < _LEAST[key] or value % 1:
                raise InputError(
                    f"--config {key} must be a whole number of at least {_LEAST[key]}, "
                    f"not {value!r}."
                )
        return cls(_study_path(config), **{key: int(value) for key, value in counts.items()})


def _study_path(config: Mapping[str, Any]) -> Path | None:
    given = str(config.get("study") or "")
    if given.startswith("file://"):
        given = unquote(given.removeprefix("file://"), errors="surrogateescape")
    return Path(given) if given else None


def results_path(config: Mapping[str, Any]) -> Path:
    study = _study_path(config)
    default = study.with_name(f"{study.stem}_results") if study else "results"
    return Path(str(config.get("out") or default))
