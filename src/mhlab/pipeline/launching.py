"""Runs the workflow for the `mhlab` command, with the results folder as its working directory."""

import os
import sys
import time
from contextlib import chdir
from pathlib import Path

from mhlab.errors import InputError
from mhlab.locations import WORKFLOW_ROOT
from mhlab.pipeline.lifecycle import announce, checked_plan, holding_announcement
from mhlab.pipeline.plan import default_folder


def launch(study: Path | None, out: Path | None, slurm: bool, options: list[str]) -> int:
    from snakemake.cli import args_to_api, parse_args, parse_config
    from snakemake.settings.enums import Quietness

    if study is not None and study.is_dir():
        study = study / "study.yaml"
    folder = (out or default_folder(study)).expanduser().resolve()
    words = ["--snakefile", str(WORKFLOW_ROOT / "Snakefile"), "--directory", str(folder)]
    words += ["--profile", str(WORKFLOW_ROOT / "profiles/slurm")] if slurm else []
    parser, args = parse_args([*words, *options])
    settings = parse_config(args.config)
    for key in settings.keys() & {"study", "out"}:
        raise InputError(f"Give the {key} as `mhlab run STUDY.yaml --out DIR`, not with --config.")

    plan = checked_plan(settings | {"study": study, "out": folder})
    args.config = [*(args.config or ()), "out=."]
    if study is not None:  # As a URI, because Snakemake would read a # or a colon in it as YAML.
        args.config.append(f"study={study.resolve().as_uri()}")
    if args.cores is None and args.executor in (None, "local"):
        args.cores = os.cpu_count()
    if args.quiet is None and not (args.dryrun or args.verbose):
        args.quiet = {Quietness.RULES, Quietness.HOST}
    began = time.time()
    with chdir(Path.cwd()), holding_announcement():
        succeeded = args_to_api(args, parser)
    if succeeded and not args.dryrun:
        announce(plan)
    elif not succeeded:
        logs = [log for log in folder.glob("logs/*.log") if log.stat().st_mtime >= began]
        messages = sorted({log.read_text(encoding="utf-8") for log in logs} - {""})
        print(
            "\nThe run stopped. Finished jobs are kept.", *messages[:3], sep="\n", file=sys.stderr
        )
    return 0 if succeeded else 1
