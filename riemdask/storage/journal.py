"""Finished tiles, kept so that a job that is started again need not compute them."""

import io
import sqlite3
from collections.abc import Iterator, Mapping
from compression import zstd
from contextlib import closing, contextmanager
from pathlib import Path

import numpy as np

from riemdask.arrays import Array

_SETUP = """
    PRAGMA locking_mode = EXCLUSIVE;  -- Then the log needs no shared memory, which NFS lacks.
    PRAGMA journal_mode = WAL;
    PRAGMA synchronous = NORMAL;
    CREATE TABLE IF NOT EXISTS tiles (y INTEGER, x INTEGER, arrays BLOB, PRIMARY KEY (y, x));
"""


class Journal:
    """Arrays by the row and column of their tile. A tile is there whole or not at all."""

    def __init__(self, database: sqlite3.Connection) -> None:
        self._database = database

    def add(self, place: tuple[int, int], arrays: Mapping[str, Array]) -> None:
        np.savez(content := io.BytesIO(), allow_pickle=False, **arrays)
        packed = zstd.compress(content.getbuffer(), 1)
        self._database.execute("INSERT INTO tiles VALUES (?, ?, ?)", (*place, packed))

    def places(self) -> set[tuple[int, int]]:
        return set(self._database.execute("SELECT y, x FROM tiles"))

    def tiles(self) -> Iterator[tuple[tuple[int, int], dict[str, Array]]]:
        for y, x, packed in self._database.execute("SELECT y, x, arrays FROM tiles"):
            yield (y, x), dict(np.load(io.BytesIO(zstd.decompress(packed))))


@contextmanager
def open_journal(path: Path) -> Iterator[Journal]:
    """Threads may take turns to use it."""
    try:
        with closing(sqlite3.connect(path, autocommit=True, check_same_thread=False)) as database:
            database.executescript(_SETUP)
            yield Journal(database)
    except sqlite3.DatabaseError as error:
        raise OSError(
            f"Cannot keep finished tiles in {path.parent}: {error}. Free some space and start "
            "again; if that does not help, delete the folder."
        ) from None
