"""Matrices from the real data sets, for tests and benchmarks."""

import os
from pathlib import Path

import mne
import numpy as np
import xarray as xr
from numpy.lib.stride_tricks import sliding_window_view
from scipy.signal import butter, sosfiltfilt

import riemdask as rd

FOLDER = Path(os.environ.get("RIEMDASK_DATA", Path(__file__).parents[2] / "shared" / "data"))


def motor_imagery():
    """OAS covariances of 2 s trials in 8–30 Hz."""
    trials, labels, subjects = [], [], []
    for path in sorted((FOLDER / "motor_imagery").rglob("*.edf")):
        raw = mne.io.read_raw_edf(path, verbose="error")
        signal = sosfiltfilt(butter(4, (8, 30), "band", fs=160, output="sos"), raw.get_data() * 1e6)
        for event in raw.annotations:
            if event["description"] != "T0":
                start = round(160 * event["onset"]) + 80
                trials.append(signal[:, start : start + 320])
                labels.append(event["description"])
                subjects.append(path.name[:4])
    return rd.Covariance("oas").transform(
        rd.as_items(np.array(trials), label=labels, subject=subjects)
    )


def motor_trials():
    return rd.meeg.open_recordings(FOLDER / "motor_imagery").trials(["T1", "T2"], 0.5, 2.5)


def arithmetic_windows():
    return rd.meeg.open_recordings(FOLDER / "mental_arithmetic").windows(2, stop=60)


def indian_pines():
    """The cube (band, y, x) and its classes."""
    values = np.load(FOLDER / "indian_pines" / "Indian_pines_corrected.npy")
    truth = np.load(FOLDER / "indian_pines" / "Indian_pines_gt.npy")
    return xr.DataArray(values.transpose(2, 0, 1), dims=("band", "y", "x")), truth


def indian_pines_matrices():
    """Sample covariances of 7 × 7 windows of five principal components."""
    cube, truth = indian_pines()
    spectra = cube.values.reshape(200, -1) - cube.values.mean(axis=(1, 2))[:, None]
    scores = np.linalg.eigh(spectra @ spectra.T)[1][:, -5:].T @ spectra
    windows = rd.Window(7).fit_transform(xr.DataArray(scores.reshape(5, 145, 145), dims=cube.dims))
    return rd.as_items(
        rd.Covariance().transform(windows).values.reshape(-1, 5, 5), label=truth.ravel()
    )


def indian_pines_windows(components=None):
    """The 7 × 7 windows of labelled pixels away from the border, centred by column; the labels."""
    cube, truth = indian_pines()
    values = cube.values - cube.values.mean(axis=1, keepdims=True)
    if components:
        spectra = values.reshape(len(values), -1)
        values = np.tensordot(
            np.linalg.eigh(spectra @ spectra.T)[1][:, -components:], values, (0, 0)
        )
    rows, columns = np.nonzero(truth[4:-4, 4:-4])
    windows = sliding_window_view(values, (7, 7), axis=(1, 2)).transpose(1, 2, 0, 3, 4)
    items = windows[rows + 1, columns + 1].reshape(len(rows), len(values), 49)
    return items, truth[rows + 4, columns + 4]


def rondonia():
    """The seasonal matrices of the default model."""
    samples = rd.read_samples(FOLDER / "rondonia" / "samples.csv.gz")
    return rd.SeasonalCovariance().fit_transform(samples)
