"""The findings in plain sentences, with which the report opens and the command ends."""

from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np

from mhlab.model.variables import variables_of
from mhlab.reports.findings import Findings
from mhlab.reports.tables.formats import rounded
from mhlab.study.results import select

_QUANTITIES, _MODELS = 6, 3  # In the answer, at most. The tables have the rest.
_LISTED = 6
_RARE = 0.02  # A chance this near to 0 or 1 gets decimals, so that it does not look certain.


def listing(words: Iterable[Any], most: int = _LISTED) -> str:
    names = list(map(str, dict.fromkeys(words)))
    if len(names) > most:
        names[most - 1 :] = [f"{len(names) - most + 1:,} more"]
    return " and ".join(filter(None, [", ".join(names[:-1]), names[-1]]))


def figures_of(row: Any) -> dict[str, str]:
    """A row of estimates as text, with as many digits as its interval warrants."""
    if np.isnan(row["q50"]):
        return {"median": "undefined", "interval": "", "mean": ""}
    if row["yes_or_no"]:
        share = row["mean"]
        places = 2 if 0 < min(share, 1 - share) <= _RARE else 0
        return {"median": f"{share:.{places}%} likely", "interval": "", "mean": ""}
    values = row["q2.5"], row["q50"], row["q97.5"]
    finite = [value for value in values if np.isfinite(value)]
    scale = (finite[-1] / 2 - finite[0] / 2) / max(len(finite) - 1, 1) if finite else 0.0

    def shown(value: float) -> str:
        # The low end of a long-tailed positive quantity would otherwise round to zero.
        return rounded(value, min(scale, value) if row["q2.5"] > 0 else scale)

    whole = all(abs(value) < 1e9 and value % 1 == 0 for value in values)
    low, median, high = (f"{value:,.0f}" if whole else shown(value) for value in values)
    return {"median": median, "interval": f"{low} to {high}", "mean": shown(row["mean"])}


class Answer(NamedTuple):
    label: str
    unit: str
    by_model: dict[str, dict[str, str]]  # As `figures_of` gives them.


def answers(findings: Findings, longest: int) -> Iterator[Answer]:
    """What the user derived, or else the parameters.

    Of a vector past `longest`, only the lowest and the highest entry. A worse model is left out.
    """
    tables = {}
    for model in [model for model in findings.fits if model not in findings.worse][:_MODELS]:
        table = findings.fits[model].estimates.set_index("parameter")
        derived = select(table, kind="derived")
        tables[model] = derived if len(derived) else table
    remarks: dict[str, str] = {}
    for table in tables.values():
        for variable in variables_of(list(table.index))[:_QUANTITIES]:
            rows = table.iloc[list(variable.columns)]
            order = rows["mean" if rows["yes_or_no"].all() else "q50"].sort_values().index
            ends = {order[0]: " (the lowest)", order[-1]: " (the highest)"}
            remarks = remarks | (dict.fromkeys(rows.index, "") if len(rows) <= longest else ends)
    for name, remark in remarks.items():
        found = {
            m: figures_of(table.loc[name]) for m, table in tables.items() if name in table.index
        }
        yield Answer(findings.label(name) + remark, findings.unit(name), found)


def estimates(findings: Findings) -> Iterator[str]:
    kind = "95% interval "  # Said once.
    for label, unit, by_model in answers(findings, longest=2):
        parts = []
        for model, text in by_model.items():
            interval = f" ({kind}{text['interval']})" if text["interval"] else ""
            parts.append(f"{text['median']} {unit}".strip() + interval + _under(findings, [model]))
            kind = "" if interval else kind
        yield f"{label} is {listing(parts)}."


def comparison(findings: Findings) -> Iterator[str]:
    models = findings.models
    for _, group in models.groupby("comparison"):
        good, worse = (select(group, verdict=v)["model"] for v in (["best", "tie"], "worse"))
        if len(good) > 1:
            yield f"{listing(good)} tie: the data cannot tell which predicts better."
        elif len(good):
            yield f"{listing(good)} predicts the data best."
        if len(worse):
            yield f"{listing(worse)} {'predicts' if len(worse) == 1 else 'predict'} worse."
        if len(group) > 1 and group["unreliable"].sum():
            yield "That comparison is rough, as a few observations weigh heavily on the fit."
    if models["comparison"].nunique() > 1:
        yield "Models of different observations are not compared."
    plain = select(models, verdict="no log_likelihood")
    if len(findings.fits) > 1 and len(plain):
        yield (
            f"Nothing here says how well {listing(plain['model'])} "
            f"{'predicts' if len(plain) == 1 else 'predict'} the data: that takes a log_likelihood."
        )


def _under(findings: Findings, models: Iterable[str]) -> str:
    return f" under {listing(models)}" if len(findings.study.posteriors) > 1 else ""


def fit(findings: Findings) -> Iterator[str]:
    def simulated(*models: str) -> str:
        return f"Data simulated{_under(findings, models) or ' from the model'}"

    checks = {model: table for model, table in findings.frames("checks").items() if len(table)}
    if passed := [model for model, table in checks.items() if table["fits"].all()]:
        yield f"{simulated(*passed)} look like the real data."
    for model, table in checks.items():
        failed = table[~table["fits"]]
        if len(failed):
            missed = (
                f"{findings.label(row.outcome)} ({row.statistic})" for row in failed.itertuples()
            )
            yield f"{simulated(model)} differ from the real data in {listing(missed)}."


def prior(findings: Findings) -> Iterator[str]:
    tables = {model: table for model, table in findings.frames("sensitivity").items() if len(table)}
    leaning = {model: table[table["leans_on_prior"]] for model, table in tables.items()}
    leaning = {model: table for model, table in leaning.items() if len(table)}
    for model, table in leaning.items():
        names = table.sort_values("prior", ascending=False, kind="stable")["parameter"]
        most, *others = map(findings.label, names)
        rest = (
            f", and so {'does' if len(others) == 1 else 'do'} {listing(others)}" if others else ""
        )
        yield f"{most} leans on the prior{_under(findings, [model])}{rest}."
    if tables and not leaning:
        whose = "" if len(tables) == len(findings.fits) else _under(findings, tables)
        yield f"No result leans on the prior{whose}."


def alarms(findings: Findings) -> Iterator[str]:
    """Why a model gives no answer."""
    if findings.converged.empty:
        yield "No variant converged, so do not trust any estimate from this run."
    for model, variants in findings.study.posteriors.items():
        if conflict := findings.conflicts.get(model):
            yield (
                f"Do not trust this run yet: {conflict}. "
                "The posterior may have several modes. Add more starts."
            )
        elif model not in findings.fits and len(findings.converged):
            yield f"There is no answer under {model}, whose chains have not converged."
        if model not in findings.fits and len(variants) == 1:
            yield f"{variants[0].name}: {findings.summaries[variants[0].name].verdict.message}"
        elif findings.converged.empty:
            yield "The report says what to try."


def chains(findings: Findings) -> Iterator[str]:
    """Only samplers of one model are ever set against one another."""
    ranking = findings.ranking
    if findings.fits and len(findings.study.posteriors) == 1 < len(ranking):
        yield (
            f"Use {ranking['variant'].iloc[0]}: its chains converged, and it gives the most "
            f"effective draws for its cost. {len(findings.converged)} of {len(ranking)} variants "
            "converged."
        )
    elif findings.fits:
        yield "The chains behind these estimates converged."
    for model, found in findings.fits.items():
        modes = findings.summaries[found.variant].modes
        if modes:
            yield (
                f"The posterior{_under(findings, [model])} has {len(modes)} modes, so an interval "
                "may span values that are unlikely."
            )
        variant = findings.study.variants[found.variant]
        first, *others = variant.starts.values()
        if variant.proposal["proposal"] != "auto" and first and all(s == first for s in others):
            yield (
                "All chains began at one point, so a second mode would go unseen. "
                "Add a distant start."
            )


def paragraphs(findings: Findings) -> dict[str, list[str]]:
    """By topic, in the order in which to read them. A topic with nothing to say is empty."""
    topics = (alarms, estimates, comparison, fit, prior, chains)
    return {topic.__name__: list(dict.fromkeys(topic(findings))) for topic in topics}
