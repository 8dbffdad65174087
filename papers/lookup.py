"""What a paper's study is sure to have, though studies in general may not."""

from mhlab.analysis.exact.posterior import Posterior
from mhlab.study.dataset import Dataset
from mhlab.study.results import Results
from mhlab.study.spec import DataSource, Variant


def dataset(results: Results, study: str) -> Dataset:
    found = results.data(study)
    assert found is not None, f"{study} has no data"
    return found


def data_source(variant: Variant) -> DataSource:
    assert variant.data is not None, f"{variant.name} has no data"
    return variant.data


def posterior(results: Results, study: str, variant: str) -> Posterior:
    found = results.outcome(study, variant).posterior
    assert found is not None, f"{variant} has more than one parameter"
    return found
