"""Paths and URLs: reach them through fsspec, and name them without their credentials."""

import os
import re
from pathlib import Path
from typing import Any

import fsspec

from riemdask.errors import InputError, needed

type Location = str | os.PathLike[str]


PACKED = re.compile(r"/vsi(zip|tar)/?(/.+?\.(?:zip|tar))/(.+)", re.IGNORECASE)
"""GDAL's name of a file in a local archive: the kind, the archive and the member."""


ZARR_MARKS = ("zarr.json", ".zgroup")


def is_zarr(location: Location) -> bool:
    """Whether the location is named like a zarr store, or is a folder that holds one."""
    path = Path(location)
    return path.suffix.lower() == ".zarr" or any((path / mark).exists() for mark in ZARR_MARKS)


def redacted(text: object) -> str:
    """Text for messages, without the credentials and query strings of its URLs."""
    return re.sub(r"(\w+://)(?:[^/@\s]*@)?([^?\s]*)(?:\?[^\s'\"]*)?", r"\1\2", str(text))


def file_system(location: Location) -> tuple[Any, str]:
    """The fsspec file system of a location, with no stale listing, and the path on it."""
    try:
        files, path = fsspec.url_to_fs(location)
    except (ImportError, ValueError) as error:
        if (library := getattr(error.__cause__, "name", None)) in ("s3fs", "gcsfs", "adlfs"):
            needed(library, f"Addresses such as {redacted(location)}")
        raise InputError(f"Cannot reach {redacted(location)}: {error}.") from None
    files.invalidate_cache()
    return files, path


def exists(location: Location) -> bool:
    files, path = file_system(location)
    return bool(files.exists(path))


def absolute(location: Location) -> str:
    """A URL as it is; a path as a worker in another folder can use it."""
    return str(location if "://" in str(location) else Path(location).expanduser().absolute())


def open_file(location: Location, compression: str | None = None) -> Any:
    """A context in which to read a local or remote file as bytes."""
    file_system(location)
    return fsspec.open(location, "rb", compression=compression, expand=False)
