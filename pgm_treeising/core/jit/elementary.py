"""Logarithms and exponentials in elementary arithmetic, so that loops over them are vectorized.

The C library's functions are scalar, and take five to ten times as long.
"""

import math

import numpy as np

from .kernel import fused, inlined

LN2 = math.log(2)

# The IEEE 754 binary64 format.
_MANTISSA_BITS = 52
_MANTISSA_MASK = 2**_MANTISSA_BITS - 1
_EXPONENT_BIAS = 1023
_MIN_EXPONENT = -float(_EXPONENT_BIAS)  # its exponent field is 0, which encodes the value 0
# Adding this to an integer-valued float leaves the biased exponent in the lowest bits of the sum.
_EXPONENT_OFFSET = 2.0**_MANTISSA_BITS + _EXPONENT_BIAS

_MIN_EXP_ARGUMENT = -750.0  # e^x underflows to 0 below this
# ln 2 in two parts. The first has 32 significant bits, so its product with an exponent is exact.
_LN2_HIGH = 0.6931471803691238
_LN2_LOW = 1.9082149292705877e-10
# Taylor coefficients from the highest order down, with enough terms for double precision.
_EXP_COEFFICIENTS = tuple(1 / math.factorial(i) for i in range(13, -1, -1))
_ATANH_COEFFICIENTS = tuple(2 / i for i in range(19, 0, -2))


@inlined
def compute_power_of_two(exponent: float) -> float:
    """Return 2^exponent for an integer-valued ``exponent`` ≤ 0, or 0 on underflow and for NaN."""
    clipped_exponent = exponent if exponent > _MIN_EXPONENT else _MIN_EXPONENT
    biased_exponent = np.float64(clipped_exponent + _EXPONENT_OFFSET).view(np.int64)
    return np.int64(biased_exponent << _MANTISSA_BITS).view(np.float64)


@inlined
def split_float(value: float) -> tuple[float, float]:
    """Return the mantissa in [1, 2) and the binary exponent of a positive ``value``."""
    value_bits = np.float64(value).view(np.int64)
    mantissa_bits = (value_bits & _MANTISSA_MASK) | (_EXPONENT_BIAS << _MANTISSA_BITS)
    mantissa = np.int64(mantissa_bits).view(np.float64)
    exponent = np.int32(value_bits >> _MANTISSA_BITS) - np.int32(_EXPONENT_BIAS)
    return mantissa, float(exponent)


@fused
def compute_vectorized_log(value: float) -> float:
    """Return ln(value) for a positive normal float.

    The mantissa m is scaled into [1/√2, √2], where ln m = 2 atanh(z) with z = (m − 1) / (m + 1).
    """
    mantissa, exponent = split_float(value)
    is_large = mantissa > math.sqrt(2)
    mantissa = mantissa / 2 if is_large else mantissa
    exponent = exponent + 1 if is_large else exponent
    z = (mantissa - 1) / (mantissa + 1)
    series = 0.0
    for coefficient in _ATANH_COEFFICIENTS:
        series = series * (z * z) + coefficient
    return z * series + LN2 * exponent


@fused
def compute_vectorized_exp(value: float) -> float:
    """Return e^value for ``value`` ≤ 0, or 0 for NaN.

    The result is a power of two times the Taylor series of the remainder.
    """
    value = value if value > _MIN_EXP_ARGUMENT else _MIN_EXP_ARGUMENT
    exponent = np.rint(value * (1 / LN2))
    remainder = (value - exponent * _LN2_HIGH) - exponent * _LN2_LOW
    series = 0.0
    for coefficient in _EXP_COEFFICIENTS:
        series = series * remainder + coefficient
    return series * compute_power_of_two(exponent)
