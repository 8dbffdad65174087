import warnings

import matplotlib as mpl
import pytest
from matplotlib import font_manager

from mhlab.reports.figures.saving import save_figures
from mhlab.reports.figures.style import new_figure, styled


def labelled(text):
    figure, (panel,) = new_figure(1, 1, 1.5)
    panel.set_yticks([0], [text])
    panel.set_xlabel(text)
    return figure


def test_a_name_is_drawn_as_text_twice_alike_and_the_users_settings_stay(tmp_path):
    before = dict(mpl.rcParams)
    save_figures(((name, labelled("$x^{$")) for name in "ab"), tmp_path)
    paths = sorted(tmp_path.iterdir())
    assert [path.name for path in paths] == ["a.pdf", "a.png", "b.pdf", "b.png"]
    assert [path.read_bytes() for path in paths[:2]] == [path.read_bytes() for path in paths[2:]]
    assert dict(mpl.rcParams) == before


def test_chinese_names_take_an_installed_font(tmp_path):
    if not {"WenQuanYi Micro Hei", "Noto Sans CJK JP"} & set(font_manager.get_font_names()):
        pytest.skip("No Chinese font is installed.")
    with styled(), warnings.catch_warnings(action="error"):  # It warns of each missing letter.
        labelled("轴承 life").savefig(tmp_path / "a.png")
