"""Model files: a zip of one JSON description and NumPy arrays. Loading one runs no code."""

import importlib
import io
import json
import zipfile
from collections.abc import Sequence
from importlib.metadata import version
from typing import Any

import numpy as np
import xarray as xr
from sklearn.base import BaseEstimator
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_is_fitted

from riemdask.arrays import Array
from riemdask.errors import InputError
from riemdask.storage.atomic import staged
from riemdask.storage.locations import Location, open_file, redacted
from riemdask.storage.migrations import migrated

FORMAT = 3
MAX_BYTES = 8 * 2**30

_DESCRIPTION = "model.json"
_FIELDS = ("meeg", "connectivity", "hpca")
# Besides what skops trusts by itself. These hold only numbers and names.
_FOREIGN = (
    "numpy.dtype",
    "pyriemann.classification.FgMDM",
    "pyriemann.classification.MDM",
    "pyriemann.estimation.Covariances",
    "pyriemann.estimation.Shrinkage",
    "pyriemann.tangentspace.FGDA",
    "pyriemann.tangentspace.TangentSpace",
    "sklearn.tree._tree.Tree",
)


def save_model(model: BaseEstimator, path: Location, *, overwrite: bool = False) -> None:
    """Write a fitted estimator or Pipeline, with its bands, classes and training statistics.

    Steps from other libraries are stored through skops.
    """
    check_is_fitted(model)
    with (
        staged(path, overwrite=overwrite) as draft,
        zipfile.ZipFile(draft, "w", zipfile.ZIP_DEFLATED) as archive,
    ):
        description = {
            "format": "riemdask model",
            "version": FORMAT,
            "written_by": version("riemdask"),
            "model": _encode(model, archive),
        }
        archive.writestr(_DESCRIPTION, json.dumps(description, indent=1))


def load_model(path: Location, *, trusted: Sequence[type] = ()) -> Any:
    """Read what `save_model` wrote.

    Parameters
    ----------
    trusted
        Classes that the file may use besides those of riemdask and scikit-learn, such as a `Space`
        of your own.
    """
    allowed = [*_FOREIGN, *(f"{kind.__module__}.{kind.__name__}" for kind in trusted)]
    with open_file(path) as file:
        try:
            with zipfile.ZipFile(file) as archive:
                _check_size(archive)
                description = json.loads(archive.read(_DESCRIPTION))
                if description["version"] > FORMAT:
                    raise InputError(
                        f"it has format {description['version']}, and this riemdask reads up to "
                        f"{FORMAT}. Upgrade riemdask."
                    )
                model = _decode(description["model"], archive, allowed, description["version"])
                check_is_fitted(model)
                return model
        except InputError as error:
            raise InputError(f"Cannot load {redacted(path)}: {error}") from None
        except Exception as error:
            raise InputError(
                f"{redacted(path)} is damaged, or is no riemdask model ({error}). "
                "Copy it again, or train the model again."
            ) from error


def _check_size(archive: zipfile.ZipFile) -> None:
    if sum(member.file_size for member in archive.infolist()) > MAX_BYTES:
        raise InputError(f"it unpacks to more than {MAX_BYTES >> 30} GiB. Train a smaller model.")


def _public_class(name: str) -> type | None:
    """Classes are found by public name, so that moving a module breaks no file."""
    field, _, name = name.rpartition(".")
    if field and field not in _FIELDS:
        return None
    package = importlib.import_module(f"riemdask.{field}" if field else "riemdask")
    found = getattr(package, name) if name in package.__all__ else None
    return found if isinstance(found, type) else None


def _public_name(kind: type) -> str | None:
    field = kind.__module__.removeprefix("riemdask.").partition(".")[0]
    names = kind.__name__, f"{field}.{kind.__name__}"
    return next((name for name in names if _public_class(name) is kind), None)


def _encode(value: Any, archive: zipfile.ZipFile) -> Any:
    def member(suffix: str, content: bytes) -> str:
        archive.writestr(name := f"{len(archive.namelist())}.{suffix}", content)
        return name

    match value:
        case np.generic():
            return _encode(value.item(), archive)
        case None | bool() | int() | float() | str():
            return value
        case list():
            return [_encode(item, archive) for item in value]
        case tuple():
            return {"tuple": _encode(list(value), archive)}
        case dict():
            return {"dict": [_encode(list(pair), archive) for pair in value.items()]}
        case np.ndarray() if not value.dtype.hasobject:
            np.save(buffer := io.BytesIO(), value, allow_pickle=False)
            return {"array": member("npy", buffer.getvalue())}
        case _ if type(value) is Pipeline:
            return {"pipeline": _encode(value.steps, archive)}
        case xr.DataArray():
            coords = {name: (c.dims, _plain(c.to_numpy())) for name, c in value.coords.items()}
            parts = [_plain(value.to_numpy()), coords, value.dims, value.name, value.attrs]
            return {"labelled": _encode(parts, archive)}
        case _ if public := _public_name(type(value)):
            state = {name: _encode(item, archive) for name, item in vars(value).items()}
            return {"class": public, "state": state}
    import skops.io

    content = skops.io.dumps(value)
    return {"skops": member("skops", content)}


def _plain(values: Array) -> Array:
    """Text that pandas or zarr held as objects, as NumPy's own."""
    return np.array(values.tolist()) if values.dtype.hasobject else values


def _decode(node: Any, archive: zipfile.ZipFile, allowed: list[str], written: int) -> Any:
    def decode(child: Any) -> Any:
        return _decode(child, archive, allowed, written)

    match node:
        case list():
            return list(map(decode, node))
        case {"tuple": items}:
            return tuple(decode(items))
        case {"dict": pairs}:
            return dict(decode(pairs))
        case {"array": name}:
            return np.load(io.BytesIO(archive.read(name)), allow_pickle=False)
        case {"labelled": parts}:
            return xr.DataArray(*decode(parts))
        case {"pipeline": steps}:
            return Pipeline(decode(steps))
        case {"class": name, "state": state}:
            if (kind := _public_class(name)) is None:
                raise InputError(f"it uses {name!r}, which this riemdask lacks. Upgrade riemdask.")
            instance: Any = object.__new__(kind)
            state = {key: decode(item) for key, item in state.items()}
            vars(instance).update(migrated(name, state, written))
            return instance
        case {"skops": name}:
            return _load_foreign(archive.read(name), allowed)
        case dict():
            raise ValueError(f"unknown entry {sorted(node)}")
    return node


def _load_foreign(content: bytes, allowed: list[str]) -> Any:
    import skops.io

    _check_size(zipfile.ZipFile(io.BytesIO(content)))
    needed = skops.io.get_untrusted_types(data=content)
    if unknown := sorted(set(needed) - set(allowed)):
        raise InputError(
            f"it uses {', '.join(unknown)}, which could run code. If you trust the file, pass "
            "those classes or functions to load_model(..., trusted=[...])."
        )
    return skops.io.loads(content, trusted=needed)
