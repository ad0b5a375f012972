"""Test a model on subjects or sites that it has not seen."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from sklearn.base import clone, is_classifier
from sklearn.model_selection import GroupKFold
from sklearn.pipeline import Pipeline, make_pipeline

from riemdask.arrays import Array, as_list
from riemdask.engine.scratch import at_hand
from riemdask.errors import InputError, require, warn
from riemdask.features.rank import ReduceRank
from riemdask.features.spatial import LogDiagonal
from riemdask.features.tangent import TangentSpace
from riemdask.learn.align import Align
from riemdask.learn.validation import predict_splits
from riemdask.meeg.subjects import coordinate_name
from riemdask.status import Tally
from riemdask.storage.cells import are_blank

ALL = "(all)"
_MOST_ALONE, _FOLDS = 30, 10


@dataclass(frozen=True)
class Evaluation:
    """Held-out predictions of the model, of the same without `Align`, and of a dummy."""

    predictions: pd.DataFrame
    """A row per item: its `group`, the `truth`, and a column for each contender."""
    classifies: bool

    @property
    def contenders(self) -> list[str]:
        return list(self.predictions.columns[2:])

    @property
    def main_score(self) -> str:
        return "accuracy" if self.classifies else "mae"

    @property
    def scores(self) -> pd.DataFrame:
        """By group and contender; the group "(all)" pools the items.

        Classes get `correct`, `accuracy` and `balanced_accuracy`; numbers `mae` and `r2`.
        """
        long = self.predictions.melt(["group", "truth"], var_name="model", value_name="guess")
        long = pd.concat([long, long.assign(group=ALL)], ignore_index=True)
        keys = [long["group"], long["model"]]
        if self.classifies:
            hits = long["guess"] == long["truth"]
            recalls = hits.groupby([*keys, long["truth"]], sort=False).mean()
            table = hits.groupby(keys, sort=False).agg(items="size", correct="sum", accuracy="mean")
            return table.assign(balanced_accuracy=recalls.groupby(["group", "model"]).mean())
        errors, truth = long["guess"] - long["truth"], long["truth"].groupby(keys)
        variances = truth.var(ddof=0).where(truth.nunique() > 1)
        table = errors.abs().groupby(keys, sort=False).agg(items="size", mae="mean")
        return table.assign(r2=1 - (errors**2).groupby(keys).mean() / variances)


def coordinate(matrices: xr.DataArray, title: str) -> Array:
    """A coordinate of the items, in any spelling."""
    have = [str(name) for name, coord in matrices.coords.items() if coord.dims == ("item",)]
    name = title if title in have else coordinate_name(title)
    if name not in have:
        raise InputError(
            f"The items have no coordinate {title!r}; they have {', '.join(have)}. Choose one, or "
            "add it: with a table of subjects (--table), a pattern for the file names (--pattern), "
            "or trials() at events (--events), which give the 'label'."
        )
    return matrices[name].to_numpy()


def with_targets(matrices: xr.DataArray, target: Any) -> tuple[xr.DataArray, Array]:
    """The items whose target is known, and their targets."""
    values = coordinate(matrices, target) if isinstance(target, str) else np.asarray(target)
    require(values.shape == matrices.shape[:1], "Give one target per item.")
    missing = are_blank(values)
    require(not missing.all(), "No item has a value of the target. Fill in its column.")
    if not missing.any():
        return matrices, values
    warn(f"{missing.sum():,} of {len(values):,} items have no target, and are left out.")
    return matrices[~missing], values[~missing]


def evaluate(
    model: Pipeline,
    matrices: xr.DataArray,
    target: Any,
    leave_out: str | Sequence[str] = "subject",
    folds: int | None = None,
) -> Evaluation:
    """Predict each subject or site with a model that has seen none of its targets.

    The steps that need no targets run once, on all items: `ReduceRank`, `Align`, and the tangent
    vectors of aligned matrices, whose mean is I in every fold. The rest is fitted for each fold.

    Parameters
    ----------
    model
        A Pipeline, such as `classifier()` or `regressor()`.
    matrices
        (item, ...), with coordinates.
    target
        The name of a coordinate, or a value per item. Items without one are left out.
    leave_out
        The coordinate whose groups are never split, or several: ``("subject", "session")``.
    folds
        By default each group is tested alone, or in 10 folds if there are more than 30.
    """
    require(not hasattr(matrices, "picked"), "Pass FilterBank().transform(recordings).")
    require(isinstance(matrices, xr.DataArray), "Give the matrices coordinates with as_items.")
    matrices, truth = with_targets(matrices, target)
    steps = [step for _, step in model.steps] if isinstance(model, Pipeline) else [model]
    require(hasattr(steps[-1], "predict"), "End the model with a classifier or a regressor.")
    groups = _groups(matrices, as_list(leave_out))
    count = len(np.unique(groups))
    require(folds in (None, *range(2, count + 1)), f"Ask for 2 to {count} folds.")
    if isinstance(steps[0], ReduceRank):
        matrices = clone(steps.pop(0)).fit_transform(matrices)
    matrices = at_hand(matrices)
    if "status" in matrices.coords and (status := matrices["status"].to_numpy()).any():
        status = status.reshape(len(status), -1).max(axis=1)
        Tally.of(status).warn("are left out")
        matrices, truth, groups = (part[status == 0] for part in (matrices, truth, groups))
    folds = min(folds or (count if count <= _MOST_ALONE else _FOLDS), len(np.unique(groups)))
    splits = list(GroupKFold(folds).split(groups, groups=groups))
    plain = [step for step in steps if not isinstance(step, Align)]
    contenders = {"model": steps} if plain == steps else {"aligned": steps, "not aligned": plain}
    columns = {
        name: _held_out(own, matrices, truth, splits, name) for name, own in contenders.items()
    }
    classifies = is_classifier(steps[-1])
    truth = truth if classifies else truth.astype(float)
    # Among balanced classes, the most frequent one of a fold's training items is never the tested.
    columns["dummy"] = dummy = np.full_like(truth, pd.Series(truth).mode()[0])
    for train, test in () if classifies else splits:
        dummy[test] = truth[train].mean()
    return Evaluation(pd.DataFrame({"group": groups, "truth": truth, **columns}), classifies)


def _groups(matrices: xr.DataArray, titles: Sequence[str]) -> Array:
    """Each item's group, such as "sub-01/2" for a subject and a session."""
    require(len(titles) > 0, "Name a coordinate to leave out, such as subject.")
    columns = [coordinate(matrices, title) for title in titles]
    for title, values in zip(titles, columns, strict=True):
        require(
            not are_blank(values).any(), f"Some items have no {title}. Fill it in, or drop them."
        )
    groups = np.array(["/".join(map(str, names)) for names in zip(*columns, strict=True)])
    require(
        len(set(groups)) > 1,
        f"All items have one {' and '.join(titles)}. Leave out something else.",
    )
    return groups


def _held_out(
    steps: Sequence[Any], items: Any, truth: Array, splits: Sequence[Any], name: str
) -> Array:
    first, *rest = steps
    if isinstance(first, Align):
        first.check_targets(items, truth)
        items = at_hand(clone(first).fit_transform(items))
        centred = first.method != "zscore" and type(rest[0]) is TangentSpace
        if centred and {first.metric, rest[0].metric} <= {"auto", "riemann"}:
            items = at_hand(clone(rest.pop(0)).fit_transform(items))
    elif type(first) is LogDiagonal:
        items = at_hand(clone(first).fit_transform(items))
    else:
        rest = list(steps)
    return predict_splits(make_pipeline(*rest), items, truth, splits, name)
