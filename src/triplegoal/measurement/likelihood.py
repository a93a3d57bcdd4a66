"""The marginal likelihood of the responses and its gradient, with the trait summed out on a grid.

This one kernel serves every unidimensional model, in maximum likelihood and in the sampler.
"""

from typing import NamedTuple

import numpy as np

from triplegoal.core.arrays import Floats, Ints, aligned_zeros
from triplegoal.core.calibration import Calibration
from triplegoal.core.jit import inner, kernel
from triplegoal.core.lanes import filled, greatest, if_below, pad, padded, strips, total
from triplegoal.core.vector_math import dot, vexp, vlog
from triplegoal.measurement.evidence import (
    ANSWER,
    GROUP,
    INTERPOLATED,
    ITEM,
    ROW,
    TERM,
    Evidence,
)
from triplegoal.measurement.interpolation import TILE, condense, expand

SLOPE, GUESSING, D_SLOPE, D_GUESSING = range(4)
SCORE, INTERCEPT, D_INTERCEPT = range(3)
NORMALISER, ODDS, SEEN, RIGHT = range(4)


class Curves(NamedTuple):
    """The items on a grid. Cell ``c`` of item ``i`` has log weight
    ``slope[i] * score[c] * theta - intercept[c]``.

    ``item`` and ``cell`` hold the parameters and their derivatives, in the rows named above.
    ``table[:, i]`` has, at each node, the log of 1 / P(first cell); the log odds of a correct
    answer (3PL only); and the expected numbers who took the item and who got it right. Its last
    entry stands for all items together. The last node is repeated to fill a strip.
    """

    start: Ints
    nodes: Floats
    item: Floats
    cell: Floats
    probability: Floats
    table: Floats
    guessing: bool

    @classmethod
    def allocate(cls, items: Calibration, nodes: Floats) -> "Curves":
        """Room for items with this layout, filled with their parameters."""
        n, q = len(items.items), padded(len(nodes))
        item, cell = np.zeros((4, n)), np.zeros((3, len(items.scores)))
        item[SLOPE], item[GUESSING] = items.discrimination, items.guessing
        cell[SCORE] = items.scores
        cell[INTERCEPT] = items.offsets * items.discrimination[items.cell_item]
        start, grid = np.array(items.start, np.int64), pad(nodes, nodes[-1])
        probability, table = aligned_zeros(len(items.scores), q), aligned_zeros(4, n + 1, q)
        return cls(start, grid, item, cell, probability, table, items.has_guessing)


class Persons(NamedTuple):
    """The population side of the likelihood.

    In: ``log_prior[group]``, the log mass at each node, and ``tilt[row]``, which multiplies a
    row's prior by ``exp(tilt * theta)`` and so shifts a normal one. Out: ``occupancy[group]``, the
    expected count at each node, and ``mean[row]``, the posterior mean. These are the derivatives
    in ``log_prior`` and, per unit of weight, in ``tilt``. ``value[row]`` is the log of the
    row's sum over the nodes, unless its block is interpolated.

    Given ``pool``, each point's posterior is also computed under the prior times ``reweight``.
    ``pooled[pool[point]]`` gets the weighted sum of those, and ``pool_weight`` the weights.
    """

    log_prior: Floats
    tilt: Floats
    occupancy: Floats
    mean: Floats
    value: Floats
    pool: Ints
    reweight: Floats
    pooled: Floats
    pool_weight: Floats
    work: Floats

    @classmethod
    def allocate(
        cls, evidence: Evidence, n_nodes: int, n_groups: int = 1, pool: Ints | None = None
    ) -> "Persons":
        """Set ``log_prior[:, :n_nodes]``; the nodes that fill the last strip have no mass."""
        width, pool = padded(n_nodes), np.zeros(0, np.int64) if pool is None else pool
        log_prior, occupancy = aligned_zeros(2, n_groups, width)
        log_prior[:, n_nodes:] = -np.inf
        tilt, mean, value = np.zeros((3, len(evidence.weight)))
        reweight, pooled = aligned_zeros(width), aligned_zeros(pool.max(initial=-1) + 1, width)
        reweight[:] = 1.0
        work = aligned_zeros(8, padded(max(n_nodes, TILE, len(evidence.cosines)) + 1))
        pools = pool, reweight, pooled, np.zeros(len(pooled))
        return cls(log_prior, tilt, occupancy, mean, value, *pools, work)


@kernel
def log_likelihood(evidence: Evidence, curves: Curves, persons: Persons) -> float:
    """The weighted log-likelihood; the derivatives are left in ``curves`` and ``persons``.

    Where all slopes are equal, only the sum of their derivatives has a meaning.
    """
    nodes, bounds, work = curves.nodes, evidence.bounds, persons.work
    n_nodes, n_points = len(nodes), len(evidence.cosines)
    shared, mass, present = work[3], work[4], work[5]
    tabulate(curves)
    for i in range(len(curves.start)):
        for q in strips(n_nodes):
            curves.table[SEEN, i][q] = curves.table[RIGHT, i][q] = 0.0
    for i in range(len(curves.start) - 1):
        curves.item[D_SLOPE, i] = 0.0
    for group in range(len(persons.occupancy)):
        for q in strips(n_nodes):
            persons.occupancy[group][q] = 0.0
    for pool in range(len(persons.pooled)):
        persons.pool_weight[pool] = 0.0
        for q in strips(n_nodes):
            persons.pooled[pool][q] = 0.0
    result, point = 0.0, 0
    for b in evidence.blocks:
        first, last = bounds[b, ROW], bounds[b + 1, ROW]
        block_curve(evidence, curves, b, persons.log_prior[bounds[b, GROUP]], shared)
        scores, weights = persons.mean[first:last], evidence.weight[first:last]
        weighted_scores(evidence, curves, b, first, persons.tilt[first:last], scores)
        points, shares = scores, weights
        if bounds[b, INTERPOLATED]:
            points, shares = work[6, :n_points], work[7, :n_points]
            condense(scores, weights, evidence.cosines, points, shares, work)
        for q in strips(n_nodes):
            present[q] = 0.0
        for j in range(len(points)):
            share, mean = shares[j], filled(0.0)
            value, unit = posterior(evidence, curves, first + j, points[j], shared, mass)
            persons.value[min(first + j, last - 1)] = value
            result += share * value
            for q in strips(n_nodes):
                mean += mass[q] * nodes[q]
                present[q] += share * unit * mass[q]
            points[j] = unit * total(mean)
            if len(persons.pool):
                _add_to_pool(persons, persons.pool[point + j], share, mass)
            if curves.guessing:
                start = evidence.right_start
                for q in strips(n_nodes):
                    count = share * unit * mass[q]
                    for n in range(start[first + j], start[first + j + 1]):
                        curves.table[RIGHT, evidence.right[n]][q] += count
        point += len(points)
        if bounds[b, INTERPOLATED]:
            expand(points, evidence.cosines, scores, work)
        for q in strips(n_nodes):
            persons.occupancy[bounds[b, GROUP]][q] += present[q]
        _credit_block(evidence, curves, b, present, weights, scores, work[0])
    return result + _item_derivatives(evidence.cell_count, curves)


@inner
def tabulate(curves: Curves) -> None:
    """Fill the normalisers, the odds, and the probabilities of all cells but each item's first."""
    nodes, start, cell, p = curves.nodes, curves.start, curves.cell, curves.probability
    everything = curves.table[NORMALISER, -1]
    for q in strips(len(nodes)):
        everything[q] = 0.0
    # Two short passes overlap better in the processor than one long one.
    peaks, sums = curves.table[NORMALISER], curves.table[SEEN]
    for i in range(len(start) - 1):
        for q in strips(len(nodes)):
            # Each cell joins the item's running sum in turn. Weights are relative to the largest.
            peak, weights = filled(0.0), filled(1.0)
            for c in range(start[i] + 1, start[i + 1]):
                gap = curves.item[SLOPE, i] * cell[SCORE, c] * nodes[q] - cell[INTERCEPT, c] - peak
                lesser = vexp(if_below(gap, 0.0, gap, 0.0 - gap))
                p[c][q], rest = if_below(gap, 0.0, lesser, 1.0), if_below(gap, 0.0, 1.0, lesser)
                peak, weights = peak + if_below(gap, 0.0, 0.0, gap), weights * rest + p[c][q]
                for earlier in range(start[i] + 1, c):
                    p[earlier][q] *= rest
            peaks[i][q], sums[i][q] = peak, weights
    for i in range(len(start) - 1):
        floor = curves.item[GUESSING, i]
        log_miss = vlog(1 - floor) if curves.guessing else 0.0
        for q in strips(len(nodes)):
            for c in range(start[i] + 1, start[i + 1]):
                p[c][q] /= sums[i][q]
            normaliser = curves.table[NORMALISER, i][q] = peaks[i][q] + vlog(sums[i][q]) - log_miss
            everything[q] += normaliser
            if curves.guessing:
                passing = floor + (1 - floor) * p[start[i] + 1][q]
                curves.table[ODDS, i][q] = vlog(passing) + normaliser


@inner
def block_curve(evidence: Evidence, curves: Curves, b: int, log_prior: Floats, out: Floats) -> None:
    """The log of the prior times ``A``: what the rows of a block have in common."""
    normalisers = curves.table[NORMALISER]
    first, last, sign = _terms(evidence, curves, b)
    for q in strips(len(curves.nodes)):
        others = filled(0.0)
        for term in evidence.terms[first + 1 : last]:
            others += normalisers[term][q]
        out[q] = log_prior[q] - normalisers[evidence.terms[first]][q] - sign * others


@inner
def weighted_scores(
    evidence: Evidence, curves: Curves, b: int, first: int, tilt: Floats, out: Floats
) -> None:
    """``T`` plus the tilt, for the rows of a block from ``first`` on."""
    bounds = evidence.bounds
    common = 0.0 if len(evidence.answers) else curves.item[SLOPE, 0]
    total = evidence.total[first:]
    for r in range(len(out)):
        out[r] = tilt[r] + common * total[r]
    # In tiles, which stay in the fastest cache while every item passes over them.
    for tile in range(0, len(out), TILE):
        part = out[tile : tile + TILE]
        for k in range(bounds[b + 1, ITEM] - bounds[b, ITEM]):
            slope = curves.item[SLOPE, evidence.items[bounds[b, ITEM] + k]]
            answers = evidence.answers[_answer(bounds, b, k, first + tile) :]
            for r in range(len(part)):
                part[r] += slope * answers[r]


@inner
def posterior(
    evidence: Evidence, curves: Curves, row: int, score: float, shared: Floats, mass: Floats
) -> tuple[float, float]:
    """Fill ``mass`` with a multiple of one row's posterior. Returns the log of the row's sum over
    the nodes, and the factor that makes ``mass`` sum to one."""
    nodes, peaks, sums = curves.nodes, filled(-np.inf), filled(0.0)
    for q in strips(len(nodes)):
        log_mass = shared[q] + score * nodes[q]
        if curves.guessing:
            for n in range(evidence.right_start[row], evidence.right_start[row + 1]):
                log_mass += curves.table[ODDS, evidence.right[n]][q]
        mass[q], peaks = log_mass, if_below(peaks, log_mass, log_mass, peaks)
    peak = greatest(peaks)
    for q in strips(len(nodes)):
        mass[q] = vexp(mass[q] - peak)
        sums += mass[q]
    return peak + vlog(total(sums)), 1 / total(sums)


@inner
def _add_to_pool(persons: Persons, pool: int, share: float, mass: Floats) -> None:
    reweight, pooled, sums = persons.reweight, persons.pooled[pool], filled(0.0)
    for q in strips(len(pooled)):
        sums += mass[q] * reweight[q]
    # A point of an interpolant can have a share of zero, or a little less.
    factor = (abs(share) + 1e-12) / total(sums)
    for q in strips(len(pooled)):
        pooled[q] += factor * mass[q] * reweight[q]
    persons.pool_weight[pool] += share


@inner
def _credit_block(
    evidence: Evidence,
    curves: Curves,
    b: int,
    present: Floats,
    weights: Floats,
    means: Floats,
    pulls: Floats,
) -> None:
    """Count a block's persons towards its items, and add the derivative of ``T`` in the slopes."""
    bounds, seen = evidence.bounds, curves.table[SEEN]
    lead, last, sign = _terms(evidence, curves, b)
    for q in strips(len(curves.nodes)):
        seen[evidence.terms[lead]][q] += present[q]
        others = sign * present[q]
        for term in evidence.terms[lead + 1 : last]:
            seen[term][q] += others
    for tile in range(0, len(means), TILE):
        first, part, weight = bounds[b, ROW] + tile, means[tile : tile + TILE], weights[tile:]
        for r in range(len(part)):
            pulls[r] = weight[r] * part[r]
        if not len(evidence.answers):
            curves.item[D_SLOPE, 0] += dot(pulls[: len(part)], evidence.total[first:])
        for k in range(bounds[b + 1, ITEM] - bounds[b, ITEM]):
            answers = evidence.answers[_answer(bounds, b, k, first) :]
            curves.item[D_SLOPE, evidence.items[bounds[b, ITEM] + k]] += dot(
                pulls[: len(part)], answers
            )


@inner
def _item_derivatives(cell_count: Floats, curves: Curves) -> float:
    """Finish the derivatives from the expected counts; return the part that is free of theta."""
    nodes, start, cell = curves.nodes, curves.start, curves.cell
    constant = 0.0
    for i in range(len(start) - 1):
        floor = curves.item[GUESSING, i]
        for c in range(start[i] + 1, start[i + 1]):
            expected = moment = lucky = filled(0.0)
            for q in strips(len(nodes)):
                p = curves.probability[c][q]
                count = curves.table[SEEN, i][q] + curves.table[SEEN, -1][q]
                if curves.guessing:
                    count -= curves.table[RIGHT, i][q] / (floor + (1 - floor) * p)
                    lucky -= count
                expected += count * p
                moment += count * p * nodes[q]
            observed = cell_count[c]
            if curves.guessing:
                observed, curves.item[D_GUESSING, i] = 0.0, total(lucky) / (1 - floor)
            cell[D_INTERCEPT, c] = total(expected) - observed
            curves.item[D_SLOPE, i] -= cell[SCORE, c] * total(moment)
            constant -= observed * cell[INTERCEPT, c]
    return constant


@inner
def _terms(evidence: Evidence, curves: Curves, b: int) -> tuple[int, int, float]:
    """Where a block's terms lie, and whether the later ones are added to the first or taken off."""
    first, last = evidence.bounds[b, TERM], evidence.bounds[b + 1, TERM]
    return first, last, -1.0 if evidence.terms[first] == len(curves.start) - 1 else 1.0


@inner
def _answer(bounds: Ints, b: int, k: int, row: int) -> int:
    """Where a row's answer to the k-th item of its block is kept."""
    return bounds[b, ANSWER] + k * (bounds[b + 1, ROW] - bounds[b, ROW]) + row - bounds[b, ROW]
