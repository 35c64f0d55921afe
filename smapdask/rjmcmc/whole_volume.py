"""Chains over a whole scan."""

from dataclasses import replace
from functools import partial

import numpy as np

from smapdask.geometry import Box
from smapdask.model import Model
from smapdask.rjmcmc import burn_in
from smapdask.rjmcmc.chain import HALO, Chain
from smapdask.rjmcmc.default_moves import DefaultMoves
from smapdask.rjmcmc.paper_moves import PaperMoves
from smapdask.rjmcmc.target import PAPER_COUPLING
from smapdask.runtime.blocks import Patch, Write
from smapdask.runtime.footprint import chain_bytes, labelling_bytes
from smapdask.runtime.runner import Runner
from smapdask.scanner.scan import Encoder, Scan
from smapdask.smap.finish import finishing_halo
from smapdask.smap.passes import finest_grid, smap_pass
from smapdask.volume import Volume


def chain_from_model(runner: Runner, scan: Scan, model: Model, paper: bool, seed: int) -> Chain:
    """At the model's number of classes. SMAP's labels spare most of the burn-in."""
    chain = _new_chain(runner, scan, model, model.classes, paper, seed)
    # The sampler starts from SMAP's own labels, and the boundary stage follows the sampler.
    plain, unmarked = replace(model, boundary=None), replace(scan, scribbles=None)
    first = runner.scratch.create(
        scan.image.shape, 1, np.uint8, finest_grid(runner, unmarked, plain).block
    )
    smap_pass(runner, unmarked, plain, [first])
    start_from_model(chain, first, model)
    runner.scratch.release(first)
    return chain


def start_from_model(chain: Chain, labels: Volume, model: Model) -> None:
    burn_in.start_from_volume(chain, labels, model.classes)
    chain.classes = chain.target.scaling.from_mixtures(model.mixtures)
    chain.stiffen(model.stiffness)


def chain_with_jumps(runner: Runner, scan: Scan, model: Model, paper: bool, seed: int) -> Chain:
    """The whole trans-dimensional chain. Of the model it uses only the grey scales."""
    chain = _new_chain(runner, scan, model, burn_in.FIRST_CLASSES, paper, seed)
    iterations = burn_in.PAPER_ITERATIONS if paper else burn_in.ITERATIONS
    with runner.progress.step("Splitting and merging", iterations) as advance:
        if paper:
            burn_in.as_in_the_paper(chain, advance)
        else:
            burn_in.start_from_quantiles(chain)
            burn_in.burn_in(chain, iterations, advance)
            burn_in.remove_interface_classes(chain)
    runner.progress.note(f"The chain ended with {chain.count} classes.")
    return chain


def _new_chain(
    runner: Runner, scan: Scan, model: Model, classes: int, paper: bool, seed: int
) -> Chain:
    """Many passes follow, so the mask, the corrections and the grey scales are applied once."""
    image, scales = scan.image, model.grey_scales
    voxel_bytes = labelling_bytes(scan, classes, True) + chain_bytes(image.channels, classes)
    widest_halo = max(HALO, finishing_halo(model) + scan.corrections.halo)
    grid = runner.grid(image.shape, widest_halo, voxel_bytes)
    codes = runner.scratch.create(image.shape, image.channels, np.uint16, grid.block)
    runner.map_blocks(
        "Encoding", partial(_encode, scan.encoder(scales)), grid, scan.reads(), [Write(codes)]
    )
    moves = PaperMoves() if paper else DefaultMoves()
    chain = Chain(runner, replace(codes, spacing=image.spacing), scales, moves, seed, grid)
    if paper:
        chain.target = replace(chain.target, fixed_coupling=PAPER_COUPLING)
    return chain


def _encode(encoder: Encoder, core: Box, *source: Patch) -> tuple[list[np.ndarray], None]:
    return [encoder(core, *source).codes], None
