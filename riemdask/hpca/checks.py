"""Name what is wrong with the subjects, their groups or their missing data."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from riemdask.arrays import Array
from riemdask.errors import BadItemsWarning, InputError, listed, require, warn
from riemdask.hpca.layout import Layout

LARGEST_GAP = 0.25
"""The share of the segments over which a group's mean may be filled in by its spline alone."""


@dataclass(frozen=True)
class Roster:
    """The subjects' names, the groups' names, and each subject's group by number."""

    subjects: Array
    names: Array
    codes: Array

    @classmethod
    def of(cls, subjects: Array, groups: Array) -> Self:
        require(len(subjects) > 0, "There are no subjects. Pass at least two.")
        roster = cls(subjects, *np.unique(groups, return_inverse=True))
        roster.require_pairs([np.ones(size, bool) for size in np.bincount(roster.codes)], "")
        return roster

    def require_pairs(self, counted: list[Array], having: str) -> None:
        """Raise unless two subjects of each group count."""
        for code, counts in enumerate(counted):
            if counts.sum() < 2:
                who = self.subjects[self.codes == code][counts]
                raise InputError(
                    f"Group {self.names[code]} has "
                    + (f"one subject{having} ({who[0]})" if len(who) else f"no subject{having}")
                    + ", and its covariances need at least two. Leave it out, or merge it with "
                    "another group."
                )


def refuse_torn(faults: list[tuple[Any, ...]], roster: Roster, layout: Layout) -> None:
    """Raise if a segment is missing in part."""
    if not faults:
        return
    subject, condition, segment, bad = min(faults, key=lambda fault: fault[0])
    regions = layout.coords["region"][bad.any(axis=1)]
    unit = layout.functional[1:] or ["condition" if layout.is_multilevel else "subject"]
    raise InputError(
        f"Subject {roster.subjects[subject]}{layout.place(condition, segment)} has "
        f"{bad.sum():,} of {bad.size:,} values NaN or infinite, in region {listed(regions)}. The "
        f"model takes a {unit[0]} that is NaN as a whole, but none that is missing in part: set "
        "all of it to NaN, or leave out the region."
    )


def check_masks(masks: list[Array], roster: Roster, layout: Layout) -> None:
    """Raise unless each group's masks (subject, condition, segment) leave enough to estimate."""
    seen = [mask.any(axis=(1, 2)) for mask in masks]
    roster.require_pairs(seen, " with data")
    for name, mask in zip(roster.names, masks, strict=True):
        for condition, covered in enumerate(mask.any(axis=0)):
            require(
                covered.any(),
                f"Group {name} has no data{layout.place(condition)}. Leave out the one or the "
                "other.",
            )
            if (~covered).mean() > LARGEST_GAP:
                raise InputError(
                    f"No subject of group {name} has data"
                    f"{layout.place(condition, int(covered.argmin()))}, or at "
                    f"{(~covered).sum() - 1} more of {len(covered)}, so its mean is unknown there. "
                    "Keep the segments that all groups and conditions reach, or average over them."
                )
    if layout.is_multilevel:
        shared = [mask & (mask.sum(axis=1, keepdims=True) > 1) for mask in masks]
        roster.require_pairs([s.any(axis=(1, 2)) for s in shared], " seen in two conditions")
        masks = shared
    twice = " in two conditions" if layout.is_multilevel else ""
    for name, mask in zip(roster.names, masks, strict=True):
        require(
            mask.shape[2] == 1 or mask.sum(axis=2).max() > 2,
            f"No subject of group {name} has three segments{twice}, so their covariance is "
            "unknown. Average over the segments.",
        )
    absent = [roster.subjects[roster.codes == code][~some] for code, some in enumerate(seen)]
    if len(names := np.concatenate(absent)):
        warn(
            f"{len(names)} of {len(roster.subjects)} subjects have no data, and are left out: "
            f"{listed(names)}.",
            BadItemsWarning,
        )


def check_variation(totals: Array, squares: Array, counts: Array, roster: Roster) -> None:
    """Raise if all subjects of a group are the same."""
    means = (totals**2 / counts.clip(1)[:, :, None, None]).sum(axis=(1, 2, 3, 4))
    for name, explained, total in zip(roster.names, means, squares.sum(axis=(1, 2)), strict=True):
        require(
            total - explained > 1e-13 * total,
            f"The subjects of group {name} do not differ. Check that each has its own data.",
        )
