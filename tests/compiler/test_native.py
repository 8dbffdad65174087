import os
import subprocess
import sys

PROGRAM = """
import numpy as np
from mhlab.proposals.distributions.normals import standard_normals
assert abs(standard_normals(np.random.default_rng(0), (10_000,)).std() - 1) < 0.03
"""


def test_only_a_first_run_says_that_it_is_compiling(tmp_path):
    options = {"env": os.environ | {"NUMBA_CACHE_DIR": str(tmp_path)}, "capture_output": True}
    first, second = (
        subprocess.run([sys.executable, "-c", PROGRAM], check=True, **options) for _ in range(2)
    )
    assert first.stderr.count(b"compiling") == 1
    assert not second.stderr
