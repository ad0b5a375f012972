"""Structural matrices, and the connections that a cohort has in common."""

from typing import Any

import numpy as np
import pandas as pd
from scipy.special import stdtrit

from riemdask.arrays import AnyArray, Array
from riemdask.connectivity.subjects import Grid, Regions, Subjects, labelled, mirrored
from riemdask.engine.execution import computed
from riemdask.errors import require
from riemdask.kernels.hermitian import symmetrize

STRUCTURE = "structural matrix"
TESTS = ("uncorrected", "bonferroni")


def regions_of(matrix: Grid, names: Any = None, exclude: Any = None) -> Regions:
    """The regions of a first matrix, under its own names unless others are given."""
    rows, columns = matrix.values.shape
    require(rows == columns, f"Expected region × region, but {matrix.owner} is {matrix.size}.")
    return Regions.of(rows, matrix.names[0] or matrix.names[1] if names is None else names, exclude)


def weights_of(matrix: Array, regions: Regions, owner: str) -> Array:
    """A checked, symmetric matrix with a zero diagonal."""
    matrix = mirrored(np.where(np.eye(len(matrix), dtype=bool), 0.0, matrix))
    remedy = "Weights must be finite and not negative; write 0 for no connection."
    regions.refuse(~((matrix >= 0) & (matrix < 1e150)), matrix, owner, remedy)
    require(matrix.any(), f"There is no connection in {owner}. Leave that subject out.")
    return symmetrize(matrix)


def structural_weights(subjects: Subjects, regions: Regions) -> Array:
    """All subjects' matrices (subject, region, region), in memory."""
    if (stack := subjects.lazy) is not None:
        rows, columns = regions.square_places(subjects[0])
        matrices = computed([stack], "reading structure")[0][:, rows[:, None], columns]
    else:
        squares = [regions.square(subjects[n]) for n in range(subjects.count)]
        matrices = np.array(computed(squares, "reading structure"))
    weights = matrices.astype(float, order="C", copy=False)
    for n, matrix in enumerate(weights):
        matrix[:] = weights_of(matrix, regions, subjects.owner(n))
    return weights


def mask_of(mask: Any, regions: Regions) -> Array:
    """A user's support as a symmetric boolean matrix with no loops."""
    require(
        not isinstance(mask, pd.DataFrame),
        "A model file cannot hold a DataFrame. Pass the support as xarray.DataArray(frame).",
    )
    values = np.array(regions.square(Grid.of(mask, "the support")), float)
    np.fill_diagonal(values, 0)
    regions.refuse((values != 0) & (values != 1), values, "the support", "Write 0 or 1.")
    support: Array = (values + values.T) > 0
    return support


def find_support(
    weights: Array, regions: Regions, support: Any, level: float, threshold: float
) -> Array:
    """The graph that `support`, the name of a test or a mask, gives on these subjects."""
    if isinstance(support, str):
        found = _test(weights, support, level, threshold)
        remedy = "Use the uncorrected test, a higher level, a lower threshold or more subjects."
    else:
        found, remedy = mask_of(support, regions), "Pass a mask with more connections."
    isolated = ~found.any(axis=0)
    require(
        isolated.mean() <= 0.5,
        f"The support keeps {found.sum() // 2} connections and isolates {isolated.sum()} of "
        f"{len(found)} regions, such as {regions.label(int(isolated.argmax()))}. {remedy}",
    )
    return found


def _test(weights: Array, test: str, level: float, threshold: float) -> Array:
    count, size, _ = weights.shape
    require(test in TESTS, f"Unknown support {test!r}. Choose {', '.join(TESTS)} or a mask.")
    require(0 < level < 1, "level must be between 0 and 1.")
    require(threshold >= 0, "threshold must not be negative.")
    require(count >= 2, "Testing connections needs at least 2 subjects. Add some, or pass a mask.")
    level /= size * (size - 1) / 2 if test == "bonferroni" else 1
    # Counted from one subject, equal weights have a mean and a deviation with no rounding.
    shifted = weights - weights[0]
    excess = weights[0] - threshold + shifted.mean(axis=0)
    passes: Array = excess > -stdtrit(count - 1, level) * shifted.std(axis=0, ddof=1) / count**0.5
    return passes


def structural_support(
    structure: Any, test: str = "uncorrected", *, level: float = 0.05, threshold: float = 0.0
) -> AnyArray:
    """The pairs of regions whose mean weight exceeds `threshold`, by a one-sided t-test.

    Parameters
    ----------
    structure
        Non-negative matrices (subject, region, region). Each is averaged with its transpose.
    test
        ``"uncorrected"``, or ``"bonferroni"`` to divide `level` by the number of pairs.

    Returns
    -------
    A boolean matrix; a DataArray if the regions have names. Raises if it isolates most regions.
    """
    subjects = Subjects.of(structure, STRUCTURE)
    regions = regions_of(subjects[0])
    found = find_support(structural_weights(subjects, regions), regions, test, level, threshold)
    return labelled(found[None], None, regions)[0] if regions.names else found
