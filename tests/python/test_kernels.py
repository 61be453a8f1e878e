"""Seeded shapes that reach each large kernel and its ragged edges, against JAX's own back end."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from draws import Draw, with_gradients
from jax import lax

TARGETS = ["native", "x86-64-v3"]


@pytest.fixture(autouse=True)
def wide_types():
    with jax.enable_x64():
        yield


def check(seed, function, *args, tolerance=1e-4, **options):
    """Floats agree to `tolerance` of the largest. With 0, and for integers, every bit agrees."""
    options |= {"target": TARGETS[seed % 2], "guard_buffers": seed % 3 == 0}
    got = jax.jit(function, compiler_options=options)(*args)
    with jax.default_device(jax.devices("cpu")[0]):
        wanted = jax.jit(function)(*args)
    for x, y in zip(jax.tree.leaves(got), jax.tree.leaves(wanted), strict=True):
        assert (x.shape, x.dtype) == (y.shape, y.dtype)
        if tolerance == 0 or not jnp.issubdtype(y.dtype, jnp.floating):
            assert np.asarray(x).tobytes() == np.asarray(y).tobytes()
            continue
        x, y = np.asarray(x).astype("d"), np.asarray(y).astype("d")
        scale = np.abs(y[np.isfinite(y)]).max(initial=0)
        np.testing.assert_allclose(x, y, rtol=0, atol=tolerance * scale)


@pytest.mark.parametrize("seed", range(28))
def test_matmuls_of_every_type(seed):
    d = Draw(seed)
    left, right, into = [
        ("f", "f", "f"),
        ("d", "d", "d"),
        (jnp.bfloat16, jnp.bfloat16, "f"),
        ("b", "b", "i"),
        d.one(("B", "b", "i"), ("b", "B", "i"), ("B", "B", "i")),
        ("h", d.one("h", "b"), "i"),
        d.one(("e", "e", "f"), ("i", "i", "i")),
    ][seed % 7]
    m, k, n = d.one(
        (d.size(2, 8), d.size(64, 1500), d.size(130, 400)),
        (d.size(130, 400), d.size(128, 900), d.size(2, 8)),
        (d.size(9, 150), d.size(200, 1500), d.size(50, 300)),
        (d.size(9, 40), d.size(9000, 20000), d.size(17, 40)),
        (d.size(300, 900), d.size(30, 70), d.size(200, 400)),
    )
    sizes = {"m": m, "k": k, "n": n}
    sides = d.one("mk", "km"), d.one("kn", "nk")
    a, b = (d.array(t, *map(sizes.get, side)) for t, side in zip((left, right), sides))

    def product(a, b, bias):
        return jnp.einsum("{},{}->mn".format(*sides), a.astype(into), b.astype(into)) + bias

    check(seed, product, a, b, d.array(into, n))


@pytest.mark.parametrize("formula", ["mk,kn", "km,nk"])
@pytest.mark.parametrize(("dtype", "into"), [(jnp.bfloat16, "f"), ("b", "i")])
def test_narrow_matmuls_in_the_library_that_reaches_amx(formula, dtype, into):
    d, sizes = Draw(0), {"m": 131, "k": 301, "n": 270}
    a, b = (d.array(dtype, *map(sizes.get, side)) for side in formula.split(","))
    check(
        0,
        lambda a, b: jnp.einsum(f"{formula}->mn", a, b, preferred_element_type=into),
        a,
        b,
        onednn=True,
    )


@pytest.mark.parametrize("seed", range(6))
def test_rows_whose_count_is_a_prime(seed):
    d = Draw(seed)
    x = d.array("f", 40_009, d.size(2, 7))

    def several_stages(x, i, j):
        scanned = lax.associative_scan(jnp.maximum, x, axis=seed % 2)
        return (
            jax.nn.softmax(x),
            x.max(0),
            jnp.cumsum(x, 1),
            scanned,
            jnp.roll(x, 1, 0),
            i // j,
            i % j,
        )

    integers = d.array(d.one("i", "I", "h", "B"), 2, 101)
    check(seed, several_stages, x, integers[0], integers[1] >> d.size(1, 7) | 1)


@pytest.mark.parametrize("seed", range(4))
def test_weights_that_are_scaled_on_the_way_in(seed):
    d = Draw(seed)
    k, n = 32 * d.size(8, 20), d.size(130, 300)

    def product(x, weights, scales):
        if seed < 2:
            return x @ (weights.T.astype("f") * scales[:, 0])
        return x @ (weights.astype("f").reshape(n, -1, 32) * scales[..., None]).reshape(n, k).T

    x = d.array("f", (3, 20)[seed % 2], k)
    check(seed, product, x, d.array("b", n, k), d.array("f", n, k // 32))


@pytest.mark.parametrize("seed", range(20))
def test_convolutions_and_their_gradients(seed):
    d = Draw(seed)
    rank = d.one(1, 2, 2, 2, 3)
    groups, depth, features = d.one(
        (1, d.size(1, 4), d.size(8, 70)),
        (1, d.size(8, 130), d.size(2, 70)),
        (d.size(2, 4), d.size(2, 20), d.size(2, 20)),
        (d.size(8, 40), 1, d.one(1, 1, 2)),
    )
    space = "DHW"[-rank:]
    last = d.one(True, False)
    numbers = (f"N{space}C", f"{space}IO") if last else (f"NC{space}", f"OI{space}")
    each = lambda *choices: tuple(d.one(*choices) for _ in range(rank))
    pixels, taps = tuple(d.size(9, 10 + 300 // rank**3) for _ in range(rank)), each(1, 2, 3, 3, 4)
    x = d.array("f", *((2, *pixels, groups * depth) if last else (2, groups * depth, *pixels)))
    w = d.array(
        "f", *((*taps, depth, groups * features) if last else (groups * features, depth, *taps))
    )
    settings = {"window_strides": each(1), "padding": list(zip(each(0, 1, 2), each(-1, 0, 1, 3)))}
    settings[d.one("window_strides", "lhs_dilation", "rhs_dilation")] = each(1, 2, 2)

    def convolve(x, w):
        y = lax.conv_general_dilated(
            x, w, dimension_numbers=(*numbers, numbers[0]), feature_group_count=groups, **settings
        )
        return y / 16

    check(seed, with_gradients(convolve), x, w)


@pytest.mark.parametrize("seed", range(16))
def test_attention_and_its_gradient(seed):
    d = Draw(seed)
    queries, keys = d.one((d.size(12, 300),) * 2, (d.size(12, 150), d.size(5, 300)), (256, 256))
    heads, group, width = d.one(1, 2), d.one(1, 1, 3), d.one(3, 16, 24, 64, 80)
    dtype = d.one("f", "f", "d", jnp.bfloat16)
    q = d.array(dtype, 1, queries, heads * group, width)
    k, v = (d.array(dtype, 1, keys, heads, width) for _ in "kv")
    settings = [
        {},
        {"is_causal": True},
        {"is_causal": True, "local_window_size": (d.size(1, 90), 0)},
        {"mask": d.array("f", 1, 1, queries, keys) > -0.5},
        {"is_causal": True, "mask": (np.arange(keys) >= 3)[None, None, None]},
        {"bias": d.array("f", 1, heads * group, queries, keys)},
        {"key_value_seq_lengths": np.array([keys // 2], "i")},
        None,
    ][seed % 8]

    def attend(q, k, v):
        if settings is not None:
            return jax.nn.dot_product_attention(q, k, v, **settings)
        capped = 5 * jnp.tanh(jnp.einsum("bqhd,bkhd->bhqk", q[:, :, :heads], k) / 5)
        weights = jax.nn.softmax(jnp.where(jnp.tri(queries, keys, dtype=bool), capped, -jnp.inf))
        return jnp.einsum("bhqk,bkhd->bqhd", weights, v)

    check(seed, with_gradients(attend), q, k, v, tolerance=5e-2 if dtype == jnp.bfloat16 else 1e-4)


def temporary_bytes(function, *args):
    return jax.jit(function).lower(*args).compile().memory_analysis().temp_size_in_bytes


@pytest.mark.parametrize("scanned", [False, True])
def test_the_memory_of_attention_grows_with_the_length(scanned):
    def layer(x, gain):
        return x + jax.nn.dot_product_attention(
            x * gain, x[:, :, :1], x[:, :, 1:], is_causal=True
        ), None

    def model(x, gains):
        return lax.scan(layer, x, gains)[0] if scanned else layer(x, gains[0])[0]

    d = Draw(0)
    check(0, with_gradients(model), d.array("f", 1, 101, 2, 16), d.array("f", 3))
    x = d.array("f", 1, 4099, 2, 16)
    assert 0 < temporary_bytes(with_gradients(model), x, d.array("f", 3)) < 40 * x.nbytes


def test_a_scan_does_not_stack_a_weight_that_never_changes():
    def model(w, xs):
        return lax.scan(
            lambda h, x: (jnp.tanh(h @ jnp.concatenate([w, w]).T[:, :128] + x), None), xs[0], xs
        )[0]

    d = Draw(0)
    w, xs = d.array("f", 128, 128) / 11, d.array("f", 50, 2, 128)
    check(0, with_gradients(model), w, xs)
    assert temporary_bytes(with_gradients(model), w, xs) < 12 * w.nbytes


def test_the_gradient_of_a_scan_over_rows_of_its_carry():
    def fill(table, xs):
        def step(table, step):
            i, x = step
            return table.at[i + 1].set(jnp.sin(table[i] + x)), None

        return lax.scan(step, table, (jnp.arange(len(xs)), xs))[0]

    d = Draw(0)
    check(0, with_gradients(fill), d.array("f", 41, 8), d.array("f", 40, 8))


@pytest.mark.parametrize("seed", range(18))
def test_sorts_are_stable_and_keep_every_bit(seed):
    d = Draw(seed)
    shape = [(d.size(20, 300), d.size(2, 32)), (d.size(2, 9), d.size(33, 3000)), (1, 40_000)][
        seed % 3
    ]
    dtype = d.one("f", "f", "d", "i", "l", "B", jnp.bfloat16)
    x = d.array(dtype, *shape)
    if seed % 2:  # Many are equal.
        odd = (
            [0.0, -0.0, np.nan, -np.nan, np.inf, 1]
            if jnp.issubdtype(dtype, jnp.floating)
            else [0, 1]
        )
        x = np.where(d.array("f", *shape) > 0, x, d.rng.choice(np.array(odd, dtype), shape))
    k = d.size(1, shape[1] // 2)

    def sorts(x, ranks):
        by_two_keys = jnp.lexsort((x, ranks)), jnp.argsort(x, descending=True)
        return (
            jnp.sort(x),
            jnp.argsort(x.T, 0),
            by_two_keys,
            jnp.argsort(-x)[:, :k],
            lax.top_k(ranks, k),
        )

    check(seed, sorts, x, d.array("i", *shape) % 50, tolerance=0)


@pytest.mark.parametrize("seed", range(12))
def test_transposes_and_interleaving(seed):
    d = Draw(seed)
    rank = d.one(2, 3, 4)
    shape = [d.size(2, 3 * 30_000 ** (1 / rank)) for _ in range(rank)]
    order = np.roll(d.rng.permutation(rank), 1) if rank > 2 else (1, 0)
    x = d.array(d.one("f", "d", "B", "h"), *shape)

    def rearrange(x, y, z):
        moved = x.transpose(order)
        return (
            moved,
            z.transpose(order) - moved[..., :1] + z.reshape(moved.shape),
            jnp.stack([y, -y, y + y][: 2 + seed % 2], -1),
        )

    check(seed, rearrange, x, d.array(x.dtype, *shape), d.array(x.dtype, *shape), tolerance=0)


@pytest.mark.parametrize("seed", range(12))
def test_running_totals(seed):
    d = Draw(seed)
    shape = d.size(1, 9), d.size(300, 5000), (1, d.size(2, 150))[seed % 4 < 2]
    x, reverse = d.array(d.one("f", "d", "i"), *shape), d.one(True, False)
    check(seed, lambda x: [f(x, 1, reverse) for f in (lax.cumsum, lax.cummax)], x)


@pytest.mark.parametrize("seed", range(8))
def test_scatters_that_threads_share(seed):
    d = Draw(seed)
    rows, width = [(d.size(5, 900), 1), (d.size(5, 900), 3), (5000, 40), (50, 17)][seed % 4]
    count = d.size(70_000, 90_000) // width
    at, updates = d.rng.integers(-3, rows + 3, count), d.array("f", count, width)

    def scatters(x, at, updates):
        return x.at[at].add(updates), x.at[at].max(updates), x.at[at].set(updates)

    check(seed, scatters, d.array("f", rows, width), at, updates)


@pytest.mark.parametrize("seed", range(4))
def test_interpolation(seed):
    d = Draw(seed)
    image, points = d.array("f", 9, d.size(2, 40)), 12 * d.array("f", 2, 301)

    def interpolate(image, points):
        mode = ("constant", "nearest", "wrap", "reflect")[seed]
        along = jnp.interp(points[0], jnp.linspace(-9, 9, image.size, dtype="f"), image.ravel())
        return jax.scipy.ndimage.map_coordinates(image, list(points), 1, mode), along

    check(seed, interpolate, image, points)


@pytest.mark.parametrize("seed", range(4))
def test_a_loop_over_many_small_states(seed):
    d = Draw(seed)
    n = d.size(2, 4)

    def solve(a, x):
        def step(state, i):
            a, x, history = state
            x = jnp.tanh(a @ x + jnp.roll(x, 1) + history.sum(0) / 9)
            a = jnp.sin(a @ a.T + jnp.pad(x[:0:-1], (1, 0)))
            return (a, x, history.at[i % 3].set(x)), None

        return lax.scan(step, (a, x, jnp.zeros((3, n), "f")), jnp.arange(4))[0]

    def coupled(a, x):  # Its lanes cannot be split.
        return lax.fori_loop(0, 2, lambda _, y: jax.vmap(solve)(a, y - y.mean())[1], x)

    a, x = d.array("f", 37 * (1 + seed), n, n) / n, d.array("f", 37 * (1 + seed), n)
    check(seed, lambda a, x: (jax.vmap(solve)(a, x), coupled(a, x)), a, x, tolerance=1e-3)


@pytest.mark.parametrize("dtype", ["f", "d"])
def test_special_arguments_of_powers_and_angles(dtype):
    limits = np.finfo(dtype)
    sizes = [0, limits.tiny * 2**60, 0.5, 1, 2, 2.5, 3, 2.0**60, limits.max, np.inf, np.nan]
    x, y = (np.array(a, dtype).ravel() for a in np.meshgrid(*[[*sizes, *np.negative(sizes)]] * 2))
    got = jax.jit(
        lambda x, y: (lax.pow(x, y), lax.atan2(x, y), lax.rem(x, y), lax.cbrt(x), lax.tan(x))
    )(x, y)
    with np.errstate(all="ignore"):
        wide = x.astype("g"), y.astype("g")
        wanted = (
            np.power(*wide),
            np.arctan2(*wide),
            np.fmod(*wide),
            np.cbrt(wide[0]),
            np.tan(wide[0]),
        )
        for ours, exact in zip(got, wanted, strict=True):
            exact = exact.astype(dtype)
            np.testing.assert_allclose(ours, exact, rtol=limits.eps, atol=limits.tiny)
            assert (np.signbit(np.asarray(ours)) == np.signbit(exact))[~np.isnan(exact)].all()
