"""Fit x_t ~ N(μ, τ_t Σ) to each item, by exact updates of μ, Σ and τ in turn.

A sweep commutes with (cτ, Σ/c), so the textures need no normalising on the way.
"""

import math
from dataclasses import dataclass

import numpy as np

from riemdask.arrays import Array
from riemdask.kernels import dense, penalties
from riemdask.kernels.compiler import Output, entry, kernel
from riemdask.kernels.covariance import mask_missing, mean_product, subtract_mean
from riemdask.kernels.eigen import diagonalize, tridiagonalize
from riemdask.kernels.lanes import WIDTH, Lane, any_lane, maximum, splat, sqrt, where
from riemdask.kernels.matrices import Matrix, lane_matrix, transposed
from riemdask.kernels.transfer import Stack, gather, launch, scatter


@dataclass(frozen=True)
class Fit:
    """Per item."""

    location: Array
    scatter: Array
    textures: Array
    """NaN for a missing sample. Their product is 1."""
    count: Array
    variance: Array
    """The mean variance of the channels; exactly 0 for a constant item."""
    change: Array
    """The largest relative change of a texture in the last sweep."""


def fit_ncmsg(
    items: Array,
    nodata: float,
    penalty: int,
    beta: float,
    kappa: float,
    tolerance: float,
    max_iter: int,
) -> Fit:
    """Fit real items (n, p, samples). A `kappa` of NaN stands for each item's variance."""
    count, size, length = items.shape
    outputs = [np.empty((count, width)) for width in (size, size * size, length, 3)]
    launch(_sweeps, [items], nodata, penalty, beta, kappa, tolerance, max_iter, *outputs)
    location, matrices, textures, summary = outputs
    return Fit(location, matrices.reshape(count, size, size), textures, *summary.T)


@kernel
def _standardize(x: Matrix, count: Lane, kappa: float) -> tuple[Lane, Lane]:
    """Divide centred samples by √κ. Returns their variance before, and κ."""
    squares = splat(0.0)
    for i in range(x.rows):
        for t in range(x.columns):
            squares += x[i, t] * x[i, t]
    variance = squares / (count * x.rows)
    unit = variance if math.isnan(kappa) else splat(kappa)
    factor = 1.0 / sqrt(unit)
    for i in range(x.rows):
        for t in range(x.columns):
            x[i, t] *= factor
    return variance, unit


@kernel
def _centre(
    x: Matrix, valid: Matrix, textures: Matrix, work: Matrix, location: Matrix, out: Matrix
) -> Lane:
    """μ, and (x − μ)/√τ. Returns ∑ 1/τ."""
    total = splat(0.0)
    for t in range(x.columns):
        weight = work[0, t] = valid[t] / textures[t]
        work[1, t] = sqrt(weight)
        total += weight
    for i in range(x.rows):
        weighted = splat(0.0)
        for t in range(x.columns):
            weighted += work[0, t] * x[i, t]
        centre = location[i] = weighted / total
        for t in range(x.columns):
            out[i, t] = (x[i, t] - centre) * work[1, t]
    return total


@kernel
def _normalize(unit: Lane, count: Lane, valid: Matrix, textures: Matrix, matrix: Matrix) -> None:
    """Bring the product of the textures to 1, and the scatter back to the samples' unit."""
    logs = splat(0.0)
    for t in range(textures.columns):
        logs += valid[t] * dense.log(textures[t])
    level = dense.exp(logs / count)
    for t in range(textures.columns):
        textures[t] = where(valid[t] > 0.0, textures[t] / level, math.nan)
    for i in range(matrix.rows):
        for j in range(matrix.rows):
            matrix[i, j] *= level * unit


@entry
def _sweeps(
    items: Stack,
    nodata: float,
    penalty: int,
    strength: float,
    kappa: float,
    tolerance: float,
    max_iter: int,
    out_location: Output,
    out_scatter: Output,
    out_textures: Output,
    out_summary: Output,
) -> None:
    size, length = items[1], items[2]
    x, residuals = lane_matrix(size, length), lane_matrix(size, length)
    valid, textures, radii = lane_matrix(1, length), lane_matrix(1, length), lane_matrix(1, length)
    matrix, whitener = lane_matrix(size, size), lane_matrix(size, size)
    work = lane_matrix(2, max(size, length))
    mean, shift, summary = lane_matrix(1, size), lane_matrix(1, size), lane_matrix(1, 3)
    values, off, ones = lane_matrix(1, size), lane_matrix(1, size), lane_matrix(1, size)
    for i in range(size):
        ones[i] = 1.0
    for start in range(0, items[0], WIDTH):
        gather(items, start, x)
        for t in range(length):
            valid[t] = textures[t] = 1.0
        count = mask_missing(x, nodata, valid)
        subtract_mean(x, valid, count, mean)
        variance, unit = _standardize(x, count, kappa)
        beta = splat(strength)
        for _ in range(penalties.unit_power(penalty)):
            beta /= unit

        change = splat(math.inf)
        for sweep in range(max_iter + 1):
            total = _centre(x, valid, textures, work, shift, residuals)
            last = sweep == max_iter or not any_lane(change > tolerance)
            if penalty == penalties.KL:
                mean_product(residuals, residuals, count * (1.0 + beta), matrix)
                for i in range(size):
                    matrix[i, i] += penalties.kullback(beta, count, total, splat(0.0))
                if last:
                    break
                dense.factorize(matrix, off)
                dense.invert_lower(matrix, off, whitener)
                # Of the eigenvalues, this penalty needs only the sum of the inverses.
                for i in range(size):
                    squares = splat(0.0)
                    for j in range(i + 1):
                        squares += whitener[i, j] * whitener[i, j]
                    values[i] = 1.0 / squares
            else:
                mean_product(residuals, residuals, splat(1.0), matrix)
                scale = tridiagonalize(matrix, values, off, work)
                diagonalize(matrix, values, off, scale, whitener, False)
                penalties.minimize(penalty, beta, textures, valid, values, work)
                for i in range(size):
                    factor = sqrt(values[i] if last else 1.0 / values[i])
                    for j in range(size):
                        whitener[i, j] *= factor
                if last:
                    mean_product(transposed(whitener), transposed(whitener), splat(1.0), matrix)
                    break

            dense.squared_radii(whitener, penalty == penalties.KL, residuals, radii)
            for t in range(length):
                radii[t] *= textures[t]
            penalties.minimize(penalty, beta, values, ones, radii, work)
            active, moved = change > tolerance, splat(0.0)
            for t in range(length):
                new = where(active & (valid[t] > 0.0), radii[t], textures[t])
                moved = maximum(abs(new / textures[t] - 1.0), moved) + 0.0 * new
                textures[t] = new
            change = where(active, moved, change)

        for i in range(size):
            mean[i] += shift[i] * sqrt(unit)
        _normalize(unit, count, valid, textures, matrix)
        summary[0], summary[1], summary[2] = count, variance, change
        scatter(mean, start, out_location)
        scatter(matrix, start, out_scatter)
        scatter(textures, start, out_textures)
        scatter(summary, start, out_summary)
