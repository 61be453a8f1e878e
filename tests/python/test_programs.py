import threading
import time
from concurrent.futures import ThreadPoolExecutor

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from agreement import RUNTIMES, assert_as_on_cpu, on


def train(jit):
    x = jax.random.normal(jax.random.key(0), (32, 8))

    def loss(w):
        return jnp.mean((jax.nn.gelu(x @ w, approximate=False) - jnp.tanh(x[:, :4])) ** 2)

    step = jit(lambda w: w - 0.5 * jax.grad(loss)(w), donate_argnums=0)
    w = jnp.zeros((8, 4))
    for _ in range(10):
        w = step(w)
    return w, jax.lax.top_k(w, 2)


@pytest.mark.parametrize("runtime", RUNTIMES)
def test_training(runtime):
    def jit(function, **keywords):
        is_weft = jax.config.jax_default_device is None
        return on(runtime, function, **keywords) if is_weft else jax.jit(function, **keywords)

    assert_as_on_cpu(lambda: train(jit))


FUNCTIONS = [
    lambda x: (x * 0.1 + x / 3 - jnp.sqrt(abs(x)), jnp.floor(x), x.astype(jnp.int8), x > 0),
    lambda x: (jnp.maximum(x, -x[::-1]), (x.astype(jnp.bfloat16) * 3 + 1) / 7, x * 1e-38),
    lambda x: (-x, abs(x), jnp.minimum(x, 1), jnp.ceil(x), x * 1, x + 0, x.astype(jnp.bfloat16)),
    lambda x: (jnp.where(x > x[0], x, x[::-1]).T, x.view(jnp.int32) // 7, jnp.pad(x, 1)),
    lambda x: (jnp.sum(x), jnp.exp(x), jax.nn.softmax(x), x @ x.T, jnp.cumsum(x, 1)),
]


@pytest.mark.parametrize("function", FUNCTIONS)
def test_a_cheap_first_form_gives_the_same_bits(function):
    x = np.random.default_rng(0).normal(size=(9, 37)).astype(np.float32) * 100
    x[0, :5] = [0.0, -0.0, 1e-40, -1e-40, 3e38]
    compiled = jax.jit(function).lower(x).compile()
    first = compiled(x)
    size = compiled.runtime_executable().size_of_generated_code_in_bytes()
    deadline = time.monotonic() + 60
    while compiled.runtime_executable().size_of_generated_code_in_bytes() == size:
        assert time.monotonic() < deadline, "it was never compiled again"
        compiled(x)
    bits = [[np.asarray(y).tobytes() for y in results] for results in (first, compiled(x))]
    assert [i for i, (a, b) in enumerate(zip(*bits, strict=True)) if a != b] == []


def test_threads_compile_and_call_at_once():
    shared = jax.jit(lambda x: jnp.tanh(x @ x))

    def work(i):
        own = jax.jit(lambda x: x * i)
        return [float(own(shared(jnp.eye(64 + i % 2)))[0, 0]) for _ in range(20)]

    with ThreadPoolExecutor(8) as pool:
        for i, values in enumerate(pool.map(work, range(16))):
            np.testing.assert_allclose(values, np.tanh(1) * i, rtol=1e-6)


def test_python_runs_while_a_program_does():
    spin = jax.jit(lambda x: jax.lax.fori_loop(0, 30_000_000, lambda _, x: jnp.cos(x), x))
    x = spin(jnp.ones(()))
    caller = threading.Thread(target=lambda: spin(x).block_until_ready())
    caller.start()
    turns = 0
    while caller.is_alive():
        time.sleep(0.0005)
        turns += 1
    assert turns > 5


def test_what_weft_lacks_is_named_with_its_line():
    def decompose(x):
        return jax.ffi.ffi_call("no_such_kernel", x)(x)

    line = decompose.__code__.co_firstlineno + 1
    with pytest.raises(
        jax.errors.JaxRuntimeError, match=f"no_such_kernel.*test_programs.py:{line}"
    ):
        jax.jit(decompose)(jnp.ones(3))


def test_so_is_what_it_lacks_within_jaxs_own_functions():
    with pytest.raises(
        jax.errors.JaxRuntimeError, match=r"i2 in stablehlo.convert at \S*test_programs.py"
    ):
        jax.jit(lambda x: (x + 1).astype(jnp.int2))(jnp.eye(3))


def test_running_out_of_memory_keeps_the_donated_state():
    x = jnp.arange(4.0) + 0
    huge = jax.jit(lambda x: (x + 1, jnp.full(2**42, x[0])), donate_argnums=0)
    with pytest.raises(jax.errors.JaxRuntimeError, match="RESOURCE_EXHAUSTED"):
        huge(x)
    assert x.sum() == 6


def test_compiler_options(tmp_path):
    options = {"dump_to": str(tmp_path), "fusion": False, "threads": 1, "xla_anything": True}
    assert jax.jit(lambda x: x + 1, compiler_options=options)(1) == 2
    assert list(tmp_path.rglob("*-schedule.txt"))
    with pytest.raises(jax.errors.JaxRuntimeError, match="did you mean --runtime"):
        jax.jit(lambda x: x + 1, compiler_options={"runtim": "thunk"})(1)
