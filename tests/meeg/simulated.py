"""Simulated recordings."""

import mne
import numpy as np
from scipy.signal import butter, sosfiltfilt

NAMES = ["Fp1", "Fp2", "F3", "F4", "C3", "Cz", "C4", "P3", "P4", "O1", "O2"]


def raw(seed=0, seconds=20, rate=100, names=NAMES, kinds="eeg", notes=()):
    """Mixed noise with an offset, in volts. `notes` are (onset, duration, text)."""
    random = np.random.default_rng(seed)
    mixing = np.eye(len(names)) + 0.3 * random.standard_normal((len(names), len(names)))
    values = 1e-5 * (3 + mixing @ random.standard_normal((len(names), round(seconds * rate))))
    made = mne.io.RawArray(values, mne.create_info(list(names), rate, kinds), verbose="error")
    return made.set_annotations(mne.Annotations(*zip(*notes, strict=True)) if notes else None)


def save(made, path):
    path.parent.mkdir(parents=True, exist_ok=True)
    if path.suffix == ".fif":
        made.save(path, overwrite=True, verbose="error")
    else:
        made.export(path, overwrite=True, verbose="error")
    return path


def filtered(values, band, rate):
    return sosfiltfilt(butter(4, band, "bandpass", fs=rate, output="sos"), values)


def assert_close(found, expected, tolerance=1e-9):
    """Relative to the size of each matrix."""
    found, expected = np.asarray(found), np.asarray(expected)
    assert found.shape == expected.shape
    errors = np.linalg.norm(found - expected, axis=(-2, -1))
    assert (errors <= tolerance * np.linalg.norm(expected, axis=(-2, -1))).all()
