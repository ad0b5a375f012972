"""Recordings to predictions."""

import shutil
from functools import partial
from pathlib import Path

import mne
import numpy as np
from pyriemann.tangentspace import TangentSpace
from pyriemann.transfer import TLCenter, encode_domains
from sklearn.linear_model import LogisticRegression, RidgeCV
from sklearn.model_selection import GroupKFold, cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import riemdask as rd
from benchmarks.product.harness import Ways, feature
from benchmarks.product.recordings import BANDS, SUBJECTS, plain_matrices, write_study

IMPORTS = "mne.io.edf, pyriemann.transfer, scipy.signal"
TRIALS = "--events", "a,b", "--start", 0, "--stop", 2, "--bands", "4-8,8-13,13-30"


def trials():
    return rd.meeg.open_recordings("study").trials(["a", "b"], 0, 2)


@feature("`open_recordings`", SUBJECTS, "MNE", (2, 40))
def opening(count):
    paths = write_study(count)
    return Ways(lambda: list(map(mne.io.read_raw_edf, paths)), dask=trials)


@feature("`write_cohort`, 3 bands", SUBJECTS, "MNE, SciPy, pyRiemann", (2, 40), IMPORTS)
def features(count):
    paths = write_study(count)

    def work():
        rd.meeg.write_cohort(trials(), "ours.zarr", rd.FilterBank(BANDS), overwrite=True)

    return Ways(
        lambda: np.save("peer", plain_matrices(paths)),
        dask=work,
        command=["meeg", "features", "study", *TRIALS, "-o", "ours.zarr"],
        before=partial(shutil.rmtree, "ours.zarr", ignore_errors=True),
    )


def cohort(count):
    write_study(count)
    rd.meeg.write_cohort(trials(), "cohort.zarr", rd.FilterBank(BANDS))
    return rd.meeg.open_cohort("cohort.zarr").compute()


def on_cohort(work, peer, matrices, command):
    lazy = lambda: work(rd.meeg.open_cohort("cohort.zarr"))  # noqa: E731
    return Ways(peer, dask=lazy, xarray=lambda: work(matrices), command=command)


def recentered(matrices, domains):
    bands = matrices.values.swapaxes(0, 1) * 1e12
    labels = np.zeros(len(domains), int)
    return [TLCenter("").fit_transform(*encode_domains(x, labels, domains)) for x in bands]


def tangent_vectors(bands, train=slice(None)):
    return np.hstack([TangentSpace().fit(x[train]).transform(x) for x in bands])


def plain_evaluation(matrices, target, groups, head, folds):
    """With and without alignment. As with us, aligned tangent vectors are found only once."""
    splits = list(GroupKFold(folds).split(groups, groups=groups))
    cross_val_predict(head, tangent_vectors(recentered(matrices, groups)), target, cv=splits)
    for train, test in splits:
        vectors = tangent_vectors(matrices.values.swapaxes(0, 1) * 1e12, train)
        head.fit(vectors[train], target[train]).predict(vectors[test])


@feature("`evaluate`, classifier", SUBJECTS, "pyRiemann, scikit-learn", (3, 30), IMPORTS)
def evaluation(count):
    matrices, head = cohort(count), LogisticRegression(max_iter=2000)
    labels, subjects = matrices.label.values, matrices.subject.values
    return on_cohort(
        lambda x: rd.meeg.evaluate(rd.meeg.classifier(), x, "label", folds=3),
        partial(plain_evaluation, matrices, labels, subjects, head, 3),
        matrices,
        ["meeg", "evaluate", "cohort.zarr", "--folds", 3, "-o", "scores.csv"],
    )


@feature("`evaluate`, regressor", "subjects of 7 × 27 × 27", "pyRiemann, scikit-learn", (60, 600))
def brain_age(count):
    matrices = rd.simulate_cohort(count, 27, n_sites=3).compute()
    head = make_pipeline(StandardScaler(), RidgeCV(np.logspace(-5, 10, 100)))

    def work(x):
        return rd.meeg.evaluate(rd.meeg.regressor(domain="site"), x, "age", leave_out="site")

    peer = partial(plain_evaluation, matrices, matrices.age.values, matrices.site.values, head, 3)
    return Ways(peer, dask=lambda: work(matrices.chunk(item=100)), xarray=lambda: work(matrices))


@feature("`Decoder`, fit", SUBJECTS, "pyRiemann, scikit-learn", (3, 30), IMPORTS)
def training(count):
    matrices = cohort(count)

    def peer():
        vectors = tangent_vectors(recentered(matrices, matrices.subject.values))
        return LogisticRegression(max_iter=2000).fit(vectors, matrices.label.values)

    work = rd.meeg.Decoder(rd.meeg.classifier(), "label").fit
    return on_cohort(work, peer, matrices, ["meeg", "train", "cohort.zarr", "-o", "model"])


@feature("`Decoder`, predict", SUBJECTS, "MNE, SciPy, pyRiemann", (3, 30), IMPORTS)
def prediction(count):
    matrices = cohort(count)
    subjects = matrices.subject.values
    others = matrices.assign_coords(subject=("item", np.char.add("old", subjects)))
    rd.save_model(model := rd.meeg.Decoder(rd.meeg.classifier(), "label").fit(others), "model")
    paths = sorted(Path("study").iterdir())

    def peer():
        bands = recentered(matrices.copy(data=plain_matrices(paths)), subjects)
        return np.hstack([TangentSpace().transform(x) for x in bands]).sum(axis=1)

    command = ["meeg", "predict", "study", "--model", "model", "-o", "predictions.csv"]
    return Ways(peer, dask=lambda: model.predict(rd.meeg.open_recordings("study")), command=command)
