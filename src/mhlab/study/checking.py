"""Finds the mistakes in a study that show only when its files are loaded, before any job starts."""

from typing import Any

from mhlab.errors import located
from mhlab.study.building import bind, set_up_variant
from mhlab.study.dataset import load_dataset
from mhlab.study.loading import member
from mhlab.study.spec import Study


def check_study(study: Study) -> None:
    prepared: dict[str | None, Any] = {None: None}
    for variant in study.variants.values():
        if variant.data and variant.data.digest not in prepared:
            prepared[variant.data.digest] = load_dataset(variant.data).columns
        with located(f"{study.path}: variants.{variant.name}"):
            model = bind(variant, prepared[variant.data_digest])
            variant.check_size(len(model.names), 0)
            derived = model.check(set_up_variant(variant, model).starts[0].point)
            variant.check_size(len(model.names), len(derived.names))
        with located(f"{study.path}: published"):
            for entry in study.published:
                if entry.variant == variant.name:
                    member(entry.parameter, model.names, "parameter")
