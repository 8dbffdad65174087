"""Writes measurements into docs/performance.md, each between its pair of markers."""

import re
from pathlib import Path

import pandas as pd

from mhlab.files import write_text
from mhlab.reports.tables.formats import to_markdown

PAGE = Path(__file__).resolve().parents[1] / "docs/performance.md"


def publish(name: str, content: pd.DataFrame | str) -> None:
    if isinstance(content, pd.DataFrame):
        content = to_markdown(
            content.map(lambda v: float(f"{v:.3g}") if isinstance(v, float) else v)
        )
    print(f"\n{name}\n{content}", flush=True)
    block = re.compile(f"(<!-- {name} -->\n).*?(<!-- end -->)", re.DOTALL)
    write_text(
        PAGE,
        block.sub(
            lambda found: f"{found[1]}{content.rstrip()}\n{found[2]}",
            PAGE.read_text(encoding="utf-8"),
        ),
    )
