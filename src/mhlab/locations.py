"""Where the package and its workflow are."""

from pathlib import Path

PACKAGE = Path(__file__).resolve().parent
# A wheel carries the workflow inside the package. In a checkout it is at the top.
WORKFLOW_ROOT = PACKAGE / "bundled" if (PACKAGE / "bundled").is_dir() else PACKAGE.parents[1]
PAPERS = WORKFLOW_ROOT / "papers"
EXAMPLES = WORKFLOW_ROOT / "examples"
