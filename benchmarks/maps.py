"""Zarr to labels on one core: 13 bands × 45 dates, 9 classes, a million simulated pixels.

The peer is timed on two stored chunks, read from the same store, in batches.
"""

import tempfile
from pathlib import Path

import dask
import numpy as np
import zarr
from pyriemann.classification import MDM
from pyriemann.estimation import Covariances
from pyriemann.geometry.tangentspace import tangent_space
from sklearn.pipeline import make_pipeline

import riemdask as rd
from benchmarks.common import race, row, use_one_core

SIDE, PART, BATCH = 1024, np.s_[:, :, :128, :128], 2048


def pixels_of(stored):
    """(pixel, band, time) in batches, NaN under clouds."""
    tile = stored[PART].reshape(45, 13, -1)
    for start in range(0, tile.shape[-1], BATCH):
        batch = np.ascontiguousarray(tile[..., start : start + BATCH].T, float)
        batch[batch == stored.fill_value] = np.nan
        yield batch


def centroid_peer(model):
    peer = MDM().fit(model[-1].centroids_, np.arange(9))
    return lambda pixels: peer.predict(Covariances("scm").transform(pixels))


def numpy_seasonal(pixels, seasonal, positions):
    """The matrices of a fitted `SeasonalCovariance`, for dates at these places in the season."""
    k = np.arange(12)
    basis = np.cos(np.pi * np.outer(positions, k)) * np.where(k, 2**0.5, 1)
    valid = np.isfinite(pixels[:, 0])
    x = np.nan_to_num((pixels - seasonal.mean_[:, None]) / seasonal.deviation_[:, None])
    weights = valid / valid.sum(axis=1, keepdims=True)
    weighted = weights[:, :, None] * basis
    gram = basis.T @ weighted + 0.1 * np.diag((k / 6) ** 2)
    slopes = np.linalg.solve(gram, (x @ weighted).mT).mT
    residuals = x - slopes @ basis.T
    scatter = (residuals * weights[:, None]) @ residuals.mT + 0.01 * np.eye(x.shape[1])
    scatter *= seasonal.residual_weight
    identity = np.broadcast_to(np.eye(12), gram.shape)
    return np.block([[identity, slopes.mT], [slopes, scatter + slopes @ slopes.mT]])


def default_peer(model, dates):
    """The same fitted model: matrices and head in NumPy, tangent vectors from pyRiemann."""
    seasonal, tangent, head = (step for _, step in model.steps)
    positions = seasonal.season_.positions(dates)

    def predict(pixels):
        matrices = numpy_seasonal(pixels, seasonal, positions)
        z = (tangent_space(matrices, tangent.reference_) - head.mean_) / head.scale_
        marks, u = head.landmarks_, z @ head.projection_
        kernels = np.exp(u @ marks.T - np.vecdot(u, u)[:, None] / 2 - np.vecdot(marks, marks) / 2)
        return (np.hstack([kernels, z]) @ head.coef_ + head.intercept_).argmax(axis=1)

    return predict


def compare(name, model, make_peer, cloud_cover, folder):
    region = rd.simulate_crops((SIDE, SIDE), n_dates=45, n_bands=13, cloud_cover=cloud_cover)
    rd.write_cube(region.cube, folder / "cube.zarr", overwrite=True)
    cube, stored = rd.open_cube(folder / "cube.zarr"), zarr.open_array(folder / "cube.zarr/cube")
    samples = rd.extract_samples(cube, region.truth, max_per_class=500)
    peer = make_peer(model.fit(samples, samples.label), cube.time.values)
    height, width = stored.chunks[2:]

    def decode():
        for top in range(0, SIDE, height):
            for left in range(0, SIDE, width):
                stored[:, :, top : top + height, left : left + width]

    (ours, theirs, decoding), (result, labels, _) = race(
        lambda: rd.predict_map(model, rd.open_cube(folder / "cube.zarr")).compute(),
        lambda: np.concatenate([peer(batch) for batch in pixels_of(stored)]),
        decode,
    )
    ours, theirs, decoding = ours / SIDE**2, theirs / len(labels), decoding / SIDE**2
    same = (result.label.values[PART[2:]].ravel() == labels).mean()
    micro = (f"{seconds * 1e6:.2f}" for seconds in (ours, decoding, theirs))
    row(name, f"**{theirs / ours:.1f}×**", *micro, f"{same:.3%}")


def main():
    use_one_core()
    row(
        "Model",
        "Speed",
        "riemdask, µs",
        "of which decoding",
        "Peer, µs",
        "Same labels",
        header=True,
    )
    with tempfile.TemporaryDirectory() as folder, dask.config.set(num_workers=1):
        # pyRiemann has no missing dates, so this cube has no clouds.
        centroids = make_pipeline(rd.Covariance(), rd.NearestCentroid())
        compare("Nearest centroid", centroids, lambda m, _: centroid_peer(m), 0, Path(folder))
        compare("Default", rd.default_classifier(), default_peer, 0.25, Path(folder))


if __name__ == "__main__":
    main()
