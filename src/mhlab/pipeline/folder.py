"""The results folder. A manifest lists the files that are ours, and we touch no others."""

import json
import os
from pathlib import Path

from filelock import FileLock, Timeout

from mhlab.errors import InputError
from mhlab.files import write_text
from mhlab.locations import WORKFLOW_ROOT
from mhlab.pipeline.plan import Plan

FORMAT = 1
MANIFEST = ".mhlab.json"
_held: list[FileLock] = []


def _planned(plan: Plan) -> list[str]:
    return [Path(file).relative_to(plan.out).as_posix() for file in plan.outputs()]


def _owned(plan: Plan) -> list[str]:
    committed = plan.out.resolve() == WORKFLOW_ROOT / "results"
    if committed and not plan.papers:
        raise InputError(f"{plan.out} holds the papers' results. Choose another folder.")
    path = plan.out / MANIFEST
    if not path.is_file():
        return _planned(plan) if committed else []
    try:
        manifest = json.loads(path.read_bytes())
        version, studies, files = manifest["format"], manifest["studies"], manifest["files"]
    except (ValueError, KeyError, TypeError) as error:
        raise InputError(
            f"{path} is damaged. Choose another folder, or delete this one."
        ) from error
    if version > FORMAT:
        raise InputError(
            f"{plan.out} was written by a newer mhlab. Upgrade, or choose another folder."
        )
    if studies != [study.name for study in plan.studies]:
        raise InputError(
            f"{plan.out} holds the results of {' and '.join(studies)}. Choose another folder."
        )
    return [file for file in files if not (Path(file).is_absolute() or ".." in Path(file).parts)]


def check_folder(plan: Plan) -> None:
    """Refuse a folder in which the run would overwrite something that it did not write."""
    planned = _planned(plan)
    folders = {parent for file in planned for parent in (plan.out / file).parents}
    taken = [plan.out / file for file in sorted(set(planned) - set(_owned(plan)))]
    for path in [*filter(os.path.lexists, taken), *filter(Path.is_file, folders)]:
        raise InputError(f"{path} exists and is not from mhlab. Move it, or choose another folder.")


def claim_folder(plan: Plan) -> None:
    """Lock the folder until this process ends, drop outdated results, and list the new ones."""
    plan.out.mkdir(parents=True, exist_ok=True)
    # Unlike Snakemake's lock, this one ends with its process, so a killed run leaves none behind.
    lock = FileLock(plan.out / ".mhlab.lock", timeout=0)
    try:
        lock.acquire()
    except Timeout as error:
        raise InputError(f"Another run is writing to {plan.out}. Wait for it to end.") from error
    _held.append(lock)
    planned = _planned(plan)
    for file in set(_owned(plan)) - set(planned):
        (plan.out / file).unlink(missing_ok=True)
    for folder in {(plan.out / file).parent for file in planned}:
        for partial in folder.glob(".partial-*"):
            partial.unlink(missing_ok=True)
    manifest = {
        "format": FORMAT,
        "studies": [study.name for study in plan.studies],
        "files": planned,
    }
    write_text(plan.out / MANIFEST, json.dumps(manifest, indent=1))
