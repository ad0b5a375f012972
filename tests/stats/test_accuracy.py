import numpy as np
from numpy.testing import assert_allclose

from riemdask.stats.accuracy import StratifiedSample


def sample_of(counts, areas, repeats=1):
    """One cluster per sample, each of `repeats` equal pixels."""
    mapped, true = np.divmod(np.arange(counts.size).repeat(counts.ravel()), len(counts))
    clusters = np.arange(len(true))
    return StratifiedSample(clusters, mapped, true, np.full(len(true), repeats), areas, 0.95)


def estimates(sample):
    codes = range(len(sample.counts))
    each = [f(code) for f in (sample.users, sample.producers, sample.share) for code in codes]
    return np.array([sample.overall(), *each])


def test_the_closed_formulas_of_olofsson_et_al():
    random = np.random.default_rng(0)
    n, areas = random.integers(0, 9, (5, 5)) + 20 * np.eye(5, dtype=int), random.random(5)
    w, rows = areas / areas.sum(), n.sum(axis=1)
    q = n / rows[:, None]
    users, shares = q.diagonal(), w @ q
    producers = w * users / shares
    cells = (w**2 / (rows - 1))[:, None] * q * (1 - q)
    right, omitted = cells.diagonal(), cells.sum(axis=0) - cells.diagonal()
    variances = [
        right.sum(),
        *users * (1 - users) / (rows - 1),
        *((1 - producers) ** 2 * right + producers**2 * omitted) / shares**2,
        *cells.sum(axis=0),
    ]
    found = estimates(sample_of(n, areas))
    assert_allclose(found[:, 0], [w @ users, *users, *producers, *shares], rtol=1e-12)
    assert_allclose(found[:, 1] ** 2, variances, rtol=1e-12)


def test_more_pixels_of_the_same_polygons_do_not_narrow_the_intervals():
    counts, areas = np.array([[30, 4], [7, 21]]), np.array([3.0, 1.0])
    assert_allclose(estimates(sample_of(counts, areas, 500)), estimates(sample_of(counts, areas)))


def test_intervals_cover_the_truth_for_simulated_polygons():
    random = np.random.default_rng(1)
    true, sizes = random.integers(0, 3, 5000), random.integers(20, 200, 5000)
    # A polygon is mapped mostly right, or mostly as another class.
    right = random.binomial(sizes, np.where(random.random(5000) < 0.75, 0.95, 0.1))
    mapped, counts = np.stack([true, (true + 1) % 3], 1), np.stack([right, sizes - right], 1)
    areas = np.bincount(mapped.ravel(), counts.ravel())
    truth = right.sum() / sizes.sum(), sizes[true == 0].sum() / sizes.sum()
    covered = []
    for drawn in random.integers(0, 5000, (2500, 400)):
        records = np.arange(400).repeat(2), mapped[drawn].ravel(), true[drawn].repeat(2)
        sample = StratifiedSample(*records, counts[drawn].ravel(), areas, 0.95)
        found = sample.overall(), sample.share(0)
        covered.append([e.low <= t <= e.high for e, t in zip(found, truth, strict=True)])
    assert_allclose(np.mean(covered, axis=0), 0.95, atol=0.02)


def test_one_sample_or_samples_that_all_agree_prove_no_certainty():
    sample = sample_of(np.diag([1, 20]), np.array([1.0, 3.0]))
    assert sample.users(0).standard_error == 0.5
    assert sample.overall().standard_error == 0.5 / 4
    assert_allclose(sample.users(1), (1, 0, 0.025 ** (1 / 20), 1))
