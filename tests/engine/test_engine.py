import weakref

import dask
import dask.array as da
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from threadpoolctl import threadpool_info, threadpool_limits

import riemdask as rd
from riemdask.engine import planning
from riemdask.engine.collection import Collection
from riemdask.engine.execution import stream
from riemdask.engine.reduction import Sample
from riemdask.geometry.moments import Moments
from tests.helpers import matrices

VALUES = np.random.default_rng(0).standard_normal((30, 40, 3))


@given(st.integers(3, 30), st.integers(5, 40))
def test_sums_and_samples_do_not_depend_on_the_chunks(height, width):
    def summarize(block):
        return Moments.of(block.values, block.weights), Sample.draw(block, 50, seed=3)

    _, expected = Collection.of(VALUES, 2).reduce(summarize)
    moments, sample = Collection.of(da.from_array(VALUES, (height, width, 1)), 2).reduce(summarize)
    assert_allclose(moments.covariance, np.cov(VALUES.reshape(-1, 3).T, ddof=0), atol=1e-14)
    assert_array_equal(sample.block.values, expected.block.values)
    assert sample.population == 1200


def test_a_rerun_gives_the_same_bits():
    lazy = da.from_array(matrices(3000, 4), (70, 4, 4))
    assert_array_equal(rd.mean(lazy), rd.mean(lazy))


@pytest.mark.parametrize("budget", ["1GB", "1kB"])
def test_points_are_estimated_once_and_the_scratch_is_removed(budget, tmp_path):
    stack, calls, scratch = matrices(4000, 3), [], []

    def estimate(block):
        calls.append(len(block))
        scratch.extend(tmp_path.iterdir())
        return block

    lazy = da.from_array(stack, (500, 3, 3)).map_blocks(estimate, meta=stack[:0])
    with dask.config.set({"riemdask.memory": budget, "temporary-directory": str(tmp_path)}):
        centre = rd.mean(lazy, diagnostics=True)
    assert centre.passes > 2
    assert sum(calls) == 4000
    assert bool(scratch) == (budget == "1kB")
    assert not list(tmp_path.iterdir())
    assert_allclose(centre.point, rd.mean(stack), atol=1e-13)


def blas_threads(block):
    return {info["num_threads"]: 1 for info in threadpool_info() if info["user_api"] == "blas"}


def test_blas_has_one_thread_inside_tasks_only():
    with threadpool_limits(2):
        assert set(Collection.of(da.ones((8, 2), chunks=2), 1).reduce(blas_threads)) == {1}
        assert set(blas_threads(None)) == {2}


def test_a_cluster_is_used_and_holds_blas_to_one_thread(client):
    def where(block):
        import threadpoolctl
        from distributed import get_worker

        blas = threadpoolctl.ThreadpoolController().select(user_api="blas")
        threads = max(info["num_threads"] for info in blas.info())
        return {(get_worker().address, threads): len(block)}

    def allow_two():
        import scipy.linalg  # noqa: F401
        import threadpoolctl

        threadpoolctl.threadpool_limits(2)

    client.run(allow_two)
    found = Collection.of(da.ones((80, 2), chunks=2), 1).reduce(where)
    assert {threads for _, threads in found} == {1}
    assert sum(found.values()) == 80


@pytest.mark.parametrize("scheduler", ["threads", "sync", "processes"])
def test_every_chunk_is_delivered_under_every_scheduler(scheduler):
    out = np.zeros_like(VALUES)
    with dask.config.set(scheduler=scheduler):
        stream({"": da.from_array(VALUES, 16)}, lambda _, at, chunk: out.__setitem__(at, chunk), "")
    assert_array_equal(out, VALUES)


@pytest.mark.parametrize("stored", [(1, 10980), (256, 256), (512, 512), (10980, 10980), (7, 9)])
def test_tiles_fit_the_budget_and_hold_whole_stored_blocks(stored):
    tile = planning.plan_tile((10980, 10980), stored, 1170)
    assert planning.TARGET_BYTES / 2 < np.prod(tile) * 1170 <= planning.LARGEST_BYTES
    if stored[0] < 10980:
        assert not np.mod(tile, stored).any()


def test_a_reduction_holds_few_summaries_at_once():
    alive, counts = weakref.WeakSet(), []

    class Summary:
        def __add__(self, other):
            return self

    def summarize(block):
        alive.add(summary := Summary())
        counts.append(len(alive))
        return summary

    with dask.config.set(scheduler="sync"):
        Collection.of(da.ones((512, 2), chunks=(1, 2)), 1).reduce(summarize)
    assert len(counts) == 512 and max(counts) < 32
