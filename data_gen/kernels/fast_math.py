"""Single-precision exp2, log2, sine and cosine that LLVM can vectorise; libm's calls cannot be."""

import contextlib
import math
from typing import Any

import numba
import numpy as np
import torch
from numba.extending import intrinsic

f32 = np.float32
inlined: Any = numba.njit(fastmath=True, error_model="numpy", forceinline=True)

LN2 = math.log(2)
ROOT_HALF_BITS = int(f32(math.sqrt(0.5)).view(np.int32))


def cached(function: Any, **options: Any) -> Any:
    """A compiled function, kept on disk if any cache folder is writable."""
    kernel = numba.njit(**options)(function)
    with contextlib.suppress(RuntimeError):
        kernel.enable_caching()
    return kernel


def parallel(function: Any) -> Any:
    """A compiled kernel that uses as many threads as torch does."""
    kernel = cached(function, fastmath=True, error_model="numpy", parallel=True)

    def call(*arguments: Any) -> Any:
        threads = torch.get_num_threads()
        numba.set_num_threads(min(threads, numba.config.NUMBA_NUM_THREADS))
        if torch.get_num_threads() != threads:  # starting Numba's threads resets OpenMP's count
            torch.set_num_threads(threads)
        return kernel(*arguments)

    return call


def _reinterpret(source: Any, target: Any) -> Any:
    def generate(context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        return builder.bitcast(arguments[0], context.get_value_type(target))

    return intrinsic(lambda _context, _value: (target(source), generate))


float_from_bits = _reinterpret(numba.int32, numba.float32)
bits_from_float = _reinterpret(numba.float32, numba.int32)


@inlined
def exp2(x: f32) -> f32:
    """2**x to a relative 3e-6. It bottoms out at 2**-100, which keeps denormals away."""
    x = max(x, f32(-100))
    whole = np.rint(x)
    t = x - whole
    series = f32(LN2**3 / 6) + t * (f32(LN2**4 / 24) + t * f32(LN2**5 / 120))
    series = f32(1) + t * (f32(LN2) + t * (f32(LN2**2 / 2) + t * series))
    return series * float_from_bits(np.int32((np.int32(whole) + 127) << 23))


@inlined
def log2(x: f32) -> f32:
    """log2 of a positive normal number, by the atanh series of a mantissa in [√½, √2)."""
    bits = bits_from_float(x)
    exponent = np.int32(np.int32(bits - ROOT_HALF_BITS) >> 23)
    mantissa = float_from_bits(np.int32(bits - (exponent << 23)))
    s = (mantissa - f32(1)) / (mantissa + f32(1))
    t = s * s
    series = f32(1) + t * (f32(1 / 3) + t * (f32(1 / 5) + t * f32(1 / 7)))
    return f32(exponent) + f32(2 / LN2) * s * series


@inlined
def sin_cos(x: f32) -> tuple[f32, f32]:
    """Sine and cosine for |x| ≤ π/2, to 5e-7."""
    t = x * x
    sine = f32(-1 / 5040) + t * (f32(1 / 362880) + t * f32(-1 / 39916800))
    sine = x * (f32(1) + t * (f32(-1 / 6) + t * (f32(1 / 120) + t * sine)))
    cosine = f32(-1 / 720) + t * (f32(1 / 40320) + t * f32(-1 / 3628800))
    return sine, f32(1) + t * (f32(-1 / 2) + t * (f32(1 / 24) + t * cosine))
