"""Writes figures with no date or version in them, so that the same results give the same bytes."""

import warnings
from pathlib import Path

from mhlab.files import replacing
from mhlab.reports.figures.style import Drawings, styled

_METADATA = {
    "png": {"Software": None},
    "pdf": {"Creator": None, "Producer": None, "CreationDate": None},
}


def save_figures(drawings: Drawings, folder: Path) -> None:
    """Each as NAME.png and NAME.pdf. `drawings` is a generator, so that it draws in our style."""
    with styled(), warnings.catch_warnings():
        warnings.filterwarnings("ignore", message="Glyph .* missing")
        for name, figure in drawings:
            if engine := figure.get_layout_engine():  # Once for both formats: it is slow.
                engine.execute(figure)
                figure.set_layout_engine(None)
            for kind, metadata in _METADATA.items():
                with replacing(folder / f"{name}.{kind}") as partial:
                    figure.savefig(partial, format=kind, metadata=metadata)
