"""Clustering Indian Pines as in Collas et al. (2021), beside their table.

Two steps follow the authors' software and not the paper: each image column loses its own mean
spectrum, and k-means is seeded with the farthest points. The other column is `rd.KMeans` as it is.
"""

import numpy as np
from scipy.optimize import linear_sum_assignment
from sklearn.metrics import confusion_matrix

import riemdask as rd
from benchmarks.common import row
from tests.real import indian_pines_windows

RUNS, CLUSTERS = 10, 16


class FarthestKMeans(rd.KMeans):
    def _seed(self, points, weights, random):
        chosen, nearest = [random.integers(len(points))], np.inf
        while len(chosen) < self.n_clusters:
            nearest = np.minimum(nearest, self.space.divergence(points, points[int(chosen[-1])]))
            chosen.append(nearest.argmax())
        return points[np.array(chosen)]


def scores(clusters, truth):
    """Overall accuracy and mean IoU in percent, after matching clusters to classes."""
    counts = confusion_matrix(truth - 1, clusters, labels=range(CLUSTERS))
    counts = counts[:, linear_sum_assignment(-counts)[1]]
    hits = counts.diagonal()
    union = counts.sum(axis=0) + counts.sum(axis=1) - hits
    return 100 * hits.sum() / counts.sum(), 100 * np.mean(hits / union)


def summary(kind, points, metric, truth):
    settings = {"n_init": 10, "max_iter": 100, "tolerance": 1e-3}
    models = (kind(CLUSTERS, metric, random_state=run, **settings) for run in range(RUNS))
    found = np.array([scores(model.fit(points).labels_, truth) for model in models])
    return [f"{runs.mean():.2f} ± {runs.std():.2f}" for runs in found.T]


def main():
    (reduced, _), (windows, truth) = indian_pines_windows(5), indian_pines_windows()
    points = rd.HeteroscedasticPCA(5, noise="nonzero", tolerance=1e-3).transform(windows)
    space = rd.TangentSpace().fit(points).space_
    print(
        f"{len(truth)} items.", "C_U = {:.2f} (4.81), C_τ = {:.2f} (92.77)\n".format(*space.spreads)
    )
    principal = np.linalg.svd(windows, full_matrices=False)[0][..., :5]
    matrices = rd.Covariance(center=False).transform(reduced)
    names = "Accuracy", "published", "Mean IoU", "published", "Accuracy, default seeding"
    row("Descriptor", *names, header=True)
    for name, items, metric, accuracy, overlap in [
        ("Centre pixel", reduced[..., 24], rd.Euclidean(), "32.66 ± 0.84", "18.30 ± 0.82"),
        ("Window mean", reduced.mean(axis=2), rd.Euclidean(), "34.02 ± 0.48", "20.17 ± 2.00"),
        ("Second moment, affine-invariant", matrices, "riemann", "45.08 ± 1.58", "29.95 ± 1.87"),
        ("Plain PCA, Grassmann", principal, rd.Grassmann(), "42.95 ± 0.71", "27.06 ± 0.76"),
        ("Heteroscedastic, γ = 0", points.basis, rd.Grassmann(), "43.93 ± 0.93", "28.11 ± 0.63"),
        ("Heteroscedastic, γ = 0.1", points, space, "47.89 ± 2.67", "28.00 ± 1.49"),
    ]:
        ours, default = (summary(k, items, metric, truth) for k in (FarthestKMeans, rd.KMeans))
        row(name, ours[0], accuracy, ours[1], overlap, default[0])


if __name__ == "__main__":
    main()
