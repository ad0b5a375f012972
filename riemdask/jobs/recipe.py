"""Models by name, for the command line and for job files. Importing this loads no estimator."""

from dataclasses import dataclass, field
from typing import Any, ClassVar, Literal

import riemdask as rd
from riemdask.errors import InputError

_SEASONAL = ("default", "linear")
_ONLY_FOR = {
    "season": _SEASONAL,
    "align": (*_SEASONAL, "centroid"),
    "penalty": ("ncmsg",),
    "beta": ("ncmsg",),
    "rank": ("subspace",),
    "gamma": ("subspace",),
}


@dataclass(frozen=True, kw_only=True)
class Descriptors:
    """The settings of the models with textures."""

    TITLE: ClassVar[str] = "Model"

    penalty: Literal["kl", "l1", "l2", "bw", "af"] | None = field(
        default=None, doc="The penalty of ncmsg; by default, kl."
    )
    beta: float | None = field(default=None, doc="The weight of that penalty; by default, 0.01.")
    rank: int | None = field(
        default=None, doc="The dimension of subspace; by default, a quarter of the bands, up to 5."
    )
    gamma: float | None = field(
        default=None, doc="The share of the textures in its distance; by default, 0.1."
    )

    def check_for(self, name: str) -> None:
        """Raise if a setting is given that `name` would ignore."""
        for setting, takers in _ONLY_FOR.items():
            if getattr(self, setting, None) is not None and name not in takers:
                raise InputError(
                    f"{name!r} has no {setting}, which is for {' and '.join(takers)}. Leave it out."
                )

    def descriptor(self, name: str, n_bands: int) -> Any:
        """The step from items to points. Any other name is a method of `Covariance`."""
        match name:
            case "gaussian":
                return rd.Gaussian("oas")
            case "ncmsg":
                return rd.NCMSG(**_given(penalty=self.penalty, beta=self.beta))
            case "subspace":
                usual = min(max(n_bands // 4, 1), 5)
                return rd.HeteroscedasticPCA(usual if self.rank is None else self.rank)
        return rd.Covariance(name)

    def metric(self, otherwise: str = "auto") -> Any:
        return otherwise if self.gamma is None else rd.TexturedSubspaces(self.gamma)


@dataclass(frozen=True, kw_only=True)
class Recipe(Descriptors):
    """A classifier."""

    method: Literal["default", "linear", "centroid", "gaussian", "ncmsg", "subspace"] = field(
        default="default", doc="The model to train."
    )
    season: tuple[str, str] | None = field(
        default=None, doc="Its first and last day, each as MM-DD; by default, those of the dates."
    )
    window: int | None = field(default=None, doc="Use each pixel's neighbourhood of this odd side.")
    align: Literal["recenter", "rescale"] | None = field(
        default=None, doc="Align each mapped region with the training samples."
    )

    def __post_init__(self) -> None:
        self.check_for(self.method)

    def model(self, n_bands: int, matrices: bool = False) -> Any:
        """The pipeline, not yet fitted; with `matrices`, for polarimetric pixels."""
        from sklearn.pipeline import make_pipeline

        if self.method in _SEASONAL:
            points, *rest = rd.default_classifier(self.season).named_steps.values()
            if self.method == "linear":
                rest[-1] = rd.LinearDiscriminant()
        else:
            points = self.descriptor("oas" if self.method == "centroid" else self.method, n_bands)
            rest = [rd.NearestCentroid(self.metric())]
        if matrices:
            if self.season or self.method not in (*_SEASONAL, "centroid"):
                raise InputError(
                    "These pixels are matrices: use default, linear or centroid, and no season."
                )
            points = rd.Multilook()
        before = [] if self.window is None else [rd.Window(self.window)]
        return make_pipeline(
            *before, points, *([rd.Align(self.align)] if self.align else []), *rest
        )


def _given(**settings: Any) -> dict[str, Any]:
    return {name: value for name, value in settings.items() if value is not None}
