"""Imported by the process that starts the workers, so that each inherits what Triton learns slowly."""

from triton.runtime.cache import triton_key

triton_key()  # It reads Triton's whole library.
