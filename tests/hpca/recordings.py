"""Simulated recordings, in which the task doubles the noise at the back of the head."""

import mne
import numpy as np

CHANNELS = ["Fp1", "F3", "Fz", "F4", "C3", "Cz", "C4", "T3", "P3", "Pz", "P4", "O1", "O2"]


def raw(seed, seconds=12, rate=100, task=False, channels=CHANNELS):
    values = 1e-5 * np.random.default_rng(seed).standard_normal((len(channels), seconds * rate))
    values[-5:] *= 1 + task
    return mne.io.RawArray(values, mne.create_info(channels, rate, "eeg"), verbose="error")


def write_cohort(folder, groups):
    """A rest and a shorter task for each subject, and a table of their groups."""
    for n in range(len(groups)):
        for task, name in enumerate(["rest", "task"]):
            path = folder / f"sub-{n:02}_task-{name}_eeg.fif"
            raw([n, task], 12 - 2 * task, task=task).save(path, verbose="error")
    rows = [f'{n},"{group}"' for n, group in enumerate(groups)]
    (folder / "groups.csv").write_text("\n".join(["Subject,Diagnosis", *rows]))
