"""Structure to function."""

from functools import partial
from pathlib import Path

import numpy as np
import scipy.linalg
import scipy.stats
import xarray as xr
from sklearn.linear_model import LassoLarsCV, lars_path

import riemdask as rd
from benchmarks.product.harness import Ways, chunked, computed, feature, run_python
from riemdask import connectivity
from tests.connectivity.oracles import regression

REGIONS, TIMES, PEER_TARGETS = 37, 300, 10
SUBJECTS = f"subjects of {REGIONS} regions"
DIMS = {REGIONS: ("subject", "region", "region2"), TIMES: ("subject", "region", "time")}
IMPORTS = "pandas, sklearn.linear_model"
FILES = "cohort/structure", "cohort/series", "--support", "bonferroni"


def simulated(count):
    return rd.simulate_connectomes(count, REGIONS, n_times=TIMES, seed=7)


def write_cohort(count):
    options = f"--subjects={count}", f"--regions={REGIONS}", f"--times={TIMES}", "--seed=7"
    run_python(
        "from riemdask.cli.main import main; main()", "connectivity", "simulate", "cohort", *options
    )


def on_subjects(work, peer, *arrays, **options):
    lazy = [chunked(x) for x in arrays]
    labelled = [xr.DataArray(x, dims=DIMS.get(x.shape[-1]) if x.ndim > 2 else None) for x in arrays]
    calls = (lambda x=x: computed(work(*x)) for x in (arrays, lazy, labelled))
    return Ways(lambda: peer(*arrays), *calls, **options)


@feature("`read_connectomes`, `correlations`", SUBJECTS, "NumPy", (10, 300))
def reading(count):
    write_cohort(count)

    def peer():
        structure, series = (sorted(Path(folder).iterdir()) for folder in FILES[:2])
        load = partial(np.loadtxt, delimiter=",")
        return list(map(load, structure)), [np.corrcoef(load(path).T) for path in series]

    def work():
        structure, series = connectivity.read_connectomes(*FILES[:2])
        connectivity.structural_support(structure)
        return connectivity.correlations(series, time_axis=0)

    return Ways(peer, work)


@feature("`correlations`", SUBJECTS, "NumPy", (10, 1000))
def correlations(count):
    def peer(series):
        return np.array([np.corrcoef(one) for one in series])

    return on_subjects(connectivity.correlations, peer, simulated(count).series, same=1e-12)


@feature("`structural_support`", SUBJECTS, "SciPy", (10, 1000))
def support(count):
    def peer(structure):
        return scipy.stats.ttest_1samp(structure, 0, alternative="greater").pvalue < 0.05

    return on_subjects(connectivity.structural_support, peer, simulated(count).structure)


def plain_precision(matrix, support):
    """Algorithm 17.1 of Hastie, Tibshirani and Friedman (2009)."""
    fitted, change = matrix.copy(), 1
    neighbours = [np.flatnonzero(row) for row in support]
    while change > 1e-10:
        before = fitted.copy()
        for n, near in enumerate(neighbours):
            column = fitted[:, near] @ np.linalg.solve(fitted[np.ix_(near, near)], matrix[near, n])
            fitted[n] = fitted[:, n] = column
            fitted[n, n] = 1
        change = abs(fitted - before).max()
    return np.linalg.inv(fitted)


@feature("`GraphicalModel`, `Interactions`", SUBJECTS, "NumPy", (10, 1000))
def graphical(count):
    cohort = simulated(count)

    def work(series):
        precisions = connectivity.GraphicalModel(cohort.support).fit(series).precision_
        return connectivity.Interactions(cohort.support).coefficients(np.asarray(precisions))

    def peer(series):
        return [
            np.linalg.cholesky(plain_precision(np.corrcoef(x), cohort.support)) for x in series[:10]
        ]

    return on_subjects(work, peer, cohort.series, share=10 / count)


def plain_lassos(x, targets):
    return [LassoLarsCV(cv=5).fit(x, y) for y in targets.T[:PEER_TARGETS]]


def plain_selection(x, targets):
    """One half-sample."""
    half = np.asfortranarray(x[::2] - x[::2].mean(axis=0))
    for y in targets[::2].T[: 10 * PEER_TARGETS]:
        lars_path(half, y - y.mean(), max_iter=4, method="lasso", return_path=False)


@feature("`LassoBank`", "targets of 70 × 150", "scikit-learn's `LassoLarsCV`", (20, 2000))
def lassos(count):
    work, data = connectivity.LassoBank("per_target").fit, regression(70, 150, count)
    return on_subjects(work, plain_lassos, *data, share=PEER_TARGETS / count)


@feature("`RandomizedLasso`", "targets of 70 × 150", "scikit-learn's `lars_path`", (100, 2000))
def randomized(count):
    work, data = connectivity.RandomizedLasso(50, per_fit=4).fit, regression(70, 150, count)
    return on_subjects(work, plain_selection, *data, share=PEER_TARGETS / count / 10)


def whole(work, peer, repeats, count, command):
    """The peer only regresses, on some of the coefficients. That is most of its work."""
    cohort = simulated(count)
    write_cohort(count)
    x = cohort.structure[:, *np.nonzero(np.triu(cohort.support))]
    x = (x - x.mean(axis=0)) / x.std(axis=0)
    precisions = connectivity.GraphicalModel(cohort.support).fit(cohort.series).precision_
    targets = connectivity.Interactions(cohort.support).coefficients(precisions)
    done = PEER_TARGETS if peer is plain_lassos else min(10 * PEER_TARGETS, targets.shape[1])
    options = {"share": done / targets.shape[1] / repeats, "command": ["connectivity", *command]}
    return on_subjects(
        work, lambda *_: peer(x, targets), cohort.structure, cohort.series, **options
    )


MODEL = connectivity.StructureToFunction("bonferroni")


@feature("`StructureToFunction`, fit", SUBJECTS, "scikit-learn's `LassoLarsCV`", (20, 200), IMPORTS)
def training(count):
    return whole(MODEL.fit, plain_lassos, 1, count, ["train", *FILES, "--folds", 0, "-o", "model"])


@feature("`evaluate`", SUBJECTS, "scikit-learn's `LassoLarsCV`", (20, 200), IMPORTS)
def validation(count):
    """Each of five folds fits the model, and again on permuted structures."""
    command = ["train", *FILES, "--report", "scores.html", "-o", "model"]
    return whole(partial(connectivity.evaluate, MODEL), plain_lassos, 10, count, command)


@feature("`StabilitySelection`", SUBJECTS, "scikit-learn's `lars_path`", (20, 200), IMPORTS)
def selection(count):
    work = connectivity.StabilitySelection(MODEL, n_splits=100, per_fit=4).fit
    command = ["select", *FILES, "--splits", 100, "--per-fit", 4, "-o", "stable.html"]
    return whole(work, plain_selection, 200, count, command)


@feature("`StructureToFunction`, predict", SUBJECTS, "NumPy", (30, 1000))
def prediction(count):
    cohort, training = simulated(count), simulated(60)
    write_cohort(count)
    rd.save_model(model := MODEL.fit(training.structure, training.series), "model")
    rows, columns = np.nonzero(np.triu(cohort.support))
    slopes = np.random.default_rng(0).standard_normal((len(rows), len(rows))) / 1e3

    def peer(structure):
        weights = structure[:, rows, columns]
        factors = np.tile(np.eye(REGIONS), (count, 1, 1))
        factors[:, rows, columns] = weights / weights.std(axis=0) @ slopes
        covariances = np.linalg.inv(factors.mT @ factors)
        deviations = np.sqrt(covariances.diagonal(0, 1, 2))
        return covariances / deviations[:, None] / deviations[..., None]

    def files():
        return [np.loadtxt(path, delimiter=",") for path in Path(FILES[0]).iterdir()]

    command = ["connectivity", "predict", FILES[0], "--model", "model", "-o", "predicted.npy"]
    return on_subjects(model.predict, peer, cohort.structure, command=command, peer_files=files)


@feature("`prediction_scores`", SUBJECTS, "SciPy", (10, 1000))
def scores(count):
    def peer(predicted, observed):
        upper = np.triu_indices(REGIONS, 1)
        return [
            (scipy.linalg.eigvalsh(a, b), np.corrcoef(a[upper], b[upper]))
            for a, b in zip(predicted, observed, strict=True)
        ]

    matrices = simulated(count).correlations
    return on_subjects(connectivity.prediction_scores, peer, matrices, matrices[::-1].copy())
