"""The options of every command that reads scenes."""

from dataclasses import dataclass
from typing import Annotated, Any

from typer import Argument, Option

import riemdask as rd

_PANEL = "Reading scenes"

Sources = Annotated[
    list[str],
    Argument(
        metavar="SOURCE...",
        help="One raster per date (files, a folder or a pattern), or a zarr store.",
    ),
]


@dataclass(frozen=True)
class Reading:
    masks: Annotated[
        list[str] | None,
        Option(help="One mask per date: a folder, or a pattern in quotes.", rich_help_panel=_PANEL),
    ] = None
    clear: Annotated[
        list[int] | None,
        Option(
            help="A mask value of usable pixels; repeat for several.",
            show_default="0",
            rich_help_panel=_PANEL,
        ),
    ] = None
    bands: Annotated[
        str | None,
        Option(
            help="The bands to take, separated by commas; or their names, if the files give none.",
            rich_help_panel=_PANEL,
        ),
    ] = None
    nodata: Annotated[
        float | None,
        Option(
            help="The value of missing pixels, in place of the files' tag.", rich_help_panel=_PANEL
        ),
    ] = None

    @property
    def band_names(self) -> list[str] | None:
        return [name.strip() for name in self.bands.split(",")] if self.bands else None

    def open(self, sources: list[str]) -> Any:
        return rd.open_cube(
            sources,
            masks=self.masks,
            clear=self.clear or (0,),
            bands=self.band_names,
            nodata=self.nodata,
        )
