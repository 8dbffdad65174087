"""Writes figures with no date or version in them, so that the same results give the same bytes."""

import warnings
from collections.abc import Iterable
from pathlib import Path

from mhlab.files import replacing
from mhlab.reports.figures.style import Drawings

_METADATA = {
    "png": {"Software": None},
    "pdf": {"Creator": None, "Producer": None, "CreationDate": None},
}


def save_figures(drawings: Drawings, paths: Iterable[str]) -> None:
    by_name = {path.name: path for path in map(Path, paths)}
    warnings.filterwarnings("ignore", message="Glyph .* missing")
    for name, figure in drawings:
        # Lay out once for both formats: it is most of the cost.
        figure.get_layout_engine().execute(figure)  # type: ignore[union-attr]
        figure.set_layout_engine(None)
        for kind, metadata in _METADATA.items():
            with replacing(by_name[f"{name}.{kind}"]) as partial:
                figure.savefig(partial, format=kind, metadata=metadata)
