"""Simulated arrays of five classes."""

import numpy as np

import riemdask as rd

CLASSES = 5


def classes(count):
    return np.arange(count) % CLASSES


def signals(count, size=11, length=37, dtype=float):
    """Each class has its own mixing, and each sample its own power."""
    random = np.random.default_rng(size)
    noise = random.standard_normal((count, size, length))
    if dtype is complex:
        noise = noise + 1j * random.standard_normal(noise.shape)
    noise *= np.exp(0.3 * random.standard_normal((count, 1, length)))
    mixing = np.eye(size) + 0.4 * random.standard_normal((CLASSES, size, size)) / size**0.5
    return mixing[classes(count)] @ noise


def matrices(count, size=11, dtype=float):
    return rd.Covariance().transform(signals(count, size, 3 * size + 4, dtype))


def vectors(count, size=11):
    return rd.TangentSpace().fit_transform(matrices(count, size))


def numbers(points):
    """A target that depends on the log power of the first channel."""
    noise = np.random.default_rng(0).standard_normal(len(points))
    return np.log(points[:, 0, 0]) + 0.1 * noise
