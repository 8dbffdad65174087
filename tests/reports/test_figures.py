import numpy as np
import pytest
from matplotlib.backends.backend_agg import FigureCanvasAgg

from mhlab.reports.figures.overview import plot

RNG, SHAPE = np.random.default_rng(0), (4, 1_000)


def panels_of(columns):
    figure = plot(np.dstack(list(columns.values())).astype(float), list(columns))
    return [panel for panel in figure.axes if panel.get_xlabel() != "step"]


@pytest.mark.parametrize(
    ("values", "scale"),
    [
        (RNG.normal(5, 1, SHAPE), "linear"),
        (np.abs(RNG.normal(0, 1, SHAPE)), "linear"),
        (RNG.standard_cauchy(SHAPE), "linear"),
        (RNG.poisson(3, SHAPE), "linear"),
        (np.full(SHAPE, 2.5), "linear"),
        (RNG.lognormal(9, 1.5, SHAPE), "log"),
        (RNG.gamma(0.25, 1, SHAPE), "log"),
    ],
)
def test_a_histogram_marks_the_interval_on_the_axis_that_suits_it(values, scale):
    (panel,) = panels_of({"q": values})
    marked = panel.collections[0].get_segments()[0][:, 0]
    assert marked == pytest.approx(np.quantile(values, [0.025, 0.975]))
    assert panel.get_xlim()[0] <= marked[0] <= marked[1] <= panel.get_xlim()[1]
    assert panel.get_xscale() == scale


def test_a_long_vector_is_one_forest_plot_with_all_its_labels():
    labels = [f"unit {index}" for index in range(70)]
    panels = panels_of({f"rate[{label}]": RNG.normal(0, 1, SHAPE) for label in labels})
    assert [tick.get_text() for panel in panels for tick in panel.get_yticklabels()] == labels
    assert len({panel.get_xlim() for panel in panels}) == 1


def test_no_label_leaves_the_sheet_or_meets_its_neighbour():
    columns = {
        "a very long name " * 5: RNG.normal(5.97e24, 6e20, SHAPE),
        "$x^{$": RNG.normal(-1e6, 0.01, SHAPE),
        f"v[{'long label ' * 9}]": RNG.normal(0, 1e-9, SHAPE),
    }
    panels = panels_of(columns)
    FigureCanvasAgg(figure := panels[0].figure).draw()
    for panel in figure.axes:
        box = panel.get_tightbbox()
        assert figure.bbox.contains(*box.min) and figure.bbox.contains(*box.max)  # noqa: PT018
        ticks = [tick.get_window_extent() for tick in panel.get_xticklabels()]
        assert ticks
        assert all(tick.count_overlaps(ticks) == 1 for tick in ticks)
