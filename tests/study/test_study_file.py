"""Study files as people type them, and their mistakes."""

import re

import numpy as np
import pytest
from helpers import edit
from small_study import check_study

from mhlab.study.building import bind
from mhlab.study.dataset import load_dataset
from mhlab.study.loading import load_study
from mhlab.study.outcome import Outcome
from mhlab.study.simulation import simulate


def digests(path):
    return {name: variant.digest for name, variant in load_study(path).variants.items()}


PLAIN = """title: Durée de vie
model: m.py
parameters:
  rate: {lower: 0}
steps: 20000
variants:
  walk: {proposal: random_walk, step: {distribution: norm, scale: 0.01}}
"""


@pytest.fixture
def load(write, tmp_path):
    write("m.py", "def log_density(x): return -x @ x")

    def load_text(text, encoding="utf-8"):
        (tmp_path / "s.yaml").write_bytes(text.encode(encoding))
        return load_study(tmp_path / "s.yaml")

    return load_text


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("0.01", "1e-2"),
        ("0.01", "'0.01'"),
        ("20000", "2e4"),
        ("20000", "20,000"),
        ("random_walk", "Random Walk"),
        ("steps", "Steps"),
        ("lower: 0", "lower: 0, upper: inf"),
        ("lower: 0", "lower: 0.0, upper: Infinity"),
        (": ", ":\xa0"),
        ("é", "e\u0301"),
        ("\n", "\r\n"),
        ("steps", "one_job: yes\nsteps"),
    ],
)
def test_another_way_to_type_it_gives_the_same_study(load, old, new):
    assert load(PLAIN.replace(old, new)).variants == load(PLAIN).variants
    assert load(PLAIN.replace(old, new)).title == "Durée de vie"


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_another_encoding_gives_the_same_study(load, encoding):
    assert load(PLAIN, encoding) == load(PLAIN)


@pytest.mark.parametrize("title", ["2024", "1.10", "2024-01-31", "true"])
def test_a_title_stays_as_typed(load, title):
    assert load(PLAIN.replace("Durée de vie", title)).title == title


def test_only_a_study_that_gives_no_length_may_stop_early(load):
    for settings, expected in [("steps: 20000", False), ("burn_in: 5", False), ("", True)]:
        variant = load(PLAIN.replace("steps: 20000", settings)).variants["walk"]
        assert (variant.may_stop_early, variant.steps) == (expected, 20_000)


def test_labels_stay_as_typed(load):
    study = load(PLAIN.replace("lower: 0", "labels: [01, 1, 1.10, no], kind: Simplex"))
    (rate,) = study.variants["walk"].declared
    assert (rate.axes[0].labels, rate.kind) == (("01", "1", "1.10", "no"), "simplex")


def test_a_rival_model_is_a_posterior_of_its_own_and_shares_the_starts_that_fit(load, write):
    write("rival.py", "")
    rival = "  rival: {model: rival.py, parameters: [rate, shape]}\n  other: {parameters: [mu]}\n"
    study = load(PLAIN + rival + "starts: {low: {rate: 1}}")
    assert [v.starts["low"] for v in study.variants.values()] == [{"rate": 1}, {"rate": 1}, {}]
    assert len(study.posteriors) == 3


def test_derived_quantities_count_towards_the_limit_on_memory(load, write):
    derived = "def derived(x): return {'many': x[0] * np.arange(200_000)}"
    write("m.py", f"import numpy as np\ndef log_density(x): return -x @ x\n{derived}")
    study = load(PLAIN.replace("20000", "200,000") + "starts: {low: {rate: 1}}")
    with pytest.raises(ValueError, match=r"walk: The run would need .* GB of memory"):
        check_study(study)


def test_names_stay_as_typed_and_vectors_expand(write):
    write("m.py", "def log_density(x): return 0.0")
    study = """
        model: m.py
        parameters: {z: {size: 2, lower: -1}, no: }
        starts: {0.10: {z: 0, no: 1}, true: {z: [1, 2], no: 3}}
    """
    (variant,) = load_study(write("s.yaml", study)).variants.values()
    assert (variant.name, bind(variant, None).names) == ("auto", ("z[0]", "z[1]", "no"))
    assert variant.starts == {"0.10": {"z": 0, "no": 1}, "true": {"z": [1, 2], "no": 3}}


@pytest.mark.parametrize(
    ("file", "old", "new", "message"),
    [
        (
            "study.yaml",
            "burn_in:",
            "burn_im:",
            r"study.yaml: line 14: unknown key 'burn_im'. Did you mean 'burn_in'\? Allowed: ",
        ),
        ("study.yaml", "{lower: 0}", "{lowr: 0}", "parameters.s.*unknown key 'lowr'"),
        ("study.yaml", "proposal: auto", "proposal: atuo", "tuned.proposal.*Allowed: auto, "),
        ("study.yaml", "proposal: auto", "proposal: random_walk", "needs the key 'step'"),
        ("study.yaml", "proposal: auto", "proposal: auto, space: natural", "takes no 'space'"),
        (
            "study.yaml",
            "distribution: norm",
            "distribution: normal",
            "study.yaml: variants.narrow.*Did you mean 'norm'",
        ),
        ("study.yaml", "scale: 0.01", "sd: 0.01", "no parameter 'sd'. Allowed: loc, scale"),
        ("study.yaml", "s: 2, ", "", "lognorm takes s, loc, scale"),
        (
            "study.yaml",
            "scale: 0.01",
            "scale: 0,01",
            r"line \d+: variants.narrow.step.01: .*decimal comma",
        ),
        ("study.yaml", "loc: -0.2", "loc: 0", r"covers \[0, 0.4\]"),
        ("study.yaml", "steps: 20000", "steps: 20k", "steps: must be a whole number"),
        ("study.yaml", "steps: 20000", "steps: 20000\nthin: 19000", "would keep none"),
        ("study.yaml", "steps: 20000", "steps:20000", "line 13: .*space after"),
        ("study.yaml", "{lower: 0}", "{lower:0}", "unknown key 'lower:0'"),
        ("study.yaml", "{lower: 0}", "\n    upper: 1,000", "line .*thousands mark"),
        ("study.yaml", "{lower: 0}", "{kind: simple}", "Did you mean 'simplex'"),
        ("study.yaml", "{lower: 0}", "{size: 1e9}", "past the limit"),
        ("study.yaml", "title: ", "title: Pumps: ", "line 1: .*quote text that has a colon"),
        ("study.yaml", "steps: 20000", "steps: 20.000", "line 13: steps: .*thousands mark"),
        ("study.yaml", "steps: 20000", "steps: 200", "less than steps"),
        ("study.yaml", "steps: 20000", "steps: 1e12", "past the limit.*GB"),
        ("study.yaml", "seeds: 8", "seeds: 1e9", "past the limit.*GB"),
        ("study.yaml", "seeds: 8", "seeds: 8\nseeds: 9", 'duplicate key "seeds"'),
        ("study.yaml", "  shape:", "\tshape:", "line 6: .*Indent with spaces"),
        ("study.yaml", "shape: 1,", "shape: -1,", "outside the bounds of shape"),
        ("study.yaml", "shape: 1,", "shape: 0,", "on a bound of shape"),
        (
            "study.yaml",
            "seeds: 8",
            "columns: {unit: string}",
            "line 15: columns.unit.*boolean, text",
        ),
        ("study.yaml", "lifetimes.csv", "lives.csv", "there is no file .*lives.csv"),
        ("model.py", "def log_density(", "def density(", "must define log_density"),
        ("model.py", "import numpy as np", "import numpy as", r"model.py, line \d+: invalid"),
        ("model.py", "data.months", "data.month", r"model.py, line \d+: .*Did you mean 'months'"),
        ("model.py", 'table["months"]', 'table["hours"]', "KeyError.*unit, months, status"),
        ("model.py", "used = (AGE", "used = (AG", r"model.py, line \d+: NameError"),
    ],
)
def test_a_mistake_is_named(example, file, old, new, message):
    edit(example.with_name(file), old, new)
    with pytest.raises(ValueError, match=message):
        check_study(load_study(example))


def test_an_edit_changes_the_digests_of_just_what_depends_on_it(example):
    every = set(digests(example))
    for old, new, changed in [
        ("scale: 0.01", "scale: 0.02", {"narrow"}),
        ("title: ", "title: The ", set()),
        ("seeds:", "thin: 2\nseeds:", every),
        ("seeds:", "sheet: Lives\nseeds:", every),
    ]:
        before = digests(example)
        edit(example, old, new)
        assert {n for n, digest in digests(example).items() if digest != before[n]} == changed


def test_a_faulty_cell_is_reported_as_the_files_fault_alone(example):
    edit(data := example.with_name("lifetimes.csv"), "B02,63.7", "B02,")
    with pytest.raises(ValueError, match=f"^{re.escape(str(data))}: column 'months', line 3: "):
        check_study(load_study(example))


def test_a_chain_depends_on_its_identity_and_not_on_the_batch(example):
    edit(example, "high: {shape: 4, scale: 100}", "again: {shape: 1, scale: 50}")
    variant = load_study(example, steps=2000, burn_in=500).variants["tuned"]
    columns = load_dataset(variant.data).columns
    whole = simulate(variant, columns, range(11), threads=1)
    pieces = Outcome.join(
        [simulate(variant, columns, s, threads=2) for s in (range(3), range(3, 11))]
    )
    for name in ("mean", "sd", "kept", "evaluations", "first_burn_in"):
        np.testing.assert_array_equal(getattr(whole, name), getattr(pieces, name))
    assert np.unique(whole.mean[..., 0]).size == 22
    np.testing.assert_allclose(whole.mean[:, :8], whole.kept.mean(axis=2), rtol=1e-11)


def test_thin_keeps_every_nth_draw_of_the_same_chain(load):
    def kept(settings):
        study = load(PLAIN + f"starts: {{a: {{rate: 1}}}}\n{settings}")
        return simulate(study.variants["walk"], None, range(1), threads=1).kept

    np.testing.assert_array_equal(kept("thin: 7"), kept("")[:, :, 6::7])


def test_a_needless_space_costs_a_proposal_none_of_its_settings(load):
    walk = "random_walk, step: {distribution: norm, scale: 0.01}"
    study = load(PLAIN.replace(walk, "hamiltonian, space: unconstrained, leapfrogs: 5"))
    assert study.variants["walk"].proposal == {"proposal": "hamiltonian", "leapfrogs": 5}
