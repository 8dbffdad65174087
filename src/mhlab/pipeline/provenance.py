"""What made the results. It varies between machines, so it is never committed."""

import platform
from collections.abc import Mapping
from importlib.metadata import distributions
from pathlib import Path
from typing import Any

from mhlab.errors import InputError
from mhlab.pipeline.receipts import Receipt
from mhlab.pipeline.watching import CHANGED_WHILE_READ
from mhlab.study.catalogue import Catalogue


def _changed(what: str) -> InputError:
    return InputError(f"{what} changed during the run. Run the same command again.")


def _files_read(receipts: Mapping[Path, str]) -> dict[str, str]:
    """Each file's SHA-256, as the jobs found it. Jobs that saw different files do not add up."""
    files: dict[str, str] = {}
    named: dict[str, str] = {}
    for path, digest in receipts.items():
        receipt = Receipt.load(path)
        if not receipt or receipt.digest != digest:  # A cluster job reads the study file anew.
            raise _changed("The study")
        named |= {name: found.sha256 for name, found in receipt.named.items() if found.sha256}
        for name, found in receipt.read.items():
            if not found.sha256 or Path(receipt.folder, name).is_dir():
                continue
            if found == CHANGED_WHILE_READ or files.setdefault(name, found.sha256) != found.sha256:
                raise _changed(name)
    return dict(sorted((named | files).items()))


def provenance(catalogue: Catalogue, receipts: Mapping[Path, str]) -> dict[str, Any]:
    packages = [about for found in distributions() if "Name" in (about := found.metadata)]
    return {
        "python": platform.python_version(),
        "platform": platform.platform(),
        "packages": dict(sorted((about["Name"], about["Version"]) for about in packages)),
        "random_numbers": "SFC64, seeded by a hash of (base_seed, variant, start, seed index)",
        "files": _files_read(receipts),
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
