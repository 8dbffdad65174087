"""Whether a run has converged; and if not, why, and what to try. Nothing else says so."""

import statistics
from collections.abc import Collection, Sequence
from dataclasses import dataclass

import numpy as np

from mhlab.analysis import mixing
from mhlab.analysis.mixing import Flags
from mhlab.analysis.screening import doubt
from mhlab.analysis.thresholds import MAX_R_HAT, MIN_ESS
from mhlab.arrays import Floats
from mhlab.errors import ConvergenceWarning, StuckChainWarning
from mhlab.proposals.auto.mode import Mode
from mhlab.sampler.report import ChainReport

IMPROPER, STUCK, DIVERGENCES = "improper", "stuck", "divergences"
MODES, DISAGREEMENT, FEW_DRAWS = "different modes", "chains disagree", "too few effective draws"

_FAR_APART = 1.1  # In R-hat. Chains that each mix well are never so far apart by chance.
_BEYOND_CHANCE = 3.0  # Four chains that agree pass this once in 250 runs.
_WANTED_ESS = 5 * MIN_ESS  # At the bare minimum, R-hat is above its limit half of the time.
_MAX_GROWTH = 20  # Of the steps. A run that needs more is better mended than lengthened.
# Times the root of the number of paths: the share of the posterior that they miss must shrink as
# the Monte Carlo error does. On centred hierarchies, a bias began to show at twice this.
_HARMLESS_DIVERGENCES = 0.1
# A chain that samples such a mode rightly has 20 of its thinned draws there, and never under 2.
_WEIGHTY, _DRAWS_FOR_MODES, _SEARCHES_CHECKED = 0.02, 1_000, 4
_RASH, _TIMID = 0.1, 0.8  # Acceptance rates at which a walk has lost half of its efficiency.
_WALKS = ("random_walk", "componentwise", "custom")
_CAREFUL_ALREADY = 0.95  # Divergences hold the acceptance a little under its aim.
_LEAST_HIERARCHY = 4  # Parameters: a scale, and three units.
_EXTREME_EXPONENT = 963  # In base 2: about 1e290.
_GLANCE, _LEAST_GLANCE_PER_CHAIN, _PLAINLY_HIGH = 50_000, 400, 1.03  # Draws, draws and R-hat.
_SHORT = 5_000  # Steps. In fewer, tuning is unfinished, and the ESS tells little of what is needed.
_MAX_NUMBERS = 100_000_000  # Of the draws that a longer run would keep: 800 MB.

_IMPROPER_OR_NEARLY = "the posterior is improper, or too nearly so for floats"
_AUTO = "mhlab.Auto() (in a study, proposal: auto)"
_CAREFUL = (
    "mhlab.Hamiltonian(acceptance=0.99) (in a study, proposal: hamiltonian, acceptance: 0.99)"
)
_NON_CENTRED = "Write any hierarchy as mean + scale * z, with a standard normal z for each unit."
_TIGHTER = "Give a tighter prior to each parameter that the data leave loose."


@dataclass(frozen=True)
class Sampling:
    """What is known of the judged chains beyond their draws."""

    proposal: str = "auto"  # As a study file names it.
    steps: int = 10_000
    burn_in: int = 1_000
    acceptance: float = np.nan
    divergences: int = 0  # After burn-in, over all the chains.
    improper: str = ""  # From `propriety.find_improper`.
    modes: tuple[tuple[Mode, ...], ...] = ()  # What each chain's search found.

    @classmethod
    def of(
        cls, reports: Sequence[ChainReport], proposal: str, steps: int, burn_in: int, improper: str
    ) -> "Sampling":
        return cls(
            proposal,
            steps,
            burn_in,
            statistics.fmean(report.acceptance_rate for report in reports),
            sum(report.divergences for report in reports),
            improper,
            tuple(report.modes for report in reports),
        )

    @property
    def tunes_itself(self) -> bool:
        return self.proposal in ("auto", "hamiltonian")


@dataclass(frozen=True, eq=False)
class Verdict:
    stuck: Flags  # Per parameter: some chain never changed it.
    runaway: Flags  # Per parameter: it ran to the limits of a float.
    reason: str = ""  # One of the names above, or empty if the run has converged.
    finding: str = ""  # The evidence, as a clause.
    advice: str = ""

    @property
    def converged(self) -> bool:
        return not self.reason

    @property
    def message(self) -> str:
        if self.converged:
            return "The chains have converged."
        return f"Not converged, because {self.finding}. {self.advice}"

    @property
    def warning(self) -> type[ConvergenceWarning]:
        return StuckChainWarning if self.reason == STUCK else ConvergenceWarning

    def by_quantity(self, mixed: Flags) -> Flags:
        """From whether each has mixed, parameters first. A fault of the whole run fails all."""
        flags = np.full(len(mixed), self.converged)
        own = mixed[: len(self.stuck)] & ~self.stuck
        if self.reason in (STUCK, DISAGREEMENT, FEW_DRAWS) and not own.all():
            flags[: len(own)] = own
        return flags


def judge(
    draws: Floats,
    names: Sequence[str],
    sampling: Sampling | None = None,
    integers: Collection[str] = (),
) -> Verdict:
    """Judge the parameters' draws, of shape (chain, draw, parameter)."""
    sampling = sampling or Sampling()
    unmoved = _unmoved(draws)
    stuck, settled = np.asarray(unmoved.any(axis=0)), np.zeros(len(names), dtype=bool)
    if integers:
        whole = np.array([name in integers for name in names])
        # The data may leave no doubt about a whole number, if the steps were long enough to ask.
        settled = whole & unmoved.all(axis=0) & (draws[:, 0] == draws[0, 0]).all(axis=0)
        settled &= sampling.tunes_itself or not sampling.acceptance > _TIMID
        stuck = np.where(whole, unmoved.all(axis=0) & ~settled, stuck)
    # An improper posterior piles up against the limits of a float, where it seems to mix well.
    runaway = (np.abs(np.frexp(draws[:, -1])[1]) > _EXTREME_EXPONENT).sum(axis=0) >= len(draws) / 2

    def failed(reason: str, finding: str, ess: float = 0.0) -> Verdict:
        advice = _advice(reason, sampling, ess, draws.shape)
        return Verdict(stuck, runaway, reason, finding, advice)

    if sampling.improper:
        return failed(IMPROPER, f"{_IMPROPER_OR_NEARLY}: {sampling.improper}")
    if runaway.any():
        name = names[int(runaway.argmax())]
        return failed(IMPROPER, f"{_IMPROPER_OR_NEARLY}: {name} ran to the limits of a float")
    paths = len(draws) * (sampling.steps - sampling.burn_in)
    if sampling.divergences > _HARMLESS_DIVERGENCES * np.sqrt(paths):
        finding = f"{sampling.divergences:,} of {paths:,} paths diverged"
        return failed(DIVERGENCES, f"{finding}, so part of the posterior may have been missed")
    if stuck.any() or sampling.acceptance == 0:
        stuck |= sampling.acceptance == 0
        index = int(stuck.argmax())
        count = unmoved[:, index].sum() or len(draws)
        finding = f"{count} of {len(draws)} chains never moved in {names[index]}"
        return failed(STUCK, f"{finding} after burn-in")
    with np.errstate(all="ignore"):
        if finding := _neglected_mode(draws, names, sampling.modes):
            return failed(MODES, finding)
        for index in _suspects(draws, settled):
            values, measured = _measured(draws[None, :, :, index])
            if not measured.enough[0]:
                return failed(*_poor_mixing(values, measured, names[index]), measured.ess[0])
    return Verdict(stuck, runaway)


def _unmoved(draws: Floats) -> Flags:
    """As (chain, parameter). A chain of one or two draws has had no chance to move."""
    unmoved = (draws[:, 0] == draws[:, -1]) & (draws.shape[1] > 2)
    for chain, index in zip(*unmoved.nonzero(), strict=True):
        unmoved[chain, index] = not np.ptp(draws[chain, :, index])
    return unmoved


def _neglected_mode(draws: Floats, names: Sequence[str], found: Sequence[Sequence[Mode]]) -> str:
    """R-hat overlooks a light mode that only some chains visit, and a heavy one that none does."""
    thinned = draws[:, :: 1 + draws.shape[1] // _DRAWS_FOR_MODES]
    for modes in sorted(filter(None, found), key=len)[-_SEARCHES_CHECKED:]:
        distances = [np.square((thinned - mode.point) / mode.sd).sum(axis=2) for mode in modes]
        nearest = np.argmin(distances, axis=0)
        for index, mode in enumerate(modes):
            shares = (nearest == index).mean(axis=1)
            weight = shares.max() or mode.weight  # Visits tell more than the search's estimate.
            if weight > _WEIGHTY and (missing := (shares < weight / 10).sum()):
                other = modes[index == 0]
                main = int((np.abs(np.subtract(mode.point, other.point)) / mode.sd).argmax())
                return (
                    f"{missing} of {len(draws)} chains hardly visit the mode at {names[main]} = "
                    f"{mode.point[main]:.4g}, which holds about {weight:.0%} of the posterior"
                )
    return ""


def _suspects(draws: Floats, settled: Flags) -> list[int]:
    """The parameters that need the full diagnostics, the most doubtful first."""
    doubts = np.where(settled, 0.0, doubt(draws))
    return [index for index in np.argsort(-doubts).tolist() if doubts[index] > 1]


def _measured(chains: Floats) -> tuple[Floats, mixing.Mixing]:
    """The full diagnostics of a huge run cost as much as the run. A glance may do to fail it."""
    stride = min(chains.size // _GLANCE, chains.shape[2] // _LEAST_GLANCE_PER_CHAIN)
    for step in (stride, 1) if stride > 2 else (1,):
        values, _ = mixing.standardised(chains[..., ::step])
        if (measured := mixing.measure(values, brief=True)).r_hat[0] > _PLAINLY_HIGH:
            break
    return values, measured


def _poor_mixing(values: Floats, measured: mixing.Mixing, name: str) -> tuple[str, str]:
    r_hat, ess = measured.r_hat[0], measured.ess[0]
    if np.isnan(ess):
        return FEW_DRAWS, "there are too few draws to judge"
    high = f"R-hat is {r_hat:.{3 if r_hat > 1.011 else 4}f} for {name}, above {MAX_R_HAT}"
    if r_hat > MAX_R_HAT:
        own = np.nan_to_num(mixing.ess_of_means(values.swapaxes(0, 1)))
        if r_hat > _FAR_APART and (own > MIN_ESS / 4).all():
            return MODES, f"each chain mixes, but they found different modes: {high}"
        by_chance = 2 * len(own) / own.sum()  # The variance of half a chain's mean, if all agree.
        if r_hat > _FAR_APART or r_hat**2 - 1 > _BEYOND_CHANCE * by_chance:
            return DISAGREEMENT, f"the chains disagree: {high}"
    if ess >= MIN_ESS:
        return FEW_DRAWS, f"there are too few effective draws for R-hat to settle: {high}"
    low = f"the ESS is {int(ess)} for {name}, under {MIN_ESS}"
    return FEW_DRAWS, f"there are too few effective draws: {low}"


def _advice(reason: str, sampling: Sampling, ess: float, shape: tuple[int, ...]) -> str:
    chains, _, dimension = shape
    hierarchy = f"{_NON_CENTRED} " if dimension >= _LEAST_HIERARCHY else ""
    if reason == IMPROPER:
        return "No sampler can mend that. Give each parameter a proper prior with lighter tails."
    if reason == DIVERGENCES:
        if sampling.proposal == "hamiltonian" and sampling.acceptance > _CAREFUL_ALREADY:
            return hierarchy + _TIGHTER
        return f"{hierarchy}If there is none, try {_CAREFUL}." if hierarchy else f"Try {_CAREFUL}."
    if reason == MODES and sampling.proposal != "auto":
        return f"More steps will not help. Try {_AUTO}, which jumps between modes."
    if reason == MODES:
        return (
            "More steps will not help. If labels can switch, put their parameters in order. "
            "Otherwise give bounds that hold one mode, and sample each in turn."
        )
    longer = _longer_run(sampling, ess, chains * dimension)
    within_reach = ess * _MAX_GROWTH >= _WANTED_ESS or sampling.steps < _SHORT
    if not sampling.tunes_itself:
        return _advice_for_a_fixed_proposal(sampling, longer if within_reach else "")
    if within_reach:
        return f"Try {longer}."
    if reason == STUCK:
        return (
            "Start nearer to the posterior's bulk. If the density is zero unless an equation "
            "holds, solve that for one of its parameters."
        )
    return f"Try {longer}. If that is too slow, reshape the model. {hierarchy}{_TIGHTER}"


def _longer_run(sampling: Sampling, ess: float, numbers_per_step: int) -> str:
    growth = int(np.clip(np.ceil(_WANTED_ESS / np.fmax(ess, 1)), 2, _MAX_GROWTH))
    burn_in = max(growth * sampling.burn_in, _SHORT // 5)
    kept = max(growth * (sampling.steps - sampling.burn_in), _SHORT - _SHORT // 5)
    thin = -(-kept * numbers_per_step // _MAX_NUMBERS)
    thinning = f" and a thin of {thin:,}" if thin > 1 else ""
    return f"{burn_in + kept:,} steps with a burn_in of {burn_in:,}{thinning}"


def _advice_for_a_fixed_proposal(sampling: Sampling, longer: str) -> str:
    if sampling.proposal == "independence" and not sampling.acceptance > _TIMID:
        other = "centre the candidate on the posterior and give it heavier tails"
    elif sampling.acceptance > _TIMID and sampling.proposal in _WALKS:
        other = "larger steps: nearly all of these are accepted"
    elif sampling.acceptance < _RASH and sampling.proposal in _WALKS:
        other = "smaller steps: few of these are accepted"
    else:
        other = longer
    return f"Try {_AUTO}, or {other}." if other else f"Try {_AUTO}."
