"""Open a cohort: list its recordings, read their headers, and match their channels."""

import os
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Literal

import numpy as np
import pandas as pd

from riemdask.errors import InputError, listed, require
from riemdask.meeg.channels import KINDS, channel_key, plain_name
from riemdask.meeg.files import Recording
from riemdask.meeg.listing import bids_root, recordings_in
from riemdask.meeg.recordings import Recordings
from riemdask.meeg.signal import Picked, fingerprint
from riemdask.meeg.subjects import (
    coordinate_name,
    identify,
    unmixed,
    warn_of_lookalikes,
    with_participants,
    with_table,
)
from riemdask.storage.cells import spelling_key
from riemdask.storage.locations import Location

MAX_CHANNELS = 2048


def open_recordings(
    sources: Any,
    *,
    table: Location | pd.DataFrame | None = None,
    pattern: str | None = None,
    select: Mapping[str, Any] | None = None,
    channels: str | Sequence[str] | None = None,
    bads: Literal["interpolate", "drop"] = "interpolate",
    reference: Literal["average"] | None = None,
) -> Recordings:
    """Open EDF, BDF, FIF, BrainVision or EEGLAB files, BIDS trees or MNE objects, lazily.

    Only headers are read. Each recording is one item, until `Recordings.windows` or
    `Recordings.trials` cuts it. Lengths, sampling rates and the order of channels may differ.

    Parameters
    ----------
    sources
        A file, a folder, a pattern with *, a Raw or Epochs; a list of those; or a dictionary of
        them by subject. Outside a dictionary, an object with no file is a subject of its own.
    table
        A row per subject. Its columns become coordinates, in lower case with underscores. A BIDS
        tree's participants.tsv is read by itself.
    pattern
        How paths end, such as ``"{site}/{subject}_{condition}"``; each field becomes a coordinate.
        Names like sub-01_ses-2, S001R06 and Subject00_1 need none; of others, each is a subject.
    select
        Keep only the recordings with these coordinates, such as ``{"task": "rest"}``.
    channels
        Names; a kind such as ``"eeg"``, ``"meg"`` or ``"mag"``; or ``"shared"`` for the brain
        channels that all recordings have. By default all brain channels, which none may lack.
    bads
        Interpolate the channels that a recording marks as bad, or drop them from all recordings.
    reference
        ``"average"`` subtracts the mean of the chosen EEG channels.
    """
    require(bads in ("interpolate", "drop"), "bads must be 'interpolate' or 'drop'.")
    require(reference in (None, "average"), "reference must be None or 'average'.")
    channels = channels if channels is None or isinstance(channels, str) else [*map(str, channels)]
    found, rows = _listed(sources, pattern)
    rows = with_participants(rows, [s if isinstance(s, Path) else None for s in found])
    rows = _selected(unmixed(rows if table is None else with_table(rows, table)), select or {})
    headers = {n: Recording.of(found[n], _name(found[n], n)) for n in rows.index}
    # The later parts of a split FIF file are read through the first.
    parts = {file for header in headers.values() for file in header.files[1:]}
    headers = {n: header for n, header in headers.items() if header.name not in parts}
    for n, header in () if isinstance(sources, Mapping) else headers.items():
        # Named by place alone, a new person would be aligned as the training subject "0".
        if rows.loc[n, "recording"] == str(n):
            rows.loc[n, "subject"] += f"-{fingerprint(header)}"
    recordings = list(headers.values())
    kinds = _chosen(recordings, channels, bads == "drop")
    picked = [Picked(r, _own_names(r, list(kinds), channels), bool(reference)) for r in recordings]
    return Recordings.of(picked, kinds, rows.loc[list(headers)], {"reference": reference})


def _name(source: Any, place: int) -> str:
    return str(source) if isinstance(source, Path) else f"Recording {place}"


def _listed(sources: Any, pattern: str | None) -> tuple[list[Any], pd.DataFrame]:
    """The paths and MNE objects, and what their names say."""
    if isinstance(sources, Mapping):
        named = [(str(name), one) for name, some in sources.items() for one in _each(some)]
    else:
        named = [("", one) for one in _each(sources)]
    found: list[Any] = []
    rows, seen = [], set()
    for subject, source in named:
        if not isinstance(source, Path):
            file = getattr(source, "filenames", [getattr(source, "filename", None)])[0]
            path = Path(file or str(len(found)))
        elif (path := source) in seen:
            continue
        seen.add(path)
        if (row := identify(path, pattern)) is not None:
            found.append(source)
            rows.append({"recording": path.name, **row} | ({"subject": subject} if subject else {}))
    require(bool(named), "No recording is given. Pass a file, a folder or a pattern with *.")
    require(
        bool(found), f"No recording is named like {pattern!r}. Write * for what may be anything."
    )
    frame = pd.DataFrame(rows)
    if (twice := frame.duplicated()).any() and all(isinstance(s, Path) for s in found):
        # Files of one name in several folders are not of one subject, or not of one session.
        top = os.path.commonpath(found)
        frame["recording"] = [path.relative_to(top).as_posix() for path in found]
        require(
            bool(pattern or isinstance(sources, Mapping))
            or all(bids_root(found[n]) for n in frame.index[twice]),
            f"Several folders hold a {found[twice.argmax()].name}. Say what the folders are, with "
            "a pattern such as '{subject}/*', '{site}/{subject}' or '{session}/{subject}'.",
        )
    if not (pattern or isinstance(sources, Mapping)):
        warn_of_lookalikes(frame["subject"])
    return found, frame


def _each(sources: Any) -> list[Any]:
    if isinstance(sources, str | os.PathLike):
        return recordings_in(sources)
    if hasattr(sources, "ch_names"):
        return [sources]
    if isinstance(sources, np.ndarray) or not hasattr(sources, "__iter__"):
        raise InputError(
            f"Expected paths, Raw or Epochs, not {type(sources).__name__}. For an array of trials, "
            "use FilterBank(rate=...) directly."
        )
    return [one for source in sources for one in _each(source)]


def _selected(rows: pd.DataFrame, select: Mapping[str, Any]) -> pd.DataFrame:
    for title, wanted in select.items():
        name = coordinate_name(title)
        require(name in rows, f"Cannot select by {title!r}. Choose among {', '.join(rows)}.")
        kept = rows[name].map(spelling_key).isin(list(map(spelling_key, np.atleast_1d(wanted))))
        have = listed(rows[name].dropna().unique(), 10)
        require(kept.any(), f"No recording has the {name} {wanted!r}. Choose among {have}.")
        rows = rows[kept]
    return rows


def _chosen(
    recordings: Sequence[Recording], channels: str | Sequence[str] | None, drop_bads: bool
) -> dict[str, str]:
    """The cohort's channels, with their kinds."""
    known: dict[str, tuple[str, str]] = {}
    counts: Counter[str] = Counter()
    for recording in recordings:
        counts.update(set(map(channel_key, recording.brain)))
        for name, kind in recording.brain.items():
            known.setdefault(channel_key(name), (plain_name(name), kind))
    if channels == "shared":
        kinds = dict(pair for key, pair in known.items() if counts[key] == len(recordings))
    elif channels is None or (isinstance(channels, str) and channels.lower() in KINDS):
        kinds = {n: k for n, k in known.values() if not channels or k in KINDS[channels.lower()]}
    else:
        names = re.split(r"\s*,\s*", channels) if isinstance(channels, str) else channels
        require(len(set(map(channel_key, names))) == len(names), "Name each channel once.")
        kinds = {plain_name(n): known.get(channel_key(n), ("", "eeg"))[1] for n in names}
    if drop_bads:
        bad = {channel_key(name) for recording in recordings for name in recording.bads}
        kinds = {name: kind for name, kind in kinds.items() if channel_key(name) not in bad}
    require(
        bool(kinds),
        f"No channel is left of {channels or 'the brain channels'}. Name some with channels= "
        f"(--channels); {recordings[0].name} has {', '.join(recordings[0].channels)[:300]}.",
    )
    require(len(kinds) <= MAX_CHANNELS, f"Choose at most {MAX_CHANNELS} of {len(kinds)} channels.")
    return kinds


def _own_names(recording: Recording, wanted: Sequence[str], asked: Any) -> tuple[str, ...]:
    by_key = {channel_key(name): name for name in reversed(recording.channels)}
    by_name = {plain_name(name): name for name in reversed(recording.channels)}
    if missing := [name for name in wanted if channel_key(name) not in by_key]:
        shared = (
            "" if asked and asked not in list(KINDS) else ", pass channels='shared' (--channels)"
        )
        raise InputError(
            f"{recording.name} lacks {listed(missing, 12)}. "
            f"Leave that recording out{shared}, or name channels that all have. A trained model "
            "needs all of its own."
        )
    return tuple(by_name.get(name, by_key[channel_key(name)]) for name in wanted)
