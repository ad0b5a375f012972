"""Cross-validation over subjects, beside the baselines that a model has to beat."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from sklearn.base import clone
from sklearn.model_selection import GroupKFold, KFold, check_cv

from riemdask.arrays import Array
from riemdask.connectivity.lasso import FEWEST_SAMPLES, LassoBank
from riemdask.connectivity.model import StructureToFunction, Study
from riemdask.connectivity.scores import prediction_scores
from riemdask.connectivity.subjects import labelled
from riemdask.engine.execution import progress
from riemdask.errors import require
from riemdask.stats.mean import mean
from riemdask.storage.cells import are_blank

MODEL, TRAINING_MEAN, MEAN_MODEL = "model", "training mean", "mean model"

type Fold = tuple[Array, Array]


@dataclass(frozen=True, repr=False)
class Evaluation:
    """What `evaluate` found. Each subject was predicted without its own data."""

    scores: xr.Dataset
    """Those of `prediction_scores`, (predictor, subject), with the coordinate `fold`."""
    observed: xr.DataArray
    """(subject, region, region2)."""
    predicted: xr.DataArray
    training_mean: xr.DataArray
    folds: pd.DataFrame
    """Per fold: `connections`, `coefficients`, the median `ratio` and `nonzero` weights."""

    def summary(self) -> pd.DataFrame:
        """Each predictor's mean scores, and the share of its matrices that are indefinite."""
        scores = self.scores.assign(not_positive_definite=np.isinf(self.scores["riemann"]))
        return scores.mean("subject", skipna=False).to_dataframe()

    def __repr__(self) -> str:
        return str(self.summary().to_string(float_format="{:.3f}".format))


def evaluate(
    model: StructureToFunction,
    structure: Any,
    series: Any,
    *,
    folds: Any = 5,
    groups: Any = None,
    regions: Sequence[str] | None = None,
    random_state: int | None = 0,
) -> Evaluation:
    """Score a model on held-out subjects. Each fold learns its own support, order and penalty.

    The baselines learn from the same subjects:

    - ``training mean`` and ``Riemannian mean`` of their correlation matrices;
    - ``mean model``: the matrix of their mean coefficients, which is the model without structure;
    - ``permuted structure``: the model, trained with each subject's structure given to another;
    - ``entry-wise Lasso``: one for each correlation, whose matrix need not be positive definite;
    - ``identity``.

    Parameters
    ----------
    structure, series, regions
        As in `StructureToFunction.fit`.
    folds
        The number of shuffled folds; from the number of subjects on, one is left out at a time.
        Or a splitter of scikit-learn that tests each subject once.
    groups
        A label per subject, in the order of `structure`. Those who share one, such as twins or
        one person's sessions, stay in one fold.
    """
    study = model.study(structure, series, regions, FEWEST_SAMPLES + 1, "Cross-validation")
    seed = np.random.default_rng().integers(2**31) if random_state is None else random_state
    return evaluate_study(model, study, folds, groups, int(seed))


def evaluate_study(
    model: StructureToFunction, study: Study, cv: Any, groups: Any, seed: int
) -> Evaluation:
    """`evaluate`, on checked data."""
    count = len(study.weights)
    folds = _folds(count, cv, groups, seed)
    predicted, means = np.empty_like(study.matrices), np.empty_like(study.matrices)
    scores, facts = [], {}
    with progress(len(folds), "cross-validating") as bar:
        for number, support, targets in _with_targets(model, study, folds):
            train, test = folds[number]
            fitted = clone(model).fit_targets(study, train, support, targets)
            random, found = np.random.default_rng([seed, number]), {}
            for predictor, matrices in _predictions(fitted, study, folds[number], targets, random):
                found[predictor] = prediction_scores(matrices, study.matrices[test])
                if predictor == MODEL:
                    predicted[test], means[test] = matrices, fitted.mean_
            coords = {"subject": test, "fold": ("subject", np.full(len(test), number))}
            predictors = xr.Variable("predictor", list(found))
            scores.append(xr.concat(found.values(), predictors).assign_coords(coords))
            facts[number] = {
                "connections": support.sum() // 2,
                "coefficients": targets.shape[1],
                "ratio": np.median(fitted.lasso_.ratio_),
                "nonzero": fitted.lasso_.weights_.size,
            }
            bar.update()
    named = partial(labelled, subjects=study.subjects, regions=study.regions)
    every = xr.concat(scores, "subject").sortby("subject")
    return Evaluation(
        every.assign_coords(subject=study.subjects or np.arange(count)),
        named(study.matrices),
        named(predicted),
        named(means),
        pd.DataFrame.from_dict(facts, "index").sort_index().rename_axis("fold"),
    )


def _folds(count: int, cv: Any, groups: Any, seed: int) -> list[Fold]:
    require(
        groups is None or (np.shape(groups) == (count,) and not are_blank(groups).any()),
        f"Give one group for each of {count} subjects.",
    )
    if isinstance(cv, Integral):
        n_folds = min(int(cv), count if groups is None else len(np.unique(groups)))
        require(n_folds >= 2, "Cross-validation needs at least 2 folds, and as many groups.")
        cv = (KFold if groups is None else GroupKFold)(n_folds, shuffle=True, random_state=seed)
    everyone = np.arange(count)
    folds = [(everyone[a], everyone[b]) for a, b in check_cv(cv).split(everyone, groups=groups)]
    require(
        sorted(n for _, test in folds for n in test) == list(everyone)
        and not any(np.isin(*fold).any() for fold in folds),
        "The folds must test each subject once, without training on it. Use KFold or its like.",
    )
    fewest = min(len(train) for train, _ in folds)
    require(
        fewest >= FEWEST_SAMPLES,
        f"A fold trains on {fewest} subjects, but needs {FEWEST_SAMPLES}. Use more folds.",
    )
    return folds


def _with_targets(
    model: StructureToFunction, study: Study, folds: list[Fold]
) -> Iterator[tuple[int, Array, Array]]:
    """Each fold's number, support and targets. Folds of one support share its graphical models."""
    alike: dict[bytes, tuple[Array, list[int]]] = {}
    for number, (train, _) in enumerate(folds):
        support = model.support_of(study, train)
        alike.setdefault(support.tobytes(), (support, []))[1].append(number)
    for support, numbers in alike.values():
        members = np.unique(np.concatenate([folds[number][0] for number in numbers]))
        targets = model.targets(study, members, support)
        for number in numbers:
            yield number, support, targets[np.searchsorted(members, folds[number][0])]


def _predictions(
    fitted: StructureToFunction, study: Study, fold: Fold, targets: Array, random: Any
) -> Iterator[tuple[str, Array]]:
    (train, test), size = fold, len(fitted.support_)
    subjects, features = study.labels(test), study.weights[:, *fitted.connections_.T]
    yield MODEL, fitted.predict_weights(study.weights[test], subjects)
    yield TRAINING_MEAN, fitted.mean_
    yield "Riemannian mean", mean(study.matrices[train], "riemann")
    yield MEAN_MODEL, fitted.reconstruct(targets.mean(axis=0)[None], ["the mean model"])[0]

    cycle = random.permutation(len(train))  # So nobody keeps their own structure.
    lasso = LassoBank(fitted.ratio).fit(features[train[cycle]], targets[np.roll(cycle, 1)])
    permuted = [f"{subject} with permuted structure" for subject in subjects]
    yield "permuted structure", fitted.reconstruct(lasso.predict(features[test]), permuted)

    rows, columns = np.triu_indices(size, 1)
    lasso = LassoBank(fitted.ratio).fit(features[train], study.matrices[:, rows, columns][train])
    matrices = np.ones((len(test), size, size))
    matrices[:, rows, columns] = matrices[:, columns, rows] = lasso.predict(features[test])
    yield "entry-wise Lasso", matrices
    yield "identity", np.eye(size)
