"""Elementary functions of a float32 that vectorize, unlike those of the C library. They keep NaN.

They are accurate to a few units in the last place of a result near 1.
"""

import math

import numpy as np

from speechtools.kernels.decorators import kernel_helper

MANTISSA_BITS, EXPONENT_BIAS, SQRT_HALF_BITS = 23, 127, 0x3F3504F3
MAX_EXP_ARGUMENT = np.float32(87)
LN_2 = np.float32(math.log(2))
DB_PER_LOG_POWER = 10 / math.log(10)
# Polynomial coefficients, from the highest power down.
LOG_SERIES = tuple(np.float32(2 / power) for power in (9, 7, 5, 3, 1))
EXP_SERIES = tuple(np.float32(1 / math.factorial(power)) for power in range(6, -1, -1))
ARCCOS_POLYNOMIAL = tuple(  # Abramowitz and Stegun, 4.4.46
    np.float32(coefficient)
    for coefficient in (
        -0.0012624911,
        0.0066700901,
        -0.0170881256,
        0.0308918810,
        -0.0501743046,
        0.0889789874,
        -0.2145988016,
        1.5707963050,
    )
)


@kernel_helper
def _evaluate_polynomial(coefficients: tuple[np.float32, ...], x: np.float32) -> np.float32:
    result = np.float32(0)
    for index in range(len(coefficients)):
        result = result * x + coefficients[index] if index else coefficients[index]
    return result


@kernel_helper
def compute_log(value: np.float32) -> np.float32:
    """ln of a positive normal number. With value = 2^e m and m near 1, ln m = 2 artanh((m - 1) / (m + 1))."""
    bits = np.float32(value).view(np.int32)
    exponent = np.int32((bits - SQRT_HALF_BITS) >> MANTISSA_BITS)
    mantissa = np.int32(bits - (exponent << MANTISSA_BITS)).view(np.float32)
    t = (mantissa - np.float32(1)) / (mantissa + np.float32(1))
    result = np.float32(exponent) * LN_2 + t * _evaluate_polynomial(LOG_SERIES, t * t)
    return np.float32(np.nan) if np.isnan(value) else result


@kernel_helper
def compute_exp(value: np.float32) -> np.float32:
    """exp(value) = 2^e exp(value - e ln 2). `value` is clipped to where the result is a normal number."""
    clipped = -MAX_EXP_ARGUMENT if value < -MAX_EXP_ARGUMENT else np.float32(value)
    clipped = MAX_EXP_ARGUMENT if clipped > MAX_EXP_ARGUMENT else clipped
    exponent = np.floor(clipped / LN_2 + np.float32(0.5))
    power_of_two = np.int32((np.int32(exponent) + EXPONENT_BIAS) << MANTISSA_BITS).view(np.float32)
    result = power_of_two * _evaluate_polynomial(EXP_SERIES, clipped - exponent * LN_2)
    return np.float32(np.nan) if np.isnan(value) else result


@kernel_helper
def compute_tanh(value: np.float32) -> np.float32:
    return np.float32(1) - np.float32(2) / (compute_exp(value + value) + np.float32(1))


@kernel_helper
def compute_arccos(value: np.float32) -> np.float32:
    angle = np.sqrt(np.float32(1) - abs(value)) * _evaluate_polynomial(ARCCOS_POLYNOMIAL, abs(value))
    return np.float32(np.pi) - angle if value < 0 else angle
