"""Metropolis-Hastings sampling that you can read, check and compare."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from mhlab.analysis.exact.one_parameter import exact_analysis as exact_analysis
    from mhlab.errors import ConvergenceWarning as ConvergenceWarning
    from mhlab.errors import InputError as InputError
    from mhlab.errors import SlowModelWarning as SlowModelWarning
    from mhlab.errors import StuckChainWarning as StuckChainWarning
    from mhlab.library.comparing import compare as compare
    from mhlab.library.loading import load as load
    from mhlab.library.prior import sample_prior as sample_prior
    from mhlab.library.rejection import rejection_sample as rejection_sample
    from mhlab.library.run import Run as Run
    from mhlab.library.sampling import sample as sample
    from mhlab.model.definition import Model as Model
    from mhlab.model.lkj import lkj as lkj
    from mhlab.proposals.auto.proposal import Auto as Auto
    from mhlab.proposals.componentwise import Componentwise as Componentwise
    from mhlab.proposals.custom import Proposal as Proposal
    from mhlab.proposals.distributions.round_steps import UniformBall as UniformBall
    from mhlab.proposals.distributions.round_steps import UniformSphere as UniformSphere
    from mhlab.proposals.hamiltonian.proposal import Hamiltonian as Hamiltonian
    from mhlab.proposals.hit_and_run import HitAndRun as HitAndRun
    from mhlab.proposals.independence import Independence as Independence
    from mhlab.proposals.walk import RandomWalk as RandomWalk

__version__ = "0.3.0"

# Names load on first use: the command line and most pipeline jobs need neither Numba nor SciPy.
_HOMES = {
    "Auto": "proposals.auto.proposal",
    "Componentwise": "proposals.componentwise",
    "ConvergenceWarning": "errors",
    "Hamiltonian": "proposals.hamiltonian.proposal",
    "HitAndRun": "proposals.hit_and_run",
    "Independence": "proposals.independence",
    "InputError": "errors",
    "Model": "model.definition",
    "Proposal": "proposals.custom",
    "RandomWalk": "proposals.walk",
    "Run": "library.run",
    "SlowModelWarning": "errors",
    "StuckChainWarning": "errors",
    "UniformBall": "proposals.distributions.round_steps",
    "UniformSphere": "proposals.distributions.round_steps",
    "compare": "library.comparing",
    "exact_analysis": "analysis.exact.one_parameter",
    "lkj": "model.lkj",
    "load": "library.loading",
    "rejection_sample": "library.rejection",
    "sample": "library.sampling",
    "sample_prior": "library.prior",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'mhlab' has no attribute {name!r}")
    return getattr(import_module(f"mhlab.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
