"""A write to a paged KV cache. The slot -1 marks padding, and all other slots must keep their bits."""

import triton
import triton.language as tl

import lastbit


def write_cache(key, value, slots, cache):
    real = slots >= 0
    pages, places = slots[real] // cache.shape[2], slots[real] % cache.shape[2]
    cache[pages, 0, places] = key[real]
    cache[pages, 1, places] = value[real]


OP = lastbit.op(
    write_cache,
    key="dtype[T, H, D]",
    value="dtype[T, H, D]",
    slots=lastbit.Index("i64[T]", below="P*S", unique=True, skip=-1),
    cache="dtype[P, 2, S, H, D]",
    dtype=["bf16", "f16", "f32"],
    S=[4, 16],
    D=[64, 80],
    returns={"cache": "dtype[P, 2, S, H, D]"},
)


@triton.jit(do_not_specialize=["S", "width"])
def kernel(key, value, slots, cache, S, width, BLOCK: tl.constexpr):
    token = tl.program_id(0).to(tl.int64)
    slot = tl.load(slots + token)
    if slot >= 0:
        cols = tl.arange(0, BLOCK)
        at = cache + (slot // S * 2 * S + slot % S) * width + cols
        tl.store(at, tl.load(key + token * width + cols, cols < width), cols < width)
        tl.store(at + S * width, tl.load(value + token * width + cols, cols < width), cols < width)


def launch(key, value, slots, cache, T, S, H, D):
    kernel[(T,)](key, value, slots, cache, S, H * D, BLOCK=256)


def test_kv_cache():
    takes = {"dtype": "bf16", "T": range(1, 9), "P": [2, 3], "H": [1, 2], "layouts": "contiguous"}
    lastbit.check(OP, launch, **takes, framework="torch", device="ptx", cases=50)
