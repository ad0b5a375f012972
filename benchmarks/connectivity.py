"""Brain connectivity.

Takes speed [FEATURES], splits, acceptance, real, scale [WORK [TEST]].
"""

import resource
import sys
import time
import warnings
from itertools import product

import dask
import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LassoCV, LassoLarsCV, lars_path
from sklearn.model_selection import PredefinedSplit

import riemdask as rd
from benchmarks.common import race, row, use_one_core
from riemdask.connectivity import (
    LassoBank,
    RandomizedLasso,
    StabilitySelection,
    StructureToFunction,
    evaluate,
    read_connectomes,
)
from tests.connectivity.oracles import acceptance_figures, exactness_figures, regression
from tests.real import FOLDER

SUBJECTS, TARGETS = 26, 1000


def lassos(count, share):
    """Five folds, 20 penalties and a refit. The peers do one target in `share`."""
    x, y = regression(SUBJECTS, count, TARGETS)
    folds = PredefinedSplit(np.arange(SUBJECTS) % 5)

    def loop(peer):
        return [peer.fit(x, target).alpha_ for target in y.T[::share]]

    (own, shared, descent, lars), _ = race(
        lambda: LassoBank("per_target").fit(x, y),
        lambda: LassoBank("shared").fit(x, y),
        lambda: loop(LassoCV(alphas=20, eps=0.01, cv=folds, precompute=False)),
        lambda: loop(LassoLarsCV(cv=folds, precompute=False)),
    )
    for name, seconds in ("LassoCV", descent * share), ("LassoLarsCV", lars * share):
        cells = f"{own:.3f}", name, f"{seconds:.1f}", f"{seconds / own:.0f}"
        row(f"Cross-validated Lasso (shared ratio: {shared:.3f} s)", count, *cells)


def selections(count, share):
    x, y = regression(SUBJECTS, count, TARGETS)
    random = np.random.default_rng(0)
    half = x[:13]
    half = np.asfortranarray((half - half.mean(0)) / half.std(0) * random.choice([0.5, 1], count))
    targets = (y[:13] - y[:13].mean(axis=0)).T[::share]
    (own, peer), _ = race(
        lambda: RandomizedLasso(25, per_fit=4).fit(x, y),
        lambda: [
            lars_path(half, t, max_iter=4, method="lasso", return_path=False) for t in targets
        ],
    )
    own, peer = own / 50, peer * share
    row(
        "One half-sample, q = 4",
        count,
        f"{own:.4f}",
        "lars_path",
        f"{peer:.2f}",
        f"{peer / own:.0f}",
    )


def splits():
    """1000 half-samples, in CPU seconds."""
    use_one_core()
    row("Features", "q", "Seconds", header=True)
    for count, q in product([500, 3403], [4, None]):
        data, start = regression(SUBJECTS, count, TARGETS), time.process_time()
        lasso = RandomizedLasso(500, per_fit=q).fit(*data)
        row(count, lasso.per_fit_, f"{time.process_time() - start:.1f}")


def speed(*counts):
    use_one_core()
    warnings.simplefilter("ignore", ConvergenceWarning)  # The peers'.
    row("Work", "Features", "Seconds", "Peer", "Its seconds", "Ratio", header=True)
    with dask.config.set(scheduler="synchronous"):
        for count in map(int, counts or [500, 3403]):
            lassos(count, 20 if count < 1000 else 50)
            selections(count, 2)


def acceptance():
    found = [exactness_figures(seed) | acceptance_figures(seed) for seed in range(10)]
    row("On 10 simulated cohorts", "Least", "Most", header=True)
    for name in found[0]:
        values = [figures[name] for figures in found]
        row(name, f"{min(values):.3g}", f"{max(values):.3g}")


def real():
    folder = FOLDER / "connectomes" / "*"
    cohort = read_connectomes(folder / "structural" / "DTI_CM.mat", folder / "functional" / "*.mat")
    print(rd.format_report(evaluate(StructureToFunction(), *cohort)))


def scale(work="validate", test="uncorrected"):
    """200 subjects of 200 regions. The peak includes the interpreter and the simulated data."""
    cohort, model = rd.simulate_connectomes(200, 200), StructureToFunction(test)
    data, start = (cohort.structure, cohort.series), time.process_time()
    if work == "fit":
        model.fit(*data).predict(cohort.structure)
        print(f"{len(model.connections_)} features; ratio {model.lasso_.ratio_[0]:.2f}")
    elif work == "select":  # More splits or a larger q take longer, but no more memory.
        print(rd.format_report(StabilitySelection(model, n_splits=2, per_fit=2).fit(*data)))
    else:
        print(rd.format_report(evaluate(model, *data)))
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9
    print(f"{work}, {test}: {time.process_time() - start:.0f} CPU seconds, at most {peak:.2f} GB")


if __name__ == "__main__":
    name, *arguments = sys.argv[1:] or ["speed"]
    studies = speed, splits, acceptance, real, scale
    {study.__name__: study for study in studies}[name](*arguments)
