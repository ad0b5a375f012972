"""The fit: three passes over the subjects, and the small sums between them."""

import functools
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from riemdask.arrays import Array
from riemdask.engine.collection import Collection
from riemdask.errors import InputError, warn
from riemdask.hpca import checks, marginals, passes
from riemdask.hpca.layout import Layout
from riemdask.hpca.likelihood import Design, Likelihood
from riemdask.hpca.splines import projector

MOST_SCORES = 2000


class Settings(Protocol):
    variance_explained: float | None
    max_components: int | None
    product_variance: float | None
    n_basis: int
    n_covariance_basis: int
    tolerance: float
    max_iter: int


@dataclass(frozen=True)
class Group:
    """One group's fit, in plain arrays. Lists run over levels, then over the three axes."""

    name: Any
    members: Array
    """The places of its subjects in the input."""
    masks: Array
    """(subject, condition, segment)."""
    totals: Array
    shifts: Array
    misfits: Array
    inner: Array
    """Each subject's residuals times the products of components."""
    squares: Array
    sketches: Array
    """Each subject's data in spline coordinates, for the tests."""
    covariances: list[list[Array]]
    bases: list[list[Array]]
    eigenvalues: list[list[Array]]
    shares: list[list[Array]]
    full: Array
    """The variances of all products, and last the noise's."""
    parameters: Array
    """The same after any reduction."""
    log_likelihood: float
    n_iter: int

    @property
    def design(self) -> Design:
        return Design(self.bases, self.masks.shape[1])


def fit_groups(
    subjects: Collection, roster: checks.Roster, layout: Layout, settings: Settings
) -> tuple[Array, list[Group]]:
    """The overall mean and each group's fit. `subjects` has the column "group"."""
    sums, squares, pieces, faults = zip(
        *passes.by_group(subjects, passes.totals, "means"), strict=True
    )
    checks.refuse_torn([fault for found in faults for fault in found], roster, layout)
    masks = [np.concatenate(piece) for piece in pieces]
    checks.check_masks(masks, roster, layout)
    counts = np.array([mask.sum(axis=0) for mask in masks])
    checks.check_variation(np.array(sums), np.array(squares), counts, roster)
    mean, shifts, misfits = marginals.smooth_means(
        np.array(sums), np.array(squares), counts, layout.grids, settings.n_basis
    )

    means = mean + shifts
    products = passes.by_group(subjects, functools.partial(passes.products, means), "covariances")
    found = [_components(*pair, layout, settings) for pair in zip(products, masks, strict=True)]

    projectors = [projector(grid, settings.n_basis) for grid in layout.grids]
    digest = functools.partial(passes.digests, means, [f["bases"] for f in found], projectors)
    digests = passes.by_group(subjects, digest, "scores")
    groups = []
    for n, name in enumerate(roster.names.tolist()):
        seen = masks[n].any(axis=(1, 2))
        inner, energy, sketches = (np.concatenate(part)[seen] for part in digests[n])
        digests[n] = None
        design = Design(found[n]["bases"], layout.shape[0])
        variances = _variances(Likelihood(design, inner, energy, masks[n][seen]), name, settings)
        members = np.flatnonzero(roster.codes == n)[seen]
        own = name, members, masks[n][seen], sums[n], shifts[n], misfits[n]
        fields = found[n] | variances
        groups.append(Group(*own, inner, energy, sketches, **fields))
    return mean, groups


def _components(products: Any, masks: Array, layout: Layout, settings: Settings) -> dict[str, Any]:
    raw = marginals.raw_covariances(products, masks)
    covariances = marginals.smooth_covariances(raw, layout.grids, settings.n_covariance_basis)
    curves = layout.is_multilevel and len(layout.functional) == 1
    share = settings.variance_explained or (0.99 if curves else 0.9)
    found = [
        [
            marginals.eigencomponents(matrix, grid, share, settings.max_components)
            for matrix, grid in zip(level, (None, *layout.grids), strict=True)
        ]
        for level in covariances
    ]
    bases, values, shares = ([[axis[n] for axis in level] for level in found] for n in range(3))
    if (count := Design(bases, layout.shape[0]).owners.size) > MOST_SCORES:
        raise InputError(
            f"The components give each subject {count:,} scores, and the limit is {MOST_SCORES:,}. "
            "Lower variance_explained, or set max_components."
        )
    return {"covariances": covariances, "bases": bases, "eigenvalues": values, "shares": shares}


def _variances(likelihood: Likelihood, name: Any, settings: Settings) -> dict[str, Any]:
    point, steps, gain = likelihood.maximize(settings.tolerance, settings.max_iter)
    full = point.parameters
    if share := settings.product_variance:
        kept = [_leading(level.ravel(), share) for level in likelihood.design.levels(full)]
        free = np.concatenate([*kept, [True]])
        point, more, left = likelihood.maximize(
            settings.tolerance, settings.max_iter, full * free, free
        )
        steps, gain = steps + more, max(gain, left)
    if gain >= settings.tolerance:
        warn(
            f"The variances of group {name} did not converge in {settings.max_iter} steps: the "
            f"next would gain {gain:.1e} per observation, and tolerance is "
            f"{settings.tolerance:g}. Raise max_iter.",
            ConvergenceWarning,
        )
    fitted = {"parameters": point.parameters, "log_likelihood": -point.deviance / 2}
    return {"full": full, **fitted, "n_iter": steps}


def _leading(variances: Array, share: float) -> Array:
    """Which are the fewest variances that make up `share` of their sum."""
    order = np.argsort(-variances, kind="stable")
    before = variances[order].cumsum() - variances[order]
    kept = np.zeros(len(variances), bool)
    kept[order] = before < share * variances.sum()
    return kept
