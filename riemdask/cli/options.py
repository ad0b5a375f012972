"""Where commands compute and write."""

from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Annotated

from typer import Option

import riemdask as rd

_PANEL = "Computing"

Output = Annotated[str, Option("--output", "-o", help="The file to write.")]
MapOutput = Annotated[str, Option("--output", "-o", help="The map: .tif (a COG) or .zarr.")]
Overwrite = Annotated[bool, Option("--overwrite", help="Replace the output if it exists.")]


@dataclass(frozen=True)
class Computing:
    scheduler: Annotated[
        str | None,
        Option(metavar="ADDRESS", help="Compute on this Dask scheduler.", rich_help_panel=_PANEL),
    ] = None
    workers: Annotated[
        int | None,
        Option(
            min=1,
            max=1024,
            help="Compute on this many local processes, rather than on threads.",
            rich_help_panel=_PANEL,
        ),
    ] = None

    def cluster(self) -> AbstractContextManager[None]:
        return rd.cluster(self.scheduler, self.workers)


def check_output(output: str, overwrite: bool, is_map: bool = False) -> None:
    """Before any work starts."""
    from riemdask.imagery.maps import check_map_name
    from riemdask.storage.atomic import check_writable

    if is_map:
        check_map_name(output)
    check_writable(output, overwrite)
