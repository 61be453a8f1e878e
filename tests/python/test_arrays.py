import jax
import jax.numpy as jnp
import numpy as np
import pytest
from agreement import RUNTIMES, assert_as_on_cpu, on

DTYPES = "bool int8 uint16 int32 int64 float16 bfloat16 float32 float64 complex64 int4 float8_e5m2"


@pytest.mark.parametrize("dtype", DTYPES.split())
def test_arrays_come_back_as_they_went(dtype):
    whole = (np.arange(120) % 7).reshape(4, 5, 6).astype(jnp.dtype(dtype))
    views = [whole, whole.T, whole[::-1, ::2, 1:], whole[:0], whole[1, 2, 3, ...]]
    with jax.enable_x64():
        for view in [*views, np.broadcast_to(whole[0, 0], (3, 6))]:
            back = np.asarray(jax.device_put(view))
            assert back.dtype == view.dtype
            np.testing.assert_array_equal(back, view)


def test_any_nonzero_byte_is_true():
    assert jnp.sum(jax.device_put(np.array([0, 2, 255], np.uint8).view(bool))) == 2


def test_arrays_move_between_platforms_and_devices():
    x = jnp.arange(5.0)
    for device in (jax.devices("cpu")[0], jax.devices()[2], jax.devices()[0]):
        x = jax.device_put(x, device) + 1
        assert x.devices() == {device}
    np.testing.assert_array_equal(x, np.arange(5.0) + 3)


def test_numpy_reads_in_place_and_outlives_the_array():
    x = jnp.arange(1000.0) * 2
    view = np.asarray(x)
    assert view.ctypes.data == x.unsafe_buffer_pointer()
    x.delete()
    jnp.ones(1000).block_until_ready()
    assert view[-1] == 1998


@pytest.mark.parametrize("size", [4, 100_000])
def test_donation_updates_in_place(size):
    x = jnp.zeros(size) + 1
    address = x.unsafe_buffer_pointer()
    y = jax.jit(lambda x: x * 3, donate_argnums=0)(x)
    assert y.unsafe_buffer_pointer() == address
    assert x.is_deleted()
    # As on JAX's own back end, the type depends on whether the call takes JAX's fast path.
    with pytest.raises((RuntimeError, ValueError), match="deleted"):
        x + 1


@pytest.mark.parametrize("runtime", RUNTIMES)
def test_donation_spares_what_others_see(runtime):
    step = on(runtime, lambda x, y: x * 3 + y[::-1], donate_argnums=0)
    x = jnp.arange(1000.0) + 0
    view, elsewhere = np.asarray(x), jax.device_put(x, jax.devices()[1])
    np.testing.assert_array_equal(step(x, x), 2 * np.arange(1000.0) + 999)
    np.testing.assert_array_equal(view, np.arange(1000.0))
    np.testing.assert_array_equal(elsewhere, np.arange(1000.0))


@pytest.mark.parametrize("generator", ["threefry2x32", "rbg"])
def test_keys(generator):
    def draw():
        a, b = jax.random.split(jax.random.key(7, impl=generator))
        return jax.random.normal(a, (5, 3)), jax.random.randint(b, (9,), 0, 100)

    assert_as_on_cpu(draw)


def test_64_bits():
    with jax.enable_x64():
        assert_as_on_cpu(lambda: (jnp.exp(jnp.linspace(0, 1, 9)), jnp.arange(3) << 40), 1e-14)
