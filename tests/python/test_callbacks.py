import gc
import weakref

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from agreement import RUNTIMES, on
from jax.experimental import checkify, io_callback


@pytest.mark.parametrize("runtime", RUNTIMES)
def test_callbacks_in_a_loop_keep_their_order(runtime, capsys):
    seen = []

    def note(x):
        seen.append(x)
        return np.float32(len(seen))

    def body(total, i):
        jax.debug.print("before {}", i, ordered=True)
        count = io_callback(note, total, i, ordered=True)
        jax.debug.callback(lambda i: print("after", i), i)
        return total + jax.pure_callback(np.square, total, count), None

    total, _ = on(runtime, lambda: jax.lax.scan(body, jnp.float32(0), jnp.arange(3)))()
    jax.effects_barrier()
    assert total == 1 + 4 + 9
    assert seen == [0, 1, 2]
    assert capsys.readouterr().out == "".join(f"before {i}\nafter {i}\n" for i in range(3))


@pytest.mark.parametrize("method", ["sequential", "broadcast_all"])
def test_callbacks_under_vmap(method):
    def sort(x):
        return jax.pure_callback(lambda a, _: np.sort(a), x, x, x[:0], vmap_method=method)

    x = np.random.default_rng(0).normal(size=(3, 5)).astype(np.float32)
    np.testing.assert_array_equal(jax.jit(jax.vmap(sort))(x), np.sort(x))


def test_a_callback_keeps_denormals_and_may_call_weft():
    def halve(x):
        on_weft = jax.device_put(np.asarray(x), jax.devices("weft")[0]) * 1
        return (np.asarray(on_weft) * np.float32(0.25)).view(np.int32)

    bits = jax.jit(lambda x: jax.pure_callback(halve, jnp.int32(0), x))(np.float32(2.0**-126))
    assert bits == 1 << 21


@pytest.mark.parametrize("runtime", RUNTIMES)
def test_an_exception_comes_out(runtime):
    def fail(x):
        raise ValueError("negative \N{SNOWMAN}")

    def checked(x):
        return jax.lax.cond(x < 0, lambda: jax.pure_callback(fail, x, x), lambda: x)

    function = on(runtime, checked)
    with pytest.raises(Exception, match="ValueError: negative \N{SNOWMAN}"):
        function(-1.0)
    assert function(2.0) == 2


@pytest.mark.parametrize("result", [np.ones(4, np.float32), np.ones(3, np.int32), ()])
def test_a_result_of_another_type_is_an_error(result):
    with pytest.raises(jax.errors.JaxRuntimeError, match="declared"):
        jax.pure_callback(lambda: result, jnp.ones(3))


def test_checkify():
    def lookup(x, i):
        checkify.check(i != 1, "not {}", i)
        return x[i]

    checked = jax.jit(checkify.checkify(lookup, checkify.all_checks))
    messages = [checked(jnp.ones(3), i)[0].get() for i in (0, 1, 5)]
    assert messages[0] is None and "not 1" in messages[1] and "out-of-bounds" in messages[2]


def test_a_callback_lives_as_long_as_its_program():
    class Double:
        def __call__(self, x):
            return x * 2

    def compile_with(callback):
        lowered = jax.jit(lambda x: jax.pure_callback(callback, x, x)).lower(jnp.ones(2))
        return lowered.compile().runtime_executable(), weakref.ref(callback)

    def collect():
        for _ in range(2):
            jax.clear_caches()
            gc.collect()
            jax.jit(lambda x: x + 1)(0)

    executable, callback = compile_with(Double())
    collect()
    result = executable.execute_sharded([jnp.ones(2)]).disassemble_into_single_device_arrays()
    np.testing.assert_array_equal(result[0][0], [2, 2])
    del executable
    collect()
    assert callback() is None
