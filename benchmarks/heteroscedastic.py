"""NC-MSG and heteroscedastic PCA on one core, beside the same sweeps in batched NumPy.

The items are simulated. Both sides drop converged items, and stop at the same tolerance.
"""

import dask
import dask.array as da
import numpy as np

import riemdask as rd
from benchmarks.common import race, row, use_one_core
from tests.helpers import subspace_signals, textured_signals

BATCH = 256


def l2_minimiser(sums, others, beta, kappa):
    count = others.shape[1]
    linear = sums - 2 * beta * (1 / others).sum(axis=1, keepdims=True) / kappa
    constant = 2 * beta * (others**-2).sum(axis=1, keepdims=True)
    total = abs(linear) + np.sqrt(linear**2 + 4 * count * constant)
    return np.where(linear >= 0, total / (2 * count), 2 * constant / total)


def numpy_ncmsg(x, model):
    """The textures. Like the kernel, it needs no eigenvectors under the penalty "kl"."""
    count, size, length = x.shape
    beta, kappa = model.beta, x.var(axis=2).mean(axis=1, keepdims=True)
    textures, active = np.ones((count, length)), np.arange(count)
    while len(active):
        old = textures[active]
        weights = 1 / old
        total = weights.sum(axis=1, keepdims=True)
        residuals = x - (np.matvec(x, weights) / total)[..., None]
        scatter = residuals * weights[:, None] @ residuals.mT
        if model.penalty == "kl":
            scatter += (beta * kappa * total)[..., None] * np.eye(size)
            precision = np.linalg.inv(scatter) * length * (1 + beta)
            radii = np.einsum("nit,nit->nt", precision @ residuals, residuals)
            trace = np.einsum("nii->n", precision)[:, None]
            new = (radii + beta * kappa * trace) / (size * (1 + beta))
        else:
            values, vectors = np.linalg.eigh(scatter)
            values = l2_minimiser(values.clip(0), old, beta, kappa)
            radii = np.vecmat(1 / values, (vectors.mT @ residuals) ** 2)
            new = l2_minimiser(radii, values, beta, kappa)
        textures[active] = new
        if not (moving := abs(new / old - 1).max(axis=1) > model.tolerance).all():
            active, x, kappa = active[moving], x[moving], kappa[moving]
    return textures / np.exp(np.log(textures).mean(axis=1, keepdims=True))


def numpy_pca(x, model):
    """The textures, for a noise power of 1. For n < p it works in the span of the samples."""
    count, size, length = x.shape
    rank, span = model.rank, None
    if length < size:
        span, x = np.linalg.qr(x)

    def textures(basis, x):
        return np.maximum((abs(basis.conj().mT @ x) ** 2).mean(axis=1) - 1, model.floor)

    bases, active = np.linalg.eigh(x @ x.conj().mT)[1][..., -rank:], np.arange(count)
    while len(active):
        old, own = bases[active], x[active]
        powers = textures(old, own)
        weighted = own * (powers / (1 + powers))[:, None] @ own.conj().mT
        bases[active] = new = np.linalg.eigh(weighted)[1][..., -rank:]
        change = np.linalg.norm(new - old @ (old.conj().mT @ new), axis=(1, 2)) * (2 / rank) ** 0.5
        active = active[change > model.tolerance]
    _ = bases if span is None else span @ bases
    return textures(bases, x)


def compare(name, model, baseline, items):
    lazy = rd.as_items(da.from_array(items, (2048, -1, -1)))
    (ours, through_dask, theirs), (points, _, textures) = race(
        lambda: model.transform(items),
        lambda: model.transform(lazy).compute(),
        lambda: np.vstack(
            [baseline(items[n : n + BATCH], model) for n in range(0, len(items), BATCH)]
        ),
    )
    gap = np.linalg.norm(points.textures - textures) / np.linalg.norm(textures)
    micro = (f"{seconds / len(items) * 1e6:.0f}" for seconds in (ours, through_dask, theirs))
    row(name, len(items), f"**{theirs / ours:.1f}×**", *micro, f"{gap:.0e}")


def main():
    use_one_core()
    times = "riemdask, µs", "through Dask", "NumPy, µs"
    row("Model", "Items", "Speed", *times, "Textures differ by", header=True)
    for name, model, shape in [
        ("kl", rd.NCMSG(), (8192, 13, 45)),
        ("l2", rd.NCMSG("l2"), (4096, 13, 45)),
        ("kl", rd.NCMSG(), (8192, 4, 23)),
        ("kl", rd.NCMSG(), (1024, 30, 121)),
        ("kl", rd.NCMSG(), (10, 13, 45)),
    ]:
        name = "NC-MSG, {}, p = {}, n = {}".format(name, *shape[1:])
        compare(name, model, numpy_ncmsg, textured_signals(*shape))
    for count, size, dtype in [
        (2048, 30, float),
        (1024, 200, float),
        (512, 30, complex),
        (256, 200, complex),
        (4096, 13, float),
        (10, 30, float),
    ]:
        name = f"PCA, {'complex' if dtype is complex else 'real'}, p = {size}, n = 49"
        items = subspace_signals(count, size, 49, 5, dtype=dtype)[0]
        compare(name, rd.HeteroscedasticPCA(5, noise=1.0), numpy_pca, items)


if __name__ == "__main__":
    with dask.config.set(num_workers=1):
        main()
