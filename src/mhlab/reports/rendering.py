"""What every report shares: its template environment, and its two forms."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import pandas as pd
from jinja2 import Environment, FileSystemLoader, StrictUndefined

from mhlab.files import write_text
from mhlab.locations import WORKFLOW_ROOT
from mhlab.reports.html import to_html
from mhlab.reports.tables.formats import (
    Column,
    markdown_text,
    number,
    plus_minus,
    rounded,
    to_markdown,
)
from mhlab.study.spec import Variant

_TEXTS = WORKFLOW_ROOT / "workflow/report"


def _distribution(given: Any) -> str:
    if isinstance(given, list):
        return ", ".join(map(_distribution, given))
    values = (
        f"{k}={v if isinstance(v, list) else number(v, 5)}"
        for k, v in given.items()
        if k != "distribution"
    )
    return f"{given['distribution']}({', '.join(values)})"


def describe_proposal(variant: Variant) -> str:
    settings: Mapping[str, Any] = variant.proposal
    words = [settings.get("class") or settings["proposal"].replace("_", " ")]
    words += [_distribution(settings[key]) for key in ("step", "candidate") if key in settings]
    return ", ".join(words + ["unconstrained"] * (settings.get("space") == "unconstrained"))


def _figure(name: str, caption: str | None = None) -> str:
    """The caption is Markdown. Without one, it is the one that `snakemake --report` shows."""
    text = caption or (_TEXTS / f"{name}.rst").read_text(encoding="utf-8")
    return f"![{markdown_text(name)}](figures/{name}.png)\n\n{' '.join(text.split())}\n"


def _table(table: pd.DataFrame, columns: str | Mapping[str, str | Column] = "") -> str:
    if isinstance(columns, str):
        columns = {name: markdown_text(name) for name in columns.split()}
    return to_markdown(table, columns)


def environment(*folders: Path) -> Environment:
    """For Markdown templates in these folders. Pass all that a user wrote through `text`."""
    jinja = Environment(
        loader=FileSystemLoader([*folders, _TEXTS]),
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    jinja.filters.update(
        text=markdown_text,
        number=number,
        rounded=rounded,
        plus_minus=plus_minus,
        percent=lambda share, places=0: f"{share:.{places}%}",
        count="{:,}".format,
        proposal=describe_proposal,
        table=_table,
    )
    jinja.globals.update(figure=_figure, column=Column)
    return jinja


def write_report(markdown: str, folder: Path) -> list[Path]:
    """As README.md and report.html. The figures that it shows must be in the folder already."""
    texts = {folder / "report.html": to_html(markdown, folder), folder / "README.md": markdown}
    for path, text in texts.items():
        write_text(path, text)
    return list(texts)


def settings_table(variants: Mapping[str, Variant]) -> pd.DataFrame:
    rows = [
        (name, describe_proposal(v), ", ".join(v.starts), v.steps, v.burn_in, v.seeds)
        for name, v in variants.items()
    ]
    return pd.DataFrame(
        rows, columns=["variant", "proposal", "starts", "steps", "burn_in", "seeds"]
    )
