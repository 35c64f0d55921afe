import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from smapdask.geometry import Box, Level
from smapdask.kernels.costs import MAX_COST, NAT, Evidence, as_bytes
from smapdask.kernels.grey import encode
from smapdask.kernels.labelling import label, parent_stencil
from smapdask.kernels.lattice import FULL_WEIGHT, Lattice
from smapdask.kernels.octree import coarsen
from smapdask.model import GreyScale, Mixture, Model
from smapdask.runtime.sites import sparse_sites
from smapdask.smap.likelihood import voxel_costs
from smapdask.smap.mixtures import fit_mixture

from equations import equation_17, equation_22, equation_23

shapes = st.tuples(st.integers(1, 5), st.integers(1, 5), st.integers(1, 7) | st.integers(30, 67))
factor_sets = st.tuples(*[st.integers(1, 2)] * 3)
seeds = st.integers(0, 2**32)


def random_evidence(random, shape, classes, by_table):
    """The evidence, and its cost at each site. A tenth of the sites have no data."""
    levels = random.choice([10, 256])  # the table of 8 bits has a look-up of its own
    table = random.integers(1, 6 * NAT, (classes, levels + 1)).astype(np.int16)
    table[:, 0] = 0
    codes = random.integers(1, levels + 1, shape, np.uint16) * (random.random(shape) > 0.1)
    field = np.ascontiguousarray(table[:, codes])
    return Evidence(shape, table, codes.ravel()) if by_table else Evidence.from_field(field), field


@given(shapes, factor_sets, st.integers(1, 5), st.floats(0.05, 9), st.booleans(), seeds)
def test_likelihood_recursion_is_equation_17(shape, factors, classes, theta0, by_table, seed):
    evidence, field = random_evidence(np.random.default_rng(seed), shape, classes, by_table)
    expected = equation_17(-field / NAT, factors, theta0)
    found = coarsen(evidence, factors, theta0)
    # Each child's message is rounded about once for each class.
    tolerance = np.prod(factors) * (classes + 1) / 2
    assert np.abs(found - found.min(0) - NAT * (expected.max(0) - expected)).max() <= tolerance
    has_data = equation_17((field[:1] != 0) * 1.0, factors, 1)[0] > 0
    assert (found.min(axis=0) == has_data).all()


def test_stored_costs_keep_their_gaps_and_the_small_ones_exactly():
    costs = np.arange(MAX_COST + 1, dtype=np.int16)
    nothing, *found = Evidence.from_bytes(as_bytes(costs.reshape(1, 1, 1, -1))).table[0]
    gaps = np.minimum(costs[1:] - 1, 63 * NAT)
    assert nothing == 0 < found[0]
    assert found[:5] == [1, 2, 3, 4, 5]
    assert (np.abs(found - found[0] - gaps) <= np.sqrt(gaps) / 4 + 0.5).all()


@given(
    shapes, factor_sets, st.integers(1, 5), st.integers(0, 5 * NAT), st.integers(0, 5 * NAT),
    st.integers(0, 3), st.booleans(), seeds,
)  # fmt: skip
def test_labelling_is_equation_22(shape, factors, classes, theta1, theta2, sweeps, by_table, seed):
    check_labelling(shape, factors, classes, theta1 / NAT, theta2 / NAT, sweeps, by_table, seed)


def test_labelling_of_planes_longer_than_a_strip():
    check_labelling((2, 61, 150), (2, 2, 2), 3, 0.5, 1.0, 1, True, 0)


def check_labelling(shape, factors, classes, theta1, theta2, sweeps, by_table, seed):
    random = np.random.default_rng(seed)
    evidence, field = random_evidence(random, shape, classes, by_table)
    parents = random.integers(0, classes + 1, Box.whole(shape).shrunk(factors).shape, np.uint8)
    stencils = np.array([parent_stencil(factors), [0, *[FULL_WEIGHT] * 3]], np.int8)
    coarse = Lattice.from_parents(parents, (0, 0, 0), factors, (0, 0, 0), shape)
    found = label(
        evidence, coarse, (0, 0, 0), stencils=stencils, theta=(theta1, theta2), sweeps=sweeps
    )
    expected = equation_22(-field / NAT, field[0] != 0, parents, factors, theta1, theta2, sweeps)
    assert (found.labels == expected).all()


def random_mixture(random, order, channels):
    roots = random.normal(0, 12, (order, channels, channels))
    covariances = roots @ roots.transpose(0, 2, 1) + 30 * np.eye(channels)
    means = random.uniform(0, 100, (order, channels))
    return Mixture(random.dirichlet(np.ones(order)), means, covariances)


@given(st.integers(1, 4), st.lists(st.integers(1, 4), min_size=1, max_size=4), seeds)
def test_voxel_costs_are_equation_23(channels, orders, seed):
    random = np.random.default_rng(seed)
    scale = GreyScale(low=-10, step=0.5, levels=256, span=100, least_spread=1)
    mixtures = tuple(random_mixture(random, order, channels) for order in orders)
    codes = random.integers(1, 257, (channels, 1500)).astype(np.uint16)
    expected = np.array([equation_23(scale.decode(codes), mixture) for mixture in mixtures])
    expected = np.minimum(1 + NAT * (expected.max(axis=0) - expected), MAX_COST)
    found = voxel_costs(Model((scale,) * channels, mixtures, (), 0), codes)
    assert np.abs(found - expected).max() <= 2 * max(orders)


@pytest.mark.parametrize("channels", [1, 3])
@pytest.mark.parametrize("order", [1, 2, 3, 4])
def test_mdl_recovers_a_known_order(order, channels):
    random = np.random.default_rng(order)
    means = 7.0 * np.arange(order)[:, None] * np.ones(channels)
    covariance = 0.6 * np.eye(channels) + 0.4
    points = np.concatenate([random.multivariate_normal(m, covariance, 900) for m in means])
    mixture = fit_mixture(points.T, np.ones(len(points)), np.full(channels, 0.01))
    assert len(mixture.weights) == order
    assert np.sort(mixture.means, axis=0) == pytest.approx(means, abs=0.2)
    assert np.abs(mixture.covariances - covariance).max() < 0.2


@pytest.mark.parametrize("dtype", ["u1", "i1", "u2", "i2", "i4", "u8", "f2", "f4", "f8"])
def test_grey_codes_round_and_clip(dtype):
    codes = np.empty(5, np.uint16)
    encode(np.array([0, 10, 13, 15, 120], dtype), 10, 4, 20, codes)
    assert codes.tolist() == [1, 1, 2, 2, 20]


@given(shapes, st.sampled_from(["u1", "u2", "f4"]), st.integers(0, 3), seeds)
def test_a_crop_is_encoded_where_it_is_valid(shape, dtype, margin, seed):
    random = np.random.default_rng(seed)
    values = random.integers(0, 256, np.add(shape, margin)).astype(dtype)[margin:, margin:, margin:]
    valid, codes = random.random(shape) > 0.3, np.empty(shape, np.uint16)
    encode(values, 0, 1, 256, codes, valid)
    assert np.array_equal(codes, (values + 1.0) * valid)


@pytest.mark.parametrize("dtype", ["f2", "f4", "f8"])
def test_values_that_are_not_finite_get_code_zero(dtype):
    codes = np.empty(4, np.uint16)
    encode(np.array([np.nan, np.inf, -np.inf, np.finfo(dtype).max], dtype), 0, 1e-3, 20, codes)
    assert codes.tolist() == [0, 0, 0, 20]


@given(st.tuples(*[st.integers(2, 30)] * 3), st.integers(1, 500), st.integers(0, 2))
def test_sparse_sites_do_not_depend_on_the_cut(shape, wanted, axis):
    corner = np.eye(3, dtype=int)[axis] * (shape[axis] // 2)
    first = Box((0, 0, 0), tuple(np.where(corner, corner, shape)))
    parts = [sparse_sites(shape, wanted, box) for box in (first, Box(tuple(corner), shape))]
    whole = sparse_sites(shape, wanted, Box.whole(shape))
    assert sorted(np.hstack(parts).T.tolist()) == whole.T.tolist()


def test_pyramid_halves_the_finer_axes_first():
    levels = Level((64, 512, 512), (50, 10, 10)).pyramid(3)
    assert [level.factors for level in levels[:3]] == [(1, 2, 2), (1, 2, 2), (2, 2, 2)]
    assert {level.factors for level in Level((1, 512, 512), (1, 1, 1)).pyramid(4)} == {(1, 2, 2)}
