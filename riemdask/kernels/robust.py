"""M-estimators of scatter: the fixed point of Σ = mean w(q) r rᴴ, with q = rᴴΣ⁻¹r."""

import math
from dataclasses import dataclass

import numpy as np

from riemdask.arrays import Array
from riemdask.kernels import dense
from riemdask.kernels.compiler import Input, Output, entry, kernel
from riemdask.kernels.covariance import mask_missing, mean_product, subtract_mean
from riemdask.kernels.hermitian import as_complex, interleave
from riemdask.kernels.lanes import WIDTH, Lane, any_lane, maximum, splat, sqrt, where
from riemdask.kernels.matrices import Matrix, lane_matrix, scalars
from riemdask.kernels.transfer import Stack, gather, launch, scatter
from riemdask.kernels.triangular import singular_below

NO_LOCATION, MEAN, JOINT = range(3)


@dataclass(frozen=True)
class Weight:
    """w(q) = min(cap, numerator / (offset + q)). With no cap and no offset, tr Σ is held at p."""

    numerator: float
    offset: float = 0.0
    cap: float = math.inf


@dataclass(frozen=True)
class Fit:
    """Per item. The scatter is NaN if the samples span too few dimensions."""

    scatter: Array
    location: Array
    squared_radii: Array
    """q of each sample; NaN for a missing one."""
    count: Array
    change: Array
    """The largest change of an entry in the last iteration, relative to the diagonal."""


def m_estimate(
    items: Array, nodata: float, weight: Weight, location: int, tolerance: float, max_iter: int
) -> Fit:
    """Fit items (n, p, samples), real or complex. A `JOINT` location has the weights 1/√q."""
    circular = items.dtype.kind == "c"
    real = interleave(items) if circular else items
    count, size, length = real.shape
    matrices, centres = np.empty((count, size * size)), np.empty((count, size))
    radii, summary = np.empty((count, length)), np.empty((count, 2))
    shape = np.array([[weight.numerator, weight.offset, weight.cap]], float)
    settings = (
        nodata,
        shape,
        location,
        circular,
        tolerance,
        singular_below(np.dtype(float)),
        max_iter,
    )
    launch(_iterate, [real], *settings, matrices, centres, radii, summary)
    matrices = matrices.reshape(count, size, size)
    if circular:
        matrices, centres = as_complex(matrices), centres.view(complex)
    return Fit(matrices, centres, radii, summary[:, 0], summary[:, 1])


@kernel
def _make_circular(a: Matrix) -> None:
    """From the covariance of real and imaginary parts to `as_real` of the complex covariance."""
    for i in range(0, a.rows, 2):
        for j in range(0, a.rows, 2):
            real, imaginary = a[i, j] + a[i + 1, j + 1], a[i + 1, j] - a[i, j + 1]
            a[i, j] = a[i + 1, j + 1] = real
            a[i + 1, j], a[i, j + 1] = imaginary, -imaginary


@kernel
def _move_location(x: Matrix, valid: Matrix, radii: Matrix, moving: Lane, centre: Matrix) -> Lane:
    """One Weiszfeld step, which overwrites `radii`. Returns its length over the samples' spread."""
    total = largest = splat(0.0)
    for t in range(x.columns):
        radii[t] = where(radii[t] > 0.0, valid[t] / sqrt(radii[t]), 0.0)
        total += radii[t]
    for i in range(x.rows):
        shift = spread = splat(0.0)
        for t in range(x.columns):
            shift += radii[t] * x[i, t]
            spread += radii[t] * abs(x[i, t])
        largest = maximum(abs(shift) / spread, largest)
        shift = where(moving > 0.0, shift / total, 0.0)
        centre[i] += shift
        for t in range(x.columns):
            x[i, t] -= shift * valid[t]
    return largest


@entry
def _iterate(
    items: Stack,
    nodata: float,
    weight: Input,
    location: int,
    circular: bool,
    tolerance: float,
    singular: float,
    max_iter: int,
    out: Output,
    out_centres: Output,
    out_radii: Output,
    out_summary: Output,
) -> None:
    size, length, shape = items[1], items[2], scalars(weight)
    numerator, offset, cap = shape[0], shape[1], shape[2]
    x, work = lane_matrix(size, length), lane_matrix(size, length)
    valid, radii, summary = lane_matrix(1, length), lane_matrix(1, length), lane_matrix(1, 2)
    current, new, whitener = (
        lane_matrix(size, size),
        lane_matrix(size, size),
        lane_matrix(size, size),
    )
    centre, inverse = lane_matrix(1, size), lane_matrix(1, size)
    scales, probe = lane_matrix(1, size), lane_matrix(1, size)
    for start in range(0, items[0], WIDTH):
        gather(items, start, x)
        for t in range(length):
            valid[t] = 1.0
        count = mask_missing(x, nodata, valid)
        for i in range(size):
            centre[i] = 0.0
        if location != NO_LOCATION:
            subtract_mean(x, valid, count, centre)
        mean_product(x, x, count, current)
        if circular:
            _make_circular(current)
        change = splat(math.inf)
        for iteration in range(max_iter + 1):
            for i in range(size):
                for j in range(size):
                    new[i, j] = current[i, j]
            last = iteration == max_iter or not any_lane(change > tolerance)
            if iteration == 0 or last:
                dense.factorize_checked(new, singular, inverse, scales, probe)
                for i in range(size):
                    current[i, i] += 0.0 * new[i, i]
            else:
                dense.factorize(new, inverse)
            dense.invert_lower(new, inverse, whitener)
            dense.squared_radii(whitener, True, x, radii)
            if last:
                break
            active, moved = change > tolerance, splat(0.0)
            if location == JOINT:
                moved = _move_location(x, valid, radii, where(active, 1.0, 0.0), centre)
                dense.squared_radii(whitener, True, x, radii)

            total = splat(0.0)
            for t in range(length):
                w = where(radii[t] + offset > 0.0, numerator / (offset + radii[t]), 0.0)
                w = where(w > cap, cap, w) * valid[t]
                total += w
                for i in range(size):
                    work[i, t] = w * x[i, t]
            # Student's weights sum to n at the fixed point; dividing by their sum gets there sooner
            # (Kent, Tyler and Vardi 1994).
            mean_product(work, x, total if offset > 0.0 else count, new)
            if circular:
                _make_circular(new)
            factor = splat(1.0)
            if offset == 0.0 and cap == math.inf:
                trace = splat(0.0)
                for i in range(size):
                    trace += new[i, i]
                factor = size / trace
            for i in range(size):
                scales[i] = 1.0 / sqrt(current[i, i])
            for i in range(size):
                for j in range(i + 1):
                    value = factor * new[i, j]
                    moved = maximum(moved, abs(value - current[i, j]) * scales[i] * scales[j])
                    current[i, j] = current[j, i] = where(active, value, current[i, j])
            change = where(active, moved, change)
            for i in range(size):
                current[i, i] += 0.0 * change
        for t in range(length):
            radii[t] = where(valid[t] > 0.0, radii[t], math.nan)
        summary[0], summary[1] = count, change
        scatter(current, start, out)
        scatter(centre, start, out_centres)
        scatter(radii, start, out_radii)
        scatter(summary, start, out_summary)
