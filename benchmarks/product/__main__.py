"""Every feature through each of its interfaces, on one core, beside a peer.

Arguments choose the features whose names contain one of them. The data are simulated, in shapes
that no other benchmark uses.
"""

import compileall
import contextlib
import importlib
import sys
import tempfile
import warnings

import dask
import mne

import riemdask as rd
from benchmarks.common import row, use_one_core
from benchmarks.product import harness
from benchmarks.product.harness import INTERFACES, best_seconds, import_seconds, peak_megabytes

TOPICS = (
    "descriptors",
    "geometry",
    "learning",
    "imagery",
    "meeg",
    "connectivity",
    "hpca",
    "others",
)


@contextlib.contextmanager
def prepared(feature, size):
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        yield feature.prepare(size)


def speeds(feature, ways):
    """The seconds of each interface, and its speed as a multiple of the peer's."""
    seconds = best_seconds(ways.calls() | {"peer": ways.peer, "files": ways.peer_files})
    files = seconds.pop("files")
    peer = seconds.pop("peer") / ways.share
    start = {"Command": import_seconds(feature.imports) + files} if ways.command else {}
    return seconds, {name: (peer + start.get(name, 0)) / own for name, own in seconds.items()}


def two_digits(number):
    return f"{float(f'{number:.2g}'):g}"


def measure(feature):
    small, large = feature.sizes
    with prepared(feature, small) as ways:
        harness.check(ways)
        on_small = speeds(feature, ways)[1]
        first = next(iter(on_small))
    with prepared(feature, large // 10) as ways:
        tenth = best_seconds({first: ways.calls()[first]})[first]
    with prepared(feature, large) as ways:
        peak = "" if first == "Command" else f"{peak_megabytes(ways.calls()[first]):.0f}"
        seconds, on_large = speeds(feature, ways)
    ratios = (
        f"{two_digits(on_small[name])} / {two_digits(on_large[name])}" if name in on_small else ""
        for name in INTERFACES
    )
    sizes = f"{small:,} / {large:,}".replace(",", " ") + f" {feature.unit}"
    growth = two_digits(seconds[first] / tenth)
    row(feature.name, sizes, feature.peer, *ratios, two_digits(seconds[first]), peak, growth)


def main(wanted):
    use_one_core()
    compileall.compile_dir(rd.__path__[0], quiet=1)  # As pip does, or commands would start slowly.
    mne.set_log_level("error")
    warnings.simplefilter("ignore")
    dask.config.set(num_workers=1)
    for topic in TOPICS:
        harness.FEATURES.clear()
        importlib.import_module(f"benchmarks.product.{topic}")
        chosen = [f for f in harness.FEATURES if any(w in f"{topic} {f.name}" for w in wanted)]
        if chosen:
            print()
            row("Feature", "Small / large", "Peer", *INTERFACES, "s", "MB", "Growth", header=True)
        for feature in chosen:
            measure(feature)


if __name__ == "__main__":
    main(sys.argv[1:] or [""])
