"""The options of the connectivity commands."""

from dataclasses import dataclass, field
from typing import ClassVar, Literal


@dataclass(frozen=True, kw_only=True)
class Inputs:
    TITLE: ClassVar[str] = "Reading"

    structure_key: str | None = field(default=None, doc="The variable in a .mat or .npz file.")
    series_key: str | None = field(default=None, doc="The same, for the functional files.")
    regions: str | None = field(default=None, doc="A file of the regions' names, in order.")
    exclude: list[str] | None = field(
        default=None, doc="A region to leave out, by name or else from 0; repeat for several."
    )
    function: Literal["auto", "series", "correlation"] = field(
        default="auto", doc="What the functional files hold; auto takes square ones for matrices."
    )
    time_axis: int | None = field(
        default=None, doc="For square series: 0 if rows are time points, 1 if columns are."
    )
    shrinkage: Literal["auto", "ledoit_wolf", "oas", "none"] = field(
        default="auto", doc="Of the series' correlations; auto shrinks the singular ones."
    )
    floor: float = field(default=0.05, doc="Shrink given matrices to this least eigenvalue.")


@dataclass(frozen=True, kw_only=True)
class Graph:
    TITLE: ClassVar[str] = "Support"

    support: str = field(
        default="uncorrected", doc="The test, uncorrected or bonferroni; or a file with a mask."
    )
    level: float = field(default=0.05, doc="The level of the test.")
    threshold: float = field(default=0.0, doc="The mean weight that a connection must exceed.")
    features: Literal["support", "all"] = field(
        default="support", doc="The pairs whose weights predict."
    )


@dataclass(frozen=True, kw_only=True)
class Fitting:
    TITLE: ClassVar[str] = "Fitting"

    ratio: str = field(
        default="shared",
        doc="The penalty, as a share of the largest: a number, or chosen as shared or per_target.",
    )
    constrain: bool = field(default=False, doc="Keep each predicted precision to the support.")
    folds: int = field(
        default=5, doc="Cross-validation folds; as many as subjects leaves one out, 0 is none."
    )
    table: str | None = field(default=None, doc="A table with a row per subject.")
    leave_out: str | None = field(
        default=None, doc="Its column of groups that each stay in one fold, if not 'group'."
    )


@dataclass(frozen=True, kw_only=True)
class Selecting:
    TITLE: ClassVar[str] = "Selecting"

    splits: int = field(default=500, doc="Random splits of the subjects into two halves.")
    per_fit: int | None = field(
        default=None, doc="The connections that each fit selects; by default, as the bound allows."
    )
    cutoff: float = field(default=0.75, doc="The probability from which a pair is stable.")
    false_per_target: float = field(default=1.0, doc="The bound on false pairs per coefficient.")
    weakness: float = field(default=0.5, doc="The weight of a random half of the connections.")
