"""The last step of aggregates that need all of a group's values at once. In these arrays, NULL is NaN."""

from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

__all__ = ["funnel_steps", "merged_buckets", "weighted_percentiles"]

_Numbers: TypeAlias = NDArray[np.float64]


def _distinct(values: _Numbers, weights: _Numbers | None) -> tuple[_Numbers, _Numbers]:
    """Return the distinct values in order, and the total weight of each."""
    if weights is None:
        distinct, counts = np.unique(values[np.isfinite(values)], return_counts=True)
        return distinct, counts.astype(np.float64)
    if (weights < 0).any():
        raise ValueError("a weight must not be negative")
    counted = np.isfinite(values) & (weights > 0)
    distinct, places = np.unique(values[counted], return_inverse=True)
    return distinct, np.bincount(places, weights[counted]).astype(np.float64)


def merged_buckets(count: int, values: _Numbers, weights: _Numbers | None = None) -> dict[float, float] | None:
    """Return the mean and weight of up to `count` buckets.

    Each value starts as a bucket. As in Presto, those neighbours are merged that add least to the squared error.
    """
    if count < 2:
        raise ValueError("numeric_histogram needs at least 2 buckets")
    means, sizes = _distinct(values, weights)
    while (excess := len(means) - count) > 0:
        joint = sizes[:-1] + sizes[1:]
        costs = np.diff(means) ** 2 * sizes[:-1] * sizes[1:] / joint
        pairs = _without_overlaps(np.sort(np.argpartition(costs, excess // 2)[: excess // 2 + 1]), costs)
        means[pairs] += (means[pairs + 1] - means[pairs]) * sizes[pairs + 1] / joint[pairs]
        sizes[pairs] = joint[pairs]
        means, sizes = np.delete(means, pairs + 1), np.delete(sizes, pairs + 1)
    return dict(zip(means.tolist(), sizes.tolist(), strict=True)) or None


def _without_overlaps(pairs: NDArray[np.intp], costs: _Numbers) -> NDArray[np.intp]:
    """Pair `n` joins the buckets `n` and `n + 1`. Keep the even pairs or the odd ones, as the cheapest is."""
    return np.extract(pairs % 2 == pairs[costs[pairs].argmin()] % 2, pairs)


def weighted_percentiles(values: _Numbers, weights: _Numbers, shares: _Numbers) -> list[float] | None:
    if not ((shares >= 0) & (shares <= 1)).all():
        raise ValueError("a percentile must be from 0 to 1")
    distinct, sizes = _distinct(values, weights)
    if not len(distinct):
        return None
    totals = np.cumsum(sizes)
    places = np.searchsorted(totals, shares * totals[-1], side="right")
    return list(distinct[np.minimum(places, len(distinct) - 1)].tolist())


def funnel_steps(window: float, times: _Numbers, steps: _Numbers) -> int:
    """Return the most steps that were taken in order within the window. Bit `n` of `steps` marks an event of step `n`.

    An event that skips a step ends the attempts that are under way.
    """
    relevant = (steps > 0) & np.isfinite(times)
    times, steps = times[relevant], steps[relevant]
    order = np.lexsort((steps, times))
    starts: list[float] = []  # For each step reached so far, when the latest attempt that reached it began.
    most = 0
    for time, bits in zip(times[order].tolist(), steps[order].astype(np.int64).tolist(), strict=True):
        while starts and time - starts[-1] > window:
            starts.pop()
        possible = bits % (2 << len(starts))
        if not possible:
            starts.clear()
        for step in reversed(range(possible.bit_length())):
            if possible >> step & 1:
                starts[step : step + 1] = [starts[step - 1] if step else time]
        most = max(most, len(starts))
    return most
