"""The report on the two papers."""

from typing import Any

import pandas as pd

from mhlab.papers import catalogue
from mhlab.pipeline.results import Results, select
from mhlab.reports.rendering import environment, settings_table
from mhlab.reports.tables.published import CENTRAL_SHARE
from mhlab.study.spec import KEPT_SEEDS

_NUMBER = ["figure", "start", "statistic", "published"]


def _consistent_numbers(published: pd.DataFrame) -> pd.Series:
    """A number with two readings counts once, and is consistent only if it is so under both."""
    return (published["verdict"] == "consistent").groupby([published[key] for key in _NUMBER]).all()


def _readings(results: Results, name: str) -> pd.DataFrame:
    study = results.studies[name].study
    context: dict[str, Any] = {"variants": study.variants, "table": results.data(name)}
    rows = [
        {
            "not stated": entry["topic"],
            "our reading": environment().from_string(entry["reading"]).render(context),
            "why": entry["why"],
            "fitted to the paper": entry.get("fitted", False),
        }
        for entry in study.readings
    ]
    return pd.DataFrame(rows)


def _by_length(table: pd.DataFrame) -> pd.DataFrame:
    rows = []
    for steps, part in table.groupby("steps"):
        outside = select(part, verdict="outside")
        names = outside["variant"] + ", start " + outside["start"] + ", " + outside["statistic"]
        numbers = _consistent_numbers(part)
        rows.append(
            {
                "steps": steps,
                "consistent": f"{numbers.sum()} of {len(numbers)}",
                "outside": "; ".join(names),
            }
        )
    return pd.DataFrame(rows)


def write(results: Results) -> tuple[str, str]:
    tables = results.tables | results.claims.tables
    numbers, counts = (
        _consistent_numbers(tables["published"]),
        tables["claims"]["verdict"].value_counts(),
    )
    holds, partly, fails = (counts.get(verdict, 0) for verdict in ("holds", "partly", "fails"))
    verdict = (
        f"{numbers.sum()} of the {len(numbers)} published numbers are consistent with our "
        f"replication. Of the {counts.sum()} claims, {holds} hold, {partly} hold in part and "
        f"{fails or 'none'} fail."
    )
    report = (
        environment()
        .get_template("papers.md.jinja")
        .render(
            verdict=verdict,
            studies={name: summary.study for name, summary in results.studies.items()},
            settings={
                name: settings_table(summary.study.variants)
                for name, summary in results.studies.items()
            },
            readings={name: _readings(results, name) for name in results.studies},
            by_length=_by_length(tables["sensitivity_chain_length"]),
            tables=tables,
            judged=results.claims,
            catalogue=catalogue,
            select=select,
            central=f"{CENTRAL_SHARE:.0%}",
            kept_seeds=KEPT_SEEDS,
        )
    )
    return report, verdict
