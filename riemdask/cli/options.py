"""Arguments that several commands share."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

_CUBE, _CLUSTER = "Reading scenes", "Computing"

Sources = Annotated[
    list[str],
    Argument(
        metavar="SOURCE...",
        help="One raster per date (files, a folder or a pattern), or a zarr store.",
    ),
]
Masks = Annotated[
    list[str] | None,
    Option(help="One mask per date: a folder, or a pattern in quotes.", rich_help_panel=_CUBE),
]
Clear = Annotated[
    list[int] | None,
    Option(
        help="A mask value of usable pixels; repeat for several.",
        show_default="0",
        rich_help_panel=_CUBE,
    ),
]
Bands = Annotated[
    str | None,
    Option(
        help="The bands to take, separated by commas; or their names, if the files give none.",
        rich_help_panel=_CUBE,
    ),
]
Nodata = Annotated[
    float | None,
    Option(help="The value of missing pixels, in place of the files' tag.", rich_help_panel=_CUBE),
]
Scheduler = Annotated[
    str | None,
    Option(metavar="ADDRESS", help="Compute on this Dask scheduler.", rich_help_panel=_CLUSTER),
]
Workers = Annotated[
    int | None,
    Option(
        min=1,
        max=1024,
        help="Compute on this many local processes, rather than on threads.",
        rich_help_panel=_CLUSTER,
    ),
]
Output = Annotated[str, Option("--output", "-o", help="The file to write.")]
MapOutput = Annotated[str, Option("--output", "-o", help="The map: .tif (a COG) or .zarr.")]
Overwrite = Annotated[bool, Option("--overwrite", help="Replace the output if it exists.")]
Directory = Annotated[Path, Argument(metavar="[DIR]", help="Where to leave the results.")]
