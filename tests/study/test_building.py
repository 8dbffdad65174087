"""A study's model file becomes the same Model as in the library."""

import numpy as np
import pytest
from small_study import check_study

import mhlab
from mhlab.compiler import compiling
from mhlab.study.building import bind, job_of
from mhlab.study.loading import load_study
from mhlab.study.simulation import simulate

BY_NAME = """
def log_prior(level, share):
    return -0.5 * level @ level

def log_likelihood(level, data):
    return -50 * (data.y - level[data.unit_index]) ** 2

def derived(level, rng):
    return {"next": rng.normal(level, 0.1)}
"""
STUDY = """
model: model.py
data: data.csv
parameters: {level: {labels: unit}, share: {kind: simplex, size: 2}}
steps: 1000
seeds: 2
"""
COLUMNS = {"unit": np.array(["q", "p", "q"]), "y": np.array([1.0, -1.0, 1.0])}


def variant_of(folder, model, study):
    (folder / "model.py").write_text(model)
    (folder / "data.csv").write_text("unit,y\nq,1\np,-1\nq,1\n")
    (folder / "study.yaml").write_text(study)
    loaded = load_study(folder / "study.yaml")
    check_study(loaded)
    return loaded.variants["auto"]


def test_names_labels_kinds_and_random_quantities_need_no_starts(tmp_path):
    variant = variant_of(tmp_path, BY_NAME, STUDY)
    outcome = simulate(variant, COLUMNS, range(2), 2)
    assert outcome.parameters == ("level[q]", "level[p]", "share[0]", "share[1]")
    assert outcome.quantities[4:] == ("next[q]", "next[p]")
    np.testing.assert_allclose(outcome.mean[..., 4], 1, atol=0.1)  # One posterior sd.
    np.testing.assert_array_equal(
        simulate(variant, COLUMNS, range(1, 2), 1).kept, outcome.kept[:, 1:]
    )


def test_matrices_their_kinds_and_fixed_values_need_nothing_more(tmp_path):
    model = "def log_density(noise, level, R): return -(level**2).sum() / noise - R[0, 1] ** 2"
    study = """
model: model.py
data: data.csv
parameters:
  noise: {Value: 0.1}
  level: {labels: [unit, [01, 1.10]]}
  R: {size: 2, kind: Correlation}
starts: {a: {level: [[0, 1], [2, 3]], R: [[1, 0.5], [0.5, 1]]}}
"""
    variant = variant_of(tmp_path, model, study)
    bound = bind(variant, COLUMNS)
    assert bound.names[:2] + bound.names[4:] == ("level[q, 01]", "level[q, 1.10]", "R[0, 1]")
    assert job_of(variant, bound).starts[0].tolist() == [0, 1, 2, 3, 0.5]
    assert variant.data.label_columns == ("unit",)


def test_a_helper_with_one_of_our_names_is_not_silently_ignored(tmp_path):
    model = "def log_density(a): return -a**2\ndef curves(times, speed): return times * speed"
    with pytest.raises(mhlab.InputError, match=r"curves.*times"):
        variant_of(tmp_path, model, "model: model.py\nparameters: [a]")


def test_a_wrong_start_is_named(tmp_path):
    with pytest.raises(mhlab.InputError, match=r"starts\.low: .*Did you mean 'level'"):
        variant_of(tmp_path, BY_NAME, STUDY + "starts: {low: {levle: 0}}")


def test_a_plain_density_may_add_up_terms_with_our_names(tmp_path):
    model = """
def log_prior(values): return -values @ values
def log_density(theta, table): return log_prior(theta) - sum((theta[0] * table.y) ** 2)
def derived(theta, table): return {"sum": theta[0] + theta[1]}
"""
    study = "model: model.py\ndata: data.csv\nparameters: {theta: {}, b: {}}"
    bound = bind(variant_of(tmp_path, model, study), COLUMNS)
    assert list(bound.functions) == ["log_density", "derived"]
    assert bound.derived(np.ones(2)).append_to(np.array([[[2.0, 3.0]]]))[0, 0, 2] == 5


def test_a_derived_quantity_that_is_miscompiled_far_out_is_redone(tmp_path, monkeypatch):
    def wrong_far_out(body, parts, sizes, **options):
        if sizes.vector and "derived" in getattr(parts[0], "__name__", ""):
            return compile_traced(lambda x, _: (0.0, np.minimum(x, 20)), (), sizes, **options)
        return compile_traced(body, parts, sizes, **options)

    compile_traced = compiling.compile_traced
    monkeypatch.setattr(compiling, "compile_traced", wrong_far_out)
    model = "def log_density(a): return -(a - 50) ** 2\ndef derived(a): return {'b': a}"
    study = "model: model.py\nparameters: {a: {}}\nstarts: {s: {a: 0}}\nsteps: 500"
    outcome = simulate(variant_of(tmp_path, model, study), None, range(1), 1)
    np.testing.assert_array_equal(outcome.kept[..., 1], outcome.kept[..., 0])


@pytest.mark.parametrize("name", ["logprior", "prior", "lnPrior"])
def test_a_misnamed_prior_is_not_left_out(write, name):
    write("data.csv", "unit,y\nq,1\np,-1\nq,1\n")
    model = BY_NAME.replace("log_prior", name)
    write("model.py", model)
    variant = load_study(write("study.yaml", STUDY)).variants["auto"]
    with pytest.raises(mhlab.InputError, match=f"nothing calls {name}"):
        bind(variant, COLUMNS)
    write("model.py", model.replace("return -50", f"return {name}(level, None) / 3 - 50"))
    assert "log_prior" not in bind(variant, COLUMNS).functions
