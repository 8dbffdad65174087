"""What every report shares: its template environment, and its two forms."""

from collections.abc import Iterable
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


def _listing(words: Iterable[Any], most: int = 6) -> str:
    """Such as "a, b and 3 more", with each word once."""
    names = list(map(str, dict.fromkeys(words)))
    if len(names) > most:
        names[most - 1 :] = [f"{len(names) - most + 1:,} more"]
    return " and ".join(filter(None, [", ".join(names[:-1]), names[-1]]))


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
        listing=_listing,
        number=number,
        rounded=rounded,
        plus_minus=plus_minus,
        count="{:,}".format,
        table=to_markdown,
    )
    jinja.globals.update(figure=_figure, column=Column)
    return jinja


def write_report(markdown: str, folder: Path) -> None:
    """As README.md and report.html. The figures that it shows must be in the folder already."""
    write_text(folder / "report.html", to_html(markdown, folder))
    write_text(folder / "README.md", markdown)
