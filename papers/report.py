"""The article: one frame, and a section from each folder."""

import re
from collections import Counter
from functools import partial
from importlib import import_module
from itertools import count
from pathlib import Path
from typing import Any

import pandas as pd
from mdit_py_plugins.anchors.index import slugify

from mhlab.analysis.convergence.thresholds import MAX_R_HAT, MIN_ESS
from mhlab.model.evaluation import GRADIENT_COST
from mhlab.reports.rendering import environment
from mhlab.reports.tables.published import CENTRAL_SHARE
from mhlab.study.results import Report, Results, only, select
from mhlab.study.spec import KEPT_SEEDS
from papers import judging
from papers.estimates import ERRORS, in_row
from papers.published import by_number

_TALLIES = {  # Each verdict, for one claim and for several.
    "holds": ("holds", "hold"),
    "partly": ("holds in part", "hold in part"),
    "fails": ("fails", "fail"),
    "undecided": ("is undecided", "are undecided"),
}


def listed(words: Any, last: str = "and") -> str:
    *others, final = list(words)
    return f"{', '.join(others)} {last} {final}" if others else final


def _claims(results: Results) -> pd.DataFrame:
    table = results.tables["claims"]
    headings = table["claim"] + ". " + table["title"]
    return table.assign(
        heading=headings,
        link="[" + table["claim"] + "](#" + headings.map(slugify) + ")",
        shown="**" + table["by_reading"].mask(table["by_reading"] == "", table["verdict"]) + "**",
    )


def _tally(claims: pd.DataFrame, basis: str, description: str) -> str:
    counts = Counter(v for v in select(claims, basis=basis)["verdict"] if v in _TALLIES)
    found = [f"{counts[v]} {words[counts[v] > 1]}" for v, words in _TALLIES.items() if counts[v]]
    return f"Of the {counts.total()} claims that {description}, {listed(found)}."


def _headline(claims: pd.DataFrame) -> str:
    counts = Counter(claims["verdict"])
    mostly_hold = not counts["fails"] and counts["holds"] > len(claims) / 2
    return " ".join(
        [
            f"The papers {'largely replicate' if mostly_hold else 'replicate only in part'}.",
            _tally(claims, judging.RUN, "rest on their own experiments"),
            _tally(claims, judging.STATED, "they only state"),
        ]
    )


def _section(results: Results, name: str, folder: Path, shared: dict[str, Any]) -> Any:
    """As a Jinja module: its text, and any of the macros summary, unchecked and references."""
    jinja = environment(Path(__file__).parent)
    drawn = import_module(f"papers.{name}.figures") if any(folder.glob("figures*")) else None
    drawings, labels = drawn.figures(results) if drawn else {}, getattr(drawn, "LABELS", {})
    plain: Any = jinja.globals["figure"]

    def numbered(name: str) -> str:
        return plain(name, f"**Figure {next(shared['figure_numbers'])}.** {drawings[name].caption}")

    jinja.filters.update(listed=listed, labelled=labels.get)
    jinja.globals.update(
        shared,
        name=name,
        labels=labels,
        module=lambda inner: import_module(f"papers.{name}.{inner}"),
        drawings=list(drawings),
        figure=numbered,
    )
    return jinja.select_template([f"{name}/section.md.jinja", "section.md.jinja"]).module


def report(results: Results) -> Report:
    claims = _claims(results)
    headline = _headline(claims)
    shared = {
        "results": results,
        "tables": results.tables,
        "claims": claims,
        "select": select,
        "only": only,
        "in_row": in_row,
        "by_number": by_number,
        "judging": judging,
        "errors": ERRORS,
        "figure_numbers": count(1),
        "gradient_cost": GRADIENT_COST,
        "central": f"{CENTRAL_SHARE:.0%}",
    }
    # The papers come first, and then the folders that hold studies of our own.
    folders = sorted(results.papers.items(), key=lambda item: item[0] not in results.studies)
    render = partial(
        environment(Path(__file__).parent).get_template("article.md.jinja").render,
        shared,
        headline=headline,
        sections=[_section(results, *folder, shared) for folder in folders],
        slugify=slugify,
        kept_seeds=KEPT_SEEDS,
        max_r_hat=MAX_R_HAT,
        min_ess=MIN_ESS,
    )
    # The list of contents stands in the summary, and names the parts that follow it.
    _summary, *headings = re.findall(r"(?m)^## (.+)", render(headings=[]))
    markdown = render(headings=headings)
    return Report(markdown, headline, converged=bool(results.tables["ranking"]["converged"].any()))
