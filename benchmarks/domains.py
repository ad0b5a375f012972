"""The simulations of Mellot et al. (2023, 2024): the median R² in the target domain.

python -m benchmarks.domains [DRAWS]
"""

import sys
import warnings

import numpy as np
from sklearn.metrics import r2_score
from sklearn.pipeline import make_pipeline

import riemdask as rd
from benchmarks.common import row, use_one_core

METHODS = None, "zscore", "recenter", "rescale", "paired", "unpaired"
PUBLISHED = {
    ("translation", 0): (1, 1, 1, 1, 1, 1),
    ("translation", 1): (0.56, 0.40, 1, 1, 1, 1),
    ("translation", 2): (0.16, -1.10, 1, 1, 1, 1),
    ("scale", 1.5): (0.63, 0.70, 0.75, 1, 1, 1),
    ("scale", 2): (-0.49, -0.23, 0, 1, 1, 1),
    ("rotation", 0.25): (0.44, -0.22, 0.90, 0.90, 1, 1),
    ("rotation", 0.5): (-0.77, -2.50, 0.46, 0.46, 1, 1),
    ("rotation", 0.75): (-0.90, -3.04, 0.05, 0.05, 1, 0.58),
    ("rotation", 1): (-0.93, -3.85, -0.05, -0.05, 1, 0.03),
    ("noise", 0.01): (1, 0.99, 1, 1, 1, 0.90),
    ("noise", 10**-1.5): (0.98, 0.95, 0.99, 0.97, 0.95, 0.38),
    ("noise", 0.1): (0.75, 0.50, 0.86, 0.75, 0.74, -0.27),
    ("noise", 1): (-0.84, -3.64, -0.43, 0.08, 0.37, -0.33),
}
REPRODUCED = {
    (0.5, 0): (0.47, 1, 0.47, 0.99),
    (0, 0.17): (1, 0.73, 0.76, 0.99),
    (0.5, 0.17): (0.53, 0.73, -1.44, 0.98),
}


def aligned_scores(scenario, size, seed):
    source, target = rd.simulate_shift(scenario, size, seed=seed)
    for method in METHODS:
        model = make_pipeline(
            *[rd.Align(method, "site")][: bool(method)], rd.TangentSpace(), rd.Ridge(1)
        )
        predictions = model.fit(source, source.target).predict(target)
        # Unaligned, a few draws are too far apart for double precision. They count as the worst.
        yield r2_score(target.target, predictions) if predictions.notnull().all() else -1e9


def site_scores(matrix_shift, label_shift, seed):
    sites, name = rd.simulate_sites(matrix_shift, label_shift, seed=seed), f"site{seed % 6}"
    source, target = sites[sites.site != name], sites[sites.site == name]
    means, ridge = {name: float(target.target.mean())}, rd.Ridge(1e-3, standardize=False)
    for steps in (
        [rd.TangentSpace(), ridge],
        [rd.Align(domain="site"), rd.TangentSpace(), ridge],
        [rd.TangentSpace(), rd.DomainIntercept("site", means, 1e-3, standardize=False)],
        [rd.GOPSA("site", means, 1e-3, level=None)],
        [rd.GOPSA("site", means)],
    ):
        yield r2_score(
            target.target, make_pipeline(*steps).fit(source, source.target).predict(target)
        )


def cells(scores, expected, their_draws):
    """Ours, then theirs if it differs; starred if by more than three standard errors."""
    random, scores = np.random.default_rng(0), np.array(scores)
    errors = [
        np.median(random.choice(scores, (1000, draws)), axis=1).std(axis=0)
        for draws in (len(scores), their_draws)
    ]
    for ours, theirs, error in zip(
        np.median(scores, axis=0), expected, np.hypot(*errors), strict=True
    ):
        gap = abs(ours - theirs)
        yield (
            f"{ours:.2f}"
            + f" ({theirs:.2f})" * int(gap > 0.005)
            + "*" * int(gap > 3 * error + 0.005)
        )


def main(draws):
    row("Shift", "Size", "none", *METHODS[1:], header=True)
    for (scenario, size), expected in PUBLISHED.items():
        scores = [list(aligned_scores(scenario, size, seed)) for seed in range(draws)]
        row(scenario, f"{size:.2g}", *cells(scores, expected, 100))
    print()
    names = "none", "recenter", "DomainIntercept", "GOPSA, λ = 0.001", "GOPSA, defaults"
    row("Shift of matrices", "of targets", *names, header=True)
    for shifts, expected in REPRODUCED.items():
        scores = [list(site_scores(*shifts, seed)) for seed in range(draws)]
        scores = np.array(scores)
        row(*shifts, *cells(scores[:, :-1], expected, 15), f"{np.median(scores[:, -1]):.2f}")


if __name__ == "__main__":
    use_one_core()
    warnings.simplefilter("ignore")
    main(int(sys.argv[1]) if sys.argv[1:] else 50)
