"""The posterior of the items together with the location and scale of G, and one chain's loop.

The natural position describes the items as a standardised trait sees them: intercepts, log slopes,
and logits of guessing. The sampler reaches it through a `Warp`. Centring them gives the
reported item parameters, and what the centring takes out is the mean and log SD of the *moving*
components of G, those with enough weight to matter. So a Hamiltonian step moves G with the
items, and the moves on the mixture have only its shape to explore.
"""

import math
from typing import NamedTuple

import numpy as np

from triplegoal.core.arrays import Floats, Ints
from triplegoal.core.jit import generator, inner, kernel, spliced
from triplegoal.core.lanes import filled, strips, total
from triplegoal.core.vector_math import dot, span, vexp, vlog
from triplegoal.estimation.hmc import GRADIENT, VALUE, Walker, transition
from triplegoal.estimation.warp import Warp, pull_back, rewarp, unwarp
from triplegoal.measurement.evidence import Evidence
from triplegoal.measurement.likelihood import Persons, log_likelihood
from triplegoal.measurement.tabulation import (
    D_GUESSING,
    D_INTERCEPT,
    D_SLOPE,
    GUESSING,
    INTERCEPT,
    SLOPE,
    Curves,
)
from triplegoal.population.mixture import (
    MEAN,
    VARIANCE,
    WEIGHT,
    Mixture,
    Rows,
    log_base_density,
    normal_masses,
    record,
)
from triplegoal.population.mixture_moves import sweep

SHIFT, CENTRE, XI, D_XI = range(4)
SHARE, LAMBDA, D_LOG_LAMBDA = range(3)
STILL, DENSITY, REFERENCE, SCRATCH = range(4)
LATEST, HELD = range(2)
# G's least mass at a node, which keeps a likelihood in range when it is recovered from a posterior.
LEAST_MASS = 1e-50


class Items(NamedTuple):
    """The design, the item priors, and room for the reported parameters.

    Entry ``n`` of the design matrix is ``values[n]``, in cell ``entries[n, 0]`` of item
    ``entries[n, 1]`` and column ``entries[n, 2]``. ``parameters`` has a column for each ``xi``
    and ``slopes`` one for each slope group, with the rows named above; ``SHARE`` is a group's
    share of the items. The last slope stands for none and stays at 1.
    """

    entries: Ints
    values: Floats
    slope_group: Ints
    owner: Ints
    parameters: Floats
    slopes: Floats
    xi_variance: float
    log_lambda_variance: float
    guessing_shapes: tuple[float, float]


class Target(NamedTuple):
    """Everything that one chain reads and writes.

    A component moves if its weight is at least ``least_moving[0]``. ``standard[k]`` is then its
    mean and variance on the standardised trait, and ``grid[STILL]`` is the mass of the others.
    ``rows`` has the pools of persons, formed under ``grid[REFERENCE]``. ``likelihood`` has the
    exact log-likelihood at the latest evaluation and at the state that the chain holds, and
    ``held`` the natural position and gradient of that state. ``saved`` is room for a copy of G.
    """

    items: Items
    warp: Warp
    evidence: Evidence
    curves: Curves
    persons: Persons
    mixture: Mixture
    rows: Rows
    least_moving: Floats
    standard: Floats
    grid: Floats
    likelihood: Floats
    saved: Floats
    held: Floats


@kernel
def log_posterior(target: Target, y: Floats, gradient: Floats) -> float:
    """The log posterior density of ``y``, given the shape of G, with its gradient."""
    items, curves, persons, mixture = target.items, target.curves, target.persons, target.mixture
    nodes, atoms, prior = curves.nodes, mixture.atoms, mixture.prior
    log_jacobian = unwarp(target.warp, y)
    location, log_scale = _decode(target)
    # A path that diverges can end where rounding error swamps the likelihood, and may flatter it.
    if not dot(curves.cell[INTERCEPT], curves.cell[INTERCEPT]) + span(curves.item[SLOPE])[1] < 1e10:
        return np.nan
    density, ratio = target.grid[DENSITY], target.grid[SCRATCH]
    for q in strips(len(nodes)):
        density[q] = target.grid[STILL][q]
    for k in range(mixture.size[0]):
        if atoms[k, WEIGHT] >= target.least_moving[0]:
            mean, variance, masses = atoms[k, MEAN], atoms[k, VARIANCE], mixture.columns[k]
            unit = normal_masses(nodes, target.rows.log_widths, mean, variance, masses)
            for q in strips(len(nodes)):
                masses[q] *= unit
                density[q] += atoms[k, WEIGHT] * masses[q]
    for q in strips(len(nodes)):
        persons.log_prior[0][q] = vlog(density[q])
        persons.reweight[q] = target.grid[REFERENCE][q] / density[q]
    value = target.likelihood[LATEST] = log_likelihood(target.evidence, curves, persons)

    for q in strips(len(nodes)):
        ratio[q] = persons.occupancy[0][q] / density[q]
    # Each moving component adds a factor of the scale to the Jacobian; the location takes one.
    value -= log_scale
    d_location, d_log_scale = 0.0, -1.0
    for k in range(mixture.size[0]):
        if atoms[k, WEIGHT] >= target.least_moving[0]:
            mean, variance, masses = atoms[k, MEAN], atoms[k, VARIANCE], mixture.columns[k]
            levels = firsts = seconds = filled(0.0)
            for q in strips(len(nodes)):
                levels += masses[q] * ratio[q]
            for q in strips(len(nodes)):
                pull = masses[q] * (ratio[q] - total(levels)) * (nodes[q] - mean)
                firsts += pull
                seconds += pull * (nodes[q] - mean)
            first, second = total(firsts), total(seconds)
            value += log_base_density(prior, mean, variance) + vlog(variance) + log_scale
            d_mean = atoms[k, WEIGHT] * first / variance - (mean - prior.mean) / prior.variance
            d_log_sd = (atoms[k, WEIGHT] * second + 2 * prior.scale) / variance - 2 * prior.shape
            d_location += d_mean
            d_log_scale += d_mean * (mean - location) + d_log_sd + 1
    value += _item_terms(items, curves, target.warp.natural, log_scale, d_location, d_log_scale)
    pull_back(target.warp, y, gradient)
    return value + log_jacobian


@kernel
def advance(
    bits: np.random.BitGenerator, target: Target, walker: Walker, n_moves: int, thin: int,
    adapt: bool, values: Floats, start: Ints, components: Floats, trail: Floats,
) -> None:  # fmt: skip
    """Fill ``values`` with draws of ``xi``, the slopes, guessing and the concentration, and
    ``start`` and ``components`` with those of G. With no moves, G stays one normal. ``trail``, if
    it has room, gets the natural positions and gradients."""
    rng = generator(bits)
    for draw in range(len(values)):
        for _ in range(thin):
            _iterate(rng, target, walker, n_moves, adapt)
        _keep(target, values[draw])
        record(target.mixture, draw, start, components)
        for k in range(trail.shape[2]):
            trail[draw, 0, k], trail[draw, 1, k] = target.held[0, k], target.held[1, k]


@spliced
def _iterate(
    rng: np.random.Generator, target: Target, walker: Walker, n_moves: int, adapt: bool
) -> None:
    if walker.state[VALUE] != walker.state[VALUE]:
        walker.state[VALUE] = log_posterior(target, walker.x, walker.work[GRADIENT])
        _hold_items(target)
    if transition(rng, log_posterior, target, walker, adapt):
        _hold_items(target)
    else:
        unwarp(target.warp, walker.x)
        _decode(target)
    if n_moves:
        _move_population(rng, target, walker, n_moves)
    if adapt:
        for q in strips(target.grid.shape[1]):
            target.grid[REFERENCE][q] = target.grid[DENSITY][q]


@inner
def _keep(target: Target, row: Floats) -> None:
    items = target.items
    n_xi, n_slopes = items.parameters.shape[1], items.slopes.shape[1] - 1
    for j in range(n_xi):
        row[j] = items.parameters[XI, j]
    for g in range(n_slopes):
        row[n_xi + g] = items.slopes[LAMBDA, g]
    for i in range(len(row) - n_xi - n_slopes - 1):
        row[n_xi + n_slopes + i] = target.curves.item[GUESSING, i]
    row[-1] = target.mixture.concentration[0]


@inner
def _hold_items(target: Target) -> None:
    """Keep what the latest evaluation says about G: the pools' likelihoods, and the exact value."""
    table, pooled, reference = target.rows.table, target.persons.pooled, target.grid[REFERENCE]
    target.likelihood[HELD] = target.likelihood[LATEST]
    for k in range(target.held.shape[1]):
        target.held[0, k], target.held[1, k] = target.warp.natural[0, k], target.warp.natural[1, k]
    for pool in range(len(pooled)):
        for q in strips(len(reference)):
            pooled[pool][q] = pooled[pool][q] / reference[q] + 1e-100
        for node in range(len(reference)):
            table[node, pool] = pooled[pool, node]
        table[-1, pool] = target.persons.pool_weight[pool]


@spliced
def _move_population(
    rng: np.random.Generator, target: Target, walker: Walker, n_moves: int
) -> None:
    """Propose G by a sweep on the pools, and let the exact likelihood correct for the pooling."""
    mixture, likelihood = target.mixture, target.likelihood
    size, concentration = mixture.size[0], mixture.concentration[0]
    for k in range(size):
        for field in (WEIGHT, MEAN, VARIANCE):
            target.saved[k, field] = mixture.atoms[k, field]
    before, after = sweep(rng, mixture, target.rows, n_moves)
    needed = likelihood[HELD] + after - before + vlog(1 - rng.random())
    for refused in (False, True):
        if refused:
            mixture.size[0], mixture.concentration[0] = size, concentration
            for k in range(size):
                for field in (WEIGHT, MEAN, VARIANCE):
                    mixture.atoms[k, field] = target.saved[k, field]
        standardise(target, walker.x)
        walker.state[VALUE] = log_posterior(target, walker.x, walker.work[GRADIENT])
        if likelihood[LATEST] > needed:
            break
    likelihood[HELD] = likelihood[LATEST]


@kernel
def standardise(target: Target, y: Floats) -> None:
    """Choose the moving components of a new G, and express the items on its standardised trait."""
    items, atoms, size = target.items, target.mixture.atoms, target.mixture.size[0]
    still, masses, nodes = target.grid[STILL], target.grid[SCRATCH], target.curves.nodes
    heaviest = 0.0
    for k in range(size):
        heaviest = max(heaviest, atoms[k, WEIGHT])
    target.least_moving[0] = min(heaviest, target.least_moving[1])
    moving = first = second = 0.0
    for q in strips(len(nodes)):
        still[q] = LEAST_MASS
    for k in range(size):
        weight, mean, variance = atoms[k, WEIGHT], atoms[k, MEAN], atoms[k, VARIANCE]
        if weight >= target.least_moving[0]:
            moving += weight
            first += weight * mean
            second += weight * (mean * mean + variance)
        else:
            weight *= normal_masses(nodes, target.rows.log_widths, mean, variance, masses)
            for q in strips(len(nodes)):
                still[q] += weight * masses[q]
    location = first / moving
    spread = second / moving - location * location
    for k in range(size):
        target.standard[k, 0] = (atoms[k, MEAN] - location) / math.sqrt(spread)
        target.standard[k, 1] = atoms[k, VARIANCE] / spread
    xi, lambdas = items.parameters[XI], items.slopes[LAMBDA]
    x = target.warp.natural[0]
    for j in range(len(xi)):
        x[j] = (xi[j] - location * items.parameters[SHIFT, j]) * lambdas[items.owner[j]]
    for g in range(len(lambdas) - 1):
        x[len(xi) + g] = vlog(lambdas[g]) + 0.5 * vlog(spread)
    rewarp(target.warp, y)


@inner
def _decode(target: Target) -> tuple[float, float]:
    """Set the items and the moving components from the natural position; return the location and
    the log scale of those components."""
    x = target.warp.natural[0]
    items, curves, atoms = target.items, target.curves, target.mixture.atoms
    xi, lambdas = items.parameters[XI], items.slopes[LAMBDA]
    log_slopes, logits = x[len(xi) : len(xi) + len(lambdas) - 1], x[len(xi) + len(lambdas) - 1 :]
    location = log_scale = 0.0
    for g in range(len(log_slopes)):
        log_scale += items.slopes[SHARE, g] * log_slopes[g]
    for g in range(len(log_slopes)):
        lambdas[g] = vexp(log_slopes[g] - log_scale)
    scale = vexp(log_scale)
    for j in range(len(xi)):
        xi[j] = x[j] / lambdas[items.owner[j]]
        location -= items.parameters[CENTRE, j] * xi[j]
    for j in range(len(xi)):
        xi[j] += location * items.parameters[SHIFT, j]
    for i in range(len(items.slope_group)):
        curves.item[SLOPE, i] = lambdas[items.slope_group[i]]
    for i in range(len(logits)):
        curves.item[GUESSING, i] = 1 / (1 + vexp(-logits[i]))
    for c in range(curves.cell.shape[1]):
        curves.cell[INTERCEPT, c] = 0.0
    for n in range(len(items.values)):
        cell, item, column = items.entries[n, 0], items.entries[n, 1], items.entries[n, 2]
        curves.cell[INTERCEPT, cell] += curves.item[SLOPE, item] * items.values[n] * xi[column]
    for k in range(target.mixture.size[0]):
        if atoms[k, WEIGHT] >= target.least_moving[0]:
            atoms[k, MEAN] = location + scale * target.standard[k, 0]
            atoms[k, VARIANCE] = scale * scale * target.standard[k, 1]
    return location, log_scale


@inner
def _item_terms(
    items: Items, curves: Curves, natural: Floats,
    log_scale: float, d_location: float, d_log_scale: float,
) -> float:  # fmt: skip
    """Return the item priors with their Jacobian, and fill in the natural gradient."""
    x, gradient = natural[0], natural[1]
    xi, d_xi, shift = items.parameters[XI], items.parameters[D_XI], items.parameters[SHIFT]
    d_log = items.slopes[D_LOG_LAMBDA]
    n_xi, n_slopes = len(xi), len(d_log) - 1
    # Centring independent normals leaves the density of what is orthogonal to the centring.
    along = length = level = value = 0.0
    for j in range(n_xi):
        along += shift[j] * xi[j]
        length += shift[j] * shift[j]
    for j in range(n_xi):
        gap = xi[j] - shift[j] * along / length
        value -= 0.5 * gap * gap / items.xi_variance
        d_xi[j] = -gap / items.xi_variance
    for g in range(n_slopes):
        level += x[n_xi + g] / n_slopes
    for g in range(n_slopes):
        gap = x[n_xi + g] - level
        value -= 0.5 * gap * gap / items.log_lambda_variance
        d_log[g] = -gap / items.log_lambda_variance

    for i in range(len(items.slope_group)):
        d_log[items.slope_group[i]] += curves.item[SLOPE, i] * curves.item[D_SLOPE, i]
    for n in range(len(items.values)):
        cell, item, column = items.entries[n, 0], items.entries[n, 1], items.entries[n, 2]
        pull = curves.cell[D_INTERCEPT, cell] * curves.item[SLOPE, item] * items.values[n]
        d_xi[column] += pull
        d_log[items.slope_group[item]] += pull * xi[column]
    for j in range(n_xi):
        d_location += d_xi[j] * shift[j]
    for j in range(n_xi):
        owner, pull = items.owner[j], d_xi[j] - d_location * items.parameters[CENTRE, j]
        gradient[j] = pull / items.slopes[LAMBDA, owner]
        if owner < n_slopes:
            value -= x[n_xi + owner] - log_scale
            d_log[owner] -= gradient[j] * x[j] + 1
    for g in range(n_slopes):
        d_log_scale -= d_log[g]
    for g in range(n_slopes):
        gradient[n_xi + g] = d_log[g] + items.slopes[SHARE, g] * d_log_scale
    a, b = items.guessing_shapes
    for i in range(len(x) - n_xi - n_slopes):
        c = curves.item[GUESSING, i]
        value += a * vlog(c) + b * vlog(1 - c)
        gradient[n_xi + n_slopes + i] = curves.item[D_GUESSING, i] * c * (1 - c) + a - (a + b) * c
    return value
