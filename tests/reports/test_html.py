import html
import re

import pandas as pd
from hypothesis import example, given, settings
from hypothesis import strategies as st

from mhlab.reports.html import to_html
from mhlab.reports.rendering import environment, write_report
from mhlab.reports.tables.formats import markdown_text, to_markdown


def test_one_source_gives_both_forms_with_figures_and_equations_inside(tmp_path):
    (tmp_path / "figures").mkdir()
    (tmp_path / "figures/a.png").write_bytes(b"png")
    source = (
        '# A & B\n\n## The model\n\n$$\n\\frac{a}{b}\n$$\n\n{{ figure("a", "Of $x$.") }}\nNext.'
    )
    markdown = environment().from_string(source).render()
    write_report(markdown, tmp_path)
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert (tmp_path / "README.md").read_text(encoding="utf-8") == markdown
    assert "<title>A &amp; B</title>" in page
    assert '<h2 id="the-model">' in page
    assert "<mfrac>" in page
    assert '<figure><img src="data:image/png;base64,cG5n"' in page
    assert re.search(r"<figcaption>Of .*<math.*</figure>\s*<p>Next", page, re.DOTALL)


@settings(derandomize=True, max_examples=150, deadline=None, database=None)
@given(st.text('\\`*_[]()<>|&$~#!-+=1.:; \n{}"a轴', min_size=1).filter(str.strip))
@example("<script>alert(1)</script>")
@example("![x](figures/x.png) &lt; $5 and $6")
@example("1. first")
@example("---")
def test_any_text_reads_the_same_in_a_heading_a_paragraph_and_a_cell(text):
    safe = markdown_text(text)
    table = to_markdown(pd.DataFrame({"name": [text]}))
    body = to_html(f"# {safe}\n\n{safe}\n\n{table}", None).partition("<body>")[2]
    found = [re.search(f"<{tag}(?: .*?)?>([^<]*)</{tag}>", body) for tag in ("h1", "p", "td")]
    assert [html.unescape(match[1]) for match in found] == [" ".join(text.split())] * 3
