"""Read a job file, and name each mistake by its key. Reading one runs no code."""

import difflib
import inspect
import re
import tomllib
import typing
from collections.abc import Callable
from dataclasses import dataclass
from datetime import date
from pathlib import Path
from typing import Annotated, Any

import charset_normalizer
from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    ValidationError,
    create_model,
    model_validator,
)

from riemdask.engine.clusters import cluster
from riemdask.errors import InputError
from riemdask.jobs.settings import Mapping, Training
from riemdask.storage.locations import redacted

MAX_BYTES = 2**20

type _Several[T] = Annotated[list[T], BeforeValidator(lambda x: x if isinstance(x, list) else [x])]


class _Table(BaseModel):
    model_config = ConfigDict(extra="forbid", coerce_numbers_to_str=True, allow_inf_nan=False)


class Source(_Table):
    """The arguments of `open_cube`."""

    paths: Annotated[_Several[str], Field(min_length=1)]
    bands: _Several[str] | None = None
    start: date | str | None = None
    end: date | str | None = None
    aoi: list[float] | str | None = None
    crs: str | int | None = None
    resolution: float | None = None
    like: str | None = None
    resampling: str | None = None
    masks: bool | _Several[str] | None = None
    clear: _Several[int] | None = None
    scale: float | None = None
    offset: float | None = None
    nodata: Annotated[float, Field(allow_inf_nan=True)] | None = None
    pattern: str | None = None
    collection: str | None = None
    tile: int | list[int] | None = None


class Ingest(_Table):
    output: str


@dataclass(frozen=True, kw_only=True)
class Train(Training):
    output: str
    table: str | None = None
    """A table of series, to train on in place of the source."""
    bands: _Several[str] | None = None
    """Those of the table to take."""
    ignore: _Several[str] | None = None


@dataclass(frozen=True, kw_only=True)
class Map(Mapping):
    output: str
    model: str | None = None
    """In place of the one that the job trains."""


class Parcels(_Table):
    parcels: str
    output: str
    layer: str | None = None
    model: str | None = None


class Assess(_Table):
    labels: str
    output: _Several[str] = []
    label: str | None = None
    layer: str | None = None
    ignore: _Several[str] = []
    level: Annotated[float, Field(gt=0, lt=1)] = 0.95


def _parameters_of(function: Callable[..., Any]) -> Any:
    hints = typing.get_type_hints(function)
    parameters = inspect.signature(function).parameters.values()
    fields: dict[str, Any] = {p.name: (hints[p.name], p.default) for p in parameters}
    return create_model(function.__name__, __base__=_Table, **fields)


Cluster = _parameters_of(cluster)


class Job(_Table):
    source: Source | None = None
    ingest: Ingest | None = None
    train: Train | None = None
    map: Map | None = None
    parcels: Parcels | None = None
    assess: Assess | None = None
    cluster: Cluster = Cluster()  # type: ignore[valid-type]

    @model_validator(mode="after")
    def _hangs_together(self) -> Job:
        applies = self.map or self.parcels
        needs = {
            "there is nothing to do. Add [ingest], [train], [map] or [parcels]": self.ingest
            or self.train
            or applies,
            "[source] is missing. Add it, with the key paths": self.source
            or not (self.ingest or applies or (self.train and not self.train.table)),
            "train needs either labels or table": not self.train
            or bool(self.train.labels) != bool(self.train.table),
            "map.model: give either that, or a [train] section": not self.map
            or bool(self.map.model) != bool(self.train),
            "parcels.model: give either that, or a [train] section": not self.parcels
            or bool(self.parcels.model) != bool(self.train),
            "train.bands is for a table. Choose those of scenes under [source]": not self.train
            or self.train.table
            or not self.train.bands,
            "[assess] needs a [map]": self.map or not self.assess,
        }
        if unmet := [problem for problem, met in needs.items() if not met]:
            raise ValueError("; ".join(unmet))
        return self


def read_job(path: Path) -> Job:
    """Keys may be in any case, with hyphens or underscores."""
    if path.stat().st_size > MAX_BYTES:
        raise InputError(f"{path} is larger than {MAX_BYTES >> 20} MiB, and so is no job file.")
    encodings = ["utf_8", "utf_16", "cp1252"]
    text = str(charset_normalizer.from_path(path, cp_isolation=encodings).best() or "")
    text = "\n".join(text.splitlines())
    try:
        return Job.model_validate(_plain_keys(tomllib.loads(text)))
    except tomllib.TOMLDecodeError as error:
        line = redacted(f"{text}\n".splitlines()[error.lineno - 1].strip())
        raise InputError(
            f"{path}, line {error.lineno}: {error.msg}: {line[:200]}\nPut text in straight quotes, "
            "and write paths with / and numbers with a decimal point."
        ) from None
    except ValidationError as error:
        problems = {_key(found["loc"]): _problem(found) for found in reversed(error.errors())}
        lines = (f"{key}: {text}" if key else text for key, text in reversed(problems.items()))
        raise InputError(f"{path}: " + "\n  ".join(lines)) from None


def _plain_keys(table: dict[str, Any], section: str = "") -> dict[str, Any]:
    plain: dict[str, Any] = {}
    for written, value in table.items():
        key = re.sub(r"[-\s]", "_", written.strip().casefold())
        if key in plain:
            raise InputError(f"{section}{key}: it is given twice. Keep one.")
        plain[key] = (
            _plain_keys(value, f"{key}.") if isinstance(value, dict) and not section else value
        )
    return plain


def _key(location: tuple[Any, ...]) -> str:
    return ".".join(map(str, location[:2]))


def _problem(error: Any) -> str:
    *section, key = error["loc"][:2] or ("",)
    if error["type"] in ("extra_forbidden", "unexpected_keyword_argument"):
        kind: Any = Job.model_fields[section[0]].annotation if section else Job
        known = list(inspect.signature((typing.get_args(kind) or [kind])[0]).parameters)
        close = difflib.get_close_matches(key, known, 1)
        hint = f"Did you mean {close[0]}?" if close else f"Choose from {', '.join(known)}."
        return f"unknown. {hint}"
    if error["type"] == "missing":
        return "it is missing. Add it."
    if error["type"] == "value_error":
        return str(error["ctx"]["error"])
    return redacted(f"{error['msg']}, not {error['input']!r:.100}.")
