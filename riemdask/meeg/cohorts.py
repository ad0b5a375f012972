"""A cohort's matrices as zarr: an array per recording, and an index that is written last."""

import hashlib
import json
import math
import uuid
import warnings
from collections import Counter
from collections.abc import Mapping
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

import dask.array as da
import numpy as np
import pandas as pd
import xarray as xr
import zarr
from dask.task_spec import Task

from riemdask.arrays import Array
from riemdask.engine import execution
from riemdask.errors import InputError
from riemdask.features.base import require
from riemdask.meeg.filterbank import FilterBank
from riemdask.meeg.listing import bids_root
from riemdask.meeg.recordings import Recordings, item_coords
from riemdask.meeg.signal import Picked
from riemdask.meeg.spectral import Spectral
from riemdask.meeg.subjects import unmixed
from riemdask.storage.atomic import Location, exclusive, file_system, redacted
from riemdask.storage.stamps import digest, stamp

FORMAT = 1
FORMAT_KEY = "riemdask_cohort_format"
_CHUNK_BYTES = 2**25
_AMOUNTS = ("samples", "seconds")
_SAME = ("recipe", "kinds", "bands")

type _Part = dict[str, Any]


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
    with exclusive(path):
        root = _root(path, "a")
        kept = [] if overwrite else root.attrs.get("parts", [])
        if kept:
            recordings = _with_stored_channels(recordings, list(root.attrs["kinds"]))
        recordings = recordings[
            np.concatenate([places for _, places, _ in recordings.by_recording()])
        ]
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
            parts.append(part := _describe(picked, table.iloc[places], spans, index))
            kept = _without(kept, part, picked.recording.name)
            if part["key"] not in root or "status" not in root[part["key"]].attrs:
                wanted[places] = True
                new.append(part)
        require(
            len({"site" in part["items"] for part in (*kept, *parts)}) == 1,
            "Only some of the cohort's recordings would have a site. Give all BIDS trees together, "
            "or the sites of all recordings in a pattern or a table.",
        )
        _check_trees(kept, parts)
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
        warnings.warn(
            f"The cohort keeps its {len(stored)} channels, of these {len(recordings.channels)}. "
            "For more, start afresh with overwrite=True (--overwrite).",
            stacklevel=3,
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


def _describe(picked: Picked, items: pd.DataFrame, spans: Array, index: Any) -> _Part:
    """`key` changes with the matrices, `origin` with the path, and `content` with the recording."""
    recording = picked.recording
    tree = bids_root(Path(recording.name)) if recording.files else None
    if recording.files:
        paths = [path for name in recording.files for path in (Path(name), *Path(name).glob("*"))]
        with max(paths, key=_size).open("rb") as file:
            file.seek(_size(Path(file.name)) // 2)
            content = hashlib.sha256(file.read(2**16)).hexdigest()[:32]
        origin, version = digest(recording.name), stamp(recording.files)
    else:
        head = picked.open().read(0, min(recording.length, 1000))
        origin = content = hashlib.sha256(head.tobytes()).hexdigest()[:32]
        version = uuid.uuid4().hex
    plain = items.astype(object).where(items.notna(), None)
    return {
        "key": digest(
            version, index, picked.names, picked.bads, spans.tolist(), recording.stretches.tolist()
        ),
        "origin": origin,
        "content": content,
        "tree": tree and digest(tree),
        "count": len(items),
        "items": {
            name: column.iloc[0] if column.nunique(dropna=False) == 1 else column.tolist()
            for name, column in plain.items()
        },
    }


def _size(path: Path) -> int:
    return path.stat().st_size if path.is_file() else 0


def _without(parts: list[_Part], new: _Part, name: str) -> list[_Part]:
    """The parts but the older version of `new`, which inherits the coordinates that it lacks."""

    def named(part: _Part) -> list[Any]:
        return [part["items"].get(key) for key in ("site", "subject", "recording")]

    for n, old in enumerate(parts):
        same_place = old["origin"] == new["origin"]
        if same_place or named(old) == named(new):
            require(
                same_place or old["content"] == new["content"],
                f"The cohort has another recording of {new['items']['subject']} named like {name}. "
                "Tell them apart by a site or a subject in the pattern, or start afresh.",
            )
            shared = {k: v for k, v in old["items"].items() if not isinstance(v, list)}
            new["items"] = shared | new["items"]
            return parts[:n] + parts[n + 1 :]
    return parts


def _check_trees(kept: list[_Part], added: list[_Part]) -> None:
    """Each BIDS tree numbers its own subjects."""
    trees = {(p["items"].get("site"), p["items"]["subject"]): p["tree"] for p in kept if p["tree"]}
    for part in added:
        subject = part["items"]["subject"]
        require(
            part["tree"] in (None, trees.get((part["items"].get("site"), subject), part["tree"])),
            f"The cohort has a {subject} of another BIDS tree. Give all trees together, which "
            "makes them sites; if the tree has moved, give all of it.",
        )


def _compute(matrices: xr.DataArray, parts: list[_Part], root: Any) -> None:
    """An array's attribute `status` says that it is whole."""
    starts = np.cumsum([0, *(part["count"] for part in parts)])
    status, arrays, arrived = np.zeros(len(matrices), int), dict[int, Any](), Counter[int]()
    shape = matrices.shape[1:]

    def receive(name: str, window: execution.Window, chunk: Array) -> None:
        n = int(np.searchsorted(starts, window[0].start, "right")) - 1
        count = parts[n]["count"]
        if n not in arrays:
            rows = min(count, max(1, _CHUNK_BYTES // (math.prod(shape) * matrices.dtype.itemsize)))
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


def open_cohort(path: Location) -> xr.DataArray:
    """What `write_cohort` stored, as a lazy (item, frequency, channel, channel2)."""
    index: Mapping[str, Any] = _root(path, "r").attrs.asdict()
    require(bool(index.get("parts")), f"{redacted(path)} is unfinished. Run its job again.")
    location = str(path) if "://" in str(path) else str(Path(path).absolute())
    channels = list(index["kinds"])
    shape = len(index["bands"]["frequency"]), len(channels), len(channels)
    rows = max(1, _CHUNK_BYTES // (math.prod(shape) * np.dtype(index["dtype"]).itemsize))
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
