import jax
import numpy as np

RUNTIMES = ["reference", "thunk", "compiled", "gpu-sim"]


def on(runtime, function, **keywords):
    return jax.jit(function, compiler_options={"runtime": runtime}, **keywords)


def assert_close(got, wanted, tolerance=1e-5):
    def check(a, b):
        assert (a.shape, a.dtype) == (b.shape, b.dtype)
        np.testing.assert_allclose(a, b, rtol=tolerance, atol=tolerance)

    jax.tree.map(check, got, wanted)


def assert_as_on_cpu(function, tolerance=1e-5):
    got = function()
    assert {d.platform for x in jax.tree.leaves(got) for d in x.devices()} == {"weft"}
    with jax.default_device(jax.devices("cpu")[0]):
        assert_close(got, function(), tolerance)
