"""The `mhlab` command."""

import argparse
import io
import os
import shlex
import signal
import sys
from collections.abc import Sequence
from itertools import pairwise
from pathlib import Path

from mhlab import __version__
from mhlab.errors import InputError
from mhlab.locations import EXAMPLES

_DEFAULT_EXAMPLE = "remaining_life"
_OWN_OPTIONS = ("--out", "--slurm", "--verbose", "--strict", "-h", "--help")
_RESULTS = (".csv", ".md", ".tex", ".png", ".pdf", ".html", ".nc", ".pkl")
_RUN_EPILOG = """\
Anything else goes to Snakemake:
  figures/estimates.png         make this file alone
  --cores 4                     use four cores (default: all)
  --dry-run                     check the study and list the jobs
  --config seeds_per_job=250    split the seeds into more jobs; the results do not change

After an edit or an interruption, run the same command: only what is needed reruns.
"""


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="mhlab",
        description="Compare Metropolis-Hastings proposals on your model.",
        epilog="First time: mhlab new my_study && mhlab run my_study/study.yaml",
    )
    parser.add_argument("--version", action="version", version=f"mhlab {__version__}")
    commands = parser.add_subparsers(dest="command", required=True)
    run = commands.add_parser(
        "run",
        help="run a study and write its report",
        description="Run every variant of a study, and write its tables, figures and report.",
        epilog=_RUN_EPILOG,
        formatter_class=argparse.RawDescriptionHelpFormatter,
        allow_abbrev=False,
    )
    run.add_argument(
        "study", nargs="?", type=Path, metavar="STUDY.yaml", help="default: replicate both papers"
    )
    run.add_argument(
        "--out",
        type=Path,
        metavar="DIR",
        help="default: STUDY_results beside the study; results for the papers",
    )
    run.add_argument("--slurm", action="store_true", help="submit the jobs to Slurm")
    run.add_argument("--verbose", action="store_true", help="show Snakemake's own output")
    run.add_argument(
        "--strict", action="store_true", help="exit with status 3 if no variant converged"
    )
    new = commands.add_parser(
        "new",
        help="write a working study to edit",
        description="Write a study file, its models and a small CSV file.",
    )
    new.add_argument("folder", type=Path, metavar="DIR", help="no file in it is overwritten")
    new.add_argument(
        "--example",
        choices=sorted(path.parent.name for path in EXAMPLES.glob("*/study.yaml")),
        default=_DEFAULT_EXAMPLE,
        help="default: %(default)s",
    )
    return parser


def _split(words: list[str]) -> tuple[list[str], list[str]]:
    """Ours, and Snakemake's. Neither a target nor an option's value must be taken for the study."""
    ours, has_study = words[:1], False
    theirs: list[str] = []
    for before, word in pairwise(words):
        suffix = Path(word).suffix
        is_yaml = suffix in (".yaml", ".yml") and "=" not in word and "--configfile" not in before
        is_first = not theirs and not word.startswith("-") and suffix not in _RESULTS
        if word.partition("=")[0] in _OWN_OPTIONS or before == "--out":
            ours.append(word)
        elif not has_study and (is_yaml or is_first):
            ours.append(word)
            has_study = True
        else:
            theirs.append(word)
    return ours, theirs


def _new(folder: Path, example: str) -> int:
    files = sorted(path for path in (EXAMPLES / example).glob("[!.]*") if path.is_file())
    for path in files:
        if os.path.lexists(folder / path.name):
            raise InputError(f"{folder / path.name} already exists. Choose another folder.")
    folder.mkdir(parents=True, exist_ok=True)
    for path in files:
        (folder / path.name).write_bytes(path.read_bytes())
    print(f"Wrote {', '.join(path.name for path in files)} to {folder}. Next:")
    print(f"  {shlex.join(['mhlab', 'run', str(folder / 'study.yaml')])}")
    return 0


def main(argv: Sequence[str] | None = None) -> int:
    words = list(sys.argv[1:] if argv is None else argv)
    ours, theirs = _split(words) if words[:1] == ["run"] else (words, [])
    if isinstance(sys.stdout, io.TextIOWrapper):  # A name may have letters that a terminal lacks.
        sys.stdout.reconfigure(errors="backslashreplace")
    args = _parser().parse_args(ours)
    try:
        if args.command == "new":
            return _new(args.folder, args.example)
        from mhlab.pipeline.launching import launch

        return launch(args, theirs)
    except (InputError, OSError) as error:
        print(f"Error: {error}", file=sys.stderr)
        return 2
    except KeyboardInterrupt as interruption:
        print("Interrupted. Run the same command to go on from here.", file=sys.stderr)
        return 128 + (interruption.args[0] if interruption.args else signal.SIGINT)
