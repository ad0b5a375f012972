"""The chosen channels of a recording, mended and re-referenced as they are read."""

import hashlib
from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any, Self

import numpy as np

from riemdask.arrays import Array
from riemdask.errors import InputError
from riemdask.features.bands import modality
from riemdask.meeg.channels import are_placed, plain_name, standard_montage
from riemdask.meeg.files import Recording, load, naming, quiet
from riemdask.meeg.spans import runs_of, stretches_between

PIECE_VALUES = 2**23
_FEWEST_SOURCES = 4


@dataclass(frozen=True)
class Signal:
    """Samples that are fetched as they are needed."""

    read: Callable[[int, int], Array]
    """From the first and past-the-last sample to values (channel, sample)."""
    width: int
    rate: float
    stretches: Array

    def pieces(self, start: int, stop: int) -> list[tuple[int, int]]:
        """A run, cut to what may be in memory at once."""
        count = -(-(stop - start) * self.width // PIECE_VALUES)
        edges = np.linspace(start, stop, count + 1).astype(int).tolist()
        return list(pairwise(edges))

    def without_missing(self) -> Self:
        """The same, with samples that are not finite taken as bad segments."""
        length = int(self.stretches.max(initial=0))
        gaps = [stretches_between(self.stretches, length), self.stretches[:, [0, 0]]]
        for stretch in self.stretches.tolist():
            for start, stop in self.pieces(*stretch):
                gaps.append(start + runs_of(~np.isfinite(self.read(start, stop)).all(axis=0)))
        return replace(self, stretches=stretches_between(np.concatenate(gaps), length))


@dataclass(frozen=True)
class Picked:
    """A recording, with its own names for the cohort's channels."""

    recording: Recording
    names: tuple[str, ...]
    averaged: bool
    """Whether the EEG among them takes its average as the reference."""

    @property
    def bads(self) -> list[str]:
        return [name for name in self.names if name in self.recording.bads]

    def open(self) -> Signal:
        recording, data = self.recording, load(self.recording.source)
        names, weights = list(self.names), None
        if self.bads or not all(projector["active"] for projector in data.info["projs"]):
            names, weights = self._mending(data.info)
        is_eeg = np.array([recording.brain.get(name) == "eeg" for name in self.names])
        if self.averaged and is_eeg.any():
            centring = np.eye(len(is_eeg)) - np.outer(is_eeg, is_eeg) / is_eeg.sum()
            weights = centring if weights is None else centring @ weights
        picks = [data.ch_names.index(name) for name in names]

        def read(start: int, stop: int) -> Array:
            with naming(recording.name):
                values = _samples(data, picks, start, stop, recording.epoch)
            return values if weights is None else weights @ values

        return Signal(read, len(self.names), recording.rate, recording.stretches)

    def _mending(self, info: Any) -> tuple[list[str], Array]:
        """The good channels, and the matrix that projects them and interpolates the bad ones."""
        brain = self.recording.brain
        modalities = {modality(brain.get(name, "")) for name in self.names}
        sources = [name for name, kind in brain.items() if modality(kind) in modalities]
        names = list(dict.fromkeys([*self.names, *sources]))
        good = [n for n, name in enumerate(names) if name not in self.recording.bads]
        with naming(self.recording.name), quiet() as mne:
            info = mne.pick_info(info, [info.ch_names.index(name) for name in names])
            # Both are linear, so what they make of the identity is their matrix.
            unit = mne.io.RawArray(np.eye(len(names)), info)
            if not all(projector["active"] for projector in info["projs"]):
                unit.apply_proj()
            if self.bads:
                self._interpolate(unit, len(good))
        return [names[n] for n in good], unit.get_data()[: len(self.names), good]

    def _interpolate(self, raw: Any, n_good: int) -> None:
        if "eeg" in raw and not are_placed(raw.info, raw.ch_names):
            raw.rename_channels(plain_name).set_montage(standard_montage(), on_missing="ignore")
        if not are_placed(raw.info, raw.ch_names) or n_good < _FEWEST_SOURCES:
            raise InputError(
                f"{self.recording.name} marks {', '.join(self.bads)} as bad, and lacks the "
                "positions or the neighbours to interpolate from. Pass bads='drop' (--bads)."
            )
        raw.interpolate_bads(origin=(0, 0, 0.04))


def fingerprint(recording: Recording) -> str:
    """A few characters that tell recordings apart, from up to a second in the middle."""
    start, picks = recording.length // 2, list(range(len(recording.channels)))
    stop = min(start + int(recording.rate) + 1, recording.length)
    with naming(recording.name):
        values = _samples(load(recording.source), picks, start, stop, recording.epoch)
    return hashlib.sha256(values.tobytes()).hexdigest()[:8]


def _samples(
    data: Any, picks: list[int], start: int, stop: int, epoch: tuple[int, int] | None
) -> Array:
    if epoch is None:
        values: Array = data.get_data(picks, start, stop)
        return values
    length = epoch[1] - epoch[0]
    with quiet():
        epochs = data.get_data(picks, item=slice(start // length, -(-stop // length)))
    return np.hstack(epochs)[:, start % length :][:, : stop - start]
