import numpy as np
import pytest

from mhlab.proposals.distributions.in_bulk import Source, _fill_rows


@pytest.mark.parametrize("bits", [np.random.SFC64, np.random.PCG64, np.random.MT19937])
@pytest.mark.parametrize("size", [1_500, 1, 0])
@pytest.mark.parametrize(
    ("law", "method"), [("uniform", "random"), ("exponential", "standard_exponential")]
)
def test_each_generator_gives_what_its_own_method_would(law, method, size, bits):
    ours, twins = ([np.random.Generator(bits(seed)) for seed in range(3)] for _ in range(2))
    _fill_rows(Source.of(law, ours), values := np.empty((3, size)))
    np.testing.assert_array_equal(values, [getattr(rng, method)(size) for rng in twins])
    assert [rng.random() for rng in ours] == [rng.random() for rng in twins]
