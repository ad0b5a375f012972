"""Find each subject's files, and tell from their paths whose they are."""

import glob
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path, PurePath
from typing import Any

import numpy as np

from riemdask.errors import InputError, listed, require
from riemdask.storage.locations import Location, redacted
from riemdask.storage.matrices import SUFFIXES, read_array

type Source = Location | Sequence[Location]

_WORD = re.compile(r"\d+|[^\W\d_]+")


@dataclass(frozen=True, eq=False)
class Files(Mapping[str, Any]):
    """Arrays by subject. A file is read each time that its array is asked for."""

    paths: dict[str, str]
    key: str | None

    def __getitem__(self, subject: str) -> Any:
        return read_array(self.paths[subject], self.key)

    def __iter__(self) -> Iterator[str]:
        return iter(self.paths)

    def __len__(self) -> int:
        return len(self.paths)


def read_subjects(source: Source, key: str | None = None) -> Any:
    """One array per subject, from ``.mat``, ``.npy``, ``.npz``, CSV or text files.

    Parameters
    ----------
    source
        A pattern, a folder or a list, with a file per subject; or one file of all subjects.
    key
        The variable, if a file has several matrices.

    Returns
    -------
    A mapping by subject, which reads a file when asked. Subjects are named by what differs between
    their paths. One file of all gives an array with the subjects first, or a list.
    """
    return _read(find_files(source), key, None)


def read_connectomes(
    structure: Source,
    series: Source,
    *,
    structure_key: str | None = None,
    series_key: str | None = None,
) -> tuple[Any, Any]:
    """Structural matrices, and series or correlation matrices, as `read_subjects` finds them.

    Files are paired by what differs between their paths, so ``dwi/sub-01.csv`` goes with
    ``bold_1.npy``. A file of all subjects is taken to be in their natural order. The keys name
    the variables, if a file has several matrices.

    Returns
    -------
    The pair `structure`, `series`, as `StructureToFunction.fit` takes it.
    """
    first, second = find_files(structure), find_files(series)
    if both := set(first) & set(second) if structure_key == series_key else None:
        raise InputError(
            f"{redacted(min(both))} is given as both structure and function. Narrow the patterns."
        )
    weights = _read(first, structure_key, None)
    if len(first) == 1 or len(second) == 1:
        functions = _read(second, series_key, len(weights))
        if (
            len(first) == len(second)
            and isinstance(weights, Files)
            and isinstance(functions, Files)
        ):
            functions = Files(dict.fromkeys(weights, second[0]), series_key)
        return weights, functions
    names, theirs = dict(zip(_keys(first), weights, strict=True)), _by_subject(second)
    paths = {
        names.get(key, name): path
        for key, (name, path) in zip(_keys(second), theirs.items(), strict=True)
    }
    require(
        len(paths) == len(second) and not paths.keys().isdisjoint(weights),
        f"Cannot pair the structure of {listed(weights)} with the function of "
        f"{listed(theirs)}. Give patterns that match one file per subject.",
    )
    return weights, Files(paths, series_key)


def find_files(source: Source) -> list[str]:
    """The files of a source, in natural order: sub-2 comes before sub-10."""
    paths: set[str] = set()
    for one in [source] if isinstance(source, str | os.PathLike) else source:
        paths.update(found := [str(one)] if "://" in str(one) else _local_files(Path(one)))
        require(bool(found), f"No matrix file matches {one}. Check the path.")
    require(bool(paths), "No file is given. Pass a pattern, a folder or a list of files.")
    return sorted(paths, key=lambda path: ([word.zfill(30) for word in _words(path)], path))


def _local_files(source: Path) -> list[str]:
    source = source.expanduser()
    if source.is_file():
        return [str(source)]
    pattern = glob.escape(str(source)) if source.is_dir() else str(source)
    matched, inside = (
        [name for name in glob.glob(each, recursive=True) if Path(name).is_file()]  # noqa: PTH207
        for each in (pattern, f"{pattern}/**/*")
    )
    known = [name for name in matched or inside if SUFFIXES.search(name)]
    return known or matched


def _read(paths: list[str], key: str | None, count: int | None) -> Any:
    if len(paths) > 1:
        return Files(_by_subject(paths), key)
    found = read_array(paths[0], key)
    if isinstance(found, list):
        return found
    if found.ndim == 2:
        return Files({SUFFIXES.sub("", PurePath(redacted(paths[0])).name): paths[0]}, key)
    a, b, c = found.shape
    is_first, is_last = (b == c, a == b) if count is None else (a == count, c == count)
    if is_last and (not is_first or paths[0].lower().endswith(".mat")):
        return np.moveaxis(found, -1, 0)
    return found


def _words(path: str) -> list[str]:
    words = _WORD.findall(SUFFIXES.sub("", redacted(path)).casefold())
    return [word.lstrip("0") or "0" for word in words]


def _keys(paths: list[str]) -> list[tuple[str, ...]]:
    """The words in which the paths differ."""
    words = [_words(path) for path in paths]
    if len(set(map(len, words))) == 1:
        columns = [
            column for column in dict.fromkeys(zip(*words, strict=True)) if len(set(column)) > 1
        ]
        return [tuple(column[n] for column in columns) for n in range(len(paths))]
    shared = set(words[0]).intersection(*words)
    return [tuple(word for word in dict.fromkeys(own) if word not in shared) for own in words]


def _by_subject(paths: list[str]) -> dict[str, str]:
    """Paths by the name of their subject: the first folder, or else the file name, that differs."""
    owners: dict[tuple[str, ...], str] = {}
    for key, path in zip(_keys(paths), paths, strict=True):
        require(
            owners.setdefault(key, path) == path,
            f"{redacted(owners[key])} and {redacted(path)} seem to be of one subject. "
            "Narrow the pattern.",
        )
    plain = [SUFFIXES.sub("", redacted(path)) for path in paths]
    parts = [PurePath(path).parts for path in plain]
    unique = (level for level in zip(*parts, strict=False) if len(set(level)) == len(paths))
    shared = set(parts[0]).intersection(*parts)
    names = next(unique, ["/".join(part for part in own if part not in shared) for own in parts])
    endings = (names[0][mark.start() :] for mark in re.finditer(r"(?<=.)[_.-]", names[0]))
    ending = next((end for end in endings if all(name.endswith(end) for name in names)), "")
    return {name.removesuffix(ending): path for name, path in zip(names, paths, strict=True)}
