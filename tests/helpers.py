"""Inputs and checks that several test files share."""

from contextlib import contextmanager
from pathlib import Path

import dask
import numpy as np
import rasterio
from affine import Affine

import riemdask as rd

TRANSFORM = Affine(10, 0, 500_000, 0, -10, 5_000_000)


def signals(count, size, length=None, seed=0, dtype=float):
    """Items with correlated channels."""
    random = np.random.default_rng(seed)
    shape = (count, size, length or 3 * size)
    noise = random.standard_normal(shape)
    if dtype is complex:
        noise = noise + 1j * random.standard_normal(shape)
    return (np.eye(size) + 0.3 * random.standard_normal((size, size)) / size**0.5) @ noise


def textured_signals(count, size, length, seed=0):
    """Items with a mean and log-normal textures."""
    random = np.random.default_rng([seed, 1])
    scales = np.exp(0.5 * random.standard_normal((count, 1, length)))
    return signals(count, size, length, seed) * scales + random.standard_normal((count, size, 1))


def subspace_signals(count, size, length, rank, snr=10, variance=2, seed=0, dtype=float):
    """Items of heteroscedastic PCA with a noise power of 1, their bases and their textures."""
    random = np.random.default_rng(seed)

    def normal(*shape):
        if dtype is complex:
            return random.standard_normal((count, *shape, 2)) @ [0.5**0.5, 0.5**0.5 * 1j]
        return random.standard_normal((count, *shape))

    bases = np.linalg.qr(normal(size, rank))[0]
    textures = snr * random.lognormal(-variance / 2, variance**0.5, (count, length))
    items = bases @ normal(rank, length) * np.sqrt(textures)[:, None] + normal(size, length)
    return items, bases, textures


def matrices(count, size, seed=0, dtype=float):
    items = signals(count, size, seed=seed, dtype=dtype)
    return items @ items.conj().mT / items.shape[-1]


def with_spectrum(values, count=20, seed=0):
    """Randomly rotated matrices with these eigenvalues."""
    size = len(values)
    rotations = np.linalg.qr(np.random.default_rng(seed).standard_normal((count, size, size)))[0]
    product = (rotations * values) @ rotations.mT
    return (product + product.mT) / 2


def labelled_signals(count=120, size=4, length=30, seed=0):
    """Three classes that differ in their covariance and their course in time."""
    labels = np.array(["maize", "rice", "wheat"])[np.arange(count) % 3]
    items = signals(count, size, length, seed)
    for code in range(3):
        items[code::3, code] *= 3
        items[code::3] += np.cos(np.linspace(0, np.pi, length) * (code + 1))
    return items, labels


@contextmanager
def no_compute():
    def refuse(*args, **kwargs):
        raise AssertionError("something was computed")

    with dask.config.set(scheduler=refuse):
        yield


def write_raster(path, values, names=None, transform=TRANSFORM, crs="EPSG:32633", **profile):
    values = values[None] if values.ndim == 2 else values
    count, height, width = values.shape
    path.parent.mkdir(exist_ok=True)
    with rasterio.open(
        path, "w", "GTiff", width, height, count, crs, transform, values.dtype, **profile
    ) as raster:
        raster.write(values)
        if names:
            raster.descriptions = tuple(names)
    return path


def spatial_folds(samples):
    return ((np.floor(10 * samples.x) + np.floor(10 * samples.y)) % 3).values.astype(int)


class Sphere(rd.Space):
    """A user's own space, as in docs/geometry.md."""

    def log(self, points, base):
        cosines = points @ base
        normal = points - np.outer(cosines, base)
        angles = np.arctan2(np.linalg.norm(normal, axis=1), cosines)
        return normal / np.sinc(angles / np.pi)[:, None]

    def exp(self, vectors, base):
        angles = np.linalg.norm(vectors, axis=1, keepdims=True)
        return np.cos(angles) * base + np.sinc(angles / np.pi) * vectors


def reference(name):
    return np.load(Path(__file__).parent / "reference" / f"{name}.npz")


def relative_error(found, expected):
    return np.linalg.norm(found - expected) / np.linalg.norm(expected)
