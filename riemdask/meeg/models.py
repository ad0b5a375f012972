"""Ready-made pipelines from filter banks to predictions."""

from collections.abc import Mapping
from typing import Any, Literal

from sklearn.pipeline import Pipeline, make_pipeline

from riemdask.errors import require
from riemdask.features.rank import ReduceRank
from riemdask.features.spatial import CSP, LogDiagonal, SPoC
from riemdask.features.tangent import TangentSpace
from riemdask.learn.align import Align
from riemdask.learn.centroid import NearestCentroid
from riemdask.learn.domains import Domain
from riemdask.learn.gopsa import GOPSA
from riemdask.learn.intercept import DomainIntercept
from riemdask.learn.logistic import Logistic
from riemdask.learn.ridge import Ridge

type Rank = int | dict[str, int] | None


def classifier(
    method: Literal["tangent", "wasserstein", "logdiag", "csp", "centroid"] = "tangent",
    *,
    domain: Domain = "subject",
    align: str = "recenter",
    rank: Rank = None,
) -> Pipeline:
    """`ReduceRank`, `Align`, features and `Logistic`, for the matrices of a `FilterBank`.

    Parameters
    ----------
    method
        The features: tangent vectors under the affine-invariant or the Wasserstein metric,
        `LogDiagonal`, or `CSP`. Or ``"centroid"`` for `NearestCentroid`.
    domain
        What to align: ``"subject"``, ``("subject", "session")``, ``"site"``, or None for nothing.
        The classes must vary within a domain.
    align, rank
        `Align`'s method, and `ReduceRank`'s rank.
    """
    heads = {"csp": [CSP(), Logistic()], "centroid": [NearestCentroid()]}
    return _pipeline(method, heads, Logistic(), domain, align, rank)


def regressor(
    method: Literal["tangent", "wasserstein", "logdiag", "spoc", "gopsa", "intercept"] = "tangent",
    *,
    domain: Domain = None,
    align: str = "recenter",
    rank: Rank = None,
    label_means: Mapping[Any, float] | None = None,
) -> Pipeline:
    """`ReduceRank`, `Align`, features and `Ridge`, for the matrices of a `FilterBank`.

    Parameters
    ----------
    method
        The features, as in `classifier`, or `SPoC`. ``"gopsa"`` and ``"intercept"`` take the place
        of `Align`, with `GOPSA` and `DomainIntercept`; their domain is the site by default.
    domain, align, rank
        As in `classifier`. Aligning also removes any difference in the domains' mean targets.
    label_means
        For ``"gopsa"`` and ``"intercept"``: the mean target of each new domain.
    """
    heads = {
        "spoc": [SPoC(), Ridge()],
        "gopsa": [GOPSA(domain or "site", label_means)],
        "intercept": [TangentSpace(), DomainIntercept(domain or "site", label_means)],
    }
    adapts = method in ("gopsa", "intercept")
    return _pipeline(method, heads, Ridge(), None if adapts else domain, align, rank)


def _pipeline(
    method: str, heads: Mapping[str, Any], last: Any, domain: Domain, align: str, rank: Rank
) -> Pipeline:
    steps = {
        "tangent": [TangentSpace(), last],
        "wasserstein": [TangentSpace("wasserstein"), last],
        "logdiag": [LogDiagonal(), last],
        **heads,
    }
    require(method in steps, f"Unknown method {method!r}. Choose among {', '.join(steps)}.")
    aligning = [Align(align, domain)] if domain else []
    return make_pipeline(ReduceRank(rank), *aligning, *steps[method])
