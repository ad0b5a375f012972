"""An output appears whole or not at all."""

import os
import re
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import fsspec
from fsspec.implementations.local import LocalFileSystem

from riemdask.errors import InputError

type Location = str | os.PathLike[str]

_ZARR_MARKS = ("zarr.json", ".zgroup")


def is_zarr(location: Location) -> bool:
    """Whether the location is named like a zarr store, or is a folder that holds one."""
    path = Path(location)
    return path.suffix.lower() == ".zarr" or any((path / mark).exists() for mark in _ZARR_MARKS)


def redacted(text: object) -> str:
    """Text for messages, without the credentials and query strings of its URLs."""
    return re.sub(r"(\w+://)(?:[^/@\s]*@)?([^?\s]*)(?:\?[^\s'\"]*)?", r"\1\2", str(text))


def check_writable(target: Location, overwrite: bool) -> None:
    """Raise if writing `target` would lose something that the caller did not ask to replace."""
    files, path = fsspec.url_to_fs(target)
    if not files.exists(path):
        return
    if files.isdir(path) and not any(files.exists(f"{path}/{mark}") for mark in _ZARR_MARKS):
        raise InputError(f"{redacted(target)} is a folder, and no zarr store. Choose another name.")
    if not overwrite:
        raise FileExistsError(
            f"{redacted(target)} exists. Choose another name, or replace it with overwrite=True "
            "(--overwrite on the command line)."
        )


@contextmanager
def staged(target: Location, *, overwrite: bool) -> Iterator[Path]:
    """Yield a local path to write. If all goes well, it then becomes `target`.

    The folder that holds the path is scratch space, and is always removed.
    """
    check_writable(target, overwrite)
    files, path = fsspec.url_to_fs(target)
    local, final = isinstance(files, LocalFileSystem), Path(path)
    if local:
        final.parent.mkdir(parents=True, exist_ok=True)
    elif is_zarr(final):
        raise InputError(f"Cannot write {redacted(target)}: write zarr stores to a local path.")
    beside = final.parent if local else None
    with tempfile.TemporaryDirectory(
        ".partial", f".{final.name}.", beside, ignore_cleanup_errors=True
    ) as scratch:
        draft = Path(scratch, final.name)
        yield draft
        check_writable(target, overwrite)
        if not local:
            files.put_file(str(draft), path)
            return
        old = Path(scratch, f"{final.name}.replaced")
        try:
            if final.exists() and (final.is_dir() or draft.is_dir()):
                final.rename(old)  # No rename replaces a folder.
            draft.replace(final)
        finally:
            if old.exists() and not final.exists():
                old.rename(final)
