"""Complex numbers, FFTs, linear algebra and tiny dtypes, against NumPy and JAX's own back end."""

import itertools
import subprocess
import sys

import jax
import jax.numpy as jnp
import ml_dtypes
import numpy as np
import pytest
from agreement import RUNTIMES, assert_as_on_cpu, assert_close, on
from jax import lax

INEXACT = ["float32", "float64", "complex64", "complex128"]
EIGHT_BITS = ["e3m4", "e4m3", "e4m3fn", "e4m3fnuz", "e4m3b11fnuz", "e5m2", "e5m2fnuz", "e8m0fnu"]
TINY_FLOATS = [*(f"float8_{name}" for name in EIGHT_BITS), "float4_e2m1fn"]


@pytest.fixture(autouse=True)
def wide_types():
    with jax.enable_x64():
        yield


def sample(dtype, *shape):
    parts = np.random.default_rng(len(shape)).standard_normal((2, *shape))
    return (parts[0] + 1j * parts[1] if "complex" in dtype else parts[0]).astype(dtype)


def tolerance(dtype):
    return 2e-3 if np.finfo(dtype).bits == 32 else 1e-9


@pytest.mark.parametrize("runtime", ["reference", "compiled"])
@pytest.mark.parametrize("dtype", ["complex64", "complex128"])
def test_functions_keep_their_branch_cuts_and_range(runtime, dtype, tmp_path):
    huge = np.finfo(dtype).max / 4
    sizes = [0.0, 1 / huge**0.9, 1e-5, 0.3, 1.0, 1.7, 30.0, huge**0.6, huge]
    parts = np.array(list(itertools.product([*sizes, *(-x for x in sizes)], repeat=2)))
    z = parts.astype(np.finfo(dtype).dtype).view(dtype)[:, 0]
    names = "abs sqrt log exp sin cos sinh tanh tan arcsin arccos arctan arcsinh arctanh reciprocal"
    primitives = [getattr(lax, name.replace("arc", "a")) for name in names.split()]
    # As a file, since JAX hands a plug-in its own expansions of some.
    program = jax.jit(lambda z: jnp.stack([f(z).astype(dtype) for f in primitives]))
    (tmp_path / "f.mlir").write_text(program.lower(z).as_text())
    np.save(tmp_path / "z.npy", z)
    flags = ["--inputs=z.npy", "--output=y.npy", f"--runtime={runtime}"]
    subprocess.run(
        [sys.executable, "-m", "weft", "run", "f.mlir", *flags], cwd=tmp_path, check=True
    )
    for name, got in zip(names.split(), np.load(tmp_path / "y.npy")):
        with np.errstate(all="ignore"):
            wanted = getattr(np, name)(z.astype(np.clongdouble)).astype(got.dtype)
        finite = np.isfinite(wanted)
        bounds = {"rtol": 16 * np.finfo(dtype).eps, "atol": 8 * np.finfo(dtype).tiny}
        np.testing.assert_allclose(got[finite], wanted[finite], err_msg=name, **bounds)


@pytest.mark.parametrize("runtime", RUNTIMES)
def test_complex_tensors_move_and_combine(runtime):
    def program(z):
        order = jnp.argsort(z[0])
        carried = lax.scan(lambda c, row: (c * row / 2 + 1j, c.conj()), z[0], z)
        image = lax.conv(z[None, None], z[None, None, :2, :2], (1, 1), "SAME")
        return z @ z.T, z[:, order], z.at[1, order].mul(2j), z.cumsum(0), z.max(1), carried, image

    z = sample("complex64", 5, 19)
    assert_close(
        on(runtime, program)(z), jax.jit(program)(jax.device_put(z, jax.devices("cpu")[0]))
    )


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("shape", [(1,), (40000,), (19, 1009), (3, 12, 10), (2, 6, 7, 33)])
def test_fft(dtype, shape):
    x, axes = sample(dtype, *shape), range(len(shape))[-3:]

    def transforms(fft, x):
        z = x * (1 + 2j)
        both_ways = fft.fftn(z, axes=axes), fft.ifftn(z, axes=axes)
        return *both_ways, fft.rfftn(x, axes=axes), fft.irfftn(z, shape[-3:], axes)

    for got, wanted in zip(jax.jit(lambda x: transforms(jnp.fft, x))(x), transforms(np.fft, x)):
        bound = 50 * np.finfo(dtype).eps * np.abs(wanted).max()
        np.testing.assert_allclose(got, wanted, rtol=0, atol=bound)


@pytest.mark.parametrize("dtype", INEXACT)
@pytest.mark.parametrize("shape", [(5, 5), (11, 9, 9), (150, 150)])
def test_solves(dtype, shape):
    a, b = sample(dtype, *shape) / shape[-1] + np.eye(shape[-1], dtype=dtype), sample(dtype, *shape)

    @jax.jit
    def program(a, b):
        forms = itertools.product([False, True], repeat=3)
        solves = [
            lax.linalg.triangular_solve(
                a, x, left_side=left, lower=lower, transpose_a=turn, conjugate_a=lower
            )
            for left, lower, turn in forms
            for x in (b, b[..., :1] if left else b[..., :1, :])
        ]
        factors = lax.linalg.lu(b[..., 1:]), lax.linalg.lu(b[..., 1:, :]), jnp.linalg.cholesky(a)
        return solves, factors, jnp.linalg.inv(a[..., ::-1])

    assert_as_on_cpu(lambda: program(a, b), tolerance(dtype))


@pytest.mark.parametrize("dtype", INEXACT)
def test_decompositions(dtype):
    tall, square = sample(dtype, 2, 90, 70), sample(dtype, 2, 6, 6)

    @jax.jit
    def program(tall, square):
        linalg, bands = lax.linalg, (square[:, 0], square[:, 1] + 9, square[:, 2])
        factors = linalg.qr(tall), linalg.qr(tall.mT), linalg.qr(square, pivoting=True)
        spectra = linalg.eigh(square), linalg.svd(square), linalg.eig(square)
        forms = linalg.hessenberg(square), linalg.tridiagonal(square)
        results = factors, spectra, forms, linalg.tridiagonal_solve(*bands, square)
        return jax.tree.map(jnp.abs, results)

    assert_as_on_cpu(lambda: program(tall, square), tolerance(dtype))


@pytest.mark.parametrize("dtype", INEXACT)
def test_eigenvalues_without_their_vectors(dtype):
    square = sample(dtype, 2, 37, 37)
    assert_as_on_cpu(lambda: jax.jit(jnp.linalg.eigvalsh)(square), tolerance(dtype))


@pytest.mark.parametrize("dtype", INEXACT)
def test_schur(dtype):
    """Rounding decides which of a matrix's Schur forms comes out, so this checks the definition."""
    square, close = sample(dtype, 2, 6, 6), {"atol": tolerance(dtype)}
    t, z = map(np.asarray, jax.jit(lax.linalg.schur)(square))
    adjoint = z.conj().swapaxes(1, 2)
    np.testing.assert_allclose(z @ t @ adjoint, square, **close)
    np.testing.assert_allclose(z @ adjoint, [np.eye(6)] * 2, **close)
    assert not np.tril(t, -1 if np.iscomplexobj(t) else -2).any()


@pytest.mark.parametrize("size", [3, 40])
def test_matrices_without_an_answer(size):
    singular = np.diag(np.arange(size, dtype="f"))
    spoilt = np.where(singular == 1, np.nan, singular)

    @jax.jit
    def program(singular, spoilt):
        linalg = jnp.linalg
        failures = linalg.cholesky(-singular), linalg.svd(spoilt)[1], linalg.eigvals(spoilt)
        return failures, linalg.slogdet(singular), linalg.solve(singular, singular[1] + 1)

    assert_as_on_cpu(lambda: program(singular, spoilt))


@pytest.mark.parametrize("runtime", ["reference", "compiled"])
@pytest.mark.parametrize("name", TINY_FLOATS)
def test_tiny_floats_convert_as_ml_dtypes_does(runtime, name):
    dtype = getattr(ml_dtypes, name)
    every = np.arange(2 ** ml_dtypes.finfo(dtype).bits, dtype="B").view(dtype)
    wide = every.astype("f")
    got = on(runtime, lambda x: x.astype("f"))(every)
    np.testing.assert_allclose(got, wide, rtol=0, atol=1e-38)  # A denormal may be flushed.
    steps = np.unique(wide[np.isfinite(wide) & (np.abs(wide) > 1e-37) & (np.abs(wide) < 1e37)])
    ties = (steps[1:] + steps[:-1]) / 2
    given = np.concatenate(
        [steps, ties, ties * 1.001, ties * 0.999, steps * 4, [np.inf]], dtype="f"
    )
    got = np.asarray(on(runtime, lambda x: x.astype(dtype))(given))
    np.testing.assert_array_equal(got.astype("f"), given.astype(dtype).astype("f"))


@pytest.mark.parametrize("runtime", RUNTIMES)
@pytest.mark.parametrize("dtype", [jnp.int4, jnp.uint4, jnp.float8_e4m3fn])
def test_tiny_arithmetic(runtime, dtype):
    def program(x, widens=False):
        x, y = x.astype(dtype), x.T.astype(dtype)
        results = [lax.add(x, y), lax.mul(x, y), lax.max(x, y), lax.lt(x, y), lax.sort(y)]
        wide, bits = ("f", "H") if "float" in str(dtype) else ("i", "B")
        results.append(lax.bitcast_convert_type(x.reshape(16, 8, 2), bits))
        # XLA cannot multiply matrices of 4-bit integers.
        factors = (x.astype(wide), y.astype(wide)) if widens else (x, y)
        results.append(lax.dot(*factors, preferred_element_type=wide))
        return [result.astype("f") for result in results]

    x = np.tile(np.arange(16, dtype="i") - 8 * (dtype != jnp.uint4), (16, 1))
    assert_close(on(runtime, program)(x), program(jax.device_put(x, jax.devices("cpu")[0]), True))


def test_rng_draws_afresh():
    draw = jax.jit(lambda: lax.rng_uniform(2.0, 3.0, (1000,)))
    first, second = np.asarray(draw()), np.asarray(draw())
    assert 2 <= first.min() < 2.05 and 2.95 < first.max() < 3
    assert not np.array_equal(first, second)


@pytest.mark.parametrize("runtime", RUNTIMES)
def test_a_loop_within_a_scatter(runtime):
    def halve(x):
        return lax.while_loop(lambda x: x > 5, lambda x: x // 2, x)

    got = on(runtime, lambda x, i: x.at[i].apply(halve))(
        np.array([100, 40, 9]), np.array([0, 2, 7])
    )
    np.testing.assert_array_equal(got, [3, 40, 4])
