"""The items of a cohort: whole recordings, windows or trials, of which no sample is read yet."""

import json
import math
import uuid
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import dask.array as da
import numpy as np
import pandas as pd
import xarray as xr
from dask.task_spec import Task

from riemdask.arrays import Array, as_list
from riemdask.engine.blas import one_blas_thread
from riemdask.engine.block import Block
from riemdask.engine.collection import Collection
from riemdask.errors import InputError, counted, listed, require, warn
from riemdask.meeg.channels import channel_key
from riemdask.meeg.cutting import Columns, trials_of, windows_of
from riemdask.meeg.files import Recording
from riemdask.meeg.signal import Picked, Signal
from riemdask.meeg.spans import covered, inside
from riemdask.status import Status

type Estimate = Callable[[Signal, Array], tuple[Array, Array]]
"""From a signal and spans (n, 2) of it to the values and the status of each span."""

MAX_ITEMS = 50_000_000
_CHUNK_BYTES = 2**28
_PLACES = ["_place", "_start", "_stop"]


@dataclass(frozen=True, eq=False, repr=False)
class Recordings:
    """What `open_recordings` returns. Index it like an array; coordinates are attributes.

    Attributes
    ----------
    kinds
        The kind of each channel, by name, in the order of all results.
    recipe
        How the items were cut.
    """

    picked: Sequence[Picked]
    kinds: Mapping[str, str]
    rows: pd.DataFrame
    recipe: Mapping[str, Any]

    @classmethod
    def of(
        cls,
        picked: Sequence[Picked],
        kinds: Mapping[str, str],
        table: pd.DataFrame,
        recipe: Mapping[str, Any],
    ) -> Self:
        lengths = [one.recording.length for one in picked]
        rows = table.assign(**{k: _array(v) for k, v in table.items()}).assign(
            _place=range(len(picked)), _start=0, _stop=lengths
        )
        return cls(picked, kinds, rows.reset_index(drop=True), recipe)

    @property
    def channels(self) -> list[str]:
        return list(self.kinds)

    @property
    def table(self) -> pd.DataFrame:
        """The coordinates of each item: recording, subject, session and so on."""
        return self.rows.drop(columns=_PLACES)

    @property
    def shape(self) -> tuple[int]:
        return (len(self),)

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, key: Any) -> Self:
        places = np.arange(len(self))[key].ravel()
        return replace(self, rows=self.rows.iloc[places].reset_index(drop=True))

    def __getattr__(self, name: str) -> Array:
        if name.startswith("_") or name not in vars(self).get("rows", ()):
            raise AttributeError(f"Recordings have no coordinate {name!r}.")
        return _array(self.rows[name])

    def __repr__(self) -> str:
        rates = sorted({self.picked[n].recording.rate for n in self.rows["_place"].unique()})
        sizes = counted(self.rows["subject"].nunique(), "subject"), counted(len(self), "item")
        return (
            f"{counted(self.rows['_place'].nunique(), 'recording')}, {', '.join(sizes)}; "
            f"{counted(len(self.kinds), 'channel')} at {', '.join(f'{r:g}' for r in rates)} Hz; "
            f"coordinates: {', '.join(self.table)}"
        )

    def with_channels(self, names: Sequence[str]) -> Self:
        """Only these channels, in this order and spelling."""
        places = {channel_key(name): n for n, name in enumerate(self.kinds)}
        if missing := [name for name in names if channel_key(name) not in places]:
            raise InputError(
                f"{self.picked[0].recording.name} lacks {listed(missing, 12)}, or was opened "
                "without. Train the model on channels that all recordings have."
            )
        order, kinds = [places[channel_key(name)] for name in names], list(self.kinds.values())
        picked = [replace(one, names=tuple(one.names[n] for n in order)) for one in self.picked]
        chosen = {name: kinds[n] for name, n in zip(names, order, strict=True)}
        return replace(self, picked=picked, kinds=chosen)

    def windows(
        self,
        seconds: float,
        step: float | None = None,
        *,
        start: float = 0.0,
        stop: float | None = None,
        keep_rejected: bool = False,
    ) -> Self:
        """Cut each recording, or each epoch, into windows, one every `step` seconds.

        `start` and `stop` limit them, in seconds from its beginning. The coordinate `segment`
        counts them from 0. Those that touch a bad segment are left out, or with `keep_rejected`
        stay as missing values.
        """
        require(
            0 < seconds < math.inf and 0 < (step or seconds) < math.inf and 0 <= start < math.inf,
            "The length and the step of windows must be positive seconds, and start not negative.",
        )
        require(math.isfinite(stop or 0), "stop must be a number of seconds, or None for the end.")
        total = sum(one.recording.length / one.recording.rate for one in self.picked)
        require(total / (step or seconds) <= MAX_ITEMS, f"Cut at most {MAX_ITEMS:,} windows.")
        settings: dict[str, Any] = {"seconds": seconds, "step": step, "start": start, "stop": stop}
        cuts = [windows_of(recording, **settings) for recording in self._whole()]
        return self._cut(cuts, {"windows": settings}, f"window of {seconds:g} s", keep_rejected)

    def trials(
        self,
        events: str | Sequence[str | int] | Mapping[Any, str] | None = None,
        start: float | None = None,
        stop: float | None = None,
        *,
        keep_rejected: bool = False,
    ) -> Self:
        """Cut a trial from `start` to `stop` seconds after each event; epochs need neither.

        `events` are annotations or trigger codes, all annotations by default; a dictionary renames
        them. The coordinate `label` holds the event. `keep_rejected` is as in `windows`.
        """
        named = events if isinstance(events, Mapping) else {e: e for e in as_list(events)}
        names = {str(event): str(name) for event, name in named.items()}
        require(math.isfinite((start or 0) + (stop or 0)), "Give the start and stop in seconds.")
        recipe = {"trials": {"events": names or None, "start": start, "stop": stop}}
        return self._cut(
            trials_of(self._whole(), names, start, stop), recipe, "trial", keep_rejected
        )

    def _whole(self) -> list[Recording]:
        require(not self.is_cut, "These items are already cut. Cut whole recordings.")
        return [self.picked[place].recording for place in self.rows["_place"]]

    def _cut(
        self, cuts: Sequence[Columns], recipe: Mapping[str, Any], what: str, keep_rejected: bool
    ) -> Self:
        pieces = []
        for row, (recording, columns) in enumerate(zip(self._whole(), cuts, strict=True)):
            spans = np.column_stack([columns["_start"], columns["_stop"]])
            runs = np.array([[0, recording.length]]) if keep_rejected else recording.stretches
            kept = inside(spans, runs)
            pieces.append({k: v[kept] for k, v in columns.items()} | {"_row": [row] * kept.sum()})
        new = pd.concat(map(pd.DataFrame, pieces), ignore_index=True) if pieces else pd.DataFrame()
        require(
            len(new) > 0, f"No recording has a {what} free of bad segments. Choose a shorter one."
        )
        empty = [n for n, piece in enumerate(pieces) if not len(piece["_row"])]
        if empty:
            names = listed(self.rows["recording"].iloc[empty])
            warn(f"No {what} is in {counted(len(empty), 'recording')}: {names}.")
        old = self.rows.iloc[new.pop("_row").astype(int)].reset_index(drop=True)
        old = old.rename(columns={"label": "subject_label"} if "label" in new else {})
        recipe = json.loads(json.dumps(recipe, default=float))  # Without NumPy's numbers.
        return replace(self, rows=old.assign(**new), recipe={**self.recipe, **recipe})

    @property
    def is_cut(self) -> bool:
        return "windows" in self.recipe or "trials" in self.recipe

    def signals(self) -> xr.DataArray:
        """The samples (item, channel, time) of equally long items, lazily, in volts and teslas."""
        parts = list(self.by_recording())
        rates = {picked.recording.rate for picked, _, _ in parts}
        lengths = (self.rows["_stop"] - self.rows["_start"]).unique()
        require(
            len(rates) == len(lengths) == 1,
            "The items differ in length or sampling rate. Cut windows, or select one rate.",
        )
        axes = {"channel": self.channels, "time": np.arange(lengths[0]) / min(rates)}
        return self.map(_samples, axes).assign_attrs(rate=min(rates))

    def by_recording(self) -> Iterator[tuple[Picked, Array, Array]]:
        """Each recording, with the places and the spans of its items."""
        spans = self.rows[_PLACES[1:]].to_numpy(np.int64)
        for place, items in self.rows.groupby("_place").indices.items():
            yield self.picked[place], items, spans[items]

    def map(self, estimate: Estimate, axes: Mapping[str, Any], dtype: Any = float) -> xr.DataArray:
        """A lazy array (item, *axes), in one task per recording. `axes` gives coordinates."""
        require(len(self) > 0, "There are no items. Pass at least one.")
        like = np.empty((0, *map(len, axes.values())), dtype)
        most = max(1, _CHUNK_BYTES // (math.prod(like.shape[1:]) * like.itemsize))
        name, graph, order = f"recordings-{uuid.uuid4().hex}", dict[Any, Any](), []
        samples = np.empty(len(self), np.int64)
        for picked, items, spans in self.by_recording():
            samples[items] = covered(spans, picked.recording.stretches)
            for first in range(0, len(items), most):
                key, some = (name, len(graph)), slice(first, first + most)
                graph[key] = Task(key, _Estimation(estimate, picked, spans[some], self.is_cut))
                order.append(items[some])
        blocks = da.Array(graph, name, (tuple(map(len, order)),), meta=np.empty(0, object))
        nothing = Block(like, np.empty(0, np.uint8), np.empty(0, np.int64))
        values, status = Collection(blocks, self.shape, nothing).result(None)
        if (np.diff(places := np.concatenate(order)) < 0).any():
            values, status = (array[np.argsort(places)] for array in (values, status))
        coords = item_coords(self.table)
        coords |= {"samples": ("item", samples), "status": ("item", status), **axes}
        if "channel" in axes:
            coords["kind"] = "channel", list(self.kinds.values())
        return xr.DataArray(values, coords, ("item", *axes)).rename(None)


@dataclass(frozen=True)
class _Estimation:
    estimate: Estimate
    picked: Picked
    spans: Array
    is_cut: bool

    def __call__(self) -> Block:
        with one_blas_thread():
            values, status = self.estimate(self.picked.open(), self.spans)
        if self.is_cut:
            status[~inside(self.spans, self.picked.recording.stretches)] = Status.NO_DATA
        block = Block(values, status, np.arange(len(status))).holding(values)
        block.tally().warn(f"of {self.picked.recording.name} have no result")
        return block


def _samples(signal: Signal, spans: Array) -> tuple[Array, Array]:
    first, last = int(spans.min()), int(spans.max())
    if last - first <= 2 * np.diff(spans).sum():  # One read is far cheaper than many.
        whole = signal.read(first, last)
        values = np.stack([whole[:, start:stop] for start, stop in spans - first])
    else:
        values = np.stack([signal.read(*span) for span in spans.tolist()])
    missing = ~np.isfinite(values).all(axis=(1, 2))
    return values, np.where(missing, Status.NO_DATA, 0).astype(np.uint8)


def item_coords(table: pd.DataFrame) -> dict[str, Any]:
    """The columns as coordinates of `item`."""
    return {name: ("item", _array(column)) for name, column in table.items()}


def _array(column: pd.Series) -> Array:
    """Numbers, or text with "" where nothing is stated."""
    numeric = column.dtype.kind in "biuf"
    values: Array = column.to_numpy() if numeric else np.array(column.fillna("").tolist(), str)
    return values
