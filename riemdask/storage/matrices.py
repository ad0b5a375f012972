"""Arrays in MATLAB, NumPy and text files. Loading one runs no code."""

import math
import re
import zipfile
from collections.abc import Iterator
from typing import Any

import numpy as np
import scipy.io
import scipy.sparse

from riemdask.errors import InputError, needed
from riemdask.storage.grids import read_grid
from riemdask.storage.locations import Location, open_file, redacted

SUFFIXES = re.compile(r"\.(mat|np[yz]|(csv|tsv|txt|dat|1d)(\.(gz|bz2|xz))?)$", re.IGNORECASE)
MAX_VALUES = 2**30


def read_array(location: Location, key: str | None = None) -> Any:
    """The matrix or the stack of matrices in a file; a list for a cell array.

    `key` names one of several variables, as ``"study.fc"`` does the field of a struct.
    """
    name = redacted(location)
    if (reader := _READERS.get(name[-4:].lower())) is None:
        return read_grid(location)
    with open_file(location) as file:
        try:
            found = {title: v for title, v in reader(file, name) if _holds_matrices(v)}
        except InputError:
            raise
        except Exception as error:
            raise InputError(f"Cannot read {name} ({error}). Save it again.") from None
    if not found:
        raise InputError(f"{name} holds no matrix of numbers. Check the path.")
    if key in found or (len(found) == 1 and (key is None or "" in found)):
        value = found.get(key or "", next(iter(found.values())))
        _check_size(math.prod(value.shape) if scipy.sparse.issparse(value) else 0, name)
        return value
    raise InputError(
        f"{name} holds {', '.join(found)[:300]}" + (f", but no {key!r}" if key else "") + ". "
        "Name the variable with a key (--structure-key, --series-key)."
    )


def _holds_matrices(value: Any) -> bool:
    if isinstance(value, list):
        return bool(value) and all(map(_holds_matrices, value))
    shape = getattr(value, "shape", ())
    return len(shape) in (2, 3) and sorted(shape)[-2] > 1 and value.dtype.kind in "biuf"


def _check_size(values: int, name: str) -> None:
    if values > MAX_VALUES:
        raise InputError(f"{name} holds over {MAX_VALUES:,} values. Save one file per subject.")


def _npy(file: Any, name: str) -> Iterator[tuple[str, Any]]:
    yield "", np.lib.format.read_array(file, allow_pickle=False)


def _npz(file: Any, name: str) -> Iterator[tuple[str, Any]]:
    _check_size(sum(member.file_size for member in zipfile.ZipFile(file).infolist()) // 8, name)
    file.seek(0)
    yield from np.load(file, allow_pickle=False).items()


def _mat(file: Any, name: str) -> Iterator[tuple[str, Any]]:
    if scipy.io.matlab.matfile_version(file)[0] == 2:
        yield from _mat_hdf5(file, name)
        return
    _check_size(sum(math.prod(shape) for _, shape, _ in scipy.io.whosmat(file)), name)
    yield from _fields(scipy.io.loadmat(file, simplify_cells=True, spmatrix=False))


def _fields(struct: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for title, value in struct.items():
        if isinstance(value, dict):
            yield from _fields(value, f"{prefix}{title}.")
        else:
            is_cell = isinstance(value, np.ndarray) and value.dtype == object
            yield prefix + title, list(value.ravel()) if is_cell else value


def _mat_hdf5(file: Any, name: str) -> Iterator[tuple[str, Any]]:
    h5py = needed("h5py", f"MATLAB 7.3 files, such as {name},")

    def value_of(node: Any) -> Any:
        if isinstance(node, h5py.Group):
            if (rows := node.attrs.get("MATLAB_sparse")) is None:
                return {title: value_of(node[title]) for title in node if title[0] != "#"}
            parts = node["data"][()], node["ir"][()], node["jc"][()]
            return scipy.sparse.csc_array(parts, (int(rows), len(parts[2]) - 1))
        _check_size(node.size, name)
        if node.external or node.is_virtual or node.attrs.get("MATLAB_class") == b"char":
            return None
        if h5py.check_ref_dtype(node.dtype):
            return [value_of(node.file[cell]) for cell in node[()].ravel()]
        return node[()].T  # MATLAB stores the last axis first.

    with h5py.File(file, "r") as content:
        yield from _fields(value_of(content))


_READERS = {".npy": _npy, ".npz": _npz, ".mat": _mat}
