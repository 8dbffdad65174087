"""What every report shares: its template environment, and its two forms."""

import textwrap
from pathlib import Path
from typing import Any

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from mhlab.files import write_text
from mhlab.reports.html import to_html
from mhlab.reports.tables.formats import (
    Column,
    markdown_text,
    number,
    plus_minus,
    rounded,
    to_markdown,
)


def _figure(name: str, caption: str) -> str:
    """The caption is Markdown."""
    return f"![{markdown_text(name)}](figures/{name}.png)\n\n{' '.join(caption.split())}\n"


def _joined(*parts: dict[str, Any]) -> dict[str, Any]:
    """Jinja has no `|` for dicts."""
    return {key: value for part in parts for key, value in part.items()}


def environment(*folders: Path) -> Environment:
    """For Markdown templates in these folders. Pass all that a user wrote through `text`."""
    jinja = Environment(
        loader=FileSystemLoader(folders),
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    jinja.filters.update(
        text=markdown_text,
        code=lambda source: textwrap.indent(source, "    "),
        number=number,
        rounded=rounded,
        plus_minus=plus_minus,
        percent=lambda share, places=0: f"{share:.{places}%}",
        count="{:,}".format,
        table=to_markdown,
    )
    jinja.globals.update(figure=_figure, column=Column, joined=_joined)
    return jinja


def write_report(markdown: str, folder: Path) -> None:
    """As README.md and report.html. The figures that it shows must be in the folder already."""
    write_text(folder / "report.html", to_html(markdown, folder))
    write_text(folder / "README.md", markdown)
