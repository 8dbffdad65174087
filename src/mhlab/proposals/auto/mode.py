"""One of several modes that a chain found, on the natural scale."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Mode:
    point: tuple[float, ...]
    sd: tuple[float, ...]
    weight: float  # Its share of the posterior, as estimated during burn-in.
