"""Independent answers and measured figures, for tests and benchmarks."""

import numpy as np
from sklearn.linear_model import LassoLars

import riemdask as rd
from riemdask.connectivity import (
    GraphicalModel,
    Interactions,
    LassoBank,
    StabilitySelection,
    StructureToFunction,
    evaluate,
    prediction_scores,
    structural_support,
)


def regression(samples, features, targets, seed=0):
    """Standardised features, and targets that are three of them plus noise."""
    random = np.random.default_rng(seed)
    x = random.standard_normal((samples, features))
    x = (x - x.mean(axis=0)) / x.std(axis=0)
    signal = x[:, random.integers(features, size=(targets, 3))].sum(axis=2)
    return x, signal + random.standard_normal((samples, targets))


def random_graph(size, density, seed=0):
    upper = np.triu(np.random.default_rng(seed).random((size, size)) < density, 1)
    return upper | upper.T


def proportional_scaling(matrix, graph):
    """The constrained precision, by Speed and Kiiveri's algorithm."""
    precision = np.diag(1 / matrix.diagonal())
    for _ in range(2000):
        before = precision.copy()
        for edge in np.argwhere(np.triu(graph)):
            block = np.ix_(edge, edge)
            fitted = np.linalg.inv(precision)[block]
            precision[block] += np.linalg.inv(matrix[block]) - np.linalg.inv(fitted)
        if abs(precision - before).max() < 1e-11:
            return precision
    raise AssertionError("the oracle did not converge")


def violation(lasso, x, y):
    """How far a fitted LassoBank is from the optimality conditions, relative to its penalties."""
    scales = np.where(x.std(axis=0) > 1e-12, x.std(axis=0), np.inf)
    standardized = (x - x.mean(axis=0)) / scales
    slopes = (y - lasso.predict(x)).T @ standardized / len(x) / lasso.alpha_[:, None]
    signs = np.sign(lasso.coef_.toarray())
    return np.where(signs == 0, abs(slopes) - 1, abs(slopes - signs)).max()


def exactness_figures(seed):
    """The largest departures from oracles and laws, on a graph with fill."""
    cohort, graph = rd.simulate_connectomes(40, seed=seed), random_graph(20, 0.3, seed)
    observed = np.array([np.corrcoef(series) for series in cohort.series])
    precisions, on = (
        GraphicalModel(graph).fit(cohort.series).precision_,
        graph | np.eye(20, dtype=bool),
    )
    covariances, interactions = np.linalg.inv(precisions), Interactions(graph)
    scales, units = np.sqrt(np.einsum("nii->ni", covariances)), np.geomspace(1e-6, 1e6, 20)
    x, y = cohort.structure[:, np.triu(cohort.support)], interactions.coefficients(precisions)
    x = (x - x.mean(axis=0)) / x.std(axis=0)
    bank = LassoBank(0.1).fit(x, y)
    # LassoLars stops within an absolute 1.2e-7 of its penalty, so it gets larger units.
    problems = zip(1e4 * bank.alpha_, 1e4 * y.T, strict=True)
    lars = [LassoLars(alpha).fit(x, target).coef_ / 1e4 for alpha, target in problems]
    mix = np.random.default_rng(seed).standard_normal((20, 20)) + 8 * np.eye(20)
    changes = prediction_scores(mix @ covariances @ mix.T, mix @ observed @ mix.T) / (
        prediction_scores(covariances, observed)
    )
    departures = {
        "inverse on the graph": (covariances - observed)[:, on],
        "precision off the graph": precisions[:, ~on],
        "proportional scaling": precisions[0] - proportional_scaling(observed[0], graph),
        "reconstruction": interactions.correlations(y)
        - covariances / scales[:, None] / scales[..., None],
        "rescaled regions": interactions.coefficients(precisions * units * units[:, None]) - y,
        "LassoLars": bank.coef_.toarray() - lars,
        "optimality": violation(bank, x, y),
        "congruence": [changes["relative"] - 1, changes["riemann"] - 1],
    }
    return {name: np.abs(values).max() for name, values in departures.items()}


def acceptance_figures(seed):
    """On simulated cohorts, with the Bonferroni support."""
    model, figures = StructureToFunction("bonferroni"), {}
    cohort = rd.simulate_connectomes(40, seed=seed)
    validation = evaluate(model, cohort.structure, cohort.series)
    folds = validation.scores["fold"].values
    supports = [structural_support(cohort.structure[folds != n], "bonferroni") for n in range(5)]
    figures["folds with the true support and order"] = sum(
        (support == cohort.support).all() and (Interactions(support).order == range(20)).all()
        for support in supports
    )
    errors = validation.summary() / validation.summary().loc["mean model"]
    figures["model, riemann"] = errors["riemann"]["model"]
    figures |= errors["relative"].to_dict()
    null = rd.simulate_connectomes(40, effect=0, seed=seed)
    errors = evaluate(model, null.structure, null.series).summary()["relative"]
    figures["model, no effect"] = errors["model"] / errors["mean model"]
    for effect in 0.1, 0:
        cohort = rd.simulate_connectomes(60, effect=effect, seed=seed)
        selection = StabilitySelection(model, n_splits=100, per_fit=4).fit(
            cohort.structure, cohort.series
        )
        selected = selection.lasso_.selected_
        figures[f"false per target, effect {effect}"] = selected[~cohort.drivers].sum() / 54
        if effect:
            figures["true pairs kept"] = selected[cohort.drivers].mean()
    return figures


def use_tasks_of(rows, monkeypatch):
    """Have the estimators spread even little work over Dask."""
    for module in "graphical", "lasso", "randomized":
        monkeypatch.setattr(f"riemdask.connectivity.{module}.rows_per_task", lambda *_: rows)
