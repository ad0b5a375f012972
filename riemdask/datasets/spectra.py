"""Simulations for hybrid PCA: Scheffler et al. (2020), Campos et al. (2022), and both at once."""

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np
import xarray as xr

from riemdask.arrays import Array
from riemdask.errors import require

DESIGNS = ("3d", "2d", "multilevel", "multilevel-3d")

_N_REGIONS = 9
_MOST_VALUES = 2**28


def simulate_hpca(
    design: str = "3d",
    n_subjects: int | Sequence[int] = 15,
    *,
    n_points: int = 50,
    n_conditions: int = 2,
    sparse: bool = False,
    effect: float = 1.0,
    noise_variance: float | None = None,
    seed: int = 0,
) -> xr.Dataset:
    """Simulate log power in nine regions, on grids from 0 to 1, with the truth behind it.

    Parameters
    ----------
    design
        "3d" and "multilevel" are the published ones. "2d" is the first level of the latter, and
        "multilevel-3d" gives it segments.
    n_subjects
        In each of two groups, or a number for each group.
    sparse
        Keep 40 to 100% of the segments of each recording, and take one condition from 30% of the
        subjects.
    effect
        Multiplies the shifts: 0 makes every null hypothesis true.
    noise_variance
        By default 0.5 for "3d", else 0.0625.

    Returns
    -------
    `power` with the coordinate `group`, its noiseless `signal`, and each subject's group's
    `shifts`; `mean`, `variances`, `noise_variance` and `<axis>_components`.
    """
    require(design in DESIGNS, f"design must be one of {', '.join(DESIGNS)}, not {design!r}.")
    sizes = np.resize(n_subjects, np.size(n_subjects) if np.ndim(n_subjects) else 2)
    multilevel, surfaces = design.startswith("multilevel"), design.endswith("3d")
    grid = np.linspace(0, 1, max(n_points, 0))
    conditions = np.arange(1, 1 + (n_conditions if multilevel else 1))
    shape = int(sizes.sum()), len(conditions), _N_REGIONS, n_points, n_points if surfaces else 1
    require(
        min(*sizes, n_conditions - 1, n_points - 3) > 0
        and np.prod(shape, dtype=float) <= _MOST_VALUES,
        f"Simulate at least 1 subject a group, 2 conditions and 4 points, and at most "
        f"{_MOST_VALUES:,} values. For more, join the results of several seeds.",
    )
    groups = np.arange(1, len(sizes) + 1)
    mean, shifts = _means(design, grid, groups, conditions)
    shifts = np.broadcast_to(np.repeat(effect * shifts, sizes, axis=0), shape)
    levels = _levels(design, grid)

    random = np.random.default_rng(seed)
    signal = mean + shifts
    for repeats, (variances, *components) in zip((1, len(conditions)), levels, strict=False):
        scores = random.standard_normal((shape[0], repeats, *variances.shape)) * variances**0.5
        signal += np.einsum("ijklm,kr,lf,ms->ijrfs", scores, *components, optimize=True)
    if noise_variance is None:
        noise_variance = 0.5 if design == "3d" else 0.0625
    power = random.normal(signal, noise_variance**0.5)
    if sparse:
        np.copyto(power, np.nan, where=~_masks(shape, random)[:, :, None, None])

    axes = ["region", "frequency", "segment"]
    cells, parts = ["condition", *axes], list(map(np.array, zip(*levels, strict=True)))
    variables: dict[str, Any] = {
        "power": (["subject", *cells], power),
        "signal": (["subject", *cells], signal),
        "mean": (axes[1:], mean),
        "shifts": (["subject", *cells], shifts),
        "variances": (["level", *(f"{axis}_component" for axis in axes)], parts[0]),
        "noise_variance": noise_variance,
    }
    for axis, rows in zip(axes[: 2 + surfaces], parts[1:], strict=False):
        variables[f"{axis}_components"] = ["level", "component", axis], rows
    coords = {
        "subject": np.arange(shape[0]),
        "group": ("subject", np.repeat(groups, sizes)),
        "condition": conditions,
        "level": ["between", "within"][: len(levels)],
        "region": np.arange(1, _N_REGIONS + 1),
        "frequency": grid,
        "segment": grid[: shape[-1]],
    }
    absent = [] if multilevel else ["condition", "level"]
    absent += [] if surfaces else ["segment", "segment_component"]
    return xr.Dataset(variables, coords).squeeze(absent, drop=True)


def _means(design: str, grid: Array, groups: Array, conditions: Array) -> tuple[Array, Array]:
    t, d, j = grid[:, None], groups.reshape(-1, 1, 1, 1, 1), conditions.reshape(-1, 1, 1, 1)
    if design == "3d":
        return 5 * np.sqrt(1 - (t - 0.5) ** 2 - (grid - 0.5) ** 2), 3 * (-1) ** d * t**2
    course = 1 + grid**2 / 2 if design == "multilevel-3d" else 1
    return 5 * (t - 0.5) * (t - 0.75) * course, 2 * (-1) ** j * (t - d + 1) ** 3 * course


def _levels(design: str, grid: Array) -> list[tuple[Array, ...]]:
    """For each level: the variances (k, l, m), and each axis's components as rows."""
    orders = np.arange(1, 4 if design == "3d" else 3)
    regions, points = (np.pi * np.outer(orders, x) for x in (np.linspace(0, 1, _N_REGIONS), grid))
    sines, cosines = 2**0.5 * np.sin(points), 2**0.5 * np.cos(points)
    if design == "3d":
        products = functools.reduce(np.multiply.outer, [orders] * 3)
        return [(0.1 / np.sqrt(products), np.sin(regions) / 2, sines, cosines)]
    variances, courses = np.array([[1, 0.25], [0.5, 0.125]])[..., None], [np.ones((1, 1))] * 2
    if design == "multilevel-3d":
        variances, courses = variances * [2 / 3, 1 / 3], [cosines, sines]
    between = variances, np.sin(regions) / 2, sines, courses[0]
    within = variances / 2, np.cos(regions) / 5**0.5, cosines, courses[1]
    return [between] if design == "2d" else [between, within]


def _masks(shape: tuple[int, ...], random: np.random.Generator) -> Array:
    subjects, conditions, *_, segments = shape
    counts = random.integers(-(-2 * segments // 5), segments + 1, (subjects, conditions, 1))
    masks: Array = random.random((subjects, conditions, segments)).argsort(axis=2) < counts
    if conditions > 1:
        losing = random.choice(subjects, round(0.3 * subjects), replace=False)
        masks[losing, random.integers(conditions, size=len(losing))] = False
    return masks
