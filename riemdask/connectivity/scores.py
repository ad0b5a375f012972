"""How far predicted matrices are from observed ones."""

import numpy as np
import xarray as xr

from riemdask.arrays import AnyArray, Array
from riemdask.connectivity.lasso import centred
from riemdask.errors import require
from riemdask.geometry.riemann import AffineInvariant
from riemdask.kernels import triangular


def prediction_scores(predicted: AnyArray, observed: AnyArray) -> xr.Dataset:
    """Score predictions P against positive definite observations D, pair by pair.

    Both are (subject, region, region) in the same order; P may be one matrix for all. With ℓ the
    eigenvalues of D⁻¹P, the two errors do not change when P and D become MPMᵀ and MDMᵀ.

    Returns
    -------
    relative
        √∑(ℓ − 1)². It favours predictions that are too small.
    riemann
        √∑log²ℓ, the affine-invariant distance; infinite unless P is positive definite.
    correlation
        Pearson's, between the entries above the diagonals; NaN if those of either are constant.
    """
    predicted, observed = np.asarray(predicted, float), np.asarray(observed, float)
    observed = observed[None] if observed.ndim == 2 else observed
    require(
        observed.ndim == 3
        and observed.shape[1] == observed.shape[2]
        and predicted.shape in (observed.shape, observed.shape[1:]),
        f"Cannot pair predictions of shape {predicted.shape} with observations {observed.shape}. "
        "Pass matrices (subject, region, region).",
    )
    predicted = np.broadcast_to(predicted, observed.shape)
    whiteners = triangular.inverse_factors(observed)
    valid = np.isfinite(whiteners).all(axis=(1, 2))
    require(
        valid.all(),
        f"The observed matrix {valid.argmin()} (counting from 0) is not positive definite. "
        "Pass it through correlations() first.",
    )
    relative = np.linalg.norm(whiteners @ (predicted - observed) @ whiteners.mT, axis=(1, 2))
    riemann, inside = np.full(len(observed), np.inf), triangular.are_positive_definite(predicted)
    riemann[inside] = (
        AffineInvariant().paired_divergence(predicted[inside], observed[inside]) ** 0.5
    )
    scores = {
        "relative": relative,
        "riemann": riemann,
        "correlation": (_unit_entries(predicted) * _unit_entries(observed)).sum(axis=1),
    }
    return xr.Dataset({name: ("subject", values) for name, values in scores.items()})


def _unit_entries(matrices: Array) -> Array:
    entries = centred(matrices[:, *np.triu_indices(matrices.shape[1], 1)])[0]
    norms = np.linalg.norm(entries, axis=1, keepdims=True)
    units: Array = entries / np.where(norms > 0, norms, np.nan)
    return units
