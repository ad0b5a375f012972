"""How far a hybrid PCA is from the simulated truth. The tests share these measures."""

import numpy as np

from riemdask.hpca.splines import trapezoid_weights


def squared_error(found, truth):
    """‖found − truth‖² / ‖truth‖²."""
    return float(np.sum(np.square(np.subtract(found, truth))) / np.sum(np.square(truth)))


def subspace_error(found, truth, grid=None):
    """The share of the rows of `truth` that lies outside the span of as many rows of `found`."""
    roots = 1 if grid is None else np.sqrt(trapezoid_weights(np.asarray(grid)))
    found = np.asarray(found)[: len(truth)]
    found = found[np.isfinite(found).all(axis=1)]
    first, second = (np.linalg.qr((np.asarray(rows) * roots).T)[0] for rows in (found, truth))
    return 1 - np.sum((first.T @ second) ** 2) / len(truth)


def errors(model, truth):
    """For each group, a dictionary of the errors of a fit to `simulate_hpca`'s data."""
    fitted, rows = model.predict(), []
    for group in model.shifts_.group.values:
        own = truth.isel(subject=truth.group.values == group)
        # Nothing can tell how a subject departs in a condition that it lacks.
        present = own.power.notnull().any(model.shifts_.dims[-model.mean_.ndim - 1 :])
        expected = (own.signal - own["mean"] - own.shifts).where(present)
        missed = (fitted.sel(subject=own.subject) - own.signal).where(present)
        row = {
            "mean": squared_error(model.mean_.values, truth["mean"].values),
            "shifts": squared_error(model.shifts_.sel(group=group).values, own.shifts[0].values),
            "noise": abs(float(model.noise_variance_.sel(group=group) / truth.noise_variance) - 1),
            "signal": float((missed**2).sum() / (expected**2).sum()),
        }
        counts, true_count = model.n_components_.sel(group=group), truth.sizes["component"]
        row["miscounted"] = float((counts != true_count).any())
        if "level" in truth.dims:
            row["icc"] = abs(float(model.icc_.sel(group=group)) - 2 / 3)
        elif not row["miscounted"]:
            found = model.variances_.sel(group=group).values
            leading = found[(slice(true_count),) * found.ndim]
            row["variances"] = squared_error(leading, truth.variances.values)
        for axis, components in model.components_.items():
            grid = None if axis == "region" else truth[axis].values
            for level in truth.level.values if "level" in truth.dims else [None]:
                at = {"level": level} if level else {}
                found = components.sel(group=group, **at).values
                true = truth[f"{axis}_components"].sel(at).values
                name = f"{level} {axis}" if level else axis
                row[f"subspace {name}"] = subspace_error(found, true, grid)
                row[f"first {name}"] = min(squared_error(s * found[0], true[0]) for s in (1, -1))
        rows.append(row)
    return rows
