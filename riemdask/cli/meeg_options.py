"""How the M/EEG commands cut recordings, and which model they fit."""

from dataclasses import dataclass, field
from typing import Annotated, Any, ClassVar, Literal

from typer import Option

import riemdask as rd
from riemdask.cli.options import by_name, commas
from riemdask.cli.recordings import EVENTS, event_names
from riemdask.errors import InputError

LabelMeans = Annotated[
    list[str] | None,
    Option("--label-mean", help="SITE=MEAN of a new site, for gopsa and intercept; repeat it."),
]


@dataclass(frozen=True)
class Cutting:
    TITLE: ClassVar = "Items"

    window: float | None = field(
        default=None, doc="Cut recordings into windows of this many seconds."
    )
    step: float | None = field(default=None, doc="Seconds between windows; no overlap by default.")
    events: str | None = field(default=None, doc=EVENTS)
    start: float | None = field(
        default=None, doc="Seconds after each event, or into the recording."
    )
    stop: float | None = field(default=None, doc="Likewise, where trials or windows end.")
    bands: str | None = field(default=None, doc="In Hz, such as 4-8,8-30; seven by default.")

    def cut(self, recordings: Any) -> Any:
        if self.events and not (self.window or self.step):
            return recordings.trials(event_names(self.events), self.start, self.stop)
        if self.window is not None and not self.events:
            return recordings.windows(self.window, self.step, start=self.start or 0, stop=self.stop)
        if self != Cutting(bands=self.bands):
            raise InputError("Give either --window or --events, to which the other times refer.")
        return recordings

    def bank(self) -> Any:
        edges: Any = self.bands and [band.split("-") for band in commas(self.bands)]
        return rd.FilterBank(edges)


@dataclass(frozen=True)
class Modelling:
    TITLE: ClassVar = "Model"

    target: str = field(default="label", doc="What to predict: the event, or a coordinate.")
    task: Literal["classify", "regress"] | None = field(
        default=None, doc="By default, by the target."
    )
    method: Literal[
        "tangent", "wasserstein", "logdiag", "csp", "centroid", "spoc", "gopsa", "intercept"
    ] = field(default="tangent", doc="The features, or the whole model.")
    domain: str | None = field(
        default=None,
        doc="Align each subject, session or site, or none. By default, the subject or else the "
        "site, if the target varies within it.",
    )
    align: Literal["recenter", "rescale", "zscore"] = field(default="recenter", doc="How.")
    rank: int | None = field(default=None, doc="Found from the data by default.")

    def model(self, items: Any, label_means: list[str] | None) -> Any:
        from riemdask.jobs import meeg

        model = meeg.choose_model(items, **vars(self), label_means=means_of(label_means))
        print(meeg.describe(model))
        return model


def means_of(option: list[str] | None) -> dict[str, float]:
    given = by_name(option, "--label-mean", "oslo=41.5")
    try:
        return {name: float(mean) for name, mean in given.items()}
    except ValueError:
        raise InputError("Write --label-mean with a number, like oslo=41.5.") from None
