"""The three attention ops, on NumPy kernels."""

import functools

import ml_dtypes
import numpy as np
import pytest

import lastbit

SMALL = {"rows": range(70), "cols": range(200), "cases": 30}


def f32(x):
    return x.astype(np.float32)


def weights_of(q, k, scale, hidden, round_scores=f32):
    k = np.repeat(f32(k), q.shape[1] // k.shape[1], 1)
    scores = np.where(hidden, -np.inf, round_scores(round_scores(f32(q) @ k.swapaxes(-1, -2)) * scale))
    weights = np.exp(scores - scores.max(-1, keepdims=True, initial=-np.inf))
    return np.where(hidden.all(-1, keepdims=True), 0, weights / weights.sum(-1, keepdims=True))


def after_the_diagonal(q, k, causal):
    return np.triu(np.full((q.shape[2], k.shape[2]), bool(causal)), 1)


@np.errstate(all="ignore")
def unfused(q, k, v, scale, causal, rounds_scores=False):
    """It rounds the weights after it has normalised them, which a fused kernel does before."""
    narrow = (lambda x: f32(x.astype(q.dtype))) if rounds_scores else f32
    weights = weights_of(q, k, scale, after_the_diagonal(q, k, causal), narrow).astype(q.dtype)
    return (f32(weights) @ np.repeat(f32(v), q.shape[1] // k.shape[1], 1)).astype(q.dtype)


def token_major(q, k, v, scale):
    return unfused(*(x.swapaxes(1, 2) for x in (q, k, v)), scale, 0).swapaxes(1, 2)


def takes_q_for_contiguous(q, k, v, scale):
    return unfused(q.ravel("K").reshape(q.shape), k, v, scale, 0)


@np.errstate(all="ignore")
def gradients(q, k, v, do, scale, causal, adds_heads=True):
    group = q.shape[1] // k.shape[1]
    p = weights_of(q, k, scale, after_the_diagonal(q, k, causal))
    dp = f32(do) @ np.repeat(f32(v), group, 1).swapaxes(-1, -2)
    ds = f32((p * (dp - (p * dp).sum(-1, keepdims=True))).astype(q.dtype)) * scale

    def over_heads(x):
        x = x.reshape(*k.shape[:2], group, *k.shape[2:])
        return x.sum(2) if adds_heads else x[:, :, 0]

    dk, dv = over_heads(ds.swapaxes(-1, -2) @ f32(q)), over_heads(p.swapaxes(-1, -2) @ f32(do))
    return tuple(x.astype(q.dtype) for x in (ds @ np.repeat(f32(k), group, 1), dk, dv))


@np.errstate(all="ignore")
def paged(q, k_cache, v_cache, page_table, offsets, lengths, out_o, scale, whole_pages=False):
    for pages, first, end, length in zip(page_table, offsets, offsets[1:], lengths, strict=False):
        k, v = (cache[pages].reshape(1, -1, *cache.shape[2:]).swapaxes(1, 2) for cache in (k_cache, v_cache))
        k, v = (k, v) if whole_pages else (k[:, :, :length], v[:, :, :length])
        hidden = np.arange(k.shape[2]) > np.arange(length - (end - first), length)[:, None]
        weights = weights_of(q[None, first:end].swapaxes(1, 2), k, scale, hidden)
        out_o[first:end] = (weights @ np.repeat(f32(v), q.shape[1] // k.shape[1], 1))[0].swapaxes(0, 1)


def test_scores_of_16_bits_must_be_stated():
    options = {"dtype": ["bf16", "f16"], "causal": [0, 1], **SMALL}
    lastbit.check("attention", unfused, **options)
    eager = functools.partial(unfused, rounds_scores=True)
    lastbit.check("attention", eager, scores="to", **options)
    with pytest.raises(lastbit.Finding, match="wrong value in o"):
        lastbit.check("attention", eager, batch=1, heads=1, rows=2, cols=2, head_dim=8, cases=30)


def test_heads_may_follow_rows_in_the_shape_or_in_memory():
    lastbit.check("attention", token_major, order="bshd", kv_heads=2, **SMALL)
    lastbit.check("attention", unfused, layouts="sliced", heads=6, **SMALL)
    shape = {"batch": 2, "heads": 2, "kv_heads": 2, "rows": 3, "cols": 2, "head_dim": 4}
    with pytest.raises(lastbit.Finding, match="wrong value in o"):
        lastbit.check("attention", takes_q_for_contiguous, layouts={"q": "sliced"}, cases=30, **shape)


def test_heads_that_share_keys_add_their_gradients():
    lastbit.check("attention_backward", gradients, dtype=["bf16", "f16"], causal=[0, 1], **SMALL)
    with pytest.raises(lastbit.Finding, match="query 0 of head 1 seems lost from key"):
        lastbit.check(
            "attention_backward", functools.partial(gradients, adds_heads=False), rows=1, cols=2, cases=30
        )


def test_unused_slots_hold_nan_only_if_that_is_stated():
    options = {"tokens": "batch", "max_pages": range(1, 9), "page_size": 16, "cases": 20}
    multiplies_by_zero = functools.partial(paged, whole_pages=True)
    lastbit.check("paged_attention", paged, unused="nan", **options)
    lastbit.check("paged_attention", multiplies_by_zero, **options)
    with pytest.raises(lastbit.Finding, match="NaN"):
        lastbit.check("paged_attention", multiplies_by_zero, unused="nan", **options)


def normal(*shape):
    return np.random.default_rng(shape).standard_normal(shape).astype(ml_dtypes.bfloat16)


def test_a_dump_names_the_keys_that_were_lost():
    q, (k, v) = normal(1, 4, 3, 64), normal(2, 1, 2, 200, 64)
    lastbit.judge("attention", q, k, v, got=unfused(q, k, v, 1 / 8, 0))
    with pytest.raises(lastbit.Finding, match="keys 192 to 199 seem lost from query"):
        lastbit.judge("attention", q, k, v, got=unfused(q, k[:, :, :192], v[:, :, :192], 1 / 8, 0))


def test_a_paged_dump_is_judged_and_a_bad_page_is_named():
    q, caches = normal(3, 2, 16), normal(2, 5, 4, 1, 16)
    table, offsets, lengths = np.int32([[3, 1], [4, 0]]), np.int32([0, 2, 3]), np.int32([7, 5])
    got, short = np.empty_like(q), np.empty_like(q)
    paged(q, *caches, table, offsets, lengths, got, 1 / 4)
    paged(q, *caches, table, offsets, np.int32([7, 4]), short, 1 / 4)
    lastbit.judge("paged_attention", q, *caches, table, offsets, lengths, got=got)
    with pytest.raises(lastbit.Finding, match=r"key 4 \(page 0, slot 0\) seems lost"):
        lastbit.judge("paged_attention", q, *caches, table, offsets, lengths, got=short)
    with pytest.raises(ValueError, match=r"page_table\[1, 0\] is 5, and the caches have 5 pages"):
        lastbit.judge("paged_attention", q, *caches, table + 1, offsets, lengths, got=got)


def test_dropout_of_an_unknown_generator_is_refused():
    with pytest.raises(ValueError, match="rng=unknown cannot be judged"):
        lastbit.check("attention", unfused, preset="pytorch", dropout=0.1)


def test_identify_finds_the_corner_of_the_diagonal():
    found = lastbit.identify("attention", unfused, causal=1, cases=24)
    assert "align=top_left" in str(found)


def test_a_nan_that_flash_attention_drops_is_a_known_deviation():
    q, (k, v) = normal(1, 1, 1, 8), normal(2, 1, 2, 1, 8)
    k[0, 1] = np.nan
    for dropout in (0, 0.1):
        with pytest.raises(lastbit.Finding) as finding:
            lastbit.judge(
                "attention", q, k, v, got=np.zeros_like(q), preset="flash-attention-2", dropout=dropout
            )
        assert ("takes a NaN sum" in str(finding.value)) == (dropout > 0)
