"""The GPU's kernels on the simulator, at seeded shapes with ragged edges, against `reference`."""

import re
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from draws import Draw, with_gradients
from jax import lax

BF16 = jnp.bfloat16


@pytest.fixture
def check(tmp_path):
    """Floats agree to `tolerance` of the largest, or exactly. Gives the program's list of steps."""

    def run(function, *args, tolerance=0, **options):
        def on(**more):
            return jax.tree.leaves(jax.jit(function, compiler_options=options | more)(*args))

        got = on(runtime="gpu-sim", guard_buffers=True, dump_to=str(tmp_path))
        for x, y in zip(got, on(runtime="reference"), strict=True):
            x, y = np.asarray(x).astype("d"), np.asarray(y).astype("d")
            scale = np.abs(y[np.isfinite(y)]).max(initial=0)
            np.testing.assert_allclose(x, y, rtol=0, atol=tolerance * scale)
        return max(tmp_path.glob("*/*-schedule.txt")).read_text()

    return run


def attend(q, k, v, mask, hidden=-1e30, rounds=True):
    grouped = q.reshape(*q.shape[:2], k.shape[2], -1, q.shape[3])
    scores = jnp.einsum("bqhgd,bkhd->bhgqk", grouped, k, preferred_element_type="f")
    weights = jax.nn.softmax(jnp.where(mask, scores / np.float32(q.shape[3] ** 0.5), hidden))
    if not rounds:
        return jnp.einsum("bhgqk,bkhd->bqhgd", weights, v.astype("f"))
    return jnp.einsum("bhgqk,bkhd->bqhgd", weights.astype(v.dtype), v)


def causal(queries, keys):
    return jnp.arange(queries)[:, None] + (keys - queries) >= jnp.arange(keys)


@pytest.mark.parametrize("seed", range(12))
def test_attention_on_tensor_cores(check, seed):
    d = Draw(seed)
    dtype, tolerance = [(BF16, 2e-2), ("e", 3e-3), ("f", 3e-3)][seed % 3]
    width, group = [32, 64, 128, 36][seed % 4], d.one(1, 3)
    queries, keys = d.size(17, 70), d.size(40, 150)
    batch = 140 if seed == 0 else 2  # Only then has a block several warps.
    q = d.array(dtype, batch, queries, group, width)
    k, v = d.array(dtype, 2, batch, keys, 1, width)
    # The first batch's queries see no key at all.
    lengths = np.array([0, *d.rng.integers(1, keys, batch - 1)]).reshape(-1, 1, 1, 1, 1)

    def function(q, k, v):
        masks = [causal(queries, keys), jnp.arange(keys) < lengths]
        return attend(q, k, v, [*masks, masks[0] & masks[1]][seed // 4])

    steps = check(with_gradients(function), q, k, v, tolerance=tolerance, matmul_precision="tf32")
    assert {"attention", "attention_queries", "attention_keys"} <= set(
        re.findall(r"k\d+_(\w+)", steps)
    )


def test_jax_own_attention(check):
    q, k, v = Draw(0).array(BF16, 3, 2, 100, 2, 64)
    function = with_gradients(partial(jax.nn.dot_product_attention, is_causal=True))
    assert "attention_keys" in check(function, q, k, v, tolerance=2e-2)


def test_the_f32_gradient_of_a_few_long_heads_goes_to_the_library(check):
    q, k, v = Draw(0).array("f", 3, 1, 371, 4, 32)
    steps = check(with_gradients(partial(attend, mask=True)), q, k, v, tolerance=1e-4)
    assert not re.search(r"dot_general .* 4 tasks", steps), steps


def test_weights_that_the_program_does_not_round_keep_their_digits(check):
    q, k, v = Draw(0).array(BF16, 3, 2, 50, 1, 32)
    v[0, 7, 0, 3] = np.inf
    function = partial(attend, mask=True, rounds=False)
    assert "attention" in check(function, q, k, v, tolerance=3e-5)


@pytest.mark.parametrize("operand", [1, 2])
@pytest.mark.parametrize("special", [np.nan, np.inf])
def test_what_a_mask_hides_still_counts(check, operand, special):
    arrays = Draw(0).array(BF16, 3, 2, 100, 1, 32)
    arrays[operand, 1, -1, 0, 0] = special
    function = with_gradients(lambda *x: attend(*x, causal(100, 100)))
    assert "attention_scan" in check(function, *arrays, tolerance=2e-2)


@pytest.mark.parametrize("hidden", [-np.inf, -3.0])
def test_a_mask_that_hides_too_much_or_too_little(check, hidden):
    q, k, v = Draw(0).array(BF16, 3, 1, 100, 2, 32)
    function = with_gradients(lambda *x: attend(*x, causal(100, 90)[:, :90], hidden))
    assert "attention_scan" in check(function, q, k[:, :90], v[:, :90], tolerance=2e-2)


@pytest.mark.parametrize("seed", range(8))
def test_convolutions_store_no_patches(check, seed):
    d = Draw(seed)
    dtype, precision, tolerance = [
        ("f", "highest", 1e-5),
        (BF16, "highest", 2e-2),
        ("f", "tf32", 2e-3),
        ("e", "highest", 3e-3),
    ][seed % 4]
    channels, features, side = d.one(16, 5, 24), d.size(9, 80), d.size(16, 24)
    order = d.one("NHWC", "NCHW")
    x = d.array(dtype, *({"N": 2, "H": side, "W": side + 3, "C": channels}[c] for c in order))
    w = d.array(dtype, 3, 3, channels, features)
    stride = d.one(1, 1, 2) if channels > 5 else 1

    def function(x, w):
        numbers = (order, "HWIO", order)
        return jnp.tanh(
            lax.conv_general_dilated(x, w / 9, [stride] * 2, "SAME", None, None, numbers)
        )

    steps = check(with_gradients(function), x, w, tolerance=tolerance, matmul_precision=precision)
    assert "convolution" in steps


@pytest.mark.parametrize("formula", ["mk,kn", "mk,nk", "km,kn", "km,nk"])
@pytest.mark.parametrize("dtype", ["b", BF16])
def test_narrow_matmuls_go_to_the_library(check, formula, dtype):
    d, sizes = Draw(0), {"m": 67, "k": 131, "n": 77}
    a, b = (d.array(dtype, 5, *map(sizes.get, side)) for side in formula.split(","))
    into = "i" if dtype == "b" else "f"
    function = jax.vmap(partial(jnp.einsum, formula, preferred_element_type=into))
    assert "matmul" in check(function, a, b, tolerance=0 if dtype == "b" else 1e-5)


@pytest.mark.parametrize("shape", [(5003,), (3, 2049), (2500, 2), (700, 9)])
def test_sorts_of_any_length(check, shape):
    x = Draw(0).array("b", *shape).astype("f")
    x.flat[::97] = np.nan
    axis = -1 if shape == (700, 9) else int(np.argmax(shape))
    check(lambda x: (jnp.sort(x, axis), jnp.argsort(-x, axis), lax.top_k(x.T, 2)), x)


@pytest.mark.parametrize("mode", ["add", "max", "set"])
def test_many_updates_of_few_places(check, mode):
    d = Draw(0)
    table, rows = d.array("i", 50, 7, 3), d.array("i", 3000, 3)
    i, j = d.rng.integers(-60, 60, 3000), d.rng.integers(0, 3, 3000)

    def function(table, rows, i, j):
        return getattr(table.at[i, j], mode)(rows, mode="drop")

    assert "sort" in check(function, table, rows, i, j)
    batch = [np.stack([x, x[::-1]]) for x in (table, rows, i, j)]
    assert "sort" in check(jax.vmap(function), *batch)


def test_updates_in_windows_that_overlap(check):
    d = Draw(0)
    starts = d.rng.integers(-3, 90, (400, 1), "i")
    numbers = lax.ScatterDimensionNumbers((1, 2), (), (0,))

    def function(x, starts, updates):
        return lax.scatter_add(x, starts, updates, numbers, mode="promise_in_bounds")

    assert "sort" in check(
        function, d.array("f", 90, 5), starts, d.array("f", 400, 4, 3), tolerance=1e-5
    )


@pytest.mark.parametrize("shape", [(300_007,), (5003, 70), (3, 40_009, 2)])
def test_sums_of_a_prime_length(check, shape):
    check(lambda x: x.sum(int(np.argmax(shape))), Draw(0).array("f", *shape), tolerance=1e-4)


def test_sums_between_devices_stay_narrow(tmp_path):
    mesh = jax.make_mesh((4,), ("i",), (jax.sharding.AxisType.Auto,))
    total = jax.shard_map(
        lambda x: lax.psum(x, "i"), mesh=mesh, in_specs=jax.P("i"), out_specs=jax.P()
    )
    options = {"runtime": "gpu-sim", "dump_to": str(tmp_path)}
    x = np.arange(32).astype(BF16)
    np.testing.assert_array_equal(
        jax.jit(total, compiler_options=options)(x), x.reshape(4, 8).sum(0)
    )
    assert "f32" not in max(tmp_path.glob("*/*-lower-collectives.mlir")).read_text()
