"""Simulated EEG as EDF files, and the usual way from those to matrices."""

from pathlib import Path

import mne
import numpy as np
import pandas as pd
from pyriemann.geometry.covariance import covariances
from scipy.signal import butter, sosfiltfilt

from tests.meeg.simulated import raw, save

RATE, SECONDS = 250, 90
CHANNELS = """Fp1 Fp2 F7 F3 Fz F4 F8 FC5 FC1 FC2 FC6 T7 C3 Cz C4 T8 CP5 CP1 CP2 CP6 P7 P3 Pz P4 P8
O1 O2""".split()  # noqa: SIM905
SUBJECTS = f"subjects of {len(CHANNELS)} channels, {SECONDS} s"
BANDS = [(4, 8), (8, 13), (13, 30)]


def write_study(count):
    """study/ with 28 trials of two kinds per subject, and subjects.csv with two groups."""
    notes = [(2 + 3 * n, 0, "ab"[n % 2]) for n in range(28)]
    for n in range(count):
        save(raw(n, SECONDS, RATE, CHANNELS, notes=notes), Path(f"study/sub-{n:03}.edf"))
    table = pd.DataFrame({"subject": range(count), "group": np.arange(count) % 2})
    table.to_csv("subjects.csv", index=False)
    return sorted(Path("study").iterdir())


def plain_matrices(paths):
    """(trial, band, channel, channel2). SciPy's recursive filters are faster than MNE's."""
    found, filters = [], [butter(4, band, "bandpass", fs=RATE, output="sos") for band in BANDS]
    for path in paths:
        recording = mne.io.read_raw_edf(path)
        starts = np.rint(RATE * recording.annotations.onset).astype(int)
        values, samples = recording.get_data(), starts[:, None] + np.arange(2 * RATE)
        trials = [sosfiltfilt(sos, values)[:, samples].swapaxes(0, 1) for sos in filters]
        found.append(np.stack([covariances(band, "scm") for band in trials], axis=1))
    return np.concatenate(found)
