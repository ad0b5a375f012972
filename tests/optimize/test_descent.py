import numpy as np
import pytest
from numpy.testing import assert_allclose

import riemdask as rd
from riemdask.optimize.descent import combine
from riemdask.points import map_parts
from tests.helpers import reference, relative_error, signals, subspace_signals, textured_signals

MODELS = [
    *((rd.NCMSG(p, 0.3), textured_signals(1, 4, 12)[0]) for p in ("kl", "l1", "l2", "bw", "af")),
    *(
        (rd.HeteroscedasticPCA(2), subspace_signals(1, 6, 12, 2, dtype=dtype)[0][0])
        for dtype in (float, complex)
    ),
]


def tangent(problem, point, seed):
    def noise(part):
        dtype = complex if part.dtype.kind == "c" else float
        return part * signals(1, 1, part.size, seed, dtype).reshape(part.shape)

    return problem.project(point, map_parts(noise, point, item_ndim=0))


def test_reference_geometry():
    case = reference("ncmsg_geometry")
    problem = rd.NCMSG("l2", 1e-11).problem(case["X"].T)
    names = {"location": "mu", "scatter": "Sigma", "textures": "tau"}
    point, step, gradient, moved = (
        rd.Points({ours: case[prefix + theirs] for ours, theirs in names.items()}, 0)
        for prefix in ("", "xi_", "grad_", "retr_")
    )
    assert problem.cost(point) == pytest.approx(case["F"], rel=1e-9)
    assert problem.inner(point, step, step) == pytest.approx(case["sq_norm"], rel=1e-9)
    for found, expected in (
        (problem.gradient(point), gradient),
        (problem.retract(point, step), moved),
    ):
        assert max(relative_error(found.parts[name], expected.parts[name]) for name in names) < 1e-9


@pytest.mark.parametrize("metric", ["fisher", "product"])
@pytest.mark.parametrize(("model", "item"), MODELS)
def test_gradients_and_retractions_match_finite_differences(model, item, metric):
    problem = model.problem(item, metric)
    point = rd.minimize(problem, max_iter=2).point
    vector, gradient = tangent(problem, point, 1), problem.gradient(point)
    ahead, behind = (problem.retract(point, combine(h, vector)) for h in (1e-6, -1e-6))
    slope = (problem.cost(ahead) - problem.cost(behind)) / 2e-6
    assert slope == pytest.approx(problem.inner(point, gradient, vector), rel=1e-6)
    for name, velocity in combine(5e5, ahead, -5e5, behind).parts.items():
        assert_allclose(velocity, vector.parts[name], atol=1e-7)
        assert_allclose(
            problem.project(point, gradient).parts[name], gradient.parts[name], atol=1e-12
        )


def test_the_fisher_metric_is_the_curvature_of_the_divergence():
    model, item = MODELS[0]
    problem, point = model.problem(item), model.transform(item)
    vector = combine(1e-4, tangent(problem, point, 2))
    divergence = rd.distance(problem.retract(point, vector), point)
    assert 2 * divergence == pytest.approx(problem.inner(point, vector, vector), rel=1e-3)


@pytest.mark.parametrize("method", ["steepest", "conjugate"])
def test_fisher_descent_converges_in_tens_of_steps_and_the_product_metric_not_in_1000(method):
    cases, model = reference("ncmsg_fit"), rd.NCMSG("l2", 1e-11)
    fisher, product = (
        rd.minimize(model.problem(cases["X"][0].T, metric), method)
        for metric in ("fisher", "product")
    )
    assert (fisher.stop, product.stop, product.iterations) == ("converged", "max_iter", 1000)
    assert fisher.iterations < 60
    assert fisher.costs[-1] == pytest.approx(cases["F"][0], abs=1e-9)
    assert (np.diff(product.costs) < 0).all()
    assert len(rd.plot_descents({"Fisher": fisher, "product": product}).axes[1].lines) == 2


@pytest.mark.parametrize("solver", ["steepest", "conjugate"])
@pytest.mark.parametrize(("model", "item"), [MODELS[0], MODELS[2], *MODELS[-2:]])
def test_descent_finds_what_the_sweeps_find(model, item, solver):
    items = np.stack([item, item])
    items[1, :, 3] = np.nan
    settings = model.get_params() | {"tolerance": 1e-6}
    swept, descended = (
        type(model)(**settings | {"solver": s}).transform(items) for s in ("sweeps", solver)
    )
    assert_allclose(descended.textures, swept.textures, rtol=1e-3, atol=1e-4)
