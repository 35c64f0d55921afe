import itertools
import json

import numpy as np
import pytest
import zarr
from distributed import Client
from hypothesis import given
from hypothesis import strategies as st
from ome_zarr_models.v05.image import Image

import smapdask
from smapdask.cluster.crew import enlisted
from smapdask.fit.grey_scale import fit_grey_scale
from smapdask.geometry import Box
from smapdask.kernels import gibbs
from smapdask.kernels.census import class_moments, disagreeing_edges
from smapdask.kernels.costs import NAT, Evidence
from smapdask.kernels.counter_random import uniforms
from smapdask.kernels.lattice import FULL_WEIGHT, Lattice
from smapdask.kernels.mean_field import LOG_UNIT
from smapdask.rjmcmc import burn_in, srur
from smapdask.rjmcmc.chain import Chain
from smapdask.rjmcmc.default_moves import DefaultMoves, _allocate
from smapdask.rjmcmc.paper_moves import PaperMoves
from smapdask.rjmcmc.passes import Placement
from smapdask.runtime.checkpoint import Checkpoint
from smapdask.runtime.progress import Progress
from smapdask.runtime.runner import Runner
from smapdask.runtime.scratch import Scratch
from smapdask.volume import Volume

import phantoms
from helpers import SHARED, command, easy_scan, labels_of, needs_shared

STENCIL = np.array([0, *[FULL_WEIGHT] * 3], np.int8)
shapes = st.tuples(*[st.integers(1, 6)] * 3)


@given(shapes, st.integers(1, 5), st.integers(1, 3), st.integers(0, 2**32))
def test_a_sweep_draws_from_the_full_conditionals(shape, classes, sweeps, seed):
    random = np.random.default_rng(seed)
    costs = random.integers(1, 3 * NAT, (classes, *shape)).astype(np.int16)
    expected = random.integers(0, classes + 1, shape, np.uint8)
    keys, coupling = random.integers(1 << 62, size=sweeps, dtype=np.uint64), 0.75
    origin, whole, lattice = (3, 0, 2), (20, 9, 11), Lattice.of(expected)
    tally, expected_tally = np.zeros((2, classes, *shape), np.uint8)
    evidence = Evidence.from_field(costs)
    gibbs.sweep(
        evidence, lattice, origin, whole, stencil=STENCIL, coupling=coupling, keys=keys, tally=tally
    )
    names = np.arange(1, classes + 1)[:, None, None, None]
    for key, colour in itertools.product(keys, (0, 1)):
        agreeing = sum(around == names for around in Lattice.of(expected).neighbours())
        chances = np.exp(coupling * agreeing - costs / NAT).cumsum(axis=0)
        drawn = 1 + (chances < uniforms(key, origin, shape, whole) * chances[-1]).sum(axis=0)
        due = ((np.indices(shape).sum(axis=0) + sum(origin)) % 2 == colour) & (expected > 0)
        expected[due] = drawn[due]
        expected_tally += (expected == names) & bool(colour)
    assert (lattice.labels == expected).all()
    assert (tally == expected_tally).all()


@given(shapes, st.integers(1, 3), st.integers(0, 2**32))
def test_the_census_is_plain_sums(shape, channels, seed):
    random = np.random.default_rng(seed)
    codes = random.integers(0, 1 << 14, (channels, *shape), np.uint16)
    labels, bounds = random.integers(0, 4, shape, np.uint8), Box.whole(shape).bounds((0, 0, 0))
    lattice = Lattice.of(labels)
    vectors = np.vstack([np.ones((1, *shape), int), codes])
    expected = [vectors[:, labels == k] @ vectors[:, labels == k].T for k in range(4)]
    assert (class_moments(codes, lattice.padded, bounds, 3) == expected).all()
    unlike = sum(((n != labels) & (n > 0) & (labels > 0)).sum() for n in lattice.neighbours())
    assert disagreeing_edges(lattice.padded, bounds, STENCIL) == FULL_WEIGHT * unlike / 2


@pytest.mark.parametrize("shape", [(1, 3, 3), (2, 2, 2)])
@pytest.mark.parametrize(
    "allocate", [srur.allocate, lambda *a: _allocate(STENCIL, 20, *a)], ids=["srur", "mean-field"]
)
def test_label_proposals_are_scored_as_they_are_drawn(shape, allocate):
    costs = np.random.default_rng(0).integers(1, 2 * NAT, (2, *shape)).astype(np.int16)
    members = np.arange(np.prod(shape)).reshape(shape) % 3 != 1
    arguments = Evidence.from_field(costs), Placement((0, 0, 0), Box.whole(shape), shape)

    def propose(signs, key):
        spins = Lattice(Lattice.empty(shape).padded.view(np.int8), shape)
        spins.labels[members] = signs
        logs = allocate(spins, *arguments, key)
        return tuple(spins.labels[members]), np.exp(np.divide(logs, LOG_UNIT))

    chances = dict(propose(s, None) for s in itertools.product((-1, 1), repeat=members.sum()))
    assert sum(chances.values()) == pytest.approx(1, abs=1e-4)
    draws = [propose(1, key * 7919)[0] for key in range(1500)]
    for signs, (chance, *_) in chances.items():
        assert abs(draws.count(signs) - 1500 * chance) < 4.5 * np.sqrt(1500 * chance) + 1


def short_chain(runner, moves):
    image, _ = phantoms.make("blobs", (21, 45, 33))
    codes = (image + np.uint16(1)) * (np.indices(image.shape).sum(axis=0) > 12)
    volume = Volume(codes[None], "czyx", (2, 1, 1))
    chain = Chain(runner, volume, [fit_grey_scale(image.ravel())], moves, 3)
    burn_in.start_from_quantiles(chain)
    ratios, log_ratio = [], chain._log_split_ratio
    chain._log_split_ratio = lambda *a: ratios.append(log_ratio(*a)) or ratios[-1]
    for _ in range(14):
        chain.iterate(sweeps=2)
    assert len(ratios) > 8
    return ratios, chain.trace.as_json(), chain.labels.read(chain.labels.whole).tolist()


@pytest.mark.parametrize("moves", [DefaultMoves(), PaperMoves()], ids=["default", "paper"])
def test_the_same_chain_for_any_chunks_and_on_a_cluster(moves, cluster, tmp_path):
    expected = short_chain(Runner(), moves)
    assert short_chain(Runner(2, 18), moves) == expected
    with Client(cluster) as client, enlisted(client, [], [tmp_path], Progress()) as crew:
        assert (
            short_chain(Runner(2, 22, crew, Scratch(tmp_path, Checkpoint().next_name)), moves)
            == expected
        )


def test_the_same_marginals_for_any_chunks_and_on_a_cluster(cluster):
    image, _ = phantoms.make("blobs", (33, 65, 40))

    def marginals(chunks):
        result = smapdask.segment(image, 4, method="rjmcmc", probabilities=True, chunks=chunks)
        return result.probabilities.compute()

    expected = marginals(1000)
    assert (marginals(16) == expected).all()
    with Client(cluster):
        assert (marginals(32) == expected).all()


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("options", [{}, {"whole_chain": True}], ids=str)
def test_the_papers_experiment(seed, options):
    image, truth = phantoms.six_greys(seed)
    result = smapdask.segment(image, method="rjmcmc", seed=seed, **options)
    assert result.classes == 6
    assert (result.labels.compute() != truth + 1).mean() < 0.005


def test_the_paper_preset_runs_its_own_moves(monkeypatch):
    monkeypatch.setattr(burn_in, "PAPER_ITERATIONS", 100)
    monkeypatch.setattr(burn_in, "MOST_PAPER_JUMPS", 1000)
    image, truth = phantoms.six_greys(30)
    result = smapdask.segment(image, method="rjmcmc", preset="paper")
    assert result.traces[0]["acceptance"].keys() == {"mean", "variance", "split", "merge"}
    assert result.classes == 6  # it starts from one
    labels = labels_of(image, 6, method="rjmcmc", preset="paper")
    assert (labels != truth + 1).mean() < 0.005


def test_a_mask_and_channels():
    image, truth = easy_scan(greys=(70, 110, 110))
    second = 40 * (truth == 3) + np.random.default_rng(0).normal(0, 15, truth.shape)
    mask = np.indices(truth.shape)[2] > 10
    for options in ({}, {"whole_chain": True}):
        labels = labels_of(
            np.stack([image, second]), method="rjmcmc", channel_axis=0, mask=mask, **options
        )
        assert (labels != truth * mask).mean() < 0.01


def test_the_command_stores_marginals_and_traces(tmp_path):
    image, truth = easy_scan(greys=(60, 120, 180), noise=25)
    zarr.create_array(tmp_path / "scan.zarr", data=image)
    arguments = "--method", "rjmcmc", "--probabilities", "--json"
    done = command("segment", tmp_path / "scan.zarr", tmp_path / "out", *arguments)
    assert "Found 3 classes" in done.stderr
    summary = json.loads(done.stdout)
    labels, marginals = (zarr.open_array(summary[key])[:] for key in ("labels", "probabilities"))
    assert (labels != truth).mean() < 0.03
    assert (marginals.argmax(axis=0) + 1 == labels).all()
    assert np.abs(marginals.sum(axis=0) - 1).max() < 1e-6
    Image.from_zarr(zarr.open_group(tmp_path / "out/probabilities", mode="r"))
    first = json.loads((tmp_path / "out/traces.json").read_text())["chains"][0]
    assert [len(means) for means in first["means"]] == first["k"]
    assert first["acceptance"].keys() == {"split", "merge"}


@pytest.mark.parametrize("name", ["alloy", "blobs", "texture", "rock", "grains"])
def test_the_count_of_a_phantom(name):
    image, truth = phantoms.make(name, (64, 64, 64), seed=40)
    assert smapdask.segment(image).classes == truth.max() + 1


@pytest.mark.parametrize("sigma", [0, 1.5, 3])
def test_pure_noise_is_one_class(sigma):
    result = smapdask.segment(phantoms.pure_noise(0, (64, 64, 64), sigma))
    assert result.fractions == [1]


@needs_shared
@pytest.mark.parametrize(("name", "phases"), [("berea_ct", 2), ("weave_ct", 2), ("brain_t1", 3)])
def test_the_count_of_a_real_scan(name, phases):
    stored = np.load(SHARED / f"data/volumes/{name}.npz")
    assert smapdask.segment(stored["image"], mask=stored.get("mask")).classes == phases
