"""Cumulative distribution functions and their inverses. Each takes the distribution's parameters first."""

import math
from collections.abc import Callable, Iterable
from itertools import count, islice
from statistics import NormalDist

__all__ = [
    "beta_cdf",
    "binomial_cdf",
    "cauchy_cdf",
    "chi_squared_cdf",
    "inverse_beta_cdf",
    "inverse_binomial_cdf",
    "inverse_cauchy_cdf",
    "inverse_chi_squared_cdf",
    "inverse_laplace_cdf",
    "inverse_normal_cdf",
    "inverse_poisson_cdf",
    "inverse_weibull_cdf",
    "laplace_cdf",
    "normal_cdf",
    "poisson_cdf",
    "weibull_cdf",
]

_PRECISION = 1e-15
_MAX_TERMS = 10_000
_MAX_PARAMETER = 10**6
"""Up to this size, the series below converge within `_MAX_TERMS`."""


def _check(*positive: float, probability: float = 0.5, most: float = math.inf) -> None:
    if not all(0 < each <= most for each in positive):
        limit = f" and at most {most}" if math.isfinite(most) else ""
        raise ValueError(f"the distribution's shape, scale or count must be above 0{limit}")
    if not 0 <= probability <= 1:
        raise ValueError("a probability must be from 0 to 1")


def _log(x: float) -> float:
    return math.log(x) if x else -math.inf


def normal_cdf(mean: float, deviation: float, x: float) -> float:
    _check(deviation)
    return math.erfc((mean - x) / deviation / math.sqrt(2)) / 2


def inverse_normal_cdf(mean: float, deviation: float, p: float) -> float:
    _check(deviation, probability=p)
    return NormalDist(mean, deviation).inv_cdf(p)


def cauchy_cdf(median: float, scale: float, x: float) -> float:
    _check(scale)
    return 0.5 + math.atan((x - median) / scale) / math.pi


def inverse_cauchy_cdf(median: float, scale: float, p: float) -> float:
    _check(scale, probability=p)
    return median + scale * math.tan(math.pi * (p - 0.5)) if 0 < p < 1 else math.inf * (p - 0.5)


def laplace_cdf(mean: float, scale: float, x: float) -> float:
    _check(scale)
    tail = math.exp(-abs(x - mean) / scale) / 2
    return tail if x < mean else 1 - tail


def inverse_laplace_cdf(mean: float, scale: float, p: float) -> float:
    _check(scale, probability=p)
    return mean + scale * (_log(2 * p) if p < 0.5 else -_log(2 - 2 * p))


def weibull_cdf(shape: float, scale: float, x: float) -> float:
    _check(shape, scale)
    return -math.expm1(-math.pow(x / scale, shape)) if x > 0 else 0.0


def inverse_weibull_cdf(shape: float, scale: float, p: float) -> float:
    _check(shape, scale, probability=p)
    return scale * math.pow(-math.log1p(-p), 1 / shape) if p < 1 else math.inf


def _continued_fraction(first: float, terms: Iterable[tuple[float, float]]) -> float:
    """Return `first + a1 / (b1 + a2 / (b2 + ...))` for the terms `(a, b)`, by Lentz's method."""
    tiny = 1e-300
    value = forward = first or tiny
    backward = 0.0
    for a, b in islice(terms, _MAX_TERMS):
        forward, backward = (b + a / forward) or tiny, 1 / ((b + a * backward) or tiny)
        value *= forward * backward
        if abs(forward * backward - 1) < _PRECISION:
            break
    return value


def _gamma_shares(shape: float, x: float) -> tuple[float, float]:
    """Return the regularised incomplete gamma function, and 1 minus it. The smaller is computed directly."""
    if x == 0 or math.isinf(x):
        return float(x > 0), float(x == 0)
    front = math.exp(shape * math.log(x) - x - math.lgamma(shape))
    if x > shape + 1:
        upper = front / _continued_fraction(x + 1 - shape, ((n * (shape - n), x + 2 * n + 1 - shape) for n in count(1)))
        return 1 - upper, upper
    total = term = 1 / shape
    for n in range(1, _MAX_TERMS):
        term *= x / (shape + n)
        total += term
        if term < total * _PRECISION:
            break
    return front * total, 1 - front * total


def _beta_share(a: float, b: float, x: float) -> float:
    """Return the regularised incomplete beta function."""
    if x in (0, 1):
        return x
    is_mirrored = x > (a + 1) / (a + b + 2)  # The fraction converges quickly only below this point.
    a, b, x = (b, a, 1 - x) if is_mirrored else (a, b, x)

    def numerator(n: int) -> float:
        m = n // 2
        return x * (-(a + m) * (a + b + m) if n % 2 else m * (b - m)) / ((a + n - 1) * (a + n))

    front = math.exp(a * math.log(x) + b * math.log1p(-x) + math.lgamma(a + b) - math.lgamma(a) - math.lgamma(b))
    share = front / a / _continued_fraction(1, ((numerator(n), 1) for n in count(1)))
    return 1 - share if is_mirrored else share


def _lowest_reaching(cdf: Callable[[float], float], p: float, *, is_whole: bool = False) -> float:
    """Return the lowest value from 0 at which a distribution function reaches `p`."""
    if cdf(0) >= p:
        return 0
    low, high = 0.0, 1.0
    while cdf(high) < p:
        low, high = high, 2 * high
    while low < (middle := (low + high) // 2 if is_whole else (low + high) / 2) < high:
        low, high = (middle, high) if cdf(middle) < p else (low, middle)
    return high


def beta_cdf(a: float, b: float, x: float) -> float:
    _check(a, b, probability=x, most=_MAX_PARAMETER)
    return _beta_share(a, b, x)


def inverse_beta_cdf(a: float, b: float, p: float) -> float:
    _check(probability=p)
    return 1.0 if p == 1 else _lowest_reaching(lambda x: beta_cdf(a, b, x), p)


def chi_squared_cdf(freedom: float, x: float) -> float:
    _check(freedom, most=_MAX_PARAMETER)
    return _gamma_shares(freedom / 2, max(x, 0) / 2)[0]


def inverse_chi_squared_cdf(freedom: float, p: float) -> float:
    _check(probability=p)
    return math.inf if p == 1 else _lowest_reaching(lambda x: chi_squared_cdf(freedom, x), p)


def binomial_cdf(trials: int, chance: float, successes: float) -> float:
    _check(trials, probability=chance, most=_MAX_PARAMETER)
    if not 0 <= successes < trials:
        return float(successes >= 0)
    return _beta_share(trials - successes, successes + 1, 1 - chance)


def inverse_binomial_cdf(trials: int, chance: float, p: float) -> int:
    _check(probability=p)
    return trials if p == 1 else int(_lowest_reaching(lambda n: binomial_cdf(trials, chance, n), p, is_whole=True))


def poisson_cdf(mean: float, events: float) -> float:
    _check(mean, most=_MAX_PARAMETER)
    return _gamma_shares(events + 1, mean)[1] if events >= 0 else 0.0


def inverse_poisson_cdf(mean: float, p: float) -> int:
    if not 0 <= p < 1:
        raise ValueError("the probability must be at least 0, and below 1")
    return int(_lowest_reaching(lambda events: poisson_cdf(mean, events), p, is_whole=True))
