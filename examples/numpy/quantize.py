"""MXFP8 in NumPy, by the OCP rule, with a planted bug in the last block of a row."""

import numpy as np
from ml_dtypes import float8_e4m3fn
from numpy.typing import NDArray


def quantize(x: NDArray[np.float32]) -> tuple[NDArray[np.generic], NDArray[np.uint8]]:
    rows, cols = x.shape
    blocks = -(-cols // 32)
    padded = np.ones((rows, blocks * 32), np.float32)  # BUG: must be np.zeros
    padded[:, :cols] = x
    amax = np.abs(padded.reshape(rows, blocks, 32)).max(axis=2)
    exponent = np.clip((amax.view(np.int32) >> 23) - 8, 0, 254)
    scales = np.where(np.isfinite(amax), exponent, 255).astype(np.uint8)
    multiplier = np.where(scales == 255, np.nan, 2.0 ** (127 - exponent))
    scaled = x * np.repeat(multiplier, 32, axis=1)[:, :cols]
    return np.clip(scaled, -448, 448).astype(np.float32).astype(float8_e4m3fn), scales
