"""What users of notebooks see."""

import io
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


def test_a_pipeline_warns_of_bad_items_from_the_callers_line(samples):
    damaged = samples.copy()
    damaged[0] = np.nan
    with pytest.warns(rd.BadItemsWarning) as caught:
        rd.default_classifier().fit(damaged, damaged.label)
    assert len(caught) > 1 and {warning.filename for warning in caught} == {__file__}


def test_a_lazy_result_is_not_named_after_its_tasks(samples):
    assert rd.Covariance().fit_transform(samples.chunk(item=100)).name is None
