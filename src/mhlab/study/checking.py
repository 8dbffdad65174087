"""Finds the mistakes in a study that show only when its files are loaded, before any job starts."""

from typing import Any

from mhlab.errors import located
from mhlab.study.building import build
from mhlab.study.dataset import load_dataset
from mhlab.study.derived import Derived
from mhlab.study.loading import member
from mhlab.study.spec import Study


def check_study(study: Study) -> None:
    prepared: dict[str | None, Any] = {None: None}
    for variant in study.variants.values():
        if variant.data and variant.data.digest not in prepared:
            prepared[variant.data.digest] = load_dataset(variant.data).columns
        with located(f"{study.path}: variants.{variant.name}"):
            setup = build(variant, prepared[variant.data_digest])
            names = setup.target.support.names
            derived = Derived(variant.model, setup.target).names
            variant.check_size(len(names), len(derived))
        with located(f"{study.path}: published"):
            for entry in study.published:
                if entry.variant == variant.name:
                    member(entry.parameter, names, "parameter")
