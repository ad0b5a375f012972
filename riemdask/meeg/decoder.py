"""A model that remembers how its matrices were made, and so takes new recordings as they are."""

import json
from dataclasses import replace
from typing import Any, Self

import xarray as xr
from sklearn.base import BaseEstimator, clone
from sklearn.utils import Tags, get_tags
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from riemdask.arrays import Array
from riemdask.engine.scratch import at_hand
from riemdask.errors import require, warn
from riemdask.meeg.evaluation import with_targets
from riemdask.meeg.filterbank import FilterBank
from riemdask.meeg.recordings import Recordings
from riemdask.meeg.spectra import CrossSpectra

_ESTIMATORS = {kind.__name__: kind for kind in (FilterBank, CrossSpectra)}


class Decoder(BaseEstimator):
    """Wraps a `model` of matrices that predicts the coordinate `target`.

    Attributes
    ----------
    model_
        The fitted copy.
    channels_, recipe_
        The training channels; the reference, the windows or trials, and the bands.
    """

    def __init__(self, model: Any, target: str) -> None:
        self.model = model
        self.target = target

    def fit(self, X: xr.DataArray, y: Any = None) -> Self:
        """Fit on a cohort, or on what `FilterBank` or `CrossSpectra` made of recordings."""
        require(
            "recipe" in getattr(X, "attrs", {}),
            "Pass the matrices as FilterBank or open_cohort gives them, with their attributes. For "
            "Epochs, that is FilterBank().transform(open_recordings({'name': epochs}).trials()).",
        )
        self.model_ = clone(self.model).fit(*with_targets(X, self.target if y is None else y))
        self.channels_ = X["channel"].to_numpy().tolist()
        self.recipe_ = json.loads(json.dumps(X.attrs["recipe"]))
        return self

    def matrices(self, X: Recordings | xr.DataArray) -> xr.DataArray:
        """Recordings as the training ones were cut and filtered. Matrices are checked, and pass."""
        check_is_fitted(self)
        require(
            isinstance(X, Recordings | xr.DataArray),
            "Pass what open_recordings, FilterBank or open_cohort gives, with its coordinates. For "
            "MNE's objects, that is open_recordings({'name': epochs}).",
        )
        recipe = self.recipe_
        (name,) = recipe.keys() & _ESTIMATORS
        if not isinstance(X, Recordings):
            theirs = json.loads(json.dumps(X.attrs.get("recipe", recipe)))
            for key in name, "reference":
                require(
                    theirs.get(key) == recipe[key],
                    f"The model was trained with the {key} {recipe[key]}, and these matrices have "
                    f"{theirs.get(key)}. Pass the recordings themselves.",
                )
            return self._sited(X)
        picked = [replace(one, averaged=bool(recipe["reference"])) for one in X.picked]
        X = replace(X, picked=picked).with_channels(self.channels_)
        for cut in recipe.keys() & {"windows", "trials"}:
            X = X if X.is_cut else getattr(X, cut)(**recipe[cut])
        matrices: xr.DataArray = _ESTIMATORS[name](**recipe[name]).transform(X)
        return self._sited(matrices.assign_attrs(recipe=recipe))

    def _sited(self, matrices: xr.DataArray) -> xr.DataArray:
        """A single folder names no site, which a model of several sites needs."""
        domains = [v for k, v in self.model_.get_params().items() if k.endswith("domain")]
        if "site" in matrices.coords or "site" not in domains:
            return matrices
        warn(
            "The recordings state no site, so they are taken as one, named 'new'. If that is "
            "wrong, give their sites in a table or a pattern."
        )
        return matrices.assign_coords(site=("item", ["new"] * matrices.sizes["item"]))

    def predict(self, X: Recordings | xr.DataArray) -> xr.DataArray:
        """The prediction for each item, with its coordinates; lazily for lazy matrices."""
        matrices = self._for_passes(X)
        predictions: xr.DataArray = self.model_.predict(matrices)
        return predictions

    @available_if(lambda self: hasattr(self.model, "predict_proba"))
    def predict_proba(self, X: Recordings | xr.DataArray) -> xr.DataArray:
        """The probability of each class, (item, class)."""
        matrices = self._for_passes(X)
        probabilities: xr.DataArray = self.model_.predict_proba(matrices)
        return probabilities

    def score(self, X: Recordings | xr.DataArray, y: Any = None) -> float:
        """The model's own score, accuracy or R², on the items whose target is known."""
        known = with_targets(self._for_passes(X), self.target if y is None else y)
        return float(self.model_.score(*known))

    def _for_passes(self, X: Recordings | xr.DataArray) -> xr.DataArray:
        """Aligning takes several passes, which must not each filter the recordings again."""
        matrices = self.matrices(X)
        return at_hand(matrices) if isinstance(X, Recordings) else matrices

    @property
    def classes_(self) -> Array:
        classes: Array = self.model_.classes_
        return classes

    def __sklearn_tags__(self) -> Tags:
        tags = get_tags(self.model)
        tags.target_tags.required = False
        return tags
