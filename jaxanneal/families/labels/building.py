"""Binding a model of labels to the index tables of a sweep."""

import dataclasses
from typing import Any

import jax
import numpy as np
from jax import lax

from jaxanneal._runtime.arrays import Array, PyTree, check_choice, is_traced, namespace
from jaxanneal._runtime.compiling import bounded_jit
from jaxanneal._runtime.devices import hardware
from jaxanneal._runtime.host import frozen, library, to_host
from jaxanneal.core.finite import check_sites
from jaxanneal.core.ordering import ordering
from jaxanneal.families.labels.layout import LabelLayout, Links
from jaxanneal.families.labels.potts import Potts
from jaxanneal.families.spins.sweeps.colour_blocks import ColourBlocks, colour_blocks
from jaxanneal.families.spins.sweeps.sparse import SiteLoop, site_loop


def lay_out_labels(model: Potts, sweep: str = "auto") -> LabelLayout:
    """Bind `model` to the site loop ("sparse") or to colour blocks. Both visit the sites in one order."""
    check_sites(model)
    check_choice("sweep for labels", sweep, ("auto", "sparse", "coloured"))
    graph = model.graph
    couplings = model.couplings
    unit = np.ones(())
    looped = (sweep != "coloured" and hardware().cpu) or not model.num_sites
    table = model.compatibility if couplings.ndim == 1 else couplings if graph.num_edges else None
    sites = ordering(graph).sites
    ranks = np.argsort(sites).astype(np.int32)
    weights = couplings if couplings.ndim == 1 else np.ones(graph.num_edges)
    if looped and table is None and not is_traced(weights):
        largest = np.abs(weights).max(initial=0) or 1.0
        if np.isin(np.abs(weights), (0, largest)).all():
            weights = np.sign(weights).astype(np.int8)
            unit = np.asarray(largest, float)
    weights = namespace(weights).pad(weights, (1, 0))
    heads = np.r_[0, ranks[graph.edges[:, 0]]]  # edge 0 pads rows
    symmetric = table is not None and table.ndim == 2 and not is_traced(table) and np.array_equal(table, table.T)
    biased = is_traced(model.biases) or bool(np.any(model.biases))
    tables = site_loop(graph) if looped else colour_blocks(graph)
    empty = LabelLayout(tables, unit, table, model.biases, model.offset, sites, ranks, biased, symmetric)
    return _load(empty, weights, None if table is None else heads)


def _load(empty: LabelLayout, weights: Array, heads: Array | None) -> LabelLayout:
    """Fill the index tables with weights: on the host if they are the site loop's, and all is concrete.

    `heads` has the first site of each edge, whose label picks the row of its table.
    """
    if not isinstance(empty.sweep, SiteLoop) or is_traced(empty, weights):
        return _load_compiled(empty, weights, heads)
    return frozen(_fill(*to_host((empty, weights, heads))))


@bounded_jit()
def _load_compiled(empty: LabelLayout, weights: jax.Array, heads: jax.Array | None) -> LabelLayout:
    return _fill(*lax.optimization_barrier((empty, weights, heads)))  # or XLA folds constants, very slowly


def _fill(empty: LabelLayout, weights: Any, heads: Any) -> LabelLayout:
    xp = library(weights)
    table = empty.table
    levels = empty.levels

    def link(part: PyTree) -> PyTree:
        edges = part.weights
        if table is None:
            return dataclasses.replace(part, weights=Links(weights[edges]))
        first = (xp.maximum(edges, 1) - 1) * (levels**2 if table.ndim == 3 else 0)
        stride = xp.where(heads[edges] == part.neighbours, 1, levels).astype(np.uint32)
        has_sides = table.size == levels**2 and not empty.symmetric
        sides = tuple(weights[edges] * side for side in (stride > 1, stride == 1)) if has_sides else ()
        return dataclasses.replace(part, weights=Links(weights[edges], first, stride, sides))

    if isinstance(empty.sweep, SiteLoop):
        sweep = link(empty.sweep)
    else:
        sweep = ColourBlocks(tuple(tuple(map(link, band)) for band in empty.sweep.bands), empty.sweep.homes)
    flat = None if table is None else table.reshape(-1)
    return dataclasses.replace(empty, sweep=sweep, table=flat, biases=empty.biases[empty.sites])
