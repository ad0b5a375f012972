"""The options of every command that reads scenes."""

from dataclasses import asdict, dataclass
from typing import Annotated, Any

from typer import Argument, Option

import riemdask as rd
from riemdask.cli.options import commas
from riemdask.errors import InputError

Sources = Annotated[
    list[str],
    Argument(
        metavar="SOURCE...",
        help="Scenes (folders, files or a pattern), a zarr or NetCDF store, or a STAC catalogue.",
    ),
]


def _option(text: str, *names: str, **settings: Any) -> Any:
    return Option(*names, help=text, rich_help_panel="Reading scenes", **settings)


@dataclass(frozen=True)
class Reading:
    bands: Annotated[
        str | None,
        _option("The bands to take, separated by commas; or their names, if the files give none."),
    ] = None
    start: Annotated[str | None, _option("The first day to take.", metavar="YYYY-MM-DD")] = None
    end: Annotated[str | None, _option("The last day to take.", metavar="YYYY-MM-DD")] = None
    aoi: Annotated[
        str | None, _option("The area of interest: a vector file, or WEST,SOUTH,EAST,NORTH.")
    ] = None
    crs: Annotated[str | None, _option("The cube's CRS, such as EPSG:32633.")] = None
    resolution: Annotated[
        float | None, _option("The pixel size, in the unit of the CRS.", show_default="the finest")
    ] = None
    like: Annotated[str | None, _option("A raster whose grid the cube takes.")] = None
    resampling: Annotated[
        str | None, _option("nearest, bilinear or average.", show_default="by the pixel sizes")
    ] = None
    masks: Annotated[
        list[str] | None,
        _option(
            "One mask per scene: a folder, a pattern in quotes, or the name of a layer.",
            show_default="those with the scenes",
        ),
    ] = None
    no_masks: Annotated[bool, _option("Apply no masks.", "--no-masks")] = False
    clear: Annotated[
        list[int] | None,
        _option(
            "A mask value of usable pixels; repeat for several.",
            show_default="by the kind of mask, or 0",
        ),
    ] = None
    scale: Annotated[
        float | None, _option("Values are stored × scale + offset.", show_default="the metadata's")
    ] = None
    offset: Annotated[
        float | None, _option("What is added after the scale.", show_default="the metadata's")
    ] = None
    nodata: Annotated[
        float | None, _option("The value of missing pixels, in place of the files' tag.")
    ] = None
    pattern: Annotated[
        str | None, _option("How the files are named, such as 'site_{band}_{date:%d%m%Y}.tif'.")
    ] = None
    collection: Annotated[str | None, _option("The STAC collection to take.")] = None

    @property
    def band_names(self) -> list[str] | None:
        return commas(self.bands) if self.bands else None

    @property
    def scene_options(self) -> list[str]:
        """The options that are given, and that a table of series has no use for."""
        given = (k for k, v in asdict(self).items() if v is not None and v is not False and v != [])
        return [f"--{name.replace('_', '-')}" for name in given if name not in ("bands", "nodata")]

    @property
    def options(self) -> dict[str, Any]:
        """The arguments of `open_cube`."""
        if self.masks and self.no_masks:
            raise InputError("Give either --masks or --no-masks.")
        options: dict[str, Any] = asdict(self) | {
            "bands": self.band_names,
            "aoi": self.aoi and _box_or_file(self.aoi),
            "masks": False if self.no_masks else self.masks or None,
            "clear": self.clear or None,
        }
        del options["no_masks"]
        return options

    def open(self, sources: list[str]) -> Any:
        return rd.open_cube(sources, **self.options)


def _box_or_file(text: str) -> list[float] | str:
    try:
        return [float(number) for number in text.replace(",", " ").split()]
    except ValueError:
        return text
