import numpy as np
import pandas as pd
import pytest
from matplotlib.backends.backend_agg import FigureCanvasAgg

from mhlab.analysis.checks.assessment import Assessment
from mhlab.reports.figures import estimates, fit
from mhlab.reports.figures.overview import plot
from mhlab.reports.figures.sheet import compose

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
    assert marked == pytest.approx(np.quantile(values, [0.025, 0.975], method="inverted_cdf"))
    assert panel.get_xlim()[0] <= marked[0] <= marked[1] <= panel.get_xlim()[1]
    assert panel.get_xscale() == scale


def test_a_long_vector_is_one_forest_plot_with_all_its_labels():
    labels = [f"unit {index}" for index in range(70)]
    panels = panels_of({f"rate[{label}]": RNG.normal(0, 1, SHAPE) for label in labels})
    assert [tick.get_text() for panel in panels for tick in panel.get_yticklabels()] == labels
    assert len({panel.get_xlim() for panel in panels}) == 1


def test_the_prior_is_drawn_on_the_posteriors_scale():
    prior = pd.DataFrame({"q": RNG.normal(0, 4, 200_000)})
    panel = plot(RNG.normal(0, 1, (4, 50_000, 1)), ["q"], Assessment(prior=prior)).axes[0]
    posterior, prior = (patch.get_data().values for patch in panel.patches)
    assert prior.max() / posterior.max() == pytest.approx(1 / 4, rel=0.06)


@pytest.mark.parametrize(
    ("grid", "scale"),
    [
        (np.geomspace(0.01, 100, 30), "log"),
        ([1, 2, 5, 10, 20, 50], "log"),
        (np.linspace(1, 100, 30), "linear"),
        (np.linspace(0, 100, 30), "linear"),
    ],
)
def test_a_log_spaced_grid_gets_a_log_axis(grid, scale):
    rows = {"curve": "c", "group": "", "x_label": "x", "y_label": "y", "x": grid}
    bands = pd.DataFrame(rows | dict.fromkeys(["q2.5", "q25", "q50", "q75", "q97.5"], grid))
    (panel,) = compose(fit.curve("c", {"": bands}, {"": bands.assign(y=grid)})).axes
    assert panel.get_xscale() == scale


def test_a_forests_labels_stay_apart_above_a_legend():
    flags = RNG.integers(2, size=(*SHAPE, 3)).astype(float)
    models = {"one": (flags, ["v[a]", "v[b]", "v[c]"]), "two": (flags, ["v[d]", "v[e]", "v[f]"])}
    figure = compose(*map(estimates.forest, estimates.by_variable(models, {})))
    FigureCanvasAgg(figure).draw()
    labels = [text.get_window_extent() for text in figure.axes[0].get_yticklabels()]
    assert [label.count_overlaps(labels) for label in labels] == [1, 1, 1]


def test_no_label_leaves_the_sheet_or_meets_its_neighbour():
    columns = {
        "a very long name " * 5: RNG.normal(5.97e24, 6e20, SHAPE),
        "$x^{$": RNG.normal(-1e6, 0.01, SHAPE),
        f"v[{'long label ' * 9}]": RNG.normal(0, 1e-9, SHAPE),
    }
    panels = panels_of(columns)
    FigureCanvasAgg(figure := panels[0].get_figure(root=True)).draw()
    for panel in figure.axes:
        box = panel.get_tightbbox()
        assert figure.bbox.contains(*box.min) and figure.bbox.contains(*box.max)  # noqa: PT018
        lower, upper = panel.get_xlim()
        shown = [t for t in panel.get_xticklabels() if lower <= t.get_position()[0] <= upper]
        ticks = [tick.get_window_extent() for tick in shown]
        assert ticks
        assert all(tick.count_overlaps(ticks) == 1 for tick in ticks)
