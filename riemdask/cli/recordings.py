"""The options of commands that read recordings."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Literal

from typer import Argument

import riemdask as rd
from riemdask.cli.options import commas, pairs

if TYPE_CHECKING:
    from riemdask.meeg.recordings import Recordings

Sources = Annotated[list[str], Argument(help="Recordings: files, folders, patterns or BIDS trees.")]
EVENTS = "Cut a trial at each of these, between commas; or at 'all'."


@dataclass(frozen=True)
class Opening:
    TITLE: ClassVar = "Recordings"

    table: str | None = field(default=None, doc="A table with a row per subject.")
    pattern: str | None = field(default=None, doc="How paths end: '{site}/{subject}_{condition}'.")
    select: list[str] | None = field(default=None, doc="Keep those with NAME=VALUE; repeat it.")
    channels: str | None = field(
        default=None, doc="Names between commas, a kind (eeg, meg, mag, grad), or 'shared'."
    )
    bads: Literal["interpolate", "drop"] = field(default="interpolate", doc="For bad channels.")
    reference: Literal["average"] | None = field(default=None, doc="Re-reference the EEG.")

    def open(self, sources: list[str]) -> Recordings:
        select: dict[str, list[str]] = {}
        for name, value in pairs(self.select, "--select", "task=rest"):
            select.setdefault(name, []).append(value)
        options: dict[str, Any] = vars(self) | {"select": select}
        return rd.meeg.open_recordings(sources, **options)


def event_names(option: str) -> list[str] | None:
    return None if option == "all" else commas(option)
