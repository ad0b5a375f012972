"""Which structural connections predict which functional coefficients, reliably."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from riemdask.arrays import Array
from riemdask.connectivity.interaction import Interactions
from riemdask.connectivity.lasso import Design
from riemdask.connectivity.model import StructureToFunction
from riemdask.connectivity.randomized import FEWEST_SAMPLES, RandomizedLasso


class StabilitySelection(BaseEstimator):
    """A `RandomizedLasso` of the coefficients of a `StructureToFunction` on its features.

    Parameters
    ----------
    model
        Says how to read the data and to choose the support. It need not be fitted.
    **others
        As in `RandomizedLasso`.

    Attributes
    ----------
    lasso_
        The fitted `RandomizedLasso`.
    probabilities_, bound_, total_bound_
        Its selection probabilities (coefficient, connection), and its bounds on false selections.
    regions_
        The names of the regions that were used, or else their places in the input.
    coefficients_, connections_
        (coefficient, 2) and (connection, 2): the two regions of each, as places in `regions_`.
    """

    def __init__(
        self,
        model: StructureToFunction | None = None,
        *,
        n_splits: int = 500,
        per_fit: int | None = None,
        cutoff: float = 0.75,
        false_per_target: float = 1.0,
        weakness: float = 0.5,
        halves: bool = True,
        random_state: Any = 0,
    ) -> None:
        self.model = model
        self.n_splits = n_splits
        self.per_fit = per_fit
        self.cutoff = cutoff
        self.false_per_target = false_per_target
        self.weakness = weakness
        self.halves = halves
        self.random_state = random_state

    def fit(self, structure: Any, series: Any, *, regions: Sequence[str] | None = None) -> Self:
        """Takes the input of `StructureToFunction.fit`."""
        settings = self.get_params(deep=False)
        model = settings.pop("model") or StructureToFunction()
        lasso = RandomizedLasso(**settings)
        lasso.check_settings()
        study = model.study(structure, series, regions, FEWEST_SAMPLES, "Stability selection")
        everyone = np.arange(len(study.weights))
        support = model.support_of(study, everyone)
        connections = model.connections_of(support)
        features, labels = study.weights[:, *connections.T], study.regions.labels
        targets = model.targets(study, everyone, support)
        del study  # The counts need the room.
        self.lasso_ = lasso.fit(features, targets)
        self.regions_, self.connections_ = labels, connections
        self.coefficients_, self.n_subjects_ = Interactions(support).pairs, len(features)
        self.unit_features_, self.unit_targets_ = (
            Design.of(data.T).features for data in (features, targets)
        )
        return self

    @property
    def probabilities_(self) -> Array:
        check_is_fitted(self)
        return self.lasso_.probabilities_

    @property
    def bound_(self) -> float:
        return self.lasso_.bound_

    @property
    def total_bound_(self) -> float:
        return self.lasso_.total_bound_

    def table(self, cutoff: float | None = None) -> pd.DataFrame:
        """The pairs that reach the cutoff, or another one for which the bound does not hold.

        A row has the regions of the functional coefficient and of the structural connection, the
        `probability`, and the `correlation` across subjects of the weight with minus the
        coefficient: positive where a stronger connection goes with a stronger coupling.
        """
        check_is_fitted(self)
        lasso = self.lasso_
        target, feature = lasso.pairs(cutoff)
        functional = self.regions_[self.coefficients_[target]]
        structural = self.regions_[self.connections_[feature]]
        products = self.unit_targets_[target] * self.unit_features_[feature]
        columns = {
            "functional_1": functional[:, 0],
            "functional_2": functional[:, 1],
            "structural_1": structural[:, 0],
            "structural_2": structural[:, 1],
            "probability": lasso.counts_[target, feature] / lasso.n_fits_,
            "correlation": -products.sum(axis=1),
        }
        table = pd.DataFrame(columns)
        return table.sort_values("probability", ascending=False, kind="stable", ignore_index=True)
