"""Sample covariances of items with missing samples, and their shrinkage."""

import math
from dataclasses import dataclass

import numpy as np

from riemdask.arrays import Array
from riemdask.kernels import dense, handover
from riemdask.kernels.compiler import Output, entry, kernel
from riemdask.kernels.lanes import WIDTH, Lane, any_lane, splat, where
from riemdask.kernels.matrices import Matrix, lane_matrix
from riemdask.kernels.transfer import Stack, gather, launch, scatter


@dataclass(frozen=True)
class SampleMoments:
    """Per item, with x its valid samples less their mean."""

    mean: Array
    """What was subtracted, (n, p)."""
    covariance: Array
    """S = mean x xᵀ, (n, p, p)."""
    count: Array
    """The number of valid samples."""
    trace: Array
    """tr S; exactly 0 for a constant item."""
    concentration: Array
    """tr S² / (tr S)²."""
    kurtosis: Array
    """mean ‖x‖⁴ / (tr S)²."""


def sample_moments(items: Array, nodata: float, center: bool, shrinking: bool) -> SampleMoments:
    """The moments of real items (n, p, samples).

    The concentration and the kurtosis are for `shrinking` only. A sample is missing if any of
    its channels is not finite or equals `nodata`.
    """
    count, size, _ = items.shape
    means, summary = np.zeros((count, size)), np.empty((count, 4))
    covariances = np.empty((count, size, size))
    if handover.lanes_win(items, handover.LARGEST_FOR_COVARIANCE):
        launch(
            _moments,
            [items],
            nodata,
            center,
            shrinking,
            means,
            covariances.reshape(count, size * size),
            summary,
        )
    else:
        for item, mean, covariance, row in zip(items, means, covariances, summary, strict=True):
            row[:] = _blas_moments(item, nodata, center, mean, covariance)
    return SampleMoments(means, covariances, *summary.T)


def _blas_moments(
    item: Array, nodata: float, center: bool, mean: Array, out: Array
) -> tuple[float, ...]:
    x = item.astype(np.float64, copy=False)
    with np.errstate(all="ignore"):
        valid = np.isfinite(x.sum(axis=0))
        if not math.isnan(nodata):
            valid &= (x != nodata).all(axis=0)
        x = x if valid.all() else x[:, valid]
        count = x.shape[1]
        if center and count:
            mean[:] = x[:, 0] + (x - x[:, :1]).mean(axis=1)
            x = x - mean[:, None]
        np.divide(x @ x.T, count, out=out)
        trace = out.trace()
        norms = np.einsum("it,it->t", x, x) / trace
        return count, trace, np.vdot(out / trace, out) / trace, norms @ norms / count


@kernel
def mask_missing(x: Matrix, nodata: float, valid: Matrix) -> Lane:
    """Set `valid` to 0 where a sample of `x` is missing and zero that sample; count the rest."""
    count = splat(0.0)
    for t in range(x.columns):
        good = valid[t] > 0.0
        for i in range(x.rows):
            good &= (abs(x[i, t]) < math.inf) & ~(x[i, t] == nodata)
        for i in range(x.rows if any_lane(~good) else 0):
            x[i, t] = where(good, x[i, t], 0.0)
        valid[t] = where(good, 1.0, 0.0)
        count += valid[t]
    return count


@kernel
def subtract_mean(x: Matrix, valid: Matrix, count: Lane, mean: Matrix) -> None:
    """Centre the valid samples. Counting from one of them leaves a constant exactly zero."""
    seen = splat(0.0) > 0.0
    for t in range(x.columns):
        for i in range(x.rows):
            mean[i] = where(seen, mean[i], x[i, t])
        seen |= valid[t] > 0.0
        if not any_lane(~seen):
            break
    for i in range(x.rows):
        origin, total = mean[i], splat(0.0)
        for t in range(x.columns):
            total += (x[i, t] - origin) * valid[t]
        centre = mean[i] = origin + total / count
        for t in range(x.columns):
            x[i, t] = (x[i, t] - centre) * valid[t]


@kernel
def mean_product(a: Matrix, b: Matrix, count: Lane, out: Matrix) -> None:
    """out = a bᵀ / count, for a product that is symmetric."""
    dense.multiply(a, b, out, dense.LOWER_RESULT)
    inverse = 1.0 / count
    for i in range(out.rows):
        for j in range(i + 1):
            out[i, j] = out[j, i] = out[i, j] * inverse


@entry
def _moments(
    items: Stack,
    nodata: float,
    center: bool,
    shrinking: bool,
    out_mean: Output,
    out: Output,
    out_summary: Output,
) -> None:
    size, length = items[1], items[2]
    x, valid, mean = lane_matrix(size, length), lane_matrix(1, length), lane_matrix(1, size)
    covariance, summary = lane_matrix(size, size), lane_matrix(1, 4)
    for start in range(0, items[0], WIDTH):
        gather(items, start, x)
        for t in range(length):
            valid[t] = 1.0
        count = mask_missing(x, nodata, valid)
        if center:
            subtract_mean(x, valid, count, mean)
        mean_product(x, x, count, covariance)
        trace = concentration = kurtosis = splat(0.0)
        for i in range(size):
            trace += covariance[i, i]
        inverse = 1.0 / trace
        for i in range(size if shrinking else 0):
            row = splat(0.0)
            for j in range(size):
                relative = covariance[i, j] * inverse
                row += relative * relative
            concentration += row
        for t in range(length if shrinking else 0):
            norm = splat(0.0)
            for i in range(size):
                norm += x[i, t] * x[i, t]
            kurtosis += (norm * inverse) * (norm * inverse)
        summary[0], summary[1], summary[2] = count, trace, concentration
        summary[3] = kurtosis / count
        scatter(mean, start, out_mean)
        scatter(covariance, start, out)
        scatter(summary, start, out_summary)
