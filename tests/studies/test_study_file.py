"""Study files as people type them, and their mistakes."""

import numpy as np
import pytest
from helpers import edit

from mhlab.study.checking import check_study
from mhlab.study.dataset import load_dataset
from mhlab.study.loading import load_study
from mhlab.study.outcome import Outcome
from mhlab.study.simulation import simulate


def digests(path):
    return {name: variant.digest for name, variant in load_study(path).variants.items()}


def test_exponents_are_numbers(example):
    before = digests(example)
    edit(example, "scale: 0.01", "scale: 1e-2")
    edit(example, "steps: 20000", "steps: 2e4")
    assert digests(example) == before


def test_a_byte_order_mark_and_windows_line_ends_change_nothing(example):
    before = digests(example)
    example.write_bytes(b"\xef\xbb\xbf" + example.read_bytes().replace(b"\n", b"\r\n"))
    assert digests(example) == before


def test_names_stay_as_typed_and_vectors_expand(write):
    write("m.py", "def log_density(x): return 0.0")
    study = """
        model: m.py
        parameters: {z: {size: 2, lower: -1}, no: }
        starts: {0.10: {z: 0, no: 1}, true: {z: [1, 2], no: 3}}
    """
    (variant,) = load_study(write("s.yaml", study)).variants.values()
    assert (variant.name, variant.parameters) == ("auto", ("z[0]", "z[1]", "no"))
    assert variant.starts == {"0.10": (0, 0, 1), "true": (1, 2, 3)}
    assert variant.bounds == ((-1, None), (-1, None), (None, None))


@pytest.mark.parametrize(
    ("file", "old", "new", "message"),
    [
        (
            "study.yaml",
            "burn_in:",
            "burnin:",
            r"study.yaml: unknown key 'burnin'. Did you mean 'burn_in'\? Allowed: ",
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
        ("study.yaml", "scale: 0.01", "scale: 0,01", "narrow.step"),
        ("study.yaml", "loc: -0.2", "loc: 0", r"covers \[0, 0.4\]"),
        ("study.yaml", "steps: 20000", "steps: 20,000", "steps: must be a whole number"),
        ("study.yaml", "steps: 20000", "steps: 20.000", "line 13: steps: 20.000 is ambiguous"),
        ("study.yaml", "steps: 20000", "steps: 200", "less than steps"),
        ("study.yaml", "steps: 20000", "steps: 1e12", "past the limit.*GB"),
        ("study.yaml", "seeds: 8", "seeds: 1e9", "past the limit.*GB"),
        ("study.yaml", "seeds: 8", "seeds: 8\nseeds: 9", 'duplicate key "seeds"'),
        ("study.yaml", "  shape:", "\tshape:", "not tabs"),
        (
            "study.yaml",
            "shape: 1, scale: 50",
            "shape: 1",
            "starts.low: there is no value for scale",
        ),
        ("study.yaml", "shape: 1,", "shape: -1,", "outside the bounds of shape"),
        ("study.yaml", "shape: 1,", "shape: 0,", "on a bound of shape"),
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
    helper = example.with_name("constants.py")
    helper.write_text("A = 1\n")
    edit(example.with_name("model.py"), "import numpy", "import constants\nimport numpy")
    for file, old, new, changed in [
        (example, "scale: 0.01", "scale: 0.02", {"narrow"}),
        (example, "title: Remaining", "title: The remaining", set()),
        (helper, "1", "2", {"tuned", "narrow", "logged", "wide"}),
        (example.with_name("lifetimes.csv"), "B01", "C01", {"tuned", "narrow", "logged", "wide"}),
    ]:
        before = digests(example)
        edit(file, old, new)
        assert {
            name for name, digest in digests(example).items() if digest != before[name]
        } == changed


def test_a_chain_depends_on_its_identity_and_not_on_the_batch(example):
    edit(example, "high: {shape: 4, scale: 100}", "again: {shape: 1, scale: 50}")
    variant = load_study(example).variants["tuned"]
    columns = load_dataset(variant.data).columns
    whole = simulate(variant, columns, range(11), threads=1)
    pieces = Outcome.join(
        [simulate(variant, columns, s, threads=2) for s in (range(3), range(3, 11))]
    )
    for name in ("mean", "sd", "kept", "evaluations", "first_burn_in"):
        np.testing.assert_array_equal(getattr(whole, name), getattr(pieces, name))
    assert np.unique(whole.mean[..., 0]).size == 22
    np.testing.assert_allclose(whole.mean[:, :8], whole.kept.mean(axis=2), rtol=1e-11)
