"""The command that analyses a cohort's spectra."""

from dataclasses import dataclass, field, replace
from typing import Annotated, Any, ClassVar, Literal

from typer import Option

import riemdask as rd
from riemdask.cli.groups import with_groups
from riemdask.cli.options import Computing, Overwrite, by_name, wrote
from riemdask.cli.recordings import EVENTS, Opening, Sources, event_names


@dataclass(frozen=True)
class Design:
    TITLE: ClassVar = "Design"

    group: str | None = field(default=None, doc="The table's column of groups, if not 'group'.")
    condition: str = field(
        default="auto", doc="What varies within subjects, such as session or task; or 'none'."
    )
    group_name: list[str] | None = field(default=None, doc="Name a group: 0=patients; repeat it.")
    condition_name: list[str] | None = field(default=None, doc="Name a condition: 1=rest.")


@dataclass(frozen=True)
class Spectra:
    TITLE: ClassVar = "Spectra"

    region: list[str] | None = field(
        default=None, doc="A region, as NAME=F3,F7; repeat it. By default nine, by 10-20 names."
    )
    band: tuple[float, float] = field(default=(1.0, 40.0), doc="The frequencies, in Hz.")
    window: float = field(default=1.0, doc="The length of a segment, in seconds.")
    start: float = field(default=0.0, doc="Seconds into each recording, or after each event.")
    stop: float | None = field(default=None, doc="Where to stop in each recording, in seconds.")
    events: str | None = field(default=None, doc=EVENTS)
    smoothing: int = field(default=2, doc="Bins on either side, for the spectral matrix.")
    relative: bool = field(default=False, doc="Divide the power by its integral over the band.")
    average: bool = field(default=False, doc="Average the segments: region × frequency only.")

    def of(self, recordings: Any, design: Design) -> Any:
        if self.events:
            items = recordings.trials(
                event_names(self.events), self.start, self.start + self.window
            )
        else:
            items = recordings.windows(self.window, start=self.start, stop=self.stop)
        return rd.hpca.log_power(
            items,
            regions=by_name(self.region, "--region", "frontal=F3,Fz,F4") or None,
            group=design.group,
            condition=None if design.condition.lower() == "none" else design.condition,
            band=self.band,
            smoothing=self.smoothing,
            relative=self.relative,
            average=self.average,
        )


@dataclass(frozen=True)
class Analysis:
    TITLE: ClassVar = "Model and tests"

    variance_explained: float | None = field(
        default=None, doc="The share for each axis: 0.9, or 0.99 for averages in conditions."
    )
    max_components: int | None = field(default=None, doc="The most components on any axis.")
    method: Literal["auto", "permutation", "bootstrap"] = field(
        default="auto", doc="The bootstrap is the published test, and liberal in small groups."
    )
    resamples: int = field(default=999, doc="Replicates for each test.")
    adjust: Literal["bh", "holm"] = field(default="bh", doc="How to adjust over the regions.")
    seed: int = field(default=0, doc="For the replicates.")


@with_groups
def hpca(
    sources: Sources,
    output: Annotated[
        list[str],
        Option("--output", "-o", help="The report (.html), or its tests (.csv); repeat it."),
    ],
    save_model: Annotated[str | None, Option(help="Also write the model.")] = None,
    scores: Annotated[str | None, Option(help="Also write the subjects' scores (.csv).")] = None,
    *,
    design: Design,
    opening: Opening,
    spectra: Spectra,
    analysis: Analysis,
    computing: Computing,
    overwrite: Overwrite = False,
) -> None:
    """Hybrid PCA of EEG power by region, frequency and time; tests of groups and conditions."""
    from riemdask.hpca.resampling import check_resampling
    from riemdask.jobs import hpca as job
    from riemdask.report.hpca import FORMATS
    from riemdask.report.pages import printable
    from riemdask.storage.outputs import check_distinct, check_outputs

    check_outputs(output, overwrite, suffixes=FORMATS)
    check_outputs([save_model, scores], overwrite)
    check_resampling(analysis.resamples, analysis.seed)
    unfitted = rd.hpca.HybridPCA(
        analysis.variance_explained, max_components=analysis.max_components
    )
    unfitted.check_settings()

    testing = {"method": analysis.method, "adjust": analysis.adjust, "random_state": analysis.seed}
    with job.noting_warnings() as warned:
        recordings = opening.open(sources)
        files = [file for picked in recordings.picked for file in picked.recording.files]
        check_distinct([*output, save_model, scores], [*files, opening.table])
        power = spectra.of(recordings, design)
        for dim, names in ("group", design.group_name), ("condition", design.condition_name):
            power = job.renamed(power, dim, by_name(names, f"--{dim}-name", "1=rest"))
        job.check_design(power)
        with computing.cluster():
            power = job.in_memory(power)
            report = job.analyse(power, unfitted, n_resamples=analysis.resamples, **testing)
    noted = replace(report, notes=[*report.notes, *warned])
    job.write_results(noted, output, save_model, scores, overwrite)
    print(*map(printable, report.notes), "", rd.format_report(report), sep="\n")
    print(f"\n{wrote(*output, *filter(None, [save_model, scores]))}.")
