import json
import platform
from importlib import import_module
from importlib.metadata import distributions
from pathlib import Path

from mhlab.files import write_text
from mhlab.pipeline.job import job
from mhlab.reports.rendering import write_report

VARIANT_SETTINGS = ("base_seed", "seeds", "starts", "steps", "burn_in", "proposal", "digest")

with job(snakemake) as results:
    author = import_module("papers.report" if results.papers else "mhlab.reports.steps")
    report = author.report(results)
    # Backwards, so that of two copies of a package, the one that Python imports has the last word.
    installed = [found.metadata for found in distributions()][::-1]
    packages = {about["Name"]: about["Version"] for about in installed if "Name" in about}
    files = sorted(snakemake.params.footprint.files.values())
    provenance = {
        "python": platform.python_version(),
        "platform": platform.platform(),
        "packages": dict(sorted(packages.items())),
        "random_numbers": "SFC64, seeded by a hash of (base_seed, variant, start, seed index)",
        "files": {file.name: file.sha256 for file in files},
        "studies": {
            study.name: {
                name: {key: getattr(variant, key) for key in VARIANT_SETTINGS}
                for name, variant in study.variants.items()
            }
            for study in snakemake.params.catalogue.all_studies.values()
        },
    }
    verdict = {"text": report.verdict, "converged": bool(report.converged)}
    write_text(snakemake.output.provenance, json.dumps(provenance, indent=1))
    write_text(snakemake.output.verdict, json.dumps(verdict, indent=1))
    write_report(report.markdown, Path(snakemake.output.markdown).parent)
