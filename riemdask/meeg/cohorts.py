"""A cohort's matrices as zarr: an array per recording, and an index that is written last."""

import json
import math
import uuid
from collections import Counter
from collections.abc import Mapping
from contextlib import suppress
from functools import partial
from typing import Any

import dask.array as da
import numpy as np
import pandas as pd
import xarray as xr
import zarr
from dask.task_spec import Task

from riemdask.arrays import Array
from riemdask.engine import execution
from riemdask.errors import InputError, require, warn
from riemdask.meeg.cohort_parts import Part, check_trees, describe_part, without_older
from riemdask.meeg.filterbank import FilterBank
from riemdask.meeg.recordings import Recordings, item_coords
from riemdask.meeg.spectral import Spectral
from riemdask.meeg.subjects import unmixed
from riemdask.storage.atomic import exclusive
from riemdask.storage.locations import Location, absolute, file_system, redacted

FORMAT = 1
FORMAT_KEY = "riemdask_cohort_format"
_CHUNK_BYTES = 2**25
_AMOUNTS = ("samples", "seconds")
_SAME = ("recipe", "kinds", "bands")


def write_cohort(
    recordings: Recordings,
    path: Location,
    estimator: Spectral | None = None,
    *,
    overwrite: bool = False,
) -> int:
    """Add the matrices of recordings to a zarr store, and return how many recordings were computed.

    Those that the store has, and whose files have not changed, only get their new coordinates. A
    job that stops leaves the cohort as it was, and its finished recordings to the next one.

    Parameters
    ----------
    estimator
        `FilterBank()` by default, or `CrossSpectra`. It must be that of the store.
    overwrite
        Start the cohort afresh, with other settings for instance.
    """
    estimator = estimator or FilterBank()
    require(
        isinstance(recordings, Recordings) and isinstance(estimator, Spectral),
        "Pass what open_recordings returns, with a FilterBank or a CrossSpectra.",
    )
    with exclusive(path):
        root = _root(path, "a")
        kept = [] if overwrite else root.attrs.get("parts", [])
        if kept:
            recordings = _with_stored_channels(recordings, list(root.attrs["kinds"]))
        by_recording = [places for _, places, _ in recordings.by_recording()]
        recordings = recordings[np.concatenate(by_recording)]
        matrices = estimator.transform(recordings)
        index = {
            "recipe": json.loads(json.dumps(matrices.attrs["recipe"])),
            "kinds": dict(recordings.kinds),
            "bands": {
                name: coord.to_numpy().tolist()
                for name, coord in matrices.coords.items()
                if coord.dims == ("frequency",)
            },
            "dtype": matrices.dtype.name,
        }
        require(
            not kept or all(root.attrs[name] == index[name] for name in _SAME),
            f"{redacted(path)} was made with other settings: {root.attrs.get('recipe')}. Use "
            "those, choose another name, or start afresh with overwrite=True (--overwrite).",
        )
        parts, new, wanted = [], [], np.zeros(len(recordings), bool)
        table = recordings.table.assign(
            **{k: matrices[k] for k in _AMOUNTS if k in matrices.coords}
        )
        for picked, places, spans in recordings.by_recording():
            parts.append(part := describe_part(picked, table.iloc[places], spans, index))
            kept = without_older(kept, part, picked.recording.name)
            if part["key"] not in root or "status" not in root[part["key"]].attrs:
                wanted[places] = True
                new.append(part)
        require(
            len({"site" in part["items"] for part in (*kept, *parts)}) == 1,
            "Only some of the cohort's recordings would have a site. Give all BIDS trees together, "
            "or the sites of all recordings in a pattern or a table.",
        )
        check_trees(kept, parts)
        if new:
            _compute(estimator.transform(recordings[wanted]), new, root)
        for part in parts:
            part["items"]["status"] = root[part["key"]].attrs["status"]
        root.attrs.put({FORMAT_KEY: FORMAT, **index, "parts": [*kept, *parts]})
        for stale in set(root.array_keys()) - {part["key"] for part in (*kept, *parts)}:
            del root[stale]
    return len(new)


def _with_stored_channels(recordings: Recordings, stored: list[str]) -> Recordings:
    matched = recordings.with_channels(stored)
    if len(recordings.channels) > len(stored):
        warn(
            f"The cohort keeps its {len(stored)} channels, of these {len(recordings.channels)}. "
            "For more, start afresh with overwrite=True (--overwrite)."
        )
    return matched


def _root(path: Location, mode: Any) -> Any:
    files, place = file_system(path)
    if mode == "a" and not (files.exists(place) and (files.isfile(place) or files.ls(place))):
        return zarr.open_group(str(path), mode="w", attributes={FORMAT_KEY: FORMAT})
    written = None
    with suppress(OSError, ValueError):
        root = zarr.open_group(
            str(path), mode="r+" if mode == "a" else mode, use_consolidated=False
        )
        written = root.attrs.get(FORMAT_KEY)
    require(isinstance(written, int), f"{redacted(path)} is no cohort of riemdask. Check the name.")
    require(
        written in range(FORMAT + 1), f"{redacted(path)} has format {written}. Upgrade riemdask."
    )
    return root


def _compute(matrices: xr.DataArray, parts: list[Part], root: Any) -> None:
    """An array's attribute `status` says that it is whole."""
    starts = np.cumsum([0, *(part["count"] for part in parts)])
    status, arrays, arrived = np.zeros(len(matrices), int), dict[int, Any](), Counter[int]()
    shape = matrices.shape[1:]

    def receive(name: str, window: execution.Window, chunk: Array) -> None:
        n = int(np.searchsorted(starts, window[0].start, "right")) - 1
        count = parts[n]["count"]
        if n not in arrays:
            rows = min(count, _rows_per_chunk(shape, matrices.dtype))
            options = {"chunks": (rows, *shape), "dtype": matrices.dtype, "compressors": None}
            arrays[n] = root.create_array(
                parts[n]["key"], shape=(count, *shape), overwrite=True, **options
            )
        if name == "status":
            status[window] = chunk
        else:
            arrays[n][window[0].start - starts[n] : window[0].stop - starts[n]] = chunk
        arrived[n] += len(chunk)
        if arrived[n] == 2 * count:
            arrays.pop(n).attrs["status"] = status[starts[n] : starts[n + 1]].tolist()

    execution.stream(
        {"values": matrices.data, "status": matrices["status"].data}, receive, "filtering"
    )


def _rows_per_chunk(shape: tuple[int, ...], dtype: Any) -> int:
    return max(1, _CHUNK_BYTES // (math.prod(shape) * np.dtype(dtype).itemsize))


def open_cohort(path: Location) -> xr.DataArray:
    """What `write_cohort` stored, as a lazy (item, frequency, channel, channel2)."""
    index: Mapping[str, Any] = _root(path, "r").attrs.asdict()
    require(bool(index.get("parts")), f"{redacted(path)} is unfinished. Run its job again.")
    location = absolute(path)
    channels = list(index["kinds"])
    shape = len(index["bands"]["frequency"]), len(channels), len(channels)
    rows = _rows_per_chunk(shape, index["dtype"])
    name, graph, sizes = f"cohort-{uuid.uuid4().hex}", dict[Any, Any](), []
    for part in index["parts"]:
        for first in range(0, part["count"], rows):
            key = name, len(graph), 0, 0, 0
            graph[key] = Task(
                key, partial(_read, location, part["key"], slice(first, first + rows))
            )
            sizes.append(min(rows, part["count"] - first))
    values = da.Array(graph, name, (tuple(sizes), *((size,) for size in shape)), index["dtype"])
    tables = [pd.DataFrame(part["items"], range(part["count"])) for part in index["parts"]]
    table = unmixed(pd.concat(tables, ignore_index=True).infer_objects())
    coords = item_coords(table.astype({"status": np.uint8})) | {
        **{name: ("frequency", values) for name, values in index["bands"].items()},
        "channel": channels,
        "channel2": channels,
        "kind": ("channel", list(index["kinds"].values())),
    }
    dims = "item", "frequency", "channel", "channel2"
    return xr.DataArray(values, coords, dims, attrs={"recipe": index["recipe"]})


def _read(location: str, key: str, rows: slice) -> Any:
    try:
        return zarr.open_array(location, path=key, mode="r")[rows]
    except (OSError, ValueError) as error:
        raise InputError(
            f"{redacted(location)} is changed or damaged ({redacted(error)}). Open it again."
        ) from None
