"""The settings of training and mapping: options of a command, and keys of a job file."""

from dataclasses import dataclass, field
from typing import ClassVar

from riemdask.errors import InputError
from riemdask.jobs.recipe import Recipe


@dataclass(frozen=True, kw_only=True)
class Training(Recipe):
    TITLE: ClassVar[str] = "Training"

    labels: str | None = field(
        default=None, doc="Polygons, points or a label raster. A table of series needs none."
    )
    label: str | None = field(default=None, doc="The column that holds the classes.")
    layer: str | None = field(default=None, doc="The layer of a vector file that has several.")
    ignore: list[str] | None = field(
        default=None, doc="A label that means no label; repeat for several."
    )
    parcels: bool = field(default=False, doc="Train on each polygon's mean, not on its pixels.")
    folds: int = field(default=5, doc="Cross-validation folds; 0 for none.")
    max_per_class: int = field(default=20_000, doc="The most samples to draw of a class.")

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.folds < 0 or self.max_per_class < 1:
            raise InputError("folds must be at least 0, and max_per_class at least 1.")
        if self.parcels and self.window:
            raise InputError("A parcel's mean has no neighbours. Give either parcels or a window.")


@dataclass(frozen=True, kw_only=True)
class Mapping:
    TITLE: ClassVar[str] = "Mapping"

    smooth: float | None = field(
        default=None, doc="Smooth the probabilities by a Gaussian of this many pixels, such as 1."
    )
    zones: str | None = field(
        default=None, doc="A raster of zones to align one by one, for a model that aligns."
    )
    probabilities: str | None = field(default=None, doc="Also write a .tif with a band per class.")
    flags: str | None = field(
        default=None, doc="Also write a .tif of each pixel's status, and whether it is unfamiliar."
    )
    picture: str | None = field(default=None, doc="Also draw a quick look: .png, .pdf or .svg.")

    @property
    def extras(self) -> dict[str, str]:
        """The outputs besides the map."""
        paths = {name: getattr(self, name) for name in ("probabilities", "flags", "picture")}
        return {name: path for name, path in paths.items() if path}
