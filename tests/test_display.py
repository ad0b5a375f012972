"""What users see in notebooks and logs."""

import io
import itertools
import sys

import dask
import numpy as np
import pytest
from IPython.core.formatters import DisplayFormatter
from PIL import Image

import riemdask as rd
from riemdask.engine.execution import progress
from riemdask.plot.maps import plot_maps


def test_a_figure_shows_without_pyplot():
    shown, _ = DisplayFormatter().format(plot_maps({"map": np.eye(4, dtype=int)}, ["a", "b"]))
    assert Image.open(io.BytesIO(shown["image/png"])).width > 300


@pytest.mark.parametrize("wanted", [True, False])
def test_a_dask_setting_hides_the_progress_bars(monkeypatch, wanted):
    monkeypatch.setitem(sys.modules, "ipykernel", None)
    with dask.config.set({"riemdask.progress": wanted}), progress(3, "working") as bar:
        assert bar.disable is not wanted


@pytest.mark.parametrize("wanted", [True, False])
def test_a_log_gets_a_line_a_minute_and_tells_of_resuming(monkeypatch, capsys, wanted):
    monkeypatch.delitem(sys.modules, "ipykernel", raising=False)
    monkeypatch.setattr("riemdask.engine.execution.monotonic", itertools.count(step=30).__next__)
    with dask.config.set({"riemdask.progress": wanted}), progress(10, "mapping", 4) as bar:
        for _ in range(6):
            bar.update()
    expected = [
        "mapping: 4 of 10 tasks done by an earlier run",
        "mapping: 6 of 10 tasks done, about 0:02:00 left",
        "mapping: 8 of 10 tasks done, about 0:01:00 left",
    ]
    lines = capsys.readouterr().err.splitlines()
    assert [line.split(" ", 2)[2] for line in lines] == (expected if wanted else [])


def test_a_pipeline_warns_of_bad_items_from_the_callers_line(samples):
    damaged = samples.copy()
    damaged[0] = np.nan
    with pytest.warns(rd.BadItemsWarning) as caught:
        rd.default_classifier().fit(damaged, damaged.label)
    assert len(caught) > 1 and {warning.filename for warning in caught} == {__file__}


def test_a_lazy_result_is_not_named_after_its_tasks(samples):
    assert rd.Covariance().fit_transform(samples.chunk(item=100)).name is None
