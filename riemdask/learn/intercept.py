"""Ridge regression within domains."""

import copy
from collections.abc import Mapping
from typing import Any, Self

import numpy as np

from riemdask.arrays import AnyArray, Array
from riemdask.engine.block import Block
from riemdask.learn.domains import Domain, domain_codes, known_means, means_by_domain
from riemdask.learn.ridge import Penalty, Ridge
from riemdask.stats.screening import measurements


class DomainIntercept(Ridge):
    """`Ridge` on targets less their domain's mean, which is added back to the predictions.

    The baseline of Mellot, Collas, Chevallier, Gramfort and Engemann (2024) for `GOPSA`.

    Parameters
    ----------
    domain
        The coordinate that names each item's domain; None for one domain.
    label_means
        The mean target of each new domain, by name.
    penalty, standardize
        As in `Ridge`.
    """

    def __init__(
        self,
        domain: Domain = "site",
        label_means: Mapping[Any, float] | None = None,
        penalty: Penalty = None,
        *,
        standardize: bool = True,
    ) -> None:
        super().__init__(penalty, standardize=standardize)
        self.domain = domain
        self.label_means = label_means

    def fit(self, X: AnyArray, y: Any, sample_weight: Any = None) -> Self:
        """Note the mean target of each domain, and fit the rest."""
        frame = self.frame(X)
        self.domains_, codes = domain_codes(frame, self.domain)
        targets = measurements(frame, y)
        self.means_ = means_by_domain(targets, codes)
        return super().fit(X, targets - self.means_[codes], sample_weight)

    def predict(self, X: AnyArray, label_means: Mapping[Any, float] | None = None) -> AnyArray:
        """The number for each item. `label_means` adds to those of the constructor."""
        frame = self._matched(X)
        names, codes = domain_codes(frame, self.domain)
        trained = dict(zip(self.domains_, self.means_, strict=True))
        means = known_means(names, trained, self.label_means, label_means)
        return frame.wrap(frame.collect(offset=means[codes]).map(copy.copy(self).estimate).result())


def penalty_within_domains(block: Block, targets: Array) -> float:
    """The penalty that suits unscaled vectors once each "group" is centred."""
    vectors, codes = block.values.copy(), block.columns["group"]
    for code in np.unique(codes):
        vectors[codes == code] -= vectors[codes == code].mean(axis=0)
    departures = targets - means_by_domain(targets, codes)[codes]
    return Ridge(standardize=False).fit(vectors, departures).penalty_
