"""Where a recording's windows and trials lie, as columns with a row for each."""

from collections.abc import Mapping, Sequence

import numpy as np

from riemdask.arrays import Array
from riemdask.errors import listed, require
from riemdask.meeg.files import Recording

type Columns = dict[str, Array]


def windows_of(
    recording: Recording, seconds: float, step: float | None, start: float, stop: float | None
) -> Columns:
    """Of the whole signal, or of each epoch."""
    rate = recording.rate
    wholes = recording.stretches if recording.epoch else np.array([[0, recording.length]])
    size, end = round(seconds * rate), np.diff(wholes).min(initial=recording.length)
    require(
        size > 0, f"A window of {seconds:g} s holds no sample of {recording.name}. Lengthen it."
    )
    end = end if stop is None else min(end, round(stop * rate))
    offsets = np.rint(np.arange(start, end / rate, step or seconds) * rate).astype(int)
    offsets = offsets[offsets + size <= end]
    starts = (wholes[:, :1] + offsets).ravel()
    columns = {"_start": starts, "_stop": starts + size, "segment": np.arange(len(starts))}
    if recording.epoch:
        columns["label"] = np.repeat(recording.events, len(offsets))
    return columns | {"onset": starts / rate}


def trials_of(
    recordings: Sequence[Recording],
    names: Mapping[str, str],
    start: float | None,
    stop: float | None,
) -> list[Columns]:
    """At the events that `names` gives a label, or at all if it is empty."""
    labels = {_key(event): name for event, name in names.items()}
    seen, trials = set[str](), []
    for recording in recordings:
        begin, end = _limits(recording, start, stop)
        onsets, events = recording.onsets, recording.events
        seen.update(events.tolist())
        if not len(events) or (labels and labels.keys().isdisjoint(map(_key, events))):
            onsets, events = recording.triggers()
            seen.update(events.tolist())
        if labels:
            events = np.array([labels.get(_key(event), "") for event in events], str)
        onsets, events = onsets[events != ""], events[events != ""]
        spans = {"_start": onsets + begin, "_stop": onsets + end}
        trials.append(spans | {"label": events, "onset": onsets / recording.rate})
    require(bool(seen), "The recordings have no annotation and no trigger. Cut windows instead.")
    for event in names:
        require(
            _key(event) in map(_key, seen),
            f"No recording has the event {event!r}. Choose among {listed(sorted(seen), 20)}.",
        )
    return trials


def _limits(recording: Recording, start: float | None, stop: float | None) -> tuple[int, int]:
    """A trial's span, in samples from its event."""
    require(
        bool(recording.epoch) or None not in (start, stop),
        f"{recording.name} is not cut into epochs. Give the start and the stop of trials "
        "(--start, --stop), in seconds after each event.",
    )
    (first, last), rate = recording.epoch or (0, 0), recording.rate
    begin = first if start is None else round(start * rate)
    end = last if stop is None else round(stop * rate)
    require(begin < end, "Trials must stop after they start.")
    require(
        not recording.epoch or (first <= begin and end <= last),
        f"The epochs of {recording.name} run from {first / rate:g} to {last / rate:g} s. "
        "Keep trials within them.",
    )
    return begin, end


def _key(event: str) -> str:
    return "".join(event.casefold().split())
