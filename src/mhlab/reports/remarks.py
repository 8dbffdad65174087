"""What there is to say about one variant's chains, beyond their figures."""

from collections import Counter
from collections.abc import Iterator

from mhlab.proposals.auto.mode import Mode
from mhlab.reports.tables.formats import rounded
from mhlab.reports.tables.summarising import VariantSummary
from mhlab.study.spec import Variant

_MOVES = {
    "fitted": "candidates from a fit to the posterior",
    "mixture": "candidates from a mixture of fits, one for each mode",
    "hamiltonian": "Hamiltonian moves",
    "componentwise": "tuned steps in one parameter at a time",
}
_MODES_SHOWN, _PARAMETERS_SHOWN = 5, 3


def modes_of(summary: VariantSummary) -> list[Mode]:
    """The weightiest first, from the chain that found the most."""
    modes = max((report.modes for report in summary.reports), key=len)
    return sorted(modes, key=lambda mode: -mode.weight)


def _place(mode: Mode, summary: VariantSummary) -> str:
    parts = zip(summary.estimates["parameter"], mode.point, mode.sd, strict=False)
    named = [f"{name} = {rounded(value, sd, 1)}" for name, value, sd in parts]
    return f"{mode.weight:.0%} near {', '.join(named[:_PARAMETERS_SHOWN])}"


def remarks(variant: Variant, summary: VariantSummary) -> Iterator[str]:
    if not summary.verdict.converged:
        yield summary.verdict.message
    counts = Counter(report.choice for report in summary.reports)
    reasons = {report.choice: report.reason for report in summary.reports}
    if variant.proposal["proposal"] == "auto":
        choices = (
            _MOVES[choice]
            + f" for {count} of {counts.total()} chains" * (len(counts) > 1)
            + f", because {reasons[choice]}" * bool(reasons[choice])
            for choice, count in counts.most_common()
        )
        yield f"In burn-in, auto chose {'; and '.join(choices)}."
    else:
        yield from (f"Note that {reason}." for reason in reasons.values() if reason)
    if modes := modes_of(summary):
        places = "; ".join(_place(mode, summary) for mode in modes[:_MODES_SHOWN])
        yield f"The search found {len(modes)} modes: {places}."
    if summary.verdict.converged and (count := summary.standing["divergences"]):
        yield f"{count:,} of its paths diverged, which is too few to matter."
