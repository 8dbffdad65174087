import numpy as np
import pytest

from mhlab.proposals.distributions.in_bulk import fill_with_exponentials, fill_with_uniforms


@pytest.mark.parametrize("bits", [np.random.SFC64, np.random.PCG64, np.random.MT19937])
@pytest.mark.parametrize("shape", [(500, 3), (1,), (0, 2)])
@pytest.mark.parametrize(
    ("fill", "method"),
    [(fill_with_uniforms, "random"), (fill_with_exponentials, "standard_exponential")],
)
def test_each_generator_gives_what_its_own_method_would(fill, method, shape, bits):
    ours, twins = ([np.random.Generator(bits(seed)) for seed in range(3)] for _ in range(2))
    fill(ours, values := np.empty((3, *shape)))
    np.testing.assert_array_equal(values, [getattr(rng, method)(shape) for rng in twins])
    assert [rng.random() for rng in ours] == [rng.random() for rng in twins]
