"""Run a job file: check all of it, then do each step that is not done yet."""

import math
from collections.abc import Callable, Iterator
from contextlib import chdir, contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import xarray as xr
from dask.utils import format_bytes, parse_bytes

from riemdask.engine.clusters import check_cluster, cluster
from riemdask.engine.jobqueue import job_settings
from riemdask.errors import InputError, counted
from riemdask.imagery.assessment import assess
from riemdask.imagery.codes import codes_on
from riemdask.imagery.cube import open_cube
from riemdask.imagery.grid import describe, grid_of
from riemdask.imagery.labels import labelled_pixels
from riemdask.imagery.parcel_maps import check_parcels_output
from riemdask.imagery.parcels import read_parcels, shapes_inside
from riemdask.imagery.source import paths_of, tiled
from riemdask.jobs import mapping, training
from riemdask.jobs.jobfile import Assess, Job, Map, Parcels, Train, read_job
from riemdask.jobs.progress import Progress, Step
from riemdask.report.assessment import FORMATS
from riemdask.report.results import format_report, write_report
from riemdask.storage.atomic import check_writable
from riemdask.storage.locations import is_zarr, redacted
from riemdask.storage.models import load_model
from riemdask.storage.outputs import check_distinct, check_outputs
from riemdask.storage.stamps import digest, stamp

_LIBRARIES_BYTES = 500 * 2**20


def run_job(path: Path, tell: Callable[[str], None], *, dry: bool, overwrite: bool) -> None:
    """Paths are relative to the job file. A step whose outputs are up to date is skipped."""
    job, path = read_job(path), path.absolute()
    with chdir(path.parent):
        with _about("cluster"):
            check_cluster(**dict(job.cluster))
        plan, progress = _Plan(job, path, tell), Progress(path)
        due = [step for step in plan.steps if not progress.is_done(step)]
        for step in due:
            for key, output in step.outputs.items():
                with _about(key):
                    check_writable(output, overwrite or progress.was_cut_short(step))
        if dry:
            tell(plan.describe(due))
            return
        with cluster(**dict(job.cluster)):
            for step in plan.steps:
                if step not in due:
                    tell(f"Up to date: {', '.join(map(redacted, step.outputs.values()))}.")
                    continue
                with progress.doing(step):
                    tell(step.work())


@contextmanager
def _about(key: str) -> Iterator[None]:
    try:
        yield
    except (InputError, OSError) as error:
        raise InputError(f"{key}: {error}") from None


class _Plan:
    """The steps of a job. Making it checks every input, and reads no pixel of the cube."""

    def __init__(self, job: Job, path: Path, tell: Callable[[str], None]) -> None:
        self.job, self.steps, self.inputs = job, list[Step](), [str(path)]
        self.source, self.identity = xr.DataArray(), ""
        if job.source:
            options = job.source.model_dump(exclude={"paths"})
            with _about("source"):
                self.source = open_cube(job.source.paths, **options)
            self.identity = mapping.identity(self.source, options)
            self.inputs += paths_of(self.source)
        if job.ingest:
            if not is_zarr(output := job.ingest.output):
                raise InputError("ingest.output: a cube is a zarr store. End its name in .zarr.")
            work = partial(mapping.ingest, self.source, self.identity, output, True)
            self.steps.append(Step("ingest", self.identity, {"ingest.output": output}, work))
        if job.train:
            self._add_training(job.train, tell)
        self.trained = self.steps[-1].key if self.steps else self.identity
        if job.map:
            self._add_map(job.map)
        if job.map and job.assess:
            self._add_assessment(job.assess, job.map.output)
        if job.parcels:
            self._add_parcels(job.parcels)
        outputs: list[str] = []
        for key, output in (pair for step in self.steps for pair in step.outputs.items()):
            with _about(key):
                check_distinct([*outputs, output], self.inputs)
            outputs.append(output)

    def cube(self) -> xr.DataArray:
        """Once it is stored, the store."""
        return open_cube(self.job.ingest.output) if self.job.ingest else self.source

    def _key(self, settings: Any, *inputs: str | None, after: str = "") -> str:
        self.inputs += filter(None, inputs)
        before = after or (self.steps[-1].key if self.steps else self.identity)
        return digest(before, repr(settings), stamp(filter(None, inputs)))

    def _check_labels(self, key: str, given: Any) -> None:
        with _about(key):
            grid = grid_of(self.source)
            next(labelled_pixels(given.labels, given.label, grid, given.layer, given.ignore or ()))

    def _add_training(self, train: Train, tell: Callable[[str], None]) -> None:
        table = None
        if train.table:
            with _about("train.table"):
                table = training.table_samples(train.table, train, bands=train.bands)
        else:
            self._check_labels("train.labels", train)
        with _about("train"):
            training.check_model(self.source if table is None else table, train)

        def work() -> str:
            samples = training.cube_samples(self.cube(), train) if table is None else table
            return training.train(samples, train, train.output, True, tell)

        key = self._key(train, train.table, train.labels)
        self.steps.append(Step("train", key, {"train.output": train.output}, work))

    def _add_map(self, settings: Map) -> None:
        with _about("map"):
            mapping.check_mapping(settings.output, settings)
        if settings.model:
            with _about("map.model"):
                load_model(settings.model)
        if settings.zones:
            with _about("map.zones"):
                codes_on(grid_of(self.source), settings.zones, -1)
        model = self.job.train.output if self.job.train else str(settings.model)
        outputs = {f"map.{k}": v for k, v in {"output": settings.output, **settings.extras}.items()}

        def work() -> str:
            return mapping.make_map(
                self.cube(), self.identity, model, settings.output, settings, True
            )

        self.steps.append(
            Step("map", self._key(settings, settings.model, settings.zones), outputs, work)
        )

    def _add_parcels(self, given: Parcels) -> None:
        with _about("parcels.output"):
            check_parcels_output(given.output, True)
        with _about("parcels.parcels"):
            features = read_parcels(given.parcels, None, given.layer)
            shapes_inside(features, self.source, redacted(given.parcels))
        if given.model:
            with _about("parcels.model"):
                load_model(given.model)
        elif self.job.train and self.job.train.window:
            raise InputError("train.window: a parcel's mean has no neighbours. Leave it out.")
        model = self.job.train.output if self.job.train else str(given.model)

        def work() -> str:
            return mapping.classify_parcels(
                self.cube(), model, given.parcels, given.layer, given.output, True
            )

        key = self._key(given, given.parcels, given.model, after=self.trained)
        self.steps.append(Step("parcels", key, {"parcels.output": given.output}, work))

    def _add_assessment(self, given: Assess, result: str) -> None:
        self._check_labels("assess.labels", given)
        with _about("assess.output"):
            check_outputs(given.output, True, suffixes=FORMATS)

        def work() -> str:
            found = assess(result, **given.model_dump(exclude={"output"}))
            write_report(found, *given.output, overwrite=True)
            return format_report(found)

        outputs = {f"assess.output[{n}]": output for n, output in enumerate(given.output)}
        self.steps.append(Step("assess", self._key(given, given.labels), outputs, work))

    def _workers(self, tiles: int, thread_bytes: int) -> Iterator[str]:
        """How the workers that the job would start suit its tiles."""
        given, threads = dict[str, Any](self.job.cluster), 1
        if given["scheduler"] or not (given["workers"] or given["jobqueue"]):
            return
        workers = given["workers"] or 1
        if given["jobqueue"]:
            asked = job_settings(given["jobqueue"], given["job_options"] or {}, {})
            threads = asked["cores"]
        need = _LIBRARIES_BYTES + threads * thread_bytes
        size = f"{counted(threads, 'thread')} and about {format_bytes(need)}"
        yield f"Workers: {workers:,}, each with {size}."
        if given["jobqueue"] and parse_bytes(asked["memory"]) < need:
            yield f"A job's {asked['memory']} is too little. Ask for more memory, or fewer cores."
        if (workers - 1) * threads >= tiles:
            yield f"The tiles can keep only {counted(math.ceil(tiles / threads), 'worker')} busy."

    def describe(self, due: list[Step]) -> str:
        """The tiles, the memory and the most that each output takes before compression."""
        lines, sizes = [], {}
        if self.job.source:
            tiles = tiled(self.source).data
            dates, bands, height, width = tiles.chunksize
            tile_bytes = math.prod(tiles.chunksize) * tiles.itemsize
            pixels = math.prod(tiles.shape[2:])
            lines = [
                f"Cube: {dates} dates and {bands} bands, on {describe(grid_of(self.source))}.",
                f"Tiles: {tiles.npartitions:,} of {width} × {height} pixels.",
                f"Memory: about {format_bytes(_LIBRARIES_BYTES)} per process, and "
                f"{format_bytes(3 * tile_bytes)} per thread.",
                *self._workers(tiles.npartitions, 3 * tile_bytes),
            ]
            as_zarr = self.job.map and is_zarr(self.job.map.output)
            sizes = {
                "ingest.output": format_bytes(tiles.nbytes),
                "map.output": format_bytes(pixels * (7 if as_zarr else 2)),
                "map.flags": format_bytes(2 * pixels),
                "map.probabilities": f"{format_bytes(pixels)} a class",
            }
        for step in self.steps:
            outputs = [
                redacted(path) + (f" ({sizes[key]} before compression)" if key in sizes else "")
                for key, path in step.outputs.items()
            ]
            verb = "would write" if step in due else "is up to date:"
            lines.append(f"[{step.name}] {verb} {', '.join(outputs) or 'to the terminal'}.")
        return "\n".join(lines)
