"""Fit x_t ~ N(Bφ(u_t), Σ) to each item, and embed (B, Σ) in one SPD matrix."""

import math

import numpy as np

from riemdask.arrays import Array
from riemdask.kernels import dense
from riemdask.kernels.compiler import Input, Output, entry
from riemdask.kernels.covariance import mask_missing, mean_product
from riemdask.kernels.lanes import WIDTH, splat, where
from riemdask.kernels.matrices import lane_matrix, scalars
from riemdask.kernels.transfer import Stack, gather, launch, scatter


def seasonal_matrices(
    items: Array,
    nodata: float,
    positions: Array,
    mean: Array,
    deviation: Array,
    penalties: Array,
    noise: float,
    weight: float,
) -> tuple[Array, Array]:
    """The matrices (n, K + p, K + p) of `features.SeasonalCovariance`, and the valid dates.

    `items` is (n, p, T); `positions` is (1 or n, T), NaN for a date to leave out; `mean` and
    `deviation` standardise the p bands; `penalties` is the ridge of each of the K basis functions.
    """
    count, bands, length = items.shape
    size = len(penalties) + bands
    cosines = np.broadcast_to(np.cos(np.pi * positions)[:, None], (count, 1, length))
    matrices, valid = np.empty((count, size * size)), np.empty((count, length))
    standard = np.stack([mean, 1 / deviation])
    launch(
        _seasonal,
        [items, cosines],
        nodata,
        standard,
        penalties[None],
        noise,
        weight,
        matrices,
        valid,
    )
    return matrices.reshape(count, size, size), valid > 0


@entry
def _seasonal(
    items: Stack,
    cosines: Stack,
    nodata: float,
    standardisation: Input,
    penalties: Input,
    noise: float,
    weight: float,
    out: Output,
    out_valid: Output,
) -> None:
    bands, length, terms = items[1], items[2], penalties.shape[1]
    standard, penalty = scalars(standardisation), scalars(penalties)
    x, basis = lane_matrix(bands, length), lane_matrix(terms, length)
    cosine, valid = lane_matrix(1, length), lane_matrix(1, length)
    gram, inverse = lane_matrix(terms, terms), lane_matrix(1, terms)
    slopes, moments = lane_matrix(bands, terms), lane_matrix(bands, bands)
    weighted, correction = lane_matrix(bands, terms), lane_matrix(bands, bands)
    matrix = lane_matrix(terms + bands, terms + bands)
    for k in range(terms):
        matrix[k, k] = 1.0
    for start in range(0, items[0], WIDTH):
        gather(items, start, x)
        gather(cosines, start, cosine)
        for t in range(length):
            valid[t] = where(abs(cosine[t]) <= 1.0, 1.0, 0.0)
        count = mask_missing(x, nodata, valid)
        for t in range(length):
            for i in range(bands):
                x[i, t] = (x[i, t] - standard[0, i]) * (standard[1, i] * valid[t])
            # cos(kθ) by Chebyshev's recurrence.
            first = where(valid[t] > 0.0, cosine[t], 0.0)
            previous, current = valid[t], first
            basis[0, t] = valid[t]
            for k in range(1, terms):
                basis[k, t] = math.sqrt(2.0) * current
                previous, current = current, 2.0 * first * current - previous

        mean_product(basis, basis, count, gram)
        for k in range(terms):
            gram[k, k] += penalty[k]
        dense.factorize(gram, inverse)
        dense.multiply(x, basis, slopes, dense.FULL)
        share = 1.0 / count
        for i in range(bands):
            for k in range(terms):
                slopes[i, k] *= share
        dense.solve_lower(gram, inverse, slopes)

        # With M = mean xφᵀ, G = mean φφᵀ + P = LLᵀ and B = MG⁻¹, the residuals need not be formed:
        # their covariance is mean xxᵀ − (ML⁻ᵀ)(ML⁻ᵀ)ᵀ − BPBᵀ.
        mean_product(x, x, count, moments)
        dense.multiply(slopes, slopes, correction, dense.LOWER_RESULT)
        for i in range(bands):
            for j in range(i + 1):
                moments[i, j] -= correction[i, j]
            moments[i, i] += noise
        dense.solve_transposed(gram, inverse, slopes)
        for i in range(bands):
            for k in range(terms):
                matrix[terms + i, k] = matrix[k, terms + i] = slopes[i, k]
                weighted[i, k] = (1.0 - weight * penalty[k]) * slopes[i, k]
        mean_product(weighted, slopes, splat(1.0), correction)
        for i in range(bands):
            for j in range(i + 1):
                total = weight * moments[i, j] + correction[i, j]
                matrix[terms + i, terms + j] = matrix[terms + j, terms + i] = total
        scatter(matrix, start, out)
        scatter(valid, start, out_valid)
