"""Random draws. Each is a hash of what it is for, so a changed plan meets the same luck as the original."""

from math import cos, log, pi, sqrt

from planner.forecast.kernel import step

BITS = 2**31 - 1


@step
def mix(seed: int, value: int) -> int:
    x = (int(seed) ^ (int(value) * 0x3C6EF372 + 0x1B873593)) & BITS
    x = ((x ^ (x >> 15)) * 0x2C1B3C6D) & BITS
    x = ((x ^ (x >> 13)) * 0x297A2D39) & BITS
    return x ^ (x >> 15)


@step
def uniform(seed: int, value: int) -> float:
    return (mix(seed, value) + 0.5) / (BITS + 1)


@step
def normal(seed: int, value: int) -> float:
    """It uses the draws of both `value` and the next."""
    return sqrt(-2 * log(uniform(seed, value))) * cos(2 * pi * uniform(seed, value + 1))
