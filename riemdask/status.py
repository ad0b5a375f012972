"""Why an item has no answer, and how many have none."""

from dataclasses import dataclass
from enum import IntEnum
from typing import Self

import numpy as np

from riemdask.arrays import Array
from riemdask.errors import BadItemsWarning, InputError, warn


class Status(IntEnum):
    """Why an item or a pixel has no answer: the codes of the coordinate or the layer `status`."""

    OK = 0
    NO_DATA = 1
    TOO_FEW_SAMPLES = 2
    SEASON_GAP = 3
    CONSTANT = 4
    INVALID_POINT = 5
    WRONG_SCALE = 6
    NOT_CONVERGED = 7
    NO_DOMAIN = 8


_CAUSES = {
    Status.NO_DATA: "no data (missing or masked values)",
    Status.TOO_FEW_SAMPLES: "too few valid samples or dates",
    Status.SEASON_GAP: "no valid date in much of the trained season",
    Status.CONSTANT: "a constant signal",
    Status.INVALID_POINT: "a value outside the space",
    Status.WRONG_SCALE: (
        "values on another scale than the training data (reflectances against counts?): "
        "rescale them, or train on data in the same unit"
    ),
    Status.NOT_CONVERGED: "an estimate that did not converge",
    Status.NO_DOMAIN: "no domain to be aligned with",
}


@dataclass(frozen=True)
class Tally:
    """The number of items with each status. Tallies add up."""

    counts: Array
    note: str = ""
    """The details of one failure, with its remedy."""

    @classmethod
    def of(cls, status: Array, note: str = "") -> Self:
        return cls(np.bincount(status.ravel(), minlength=len(Status)), note)

    def __add__(self, other: Self) -> Self:
        return type(self)(self.counts + other.counts, self.note or other.note)

    @property
    def total(self) -> int:
        return int(self.counts.sum())

    @property
    def bad(self) -> int:
        return int(self.counts[1:].sum())

    @property
    def good(self) -> int:
        return int(self.counts[Status.OK])

    @property
    def is_hopeless(self) -> bool:
        """Whether no item is good, or more are in another unit than the training data."""
        return not self.good or bool(self.counts[Status.WRONG_SCALE] > self.good)

    def causes(self) -> str:
        """For example "3 with a constant signal; 1 with too few valid samples or dates"."""
        found = [f"{self.counts[s]:,} with {text}" for s, text in _CAUSES.items() if self.counts[s]]
        return "; ".join(found) + (f" ({self.note})" if self.note else "")

    def warn(self, consequence: str) -> None:
        """Tell the caller of the bad items, if there are any."""
        if self.bad:
            message = f"{self.bad:,} of {self.total:,} items {consequence}: {self.causes()}."
            warn(message, BadItemsWarning)

    def leave_out_bad(self) -> None:
        """For a fit: raise if no item is good, and tell of those that are not."""
        self.require_some()
        self.warn("are left out")

    def require_some(self) -> None:
        """Raise if no item is good."""
        if not self.total:
            raise InputError("There are no items. Pass at least one.")
        if self.bad == self.total:
            raise InputError(f"None of the {self.total:,} items can be used: {self.causes()}.")
