"""A Markdown report as one HTML file that needs no other file and no network."""

import base64
import re
from html import escape
from importlib.resources import files
from pathlib import Path
from typing import Any

from markdown_it import MarkdownIt
from markdown_it.token import Token
from mdit_py_plugins.anchors import anchors_plugin
from mdit_py_plugins.dollarmath import dollarmath_plugin

_PAGE = """<!doctype html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="{policy}">
<title>{title}</title>
<style>
{style}</style>
</head>
<body>
{body}</body>
</html>
"""
_POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"
# An image by itself, and the paragraph after it. The user's text cannot match: its < is escaped.
_CAPTIONED = re.compile(r"<p>(<img [^>]*>)</p>\n<p>(.*?)</p>", re.DOTALL)
_PNG_WIDTH = slice(16, 20)
_ZOOM = 0.63  # A figure's letters come out a little smaller than the text.
_FIGURE = r"<figure>\1<figcaption>\2</figcaption></figure>"


def _mathml(latex: str, options: dict[str, Any]) -> str:
    from latex2mathml.converter import convert  # Slow to import, and most reports need none.

    return convert(latex, display="block" if options["display_mode"] else "inline")


def _embed_images(tokens: list[Token], folder: Path) -> None:
    for token in tokens:
        for image in (child for child in token.children or () if child.type == "image"):
            content = (folder / str(image.attrs["src"])).read_bytes()
            image.attrs["src"] = f"data:image/png;base64,{base64.b64encode(content).decode()}"
            image.attrs["width"] = round(int.from_bytes(content[_PNG_WIDTH]) * _ZOOM)


def to_html(markdown: str, folder: Path) -> str:
    """Images are PNG files, with paths that start at `folder`. Raw HTML stays text."""
    parser = (
        MarkdownIt("commonmark", {"html": False})
        .enable("table")
        .use(dollarmath_plugin, renderer=_mathml, allow_labels=False, allow_space=False)
        .use(anchors_plugin, max_level=4)
    )
    tokens = parser.parse(markdown)
    _embed_images(tokens, folder)
    body = _CAPTIONED.sub(_FIGURE, parser.renderer.render(tokens, parser.options, {}))
    heading = next(tokens[i + 1] for i, token in enumerate(tokens) if token.tag == "h1")
    return _PAGE.format(
        policy=_POLICY,
        title=escape("".join(part.content for part in heading.children or ())),
        style=files(__package__).joinpath("report.css").read_text(encoding="utf-8"),
        body=body,
    )
