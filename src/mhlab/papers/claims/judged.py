"""The claims once judged, as the figures and the report read them."""

from dataclasses import dataclass

import pandas as pd


@dataclass(frozen=True)
class Judged:
    tables: dict[str, pd.DataFrame]  # `claims`, and the evidence.
    own_tables: dict[str, list[str]]  # By claim.
    figures: dict[str, tuple[str, ...]]
