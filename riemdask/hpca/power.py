"""From a cohort's recordings to log principal power, lazily."""

import functools
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from numbers import Integral
from typing import Any

import dask.array as da
import numpy as np
import xarray as xr

from riemdask.arrays import Array
from riemdask.errors import require
from riemdask.hpca import roles
from riemdask.hpca.regions import electrodes_of, scalp_regions
from riemdask.hpca.spectra import PrincipalPower, dropouts
from riemdask.hpca.splines import trapezoid_weights
from riemdask.meeg.recordings import Recordings
from riemdask.meeg.signal import Signal
from riemdask.meeg.spans import inside
from riemdask.status import Status

MOST_SMOOTHING = 32

_BATCH_VALUES = 2**19


def log_power(
    recordings: Recordings,
    *,
    regions: Mapping[str, Sequence[str]] | None = None,
    group: str | None = None,
    condition: str | None = "auto",
    band: tuple[float, float] = (1.0, 40.0),
    smoothing: int = 2,
    relative: bool = False,
    average: bool = False,
    n_segments: int | None = None,
) -> xr.DataArray:
    """The natural log of principal power (subject, [condition,] region, frequency[, segment]).

    Principal power is the largest eigenvalue of the spectral matrix of a region's electrodes,
    divided by their number (Scheffler et al. 2020); in µV²/Hz for EEG. Bad and flat segments are
    NaN. The result is lazy.

    Parameters
    ----------
    recordings
        From `meeg.open_recordings`. Windows or trials are the segments; whole recordings are cut
        into windows of 1 s.
    regions
        The electrodes of each; by default `scalp_regions`.
    group, condition
        Coordinates of the recordings. By default "group", and the first of "condition", "label",
        "task" and "session" that varies within a subject. A subject's recordings of one condition
        are joined in their order.
    band
        In Hz.
    smoothing
        The bins on either side over which the spectral matrix is averaged. With 0, the result is
        the electrodes' mean periodogram.
    relative
        Divide the power by its integral over the band.
    average
        Average the power over the segments before taking the log.
    n_segments
        How many to take. By default all for an average, and otherwise as many as half of the
        subjects reach in every group and condition.

    Returns
    -------
    With the coordinates `electrodes`, `n_segments` (those that were used), and each column of the
    recordings that has one value per subject.
    """
    require(
        isinstance(recordings, Recordings),
        f"Expected what meeg.open_recordings returns, not {type(recordings).__name__}.",
    )
    require(len(recordings) > 0, "There are no recordings. Pass at least one.")
    require(
        isinstance(smoothing, Integral) and 0 <= smoothing <= MOST_SMOOTHING,
        f"smoothing must be a whole number of bins from 0 to {MOST_SMOOTHING}.",
    )
    require(n_segments is None or n_segments > 0, "n_segments must be at least 1.")
    channels = recordings.channels
    members = electrodes_of(scalp_regions(channels) if regions is None else regions, channels)
    items = recordings if recordings.is_cut else recordings.windows(1.0)
    items, table = roles.with_roles(items, group, condition)
    windows = None if any(p.recording.epoch for p in items.picked) else items.recipe.get("windows")
    segments = roles.segment_numbers(table, bool(windows))
    length = n_segments or (segments.max() + 1 if average else roles.common_length(table, segments))
    length = min(length, segments.max() + 1)
    taken = segments < length
    items, table, segments = items[taken], table[taken], segments[taken]

    bins, frequencies = _bins(items, band)
    estimate = _Estimate(
        PrincipalPower(list(members.values()), bins, smoothing), _unit(items, members)
    )
    power = items.map(estimate, {"region": list(members), "frequency": frequencies}).data
    sizes = tuple(table.groupby("subject", sort=False).size())
    power = power.rechunk((sizes, -1, -1))

    labels = np.array(table["condition"].tolist()) if "condition" in table else np.zeros(len(table))
    conditions, codes = np.unique(labels, return_inverse=True)
    slots = da.from_array((codes * length + segments)[:, None, None], (sizes, 1, 1), name=False)
    shape = len(conditions), *power.shape[1:], 1 if average else int(length)
    arrange = functools.partial(_arranged, shape, int(length), relative and frequencies.tolist())
    values = _by_subject(arrange, power, slots, shape)
    count = functools.partial(_counted, len(conditions), int(length))
    counts = _by_subject(count, power, slots, (len(conditions), 1, 1, 1))

    times: Any = "segment", np.arange(1, shape[-1] + 1)
    if windows:
        step = windows["step"] or windows["seconds"]
        times = "segment", windows["start"] + step * np.arange(shape[-1]), {"units": "s"}
    coords = roles.subject_coords(table) | {
        "condition": conditions,
        "region": list(members),
        "electrodes": ("region", [",".join(channels[n] for n in own) for own in members.values()]),
        "frequency": ("frequency", frequencies, {"units": "Hz"}),
        "segment": times,
        "n_segments": (("subject", "condition"), counts[..., 0, 0, 0].astype(int)),
    }
    dims = "subject", "condition", "region", "frequency", "segment"
    absent = ([] if "condition" in table else ["condition"]) + (["segment"] if average else [])
    attrs = {"relative_power": int(relative), "smoothing_bins": int(smoothing)}
    return xr.DataArray(values, coords, dims, "power", attrs).squeeze(absent, drop=True)


def _bins(items: Recordings, band: tuple[float, float]) -> tuple[Array, Array]:
    """The Fourier bins in the band, and their frequencies."""
    parts = [
        (p.recording, np.diff(spans) / p.recording.rate) for p, _, spans in items.by_recording()
    ]
    durations = np.concatenate([own for _, own in parts])
    seconds = items.recipe.get("windows", {}).get("seconds") or float(np.median(durations))
    require(
        bool((abs(durations / seconds - 1) < 0.02).all()),
        f"The segments last from {durations.min():g} to {durations.max():g} s. Cut longer windows "
        "or trials, of one length.",
    )
    require(np.shape(band) == (2,), f"Give the band as (low, high) in Hz, not {band}.")
    low, high = band
    require(0 <= low < high < math.inf, f"The band must rise from 0 Hz or more, not be {band}.")
    slowest = min((recording for recording, _ in parts), key=lambda recording: recording.rate)
    require(
        2 * math.floor(high * seconds + 1e-9) < round(seconds * slowest.rate),
        f"{slowest.name} is sampled at {slowest.rate:g} Hz. End the band below "
        f"{slowest.rate / 2:g} Hz.",
    )
    bins = np.arange(max(1, math.ceil(low * seconds - 1e-9)), math.floor(high * seconds + 1e-9) + 1)
    require(
        len(bins) > 1,
        f"Segments of {seconds:g} s have {len(bins)} frequencies from {low:g} to {high:g} Hz. "
        "Widen the band, or cut longer segments.",
    )
    return bins, bins / seconds


def _unit(items: Recordings, members: Mapping[str, list[int]]) -> float:
    """What takes the recordings' squared unit to that of the result."""
    every = list(items.kinds.values())
    kinds = sorted({every[n] for own in members.values() for n in own})
    require(
        len(kinds) == 1,
        f"The regions mix {' and '.join(kinds)} channels, whose units differ. Choose one kind.",
    )
    return 1e12 if kinds[0] in ("eeg", "ecog", "seeg", "dbs") else 1.0


@dataclass(frozen=True)
class _Estimate:
    principal: PrincipalPower
    unit: float

    def __call__(self, signal: Signal, spans: Array) -> tuple[Array, Array]:
        length, pieces = int(spans[0, 1] - spans[0, 0]), []
        # Segments that start in one stretch of samples are read at once.
        stretch = spans[:, 0] // max(_BATCH_VALUES // signal.width, length)
        for some in np.split(spans, np.flatnonzero(np.diff(stretch)) + 1):
            samples = signal.read(first := int(some.min()), int(some.max()))
            segments = np.stack([samples[:, start:stop] for start, stop in some - first])
            with np.errstate(invalid="ignore", over="ignore"):
                pieces.append(self.principal(segments, signal.rate))
        power = self.unit * np.concatenate(pieces)
        power[~inside(spans, signal.stretches)] = np.nan
        flat = dropouts(power)
        power[flat.any(axis=1)] = np.nan
        # A few flat segments are usual, and `n_segments` tells of them.
        status = Status.CONSTANT if flat.any(axis=1).all() else Status.OK
        return power, np.full(len(spans), status, np.uint8)


def _by_subject(function: Any, power: da.Array, slots: da.Array, shape: tuple[int, ...]) -> Any:
    chunks = (1,) * power.numblocks[0], *((size,) for size in shape)
    meta = np.empty((0,) * 5)
    return da.map_blocks(function, power, slots, chunks=chunks, new_axis=[1, 4], meta=meta)


def _counted(conditions: int, length: int, power: Array, slots: Array) -> Array:
    used = slots.ravel()[np.isfinite(power[:, 0, 0])] // length
    return np.bincount(used, minlength=conditions).reshape(1, -1, 1, 1, 1).astype(float)


def _arranged(shape: tuple[int, ...], length: int, grid: Any, power: Array, slots: Array) -> Array:
    """One subject's segments (n, region, frequency) in their places; relative if on a `grid`."""
    used = np.isfinite(power[:, 0, 0])
    power, (conditions, segments) = power[used], np.divmod(slots.ravel()[used], length)
    result = np.full(shape, np.nan)
    if shape[-1] == length:
        result[conditions, ..., segments] = power
    else:
        for condition in np.unique(conditions):
            result[condition, ..., 0] = power[conditions == condition].mean(axis=0)
    if grid:
        result /= (trapezoid_weights(np.array(grid)) @ result)[:, :, None]
    logs: Array = np.log(result)[None]
    return logs
