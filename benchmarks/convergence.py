"""The published behaviour of the two heteroscedastic models, on simulated items.

Draws docs/descent.png and docs/bounds.png.
"""

from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

import riemdask as rd
from benchmarks.common import row
from tests.helpers import subspace_signals

DOCS = Path(__file__).parents[1] / "docs"


def descents():
    items, model = rd.simulate_parcels(10).values.astype(float), rd.NCMSG("l2", 1e-11)
    row("Metric", "Method", "Converged, of 10", "Iterations, median (most)", header=True)
    first = {}
    for metric in "fisher", "product":
        for method in "steepest", "conjugate":
            runs = [rd.minimize(model.problem(item, metric), method) for item in items]
            steps = [run.iterations for run in runs]
            done = sum(run.stop == "converged" for run in runs)
            row(metric, method, done, f"{np.median(steps):.0f} ({max(steps)})")
            first[f"{metric}, {method}"] = runs[0]
    rd.plot_descents(first).savefig(DOCS / "descent.png", dpi=90)


def subspace_errors(size, rank, length, snr, variance, repeats):
    items, bases, textures = subspace_signals(
        repeats, size, length, rank, snr, variance, 0, complex
    )
    ours = rd.HeteroscedasticPCA(rank, noise=1).transform(items).basis
    plain = np.linalg.eigh(items @ items.conj().mT)[1][..., -rank:]
    errors = [rd.distance(x, bases, rd.Grassmann(), squared=True).mean() for x in (ours, plain)]
    return *errors, np.mean([rd.cramer_rao_bounds(tau, size, rank).subspace for tau in textures])


def bounds():
    figure, lengths = Figure(figsize=(9, 3.4), layout="constrained"), [125, 250, 500, 1000, 2000]
    row("p, k", "SNR", "s²", "Error over bound", "Plain PCA's", header=True)
    for axes, snr in zip(figure.subplots(1, 2, sharey=True), (1, 10), strict=True):
        curves = np.array([subspace_errors(20, 5, n, snr, 2, 200) for n in lengths])
        axes.loglog(lengths, curves, label=["heteroscedastic PCA", "plain PCA", "bound"])
        axes.set(xlabel="samples", ylabel="mean squared subspace error", title=f"SNR {snr}")
        axes.set_xticks(lengths, lengths)
        axes.set_xticks([], minor=True)
        row("20, 5", snr, 2, *(f"{error / curves[-1, 2]:.2f}" for error in curves[-1, :2]))
    axes.legend(frameon=False)
    figure.savefig(DOCS / "bounds.png", dpi=90)
    for snr, variance in (1, 2), (1, 4), (10, 2), (10, 4):
        *errors, bound = subspace_errors(100, 20, 2000, snr, variance, 100)
        row("100, 20", snr, variance, *(f"{error / bound:.2f}" for error in errors))


if __name__ == "__main__":
    descents()
    print()
    bounds()
