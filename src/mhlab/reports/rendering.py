"""The template environment that both reports use."""

from collections.abc import Mapping
from typing import Any

import pandas as pd
from jinja2 import Environment, FileSystemLoader, StrictUndefined

from mhlab.locations import WORKFLOW_ROOT
from mhlab.reports.tables.formats import markdown_text, number, to_markdown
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
    """The caption is the one that `snakemake --report` shows."""
    text = " ".join((_TEXTS / f"{caption or name}.rst").read_text(encoding="utf-8").split())
    return f"![{markdown_text(name)}](figures/{name}.png)\n\n{text}\n"


def _table(table: pd.DataFrame, columns: str = "") -> str:
    return to_markdown(table[columns.split()] if columns else table)


def environment() -> Environment:
    jinja = Environment(
        loader=FileSystemLoader(_TEXTS),
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    jinja.filters.update(
        text=markdown_text,
        number=number,
        count="{:,}".format,
        proposal=describe_proposal,
        table=_table,
    )
    jinja.globals["figure"] = _figure
    return jinja


def settings_table(variants: Mapping[str, Variant]) -> pd.DataFrame:
    rows = [
        (name, describe_proposal(v), ", ".join(v.starts), v.steps, v.burn_in, v.seeds)
        for name, v in variants.items()
    ]
    return pd.DataFrame(
        rows, columns=["variant", "proposal", "starts", "steps", "burn_in", "seeds"]
    )
