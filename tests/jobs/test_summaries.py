import numpy as np
import xarray as xr
from sklearn.neighbors import KNeighborsClassifier

import riemdask as rd
from riemdask.imagery.maps import MapTally
from riemdask.jobs.mapping import map_report
from riemdask.jobs.training import validation_report


def test_classes_that_the_folds_cannot_test_are_named():
    groups = {"lone": [0] * 10, "lumped": [1] * 6 + [2, 3, 4, 5], "spread": range(6, 16)}
    coords = {
        "label": ("item", np.repeat(list(groups), 10)),
        "group": ("item", np.concatenate(list(groups.values()))),
    }
    samples = xr.DataArray(np.repeat([0.0, 1, 2], 10)[:, None], coords, ("item", "feature"))
    text = " ".join(validation_report(KNeighborsClassifier(1), samples, 5).split())
    assert "cross-validated accuracy: 0.667" in text and "the accuracy is 1.000" in text
    assert "All samples of 'lone' lie" in text and "Most samples of 'lumped' lie" in text


def test_a_map_that_is_much_unlike_the_training_data_says_what_to_check():
    counts = MapTally.of(np.zeros(100, int)).counts
    assert "--masks" in map_report(MapTally(counts, unfamiliar=80), "map.tif")
    assert "--masks" not in map_report(MapTally(counts, unfamiliar=5), "map.tif")


def test_classes_that_are_numbers_head_their_own_columns(region):
    codes = region.truth.copy(data=np.uint8([3, 8])[region.truth.values % 2])
    codes = codes.drop_attrs(deep=False)
    header, first, second = rd.format_report(rd.assess(codes, codes)).splitlines()[2:5]
    assert header.split() == ["3", "8"]
    assert (first.split()[::2], second.split()[:2]) == (["3", "0"], ["8", "0"])
