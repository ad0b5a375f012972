"""One recording: what its header says, and its samples."""

import re
import sys
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np

from riemdask.arrays import Array
from riemdask.errors import InputError, needed, warn
from riemdask.meeg.channels import brain_kinds
from riemdask.meeg.listing import bids_root, is_raw_bids
from riemdask.meeg.spans import stretches_between

_BAD = re.compile(r"bad", re.IGNORECASE)
_CUT = re.compile(r"edge|boundary|new segment", re.IGNORECASE)
_mne_settings = threading.RLock()


@contextmanager
def quiet() -> Iterator[Any]:
    """MNE without its log, whose level all threads share."""
    mne = needed("mne")
    with _mne_settings, mne.use_log_level("error"):
        yield mne


@contextmanager
def naming(name: str) -> Iterator[None]:
    """Name the recording that MNE fails on."""
    try:
        yield
    except InputError, MemoryError:
        raise
    except Exception as error:
        raise InputError(
            f"Cannot read {name}: {str(error) or repr(error)}. Copy it again, or leave it out."
        ) from error


def load(source: Any) -> Any:
    """MNE's Raw or Epochs, with no signal read."""
    if not isinstance(source, Path):
        return source
    with naming(str(source)), quiet() as mne:
        if is_raw_bids(source):
            bids = needed("mne_bids")
            path = bids.get_bids_path_from_fname(source, check=False)
            return bids.read_raw_bids(path.update(root=bids_root(source)), verbose="error")
        if source.suffix.lower() == ".mff":
            needed("mffpy", "EGI recordings")
        try:
            return mne.io.read_raw(source)
        except NotImplementedError:
            if source.suffix.lower() == ".set":
                needed("pymatreader", "EEGLAB files in MATLAB's format 7.3")
            raise
        except TypeError, ValueError:
            # Neither format says in its name whether it is cut into epochs.
            if source.suffix.lower() == ".set":
                return mne.read_epochs_eeglab(source)
            if ".fif" in source.suffixes:
                return mne.read_epochs(source, proj=False, preload=False)
            raise


@dataclass(frozen=True, eq=False)
class Recording:
    """A header. Epochs count as one signal, cut where each ends."""

    source: Any
    """A `Path`, or MNE's object."""
    name: str
    files: tuple[str, ...]
    rate: float
    length: int
    channels: tuple[str, ...]
    brain: Mapping[str, str]
    bads: tuple[str, ...]
    stretches: Array
    """The first and past-the-last sample of each run with no bad segment or cut, (k, 2)."""
    onsets: Array
    events: Array
    epoch: tuple[int, int] | None
    """Where each epoch starts and stops, in samples from its event."""

    @classmethod
    def of(cls, source: Any, name: str) -> Self:
        data = load(source)
        with naming(name), quiet() as mne:
            is_epochs = isinstance(data, mne.BaseEpochs)
            if is_epochs and not isinstance(source, Path):
                source = data = data if data.preload else data.copy().drop_bad()
            timeline = _of_epochs(data) if is_epochs else _of_raw(data)
            _check_whole(data, name)
        names = tuple(map(sys.intern, data.ch_names))
        files = () if not isinstance(source, Path) else (source, *_files_of(data))
        return cls(
            source,
            name,
            tuple(dict.fromkeys(str(file) for file in files if file)),
            float(data.info["sfreq"]),
            channels=names,
            brain=brain_kinds(names, data.get_channel_types()),
            bads=tuple(data.info["bads"]),
            **timeline,
        )

    def triggers(self) -> tuple[Array, Array]:
        """The onsets and the codes, as text, of the steps in the trigger channel. Reads it."""
        data = load(self.source)
        if self.epoch or "stim" not in data.get_channel_types():
            return self.onsets[:0], self.events[:0]
        with naming(self.name), quiet() as mne:
            # Above its 16 bits of codes, BioSemi keeps the state of the amplifier.
            mask = 2**16 - 1 if self.name.lower().endswith(".bdf") else None
            found = mne.find_events(data, shortest_event=1, mask=mask)
        return found[:, 0] - data.first_samp, found[:, 2].astype(str)


def _files_of(data: Any) -> list[Any]:
    """All parts of a split file. Of epochs, MNE's public names give only the first."""
    if hasattr(data, "filenames"):
        return list(data.filenames)
    return [part.fid.name for part in data._raw or ()]


def _check_whole(data: Any, name: str) -> None:
    """MNE takes the length of an EDF from the file's size, and says so only in its log."""
    if not name.lower().endswith((".edf", ".bdf")) or not data.filenames[0]:
        return
    with Path(data.filenames[0]).open("rb") as file:
        header = file.read(252)
    stated = int(header[236:244].strip(b"\0 ")) * float(header[244:252].strip(b"\0 "))
    if data.duration < stated - 1 / data.info["sfreq"]:
        warn(
            f"{name} is cut short: it holds {data.duration:g} s of the {stated:g} s that its "
            "header states. Those are used."
        )


def _of_raw(raw: Any) -> dict[str, Any]:
    notes, rate = raw.annotations, raw.info["sfreq"]
    events = np.array(notes.description.tolist(), str)
    starts = notes.onset - raw.first_time
    spans = np.rint(np.column_stack([starts, starts + notes.duration]) * rate).astype(np.int64)
    is_bad, is_cut = (np.array([bool(p.match(e)) for e in events], bool) for p in (_BAD, _CUT))
    # The duration of a cut is that of the signal that was taken out.
    gaps = np.concatenate([spans[is_bad], spans[is_cut][:, [0, 0]]])
    return {
        "length": int(raw.n_times),
        "stretches": stretches_between(gaps, raw.n_times),
        "onsets": spans[~is_bad & ~is_cut, 0],
        "events": events[~is_bad & ~is_cut],
        "epoch": None,
    }


def _of_epochs(epochs: Any) -> dict[str, Any]:
    length, first = len(epochs.times), round(epochs.tmin * epochs.info["sfreq"])
    starts = np.arange(len(epochs.events)) * length
    names = {code: name for name, code in epochs.event_id.items()}
    return {
        "length": len(starts) * length,
        "stretches": np.column_stack([starts, starts + length]),
        "onsets": starts - first,
        "events": np.array([names.get(code, str(code)) for code in epochs.events[:, 2]], str),
        "epoch": (first, first + length),
    }
