"""Draws in ArviZ's layout."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr

from mhlab.arrays import Floats
from mhlab.files import replacing


def to_datatree(
    draws: Floats, names: Sequence[str], chain_labels: Mapping[str, Sequence[Any]] | None = None
) -> xr.DataTree:
    """The columns z[0], z[1], ... become one vector variable z."""
    columns: dict[str, list[int]] = {}
    for index, name in enumerate(names):
        element = re.fullmatch(r"(.+)\[(\d+)\]", name)
        in_order = element and int(element[2]) == len(columns.get(element[1], []))
        joins = element and in_order and element[1] not in names
        columns.setdefault(element[1] if element and joins else name, []).append(index)
    coordinates: dict[str, Any] = {
        "chain": np.arange(len(draws)),
        "draw": np.arange(draws.shape[1]),
    }
    coordinates |= {key: ("chain", list(values)) for key, values in (chain_labels or {}).items()}
    variables: dict[str, Any] = {}
    for name, indices in columns.items():
        # netCDF reserves the slash, and a variable cannot share a coordinate's name.
        key = name.replace("/", "_") + "_" * (name in coordinates)
        if name in names:
            variables[key] = (("chain", "draw"), draws[..., indices[0]])
        else:
            variables[key] = (("chain", "draw", f"{key}_dim_0"), draws[..., indices])
    posterior = xr.Dataset(variables, coordinates, {"inference_library": "mhlab"})
    return xr.DataTree.from_dict({"posterior": posterior})


def save(tree: xr.DataTree, path: str | Path) -> None:
    # Built in memory: HDF5 does not survive a disk that fills while it writes.
    content = tree.to_netcdf(engine="h5netcdf")
    with replacing(path) as partial:
        partial.write_bytes(content)
