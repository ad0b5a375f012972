import dask.array as da
import numpy as np
import pytest
import xarray as xr
from numpy.testing import assert_allclose
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import LeaveOneGroupOut, cross_val_predict
from sklearn.pipeline import make_pipeline

import riemdask as rd
from riemdask.engine.collection import Collection
from tests.helpers import matrices, no_compute, reference

SUBJECTS = np.repeat(["ann", "bo", "cy"], 20)
POINTS = rd.as_items(
    np.concatenate([matrices(20, 3, seed) * 10**seed for seed in range(3)]), subject=SUBJECTS
)


@pytest.mark.parametrize("method", ["zscore", "recenter", "rescale"])
def test_agrees_with_the_authors_program(method):
    case, step = reference("alignment"), rd.Align(method)
    assert_allclose(step.fit_transform(case["C_source"]), case[f"{method}_source"], atol=1e-6)
    assert_allclose(step.transform(case["C_target"]), case[f"{method}_target"], atol=1e-6)


def test_a_seen_domain_keeps_its_statistics_and_an_unseen_one_uses_all_its_blocks():
    expected = rd.Align("rescale", "subject").fit_transform(POINTS)
    step = rd.Align("rescale", "subject").fit(POINTS[:40])
    assert_allclose(step.transform(POINTS.chunk(item=7)), expected, atol=1e-9)
    with no_compute():
        one = step.transform(POINTS.copy(data=da.from_array(POINTS.values))[25:26])
    assert_allclose(one, expected[25:26])
    assert_allclose(
        step.transform(POINTS.values[::-1], domains=SUBJECTS[::-1]), expected[::-1], atol=1e-9
    )


def test_a_domain_of_one_item_or_no_domains_are_refused():
    step = rd.Align(domain="subject").fit(POINTS[:40])
    for items in POINTS[:41], POINTS[[0, 40, 40]]:
        with pytest.raises(rd.InputError, match="'cy' has fewer than two"):
            step.transform(items)
    with pytest.raises(rd.InputError, match="no coordinate 'subject'"):
        step.transform(POINTS.values)
    with pytest.raises(rd.InputError, match="fitted with domains"):
        rd.Align().fit(POINTS.values, domains=SUBJECTS).transform(POINTS.values)


def test_each_frequency_is_aligned_apart():
    bank = xr.concat([POINTS, 5 * POINTS[::-1].assign_coords(subject=POINTS.subject)], "frequency")
    bank = bank.transpose("item", "frequency", ...).assign_coords(frequency=[8, 20])
    aligned = rd.Align(domain="subject").fit_transform(bank)
    assert aligned.dims == ("item", "frequency", "channel", "channel2")
    assert_allclose(aligned[:, 1], rd.Align(domain="subject").fit_transform(bank[:, 1]), atol=1e-9)
    assert_allclose(rd.Align().fit_transform(bank.values, domains=SUBJECTS), aligned)


def test_passes_do_not_grow_with_the_domains(monkeypatch):
    lazy, reduce, passes = da.from_array(matrices(12_000, 3), (3000, 3, 3)), Collection.reduce, []
    monkeypatch.setattr(Collection, "reduce", lambda *call: passes.append(1) or reduce(*call))
    rd.Align().fit(lazy, domains=np.arange(12_000) % 5)
    assert len(passes) <= 5


def test_recentering_transfers_motor_imagery_between_subjects(motor_imagery):
    def correct(*steps):
        cv = {"groups": motor_imagery.subject, "cv": LeaveOneGroupOut()}
        labels = motor_imagery.label.values
        return (
            cross_val_predict(make_pipeline(*steps), motor_imagery, labels, **cv) == labels
        ).sum()

    assert abs(correct(rd.NearestCentroid()) - 64) <= 1
    assert abs(correct(rd.Align(domain="subject"), rd.NearestCentroid()) - 111) <= 1
    assert (
        abs(correct(rd.Align(domain="subject"), rd.TangentSpace(), LogisticRegression()) - 124) <= 1
    )
