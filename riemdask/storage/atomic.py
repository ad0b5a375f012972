"""An output appears whole or not at all, and only one job at a time writes it."""

import getpass
import hashlib
import os
import shutil
import tempfile
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path, PurePosixPath
from typing import Any

import filelock
from fsspec.implementations.local import LocalFileSystem

from riemdask.errors import InputError
from riemdask.storage.locations import ZARR_MARKS, Location, file_system, redacted

_KEY, _OWNER, _REPLACED = ".key", ".owner", ".replaced"


def check_writable(target: Location, overwrite: bool) -> None:
    """Raise if writing `target` would lose something that the caller did not ask to replace."""
    files, path = file_system(target)
    # A remote store is copied into place piece by piece: one with a lock is not there yet.
    if not files.exists(path) or _is_cut_short(files, path):
        return
    if files.isdir(path) and not _is_store(files, path):
        raise InputError(f"{redacted(target)} is a folder, and no zarr store. Choose another name.")
    if not overwrite:
        raise FileExistsError(
            f"{redacted(target)} exists. Choose another name, or replace it with overwrite=True "
            "(--overwrite on the command line)."
        )


@contextmanager
def staged(target: Location, *, overwrite: bool, resume: str | None = None) -> Iterator[Path]:
    """Yield a local path to write. If all goes well, it then becomes `target`.

    The folder that holds the path is scratch space. It is removed, unless the work fails and has
    a `resume` key: then the next call with that key finds the folder as it was.
    """
    check_writable(target, overwrite)
    files, path = file_system(target)
    local, final = isinstance(files, LocalFileSystem), Path(path)
    folder = _beside(final) if local else _local_folder(target)
    with _locked(folder, target), _scratch(folder, final if local else None, resume):
        draft = folder / final.name
        remote = files._strip_protocol(remote_draft(target, draft))
        try:
            yield draft
            check_writable(target, overwrite)
            if local:
                _move_in(draft, final)
            elif draft.is_file():
                files.put_file(str(draft), path)
            else:
                if draft.exists():
                    files.put(f"{draft}/", remote, recursive=True)
                _copy_in(files, remote, path)
            abandon(draft)
        finally:
            if not (local or (folder / _KEY).exists()):
                with suppress(FileNotFoundError):
                    files.rm(remote, recursive=True)


@contextmanager
def exclusive(target: Location) -> Iterator[None]:
    """Keep other jobs from writing `target`, for work that changes it in place."""
    files, path = file_system(target)
    local = isinstance(files, LocalFileSystem)
    with _locked(_beside(Path(path)) if local else _local_folder(target), target):
        yield


def remote_draft(target: Location, draft: Path) -> str:
    """Where workers write a store in place of `draft`: itself, or beside a remote target."""
    files, path = file_system(target)
    if isinstance(files, LocalFileSystem):
        return str(draft)
    owner = draft.with_name(_OWNER).read_text()
    url: str = files.unstrip_protocol(f"{_beside(PurePosixPath(path))}-{owner}")
    return url


def _beside[P: PurePosixPath | Path](final: P) -> P:
    return final.with_name(f".{final.name}.partial")  # type: ignore[return-value]


def _local_folder(target: Location) -> Path:
    name = hashlib.sha256(redacted(target).encode()).hexdigest()[:16]
    return Path(tempfile.gettempdir(), f"riemdask-{getpass.getuser()}-{name}.partial")


@contextmanager
def _locked(folder: Path, target: Location) -> Iterator[None]:
    path = folder.with_suffix(".lock")
    try:
        folder.parent.mkdir(parents=True, exist_ok=True)
        lock = filelock.FileLock(path).acquire(blocking=False)
    except filelock.Timeout:
        raise InputError(
            f"Another job is writing {redacted(target)}. Wait for it, or choose another name."
        ) from None
    except PermissionError as error:
        raise InputError(
            f"Cannot write {redacted(target)}: no permission to write in {folder.parent}. "
            "Choose another folder."
        ) from error
    with lock:
        try:
            yield
        finally:
            path.unlink(missing_ok=True)


@contextmanager
def _scratch(folder: Path, final: Path | None, resume: str | None) -> Iterator[None]:
    if final is not None:
        _restore(folder, final)
    if not (folder / _KEY).exists() or (folder / _KEY).read_text() != resume:
        with suppress(FileNotFoundError):
            shutil.rmtree(folder)
        folder.mkdir(0o700)
        (folder / _OWNER).write_text(uuid.uuid4().hex[:12])
    try:
        if resume and not (folder / _KEY).exists():
            (folder / _KEY).write_text(resume)
        yield
    finally:
        if final is not None:
            _restore(folder, final)
        if not (folder / _KEY).exists():
            shutil.rmtree(folder, ignore_errors=True)


def abandon(draft: Path) -> None:
    """Keep nothing of this draft for a later call."""
    draft.with_name(_KEY).unlink(missing_ok=True)


def _move_in(draft: Path, final: Path) -> None:
    if draft.is_file():
        with draft.open("r+b") as file:
            os.fsync(file.fileno())
    abandon(draft)  # Once the draft has moved, marks of its finished parts would lie.
    if final.exists() and (final.is_dir() or draft.is_dir()):
        final.rename(draft.with_name(_REPLACED))  # No rename replaces a folder.
    draft.replace(final)


def _restore(folder: Path, final: Path) -> None:
    if (folder / _REPLACED).exists() and not final.exists():
        (folder / _REPLACED).rename(final)


def _is_store(files: Any, path: str) -> bool:
    return any(files.exists(f"{path}/{mark}") for mark in ZARR_MARKS)


def _is_cut_short(files: Any, path: str) -> bool:
    return files.exists(f"{path}/{_OWNER}") and not _is_store(files, path)


def _copy_in(files: Any, draft: str, path: str) -> None:
    """Object stores cannot rename. The root's metadata, which every reader needs, goes last."""
    lock, old = f"{path}/{_OWNER}", files.find(path)
    try:
        files.pipe_file(lock, draft.encode(), mode="create")
    except FileExistsError:
        if files.cat_file(lock) != draft.encode():
            raise InputError(f"Another job is replacing {path}. If not, delete {lock}.") from None
    names = [name.removeprefix(f"{draft}/") for name in files.find(draft)]
    marks = [f"{path}/{mark}" for mark in ZARR_MARKS]
    for stale in [x for x in old if x in marks], [x for x in old if x not in (*marks, lock)]:
        if stale:
            files.rm(stale)
    for last in False, True:
        some = [name for name in names if (name in ZARR_MARKS) == last]
        files.copy([f"{draft}/{name}" for name in some], [f"{path}/{name}" for name in some])
    files.rm(lock)


def write_bytes(target: Location, content: bytes, *, overwrite: bool) -> None:
    """Whole or not at all."""
    with staged(target, overwrite=overwrite) as draft:
        draft.write_bytes(content)
