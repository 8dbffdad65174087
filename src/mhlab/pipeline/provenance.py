"""What a run was made with. It varies between machines, so it is never committed."""

import platform
from collections.abc import Sequence
from importlib.metadata import distributions
from typing import Any

from mhlab.study.spec import Study


def provenance(studies: Sequence[Study]) -> dict[str, Any]:
    return {
        "python": platform.python_version(),
        "platform": platform.platform(),
        "packages": dict(sorted((str(found.name), found.version) for found in distributions())),
        "random_numbers": "SFC64, seeded by a hash of (base_seed, variant, start, seed index)",
        "studies": {
            study.name: {
                name: {
                    "base_seed": v.base_seed,
                    "seeds": v.seeds,
                    "starts": v.starts,
                    "digest": v.digest,
                }
                for name, v in study.variants.items()
            }
            for study in studies
        },
    }
