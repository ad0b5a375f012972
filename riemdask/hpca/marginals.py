"""From sums over subjects to means, marginal covariances and their eigencomponents."""

from collections.abc import Sequence

import numpy as np

from riemdask.arrays import Array
from riemdask.hpca.splines import Smoother, smooth_covariance, trapezoid_weights

_ROUNDING = 1e-12


def smooth_means(
    totals: Array, squares: Array, counts: Array, grids: tuple[Array, Array], size: int
) -> tuple[Array, Array, Array]:
    """The overall mean, the shifts, and the shifts' residual sums of squares before any penalty.

    `totals` is (group, condition, region, frequency, segment), `squares` has the first three axes,
    and `counts` is (group, condition, segment).
    """
    n_regions = totals.shape[2]
    pooled = (
        Smoother.of(grids, n_regions * n.sum(axis=0), size).smooth(
            total.sum(axis=(0, 1))[None], square.sum()
        )[0][0]
        for total, square, n in zip(totals, squares, counts, strict=True)
    )
    mean = np.mean(list(pooled), axis=0)
    centred = totals - counts[:, :, None, None] * mean
    squares = squares - ((totals + centred) * mean).sum(axis=(3, 4))
    shifts, misfits = np.empty_like(totals), np.empty_like(squares)
    for cell in np.ndindex(counts.shape[:2]):
        smoother = Smoother.of(grids, counts[cell], size)
        shifts[cell], misfits[cell] = smoother.smooth(centred[cell], squares[cell])
    return mean, shifts, misfits


def raw_covariances(products: Sequence[Sequence[Array]], masks: Array) -> list[list[Array]]:
    """For each level and axis, the mean product over the pairs that were observed, else NaN.

    With complete data, the covariance within subjects is the total less that between them, as
    published. With missing data that difference is noisy, while departures cancel the subject.
    """

    def pairs(seen: Array) -> Array:
        rows = seen.reshape(-1, seen.shape[-1]).astype(float)
        counts: Array = rows.T @ rows
        return counts

    def average(sums: Sequence[Array], counts: Array) -> list[Array]:
        regions, points, segments = len(sums[0]), len(sums[1]), np.trace(counts)
        return [
            sums[0] / (points * segments),
            sums[1] / (regions * segments),
            sums[2] / (regions * points * np.where(counts > _ROUNDING, counts, np.nan)),
        ]

    if len(products) == 1:
        return [average(products[0], pairs(masks))]
    # For each subject and segment, the matrix that takes off the mean of the conditions seen.
    shares = masks[:, None] / masks.sum(axis=1).clip(1)[:, None, None]
    centring = masks[:, :, None] * (np.eye(masks.shape[1])[:, :, None] - shares)
    crossed = pairs(masks.sum(axis=1)) - pairs(masks)
    return [average(products[0], crossed), average(products[1], pairs(centring))]


def smooth_covariances(
    raw: list[list[Array]], grids: tuple[Array, Array], size: int
) -> list[list[Array]]:
    """Smooth the functional axes, and take the noise off the diagonals of the last level."""
    levels, excess = [], []
    for level in raw:
        covariances = [level[0]]
        for matrix, grid in zip(level[1:], grids, strict=True):
            if len(grid) == 1:
                covariances.append(np.ones((1, 1)))
            elif level is raw[-1]:
                noiseless = np.where(np.eye(len(grid), dtype=bool), np.nan, matrix)
                covariances.append(smooth_covariance(noiseless, grid, size))
                excess.append(np.nanmean(np.diag(matrix - covariances[-1])))
            else:
                covariances.append(smooth_covariance(matrix, grid, size))
        levels.append(covariances)
    regional = levels[-1][0]
    levels[-1][0] = regional - max(np.mean(excess), 0) * np.eye(len(regional))
    return levels


def eigencomponents(
    covariance: Array, grid: Array | None, share: float, most: int | None
) -> tuple[Array, Array, Array]:
    """The fewest components that explain `share`, as columns; their eigenvalues and shares.

    They are orthonormal under the trapezoid rule on `grid`, or under the plain sum without one.
    """
    roots = np.ones(len(covariance)) if grid is None else np.sqrt(trapezoid_weights(grid))
    values, vectors = np.linalg.eigh(covariance * np.outer(roots, roots))
    values = np.where(values > _ROUNDING * abs(values).max(), values, 0)[::-1]
    # A level with no variance keeps one component, for the likelihood to judge.
    shares = values / (values.sum() or 1)
    count = 1 + int((shares.cumsum() < share - _ROUNDING).sum())
    count = min(count, most or count, int((values > 0).sum()) or 1)
    components = vectors[:, ::-1][:, :count] / roots[:, None]
    # Of entries that tie but for rounding, the first decides the sign.
    largest = (abs(components) >= (1 - 1e-6) * abs(components).max(axis=0)).argmax(axis=0)
    components *= np.sign(components[largest, np.arange(count)])
    return components, values[:count], shares[:count]
