"""The sampler's figures: the paper's experiment, speed, and the class count.

python benchmarks/sampler.py [paper | speed | count]...
"""

import os
import sys
import time

import numpy as np

import smapdask
from smapdask.config.options import Options
from smapdask.fit.prepare import Preparation
from smapdask.io.formats import open_volume
from smapdask.kernels import gibbs
from smapdask.kernels.costs import Evidence
from smapdask.kernels.lattice import Lattice
from smapdask.rjmcmc import burn_in
from smapdask.rjmcmc.chain import MOST_SWEEPS_A_TASK, Chain
from smapdask.rjmcmc.default_moves import DefaultMoves
from smapdask.rjmcmc.whole_volume import chain_from_model
from smapdask.runtime.runner import Runner
from smapdask.scanner.scan import Scan

import phantoms
from timing import fastest, large_scan, time_call

CORES = len(os.sched_getaffinity(0))
SEEDS = range(20)


def sample_of(image, mask=None, seed=0):
    scan = Scan(open_volume(image), None if mask is None else open_volume(mask))
    return Preparation(Runner(CORES), scan, Options(seed=seed), None).run()


def from_random_labels(image, seed):
    sample = sample_of(image)
    chain = Chain(Runner(), sample.volume, sample.scales, DefaultMoves(), seed)
    burn_in.start_at_random(chain, burn_in.FIRST_CLASSES)
    burn_in.burn_in(chain)
    chain.sweep(1)
    return chain.count, chain.labels.array[0, 0]


def through_the_api(**options):
    def run(image, seed):
        result = smapdask.segment(image, seed=seed, **options)
        return result.classes, np.asarray(result.labels)

    return run


def paper():
    print("| 100 x 100, 33 dB | k = 6 and under 0.5% wrong | k found | Median error | Slowest |")
    print("|---|---|---|---|---|")
    runs = {
        "One chain from random labels": from_random_labels,
        "`--method rjmcmc`": through_the_api(method="rjmcmc"),
        "`--method rjmcmc --whole-chain`": through_the_api(method="rjmcmc", whole_chain=True),
        "`--method rjmcmc --preset paper`": through_the_api(method="rjmcmc", preset="paper"),
    }
    for name, run in runs.items():
        run(phantoms.six_greys(99)[0], 0)
        rows = []
        for seed in SEEDS:
            (image, truth), started = phantoms.six_greys(seed), time.perf_counter()
            classes, labels = run(image, seed)
            rows.append((classes, time.perf_counter() - started, phantoms.error(labels, truth)))
        k, seconds, errors = np.transpose(rows)
        right, found = ((k == 6) & (errors < 0.005)).sum(), f"{k.min():.0f} to {k.max():.0f}"
        error = f"{np.median(errors):.2%}"
        print(f"| {name} | {right} of 20 | {found} | {error} | {seconds.max():.2f} s |")


def speed():
    image = large_scan("blobs", (256, 512, 512))
    model = smapdask.segment(image[:128, :128, :128], 4, preset="paper").model
    chain = chain_from_model(Runner(CORES), Scan(open_volume(image)), model, False, 0)
    block = np.s_[:, :, :256, :256]
    codes, lattice = chain.codes.array[block].copy(), Lattice.of(chain.labels.array[block][0])
    evidence = Evidence.from_codes(
        codes, 256, lambda c: chain.target.scaling.costs(chain.classes, c)
    )
    options = {"stencil": chain.target.stencil, "coupling": chain.target.coupling(4)}
    options["keys"] = np.arange(MOST_SWEEPS_A_TASK, dtype=np.uint64)
    jobs = [
        lambda: time_call(
            lambda: gibbs.sweep(evidence, lattice, (0, 0, 0), image.shape, **options)
        ),
        lambda: time_call(lambda: chain.sweep(MOST_SWEEPS_A_TASK)),
    ]
    print("| Gibbs sweeps, uint8, K = 4 | Million site updates per CPU-second |\n|---|---|")
    rows = zip(("Kernel", "Through Dask"), (codes.size, image.size), fastest(jobs), strict=True)
    for name, sites, timing in rows:
        print(f"| {name} | {sites * MOST_SWEEPS_A_TASK / timing.cpu_seconds / 1e6:.0f} |")


def counted(image, seed):
    return smapdask.fit(image, seed=seed).classes


def count():
    print("| Volume | Phases | Right of 20 at 64³ | Of 4 at 256³ |\n|---|---|---|---|")
    kinds = {"alloy": 2, "blobs": 4, "texture": 3, "rock": 3, "grains": 6, "shaded": 3}
    makers = {
        name: lambda shape, seed, name=name: phantoms.make(name, shape, seed)[0] for name in kinds
    }
    makers["white noise"] = lambda shape, seed: phantoms.pure_noise(seed, shape)
    makers["smoothed noise"] = lambda shape, seed: phantoms.pure_noise(seed, shape, 1.5)
    for name, make in makers.items():
        phases = kinds.get(name, 1)
        right = [
            sum(counted(make((edge,) * 3, seed), seed) == phases for seed in seeds)
            for edge, seeds in ((64, SEEDS), (256, SEEDS[:4]))
        ]
        print(f"| {name} | {phases} | {right[0]} | {right[1]} |", flush=True)


if __name__ == "__main__":
    for part in sys.argv[1:] or ["paper", "speed"]:
        {"paper": paper, "speed": speed, "count": count}[part]()
        print()
