"""What made the results. It varies between machines, so it is never committed."""

import platform
from collections.abc import Mapping
from importlib.metadata import distributions
from typing import Any

from mhlab.study.catalogue import Catalogue


def provenance(catalogue: Catalogue, hashes: Mapping[str, str]) -> dict[str, Any]:
    packages = [found.metadata for found in distributions()]
    named = [about for about in packages if "Name" in about]
    return {
        "python": platform.python_version(),
        "platform": platform.platform(),
        "packages": dict(sorted((about["Name"], about["Version"]) for about in named)),
        "random_numbers": "SFC64, seeded by a hash of (base_seed, variant, start, seed index)",
        "files": dict(sorted(hashes.items())),
        "studies": {
            study.name: {
                name: {
                    "base_seed": v.base_seed,
                    "seeds": v.seeds,
                    "starts": v.starts,
                    "steps": v.steps,
                    "burn_in": v.burn_in,
                    "proposal": v.proposal,
                    "digest": v.digest,
                }
                for name, v in study.variants.items()
            }
            for study in catalogue.all_studies.values()
        },
    }
