"""Check a job's outputs before its work starts, and write them in the formats that they name."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path

from riemdask.errors import InputError
from riemdask.storage.atomic import check_writable, staged
from riemdask.storage.locations import Location, absolute, redacted

PICTURES = (".png", ".pdf", ".svg")
PAGES = (".html", ".htm")

type Paths = Iterable[Location | None]
"""None stands for an option that is not given."""
type Formats[T] = Mapping[str, Callable[[T], bytes]]
"""By suffix, what makes a file's content."""


def check_suffix(path: Location, suffixes: Collection[str]) -> None:
    """Raise unless the name says which format to write."""
    if Path(path).suffix.lower() not in suffixes:
        *others, last = (suffix for suffix in suffixes if suffix not in (".htm", ".tiff"))
        endings = f"{', '.join(others)} or {last}" if others else last
        raise InputError(f"Cannot tell the format of {redacted(path)}. End it in {endings}.")


def check_distinct(outputs: Paths, inputs: Paths) -> None:
    """Raise if an output would replace an input, a store that holds one, or another output."""

    def place(location: Location) -> Path:
        return (
            Path(redacted(location))
            if "://" in str(location)
            else Path(absolute(location)).resolve()
        )

    taken = set(map(place, filter(None, inputs)))
    for output in filter(None, outputs):
        own = place(output)
        if any(other.is_relative_to(own) for other in taken):
            raise InputError(
                f"{redacted(output)} is an input or another output. Choose another name."
            )
        taken.add(own)


def check_outputs(
    outputs: Paths, overwrite: bool, *, suffixes: Collection[str] = (), inputs: Paths = ()
) -> None:
    """Raise unless the outputs can be written with nothing lost, and end in any `suffixes`."""
    paths = list(filter(None, outputs))
    check_distinct(paths, inputs)
    for path in paths:
        if suffixes:
            check_suffix(path, suffixes)
        check_writable(path, overwrite)


def write_outputs[T](
    subject: T, paths: Sequence[Location], formats: Formats[T], overwrite: bool
) -> None:
    """Write each path in the format of its suffix. No file appears until all are complete."""
    check_outputs(paths, overwrite, suffixes=formats)
    with ExitStack() as stack:
        for path in paths:
            draft = stack.enter_context(staged(path, overwrite=overwrite))
            draft.write_bytes(formats[draft.suffix.lower()](subject))
