"""What there is to say about one variant's chains, beyond their figures."""

from collections import Counter
from collections.abc import Iterator

from mhlab.proposals.auto.mode import Mode
from mhlab.reports.tables.formats import rounded
from mhlab.reports.tables.summarising import VariantSummary

_MOVES = {
    "fitted": "to draw its candidates from a fit to the posterior",
    "mixture": "to draw its candidates from a mixture of fits, one for each mode",
    "hamiltonian": "to follow the gradient, by Hamiltonian Monte Carlo",
    "componentwise": "to move one parameter at a time",
}
_MODES_SHOWN, _PARAMETERS_SHOWN = 5, 3


def _place(mode: Mode, summary: VariantSummary) -> str:
    parts = zip(summary.estimates["parameter"], mode.point, mode.sd, strict=False)
    named = [f"{name} = {rounded(value, sd, 1)}" for name, value, sd in parts]
    return f"{mode.weight:.0%} near {', '.join(named[:_PARAMETERS_SHOWN])}"


def remarks(summary: VariantSummary) -> Iterator[str]:
    if not summary.verdict.converged:
        yield summary.verdict.message
    if summary.variant.proposal["proposal"] == "auto":
        choices = Counter(report.choice for report in summary.reports).most_common()
        yield f"auto chose {', and for some chains '.join(_MOVES[name] for name, _ in choices)}."
    else:
        reasons = dict.fromkeys(report.reason for report in summary.reports)
        yield from (f"Note that {reason}." for reason in reasons if reason)
    if summary.modes:
        places = "; ".join(_place(mode, summary) for mode in summary.modes[:_MODES_SHOWN])
        yield f"The draws lie in {len(summary.modes)} modes: {places}."
    count = summary.standing["divergences"]
    if summary.verdict.converged and count:
        yield f"{count:,} of its trajectories diverged, which is too few to matter."
