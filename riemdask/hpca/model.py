"""The estimator."""

from collections.abc import Callable, Sequence
from numbers import Integral
from typing import Any, Self

import numpy as np
import pandas as pd
import xarray as xr
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from riemdask.arrays import AnyArray, Array
from riemdask.engine.collection import Collection
from riemdask.errors import require
from riemdask.hpca.checks import Roster
from riemdask.hpca.fitting import Group, fit_groups
from riemdask.hpca.hypotheses import Comparison, Effect
from riemdask.hpca.icc import icc_interval
from riemdask.hpca.layout import Layout, groups_of, labelled, places_of
from riemdask.hpca.results import Results
from riemdask.hpca.scoring import Scorer

EVERYONE = "all"


class HybridPCA(TransformerMixin, BaseEstimator, auto_wrap_output_keys=None):  # type: ignore[call-arg]
    """Hybrid PCA of data (subject, [condition,] region, frequency[, segment]).

        Y_di(r, ω, s) = μ(ω, s) + η_d(r, ω, s) + Σ_klm ζ_di,klm v_dk(r) φ_dl(ω) ψ_dm(s) + ε

    for subject i of group d (Scheffler et al. 2020). v, φ and ψ are the eigencomponents of the
    marginal covariances, and the scores ζ are uncorrelated. With conditions, each has its own η,
    and a second sum describes how a subject varies between them (Campos et al. 2022). NaN marks a
    segment or a condition that a subject lacks.

    Parameters
    ----------
    variance_explained
        The share that the components of each axis must reach. By default 0.9, or 0.99 with
        conditions and no segments.
    max_components
        The most components on any axis.
    product_variance
        Keep only the largest products that reach this share of their level, and fit them again.
    n_basis, n_covariance_basis
        The splines per axis, for the means and for the covariances.
    tolerance, max_iter
        Stop when a step would lower −2 log L by less than `tolerance` per observation.

    Attributes
    ----------
    mean_, shifts_
        μ (frequency[, segment]) and η (group, [condition,] region, frequency[, segment]).
    components_, eigenvalues_, explained_variance_ratio_, covariances_
        By the name of the axis: (group, [level,] component, axis) and so on. The levels are
        "between" and "within" subjects. A group with fewer components than another has NaN.
    n_components_
        (group, [level,] axis).
    variances_, noise_variance_
        Of the scores, (group, [level,] region_component, ...), and of ε, (group,).
    scores_, within_scores_
        (subject, region_component, ...) and, with conditions, (subject, condition, ...).
    icc_
        With conditions, the share of the scores' variance that is between subjects, (group,).
    electrodes_
        Each region's, between commas, if the input has that coordinate.
    log_likelihood_, n_iter_, n_subjects_
        (group,).
    """

    mean_: xr.DataArray
    shifts_: xr.DataArray
    components_: dict[str, xr.DataArray]
    explained_variance_ratio_: dict[str, xr.DataArray]
    n_components_: xr.DataArray
    variances_: xr.DataArray
    noise_variance_: xr.DataArray
    n_subjects_: xr.DataArray
    scores_: xr.DataArray

    def __init__(
        self,
        variance_explained: float | None = None,
        *,
        max_components: int | None = None,
        product_variance: float | None = None,
        n_basis: int = 20,
        n_covariance_basis: int = 10,
        tolerance: float = 1e-10,
        max_iter: int = 200,
    ) -> None:
        self.variance_explained = variance_explained
        self.max_components = max_components
        self.product_variance = product_variance
        self.n_basis = n_basis
        self.n_covariance_basis = n_covariance_basis
        self.tolerance = tolerance
        self.max_iter = max_iter

    def fit(self, power: AnyArray, groups: Any = None) -> Self:
        """Fit in three passes over the subjects.

        `groups` has a label per subject, or names a coordinate. By default it is the coordinate
        "group"; without that, all subjects are one group. A plain array of 3, 4 or 5 axes is
        (subject, region, frequency), with segment, or with condition too.
        """
        self.check_settings()
        data = labelled(power)
        layout, source = Layout.of(data), groups if isinstance(groups, str) else "group"
        if groups is None:
            groups = source if source in data.coords else np.full(len(data), EVERYONE)
        labels = groups_of(data, groups)
        roster = Roster.of(data["subject"].values, labels)
        subjects = Collection.of(layout.values(data), 1, columns={"group": roster.codes})
        with subjects.kept() as kept:
            mean, fits = fit_groups(kept, roster, layout, self)
        for name in [name for name in vars(self) if name.endswith("_")]:
            delattr(self, name)
        # Plain containers, which a model file can hold.
        self._state: dict[str, Any] = {
            "layout": vars(layout),
            "named": [dim for dim in layout.coords if dim in data.coords],
            "grouped_by": source,
            "n_basis": self.n_basis,
            "groups": [vars(fit) for fit in fits],
        }
        for name, value in self._results.attributes(mean).items():
            setattr(self, name, value)
        if "electrodes" in data["region"].coords:
            self.electrodes_ = data["region"]["electrodes"].compute()
        roll = data["subject"].drop_vars(
            [k for k, c in data.coords.items() if c.chunks], errors="ignore"
        )
        roll = roll.assign_coords(group=("subject", labels))
        for level, name in enumerate(["scores_", "within_scores_"][: len(layout.levels)]):
            setattr(self, name, self._scorer(level).of_members(roll))
        return self

    def check_settings(self) -> None:
        """Raise if a parameter is out of range."""
        for name in "variance_explained", "product_variance":
            share = getattr(self, name)
            require(share is None or 0 < share <= 1, f"{name} must be a share, such as 0.9.")
        limits = {"n_basis": (4, 200), "n_covariance_basis": (4, 40), "max_iter": (1, 10**6)}
        if self.max_components is not None:
            limits["max_components"] = 1, 10**6
        for name, (low, high) in limits.items():
            value = getattr(self, name)
            require(
                isinstance(value, Integral) and low <= int(value) <= high,
                f"{name} must be a whole number from {low} to {high:,}, not {value}.",
            )
        require(self.tolerance > 0, "tolerance must be above 0.")

    def transform(self, power: AnyArray, groups: Any = None, *, level: str = "between") -> AnyArray:
        """The scores of subjects, each under its group's components; lazily if `power` is lazy.

        They are best linear unbiased predictions from the segments and conditions that it has.
        """
        levels = self._results.layout.levels
        require(level in levels, f"level must be {' or '.join(levels)}, not {level!r}.")
        return self._apply(self._scorer(levels.index(level)).of_subjects, power, groups)

    def fit_transform(self, power: AnyArray, groups: Any = None) -> AnyArray:
        """Fit, and give `scores_`."""
        scores = self.fit(power, groups).scores_.copy()
        return scores if isinstance(power, xr.DataArray) else scores.values

    def predict(self, power: AnyArray = None, groups: Any = None) -> AnyArray:
        """The fitted values μ + η + Σ ζ v φ ψ, also where data are missing.

        Without `power`, those of the subjects of the fit.
        """
        if power is not None:
            return self._apply(self._scorer(None).of_subjects, power, groups)
        return self._scorer(None).of_members(self.scores_["subject"])

    def score_samples(self, power: AnyArray, groups: Any = None) -> AnyArray:
        """Each subject's log-likelihood under its group's model; lazily if `power` is lazy."""
        return self._apply(self._scorer(None).log_likelihoods, power, groups)

    def score(self, power: AnyArray, groups: Any = None) -> float:
        """The mean of `score_samples`. On held-out subjects, it can choose the settings."""
        return float(np.nanmean(np.asarray(self.score_samples(power, groups))))

    def ranking(self) -> pd.DataFrame:
        """The products of each group and level by falling variance, with their shares of it."""
        check_is_fitted(self)
        keys = [dim for dim in ("group", "level") if dim in self.variances_.dims]
        table = self.variances_.to_dataframe("variance").reset_index().query("variance > 0")
        table = table.sort_values([*keys, "variance"], ascending=[*[True] * len(keys), False])
        table["share"] = table["variance"] / table.groupby(keys)["variance"].transform("sum")
        table["cumulative"] = table.groupby(keys)["share"].cumsum()
        return table.reset_index(drop=True)

    def test(
        self,
        effect: Effect = "group",
        *,
        groups: Sequence[Any] | None = None,
        regions: Sequence[Any] | None = None,
        method: str = "auto",
        n_resamples: int = 999,
        adjust: str = "bh",
        random_state: int = 0,
    ) -> xr.Dataset:
        """Test in each region that the shifts are equal. It needs no data, and runs on Dask.

        Parameters
        ----------
        effect
            "group": across groups, averaged over any conditions. "condition": across conditions,
            in each group. "interaction": the change between conditions, across groups.
        groups, regions
            Those to test; by default all.
        method
            "permutation" relabels subjects, or flips their contrasts of conditions, under a
            studentised statistic. "rotation" rotates those contrasts. "auto" permutes unless that
            could not reach 0.05. "bootstrap" is the published test, which is liberal in small
            groups.
        adjust
            Over the regions: "bh" (Benjamini–Hochberg) or "holm".

        Returns
        -------
        `distance` (the published statistic), `statistic`, `p` and `p_adjusted` on ([group,]
        region); the statistic's `replicates`, and the `smallest_p` that their number allows.
        Groups that are too small get NaN and a warning.
        """
        layout, fits = self._results.layout, self._results.groups
        effects = ["group", "condition", "interaction"] if layout.is_multilevel else ["group"]
        require(effect in effects, f"This model can test {' or '.join(effects)}, not {effect!r}.")
        fits = [fits[n] for n in places_of(groups, self._results.names, "group")]
        require(
            effect == "condition" or len(fits) > 1,
            f"The {effect} effect needs two groups, and there is only {fits[0].name}.",
        )
        places = places_of(regions, layout.coords["region"].tolist(), "region")
        settings = method, n_resamples, adjust, random_state
        return Comparison(effect, layout, self._state["n_basis"], places, *settings).run(fits)

    def icc(
        self, level: float = 0.95, *, n_resamples: int = 199, random_state: int = 0
    ) -> xr.Dataset:
        """`icc`, `low` and `high` (group,), from resampled subjects."""
        require(self._results.layout.is_multilevel, "The correlation needs conditions.")
        return icc_interval(self._results.groups, level, n_resamples, random_state)

    def _scorer(self, level: int | None) -> Scorer:
        return Scorer(self._results, self.mean_.values, level)

    def _apply(
        self, method: Callable[[xr.DataArray, Array], xr.DataArray], power: AnyArray, groups: Any
    ) -> AnyArray:
        data = self._results.layout.conform(labelled(power), self._state["named"])
        if groups is None:
            names, source = self._results.names, self._state["grouped_by"]
            alone = len(names) == 1 and (source not in data.coords or names == [EVERYONE])
            groups = np.full(len(data), names[0]) if alone else source
        result = method(data, groups_of(data, groups))
        return result if isinstance(power, xr.DataArray) else result.data

    @property
    def _results(self) -> Results:
        check_is_fitted(self)
        return Results(Layout(**self._state["layout"]), [Group(**g) for g in self._state["groups"]])

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_state")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.three_d_array = tags.input_tags.allow_nan = True
        return tags
