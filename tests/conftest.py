import os
import shutil
import signal
import textwrap

import pytest
from helpers import EXAMPLE, ROOT
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=40)
settings.load_profile("seeded")


def pytest_configure():
    """A shell starts a background job with SIGINT ignored, and our children would inherit that."""
    signal.signal(signal.SIGINT, signal.default_int_handler)


def pytest_collection_modifyitems(items):
    """The replication takes longest by far, so its worker must start on it."""
    items.sort(key=lambda item: item.path.name != "test_replication.py")


@pytest.fixture(autouse=True, scope="session")
def _own_model_cache(tmp_path_factory):
    os.environ["MHLAB_CACHE"] = str(tmp_path_factory.mktemp("cache"))


@pytest.fixture
def public_data():
    """Public data sets, which are not ours to ship."""
    folder = ROOT.parent / "shared/data"
    if not folder.is_dir():
        pytest.skip("the public data sets are not beside the checkout")
    return folder


@pytest.fixture
def example(tmp_path):
    """A copy of the example study, in a folder with a space in its name."""
    ignore = shutil.ignore_patterns("*_results", "__pycache__")
    return shutil.copytree(EXAMPLE, tmp_path / "my study", ignore=ignore) / "study.yaml"


@pytest.fixture
def write(tmp_path):
    def write_file(name, text):
        (tmp_path / name).write_text(textwrap.dedent(text), encoding="utf-8")
        return tmp_path / name

    return write_file
