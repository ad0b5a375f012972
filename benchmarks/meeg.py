"""M/EEG on real recordings and one core, beside MNE, SciPy, pyRiemann and scikit-learn."""

import dask
import mne
import numpy as np
from pyriemann.estimation import Covariances
from pyriemann.tangentspace import TangentSpace
from pyriemann.transfer import TLCenter, encode_domains
from scipy.signal import butter, sosfiltfilt
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import LeaveOneGroupOut, cross_val_predict
from sklearn.pipeline import make_pipeline

import riemdask as rd
from benchmarks.common import race, row, use_one_core
from riemdask.meeg.filterbank import BANDS
from tests import real

STUDIES = {
    "Arithmetic, 19 channels": ("mental_arithmetic", real.arithmetic_windows, (4, 30), "session"),
    "Motor imagery, 64 channels": ("motor_imagery", real.motor_trials, (8, 30), "label"),
}


def peer_matrices(folder, bands):
    """SciPy's recursive filters are faster than MNE's, and the sample covariance than OAS."""
    matrices = []
    for path in sorted((real.FOLDER / folder).glob("*.edf")):
        raw = mne.io.read_raw_edf(path, verbose="error")
        rate = round(raw.info["sfreq"])
        if folder == "motor_imagery":
            notes, values = raw.annotations, raw.get_data()
            starts = np.rint(rate * (notes.onset[notes.description != "T0"] + 0.5)).astype(int)
        else:
            starts, values = np.arange(30) * 2 * rate, raw.get_data(range(19))
        per_band = []
        for band in bands:
            signal = sosfiltfilt(butter(4, band, "bandpass", fs=rate, output="sos"), values)
            trials = np.array([signal[:, start : start + 2 * rate] for start in starts])
            per_band.append(Covariances("scm").transform(trials))
        matrices.append(np.stack(per_band, axis=1))
    return np.concatenate(matrices)


def peer_recentered(matrices, labels, subjects):
    return TLCenter("").fit_transform(*encode_domains(matrices, labels, subjects))


def peer_evaluation(matrices, labels, subjects):
    """With and without alignment. As with us, each subject is re-centered only once."""
    model = make_pipeline(TangentSpace(), LogisticRegression(max_iter=1000))
    return [
        int(
            (
                cross_val_predict(model, x, labels, groups=subjects, cv=LeaveOneGroupOut())
                == labels
            ).sum()
        )
        for x in (peer_recentered(matrices, labels, subjects), matrices)
    ]


def compare(name, folder, items, band, target):
    def report(work, seconds, check):
        row(
            name,
            work,
            f"{seconds[0]:.3f}",
            f"{seconds[1]:.2f}",
            f"{seconds[1] / seconds[0]:.1f}×",
            check,
        )

    def gap(ours, theirs):
        errors = np.linalg.norm(ours - theirs, axis=(-2, -1)) / np.linalg.norm(
            theirs, axis=(-2, -1)
        )
        return f"differ by {errors.max():.0e}"

    for work, bands in ("Files to 7 bands", list(BANDS.values())), ("Files to 1 band", [band]):
        seconds, results = race(
            lambda bands=bands: rd.FilterBank(bands).transform(items()).values,
            lambda bands=bands: peer_matrices(folder, bands),
            repeats=2,
        )
        report(work, seconds, gap(*results))
    dense = rd.meeg.open_recordings(real.FOLDER / folder).windows(2, 0.25, stop=60)
    for windows in dense, items():
        ours = rd.FilterBank(band, "oas").transform(windows).compute()
        plain = (
            ours.values[:, 0] * 1e12,
            ours.coords.get(target, ours.subject).values,
            ours.subject.values,
        )
        seconds, results = race(
            lambda ours=ours: rd.Align(domain="subject").fit_transform(ours).values[:, 0],
            lambda plain=plain: peer_recentered(*plain),
            repeats=2,
        )
        report(f"Re-centering {len(ours) // len(set(plain[2]))} a subject", seconds, gap(*results))
    ours = rd.FilterBank(band).transform(items()).compute()
    seconds, (scores, counts) = race(
        lambda: rd.meeg.evaluate(rd.meeg.classifier(), ours, target).scores,
        lambda: peer_evaluation(*plain),
        repeats=2,
    )
    report("Evaluation", seconds, f"{scores.loc['(all)', 'correct'].tolist()[:2]}, {counts} right")


if __name__ == "__main__":
    use_one_core()
    row("Data", "Work", "riemdask, s", "Peer, s", "Speed", "Check", header=True)
    with dask.config.set(scheduler="sync"):
        for name, study in STUDIES.items():
            compare(name, *study)
