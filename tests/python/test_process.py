import signal
import subprocess
import sys
import time

import pytest

BACKENDS = "import jax; print(jax.default_backend(), jax.devices('weft'), jax.numpy.ones(1) + 1)"


def test_installing_changes_nothing(run_script):
    assert run_script(BACKENDS, JAX_PLATFORMS=None, WEFT_FLAGS=None) == (
        "cpu [WeftDevice(id=0)] [2.]\n"
    )


def test_a_wrong_flag_fails_only_weft(run_script):
    assert "did you mean --threads" in run_script(BACKENDS, WEFT_FLAGS="--thread=2")
    script = "import jax; print(jax.numpy.ones(1))"
    assert run_script(script, JAX_PLATFORMS=None, WEFT_FLAGS="--thread=2") == "[1.]\n"


@pytest.mark.parametrize("version", [(0, 10, 1), (0, 13, 0)])
def test_another_jax_is_refused(run_script, version):
    output = run_script(f"import jax; jax.__version_info__ = {version}; jax.devices()")
    assert "weft works with JAX 0.10.2 to 0.12" in output


def test_flags_choose_the_profile_and_the_cache(run_script, tmp_path):
    script = f"""
        import os
        os.chdir({str(tmp_path)!r})
        import jax
        def chain(x):
            for i in range(400):
                x = jax.numpy.tanh(x * i + 1)
            return x
        jax.jit(chain)(1.0)
    """
    assert "tanh" in run_script(script, WEFT_FLAGS=f"--profile --cache_dir={tmp_path}")
    assert list(tmp_path.glob("*.weft-cache"))


ENDLESS = """
    import jax, jax.numpy as jnp, signal
    from jax.sharding import NamedSharding, PartitionSpec

    def loop(x):
        x = jax.lax.while_loop(lambda x: x.max() > 0, lambda x: jnp.cos(x) * 2 + 3, x)
        jax.debug.callback(lambda _: print("went on"), x)
        return x

    def lanes(x):
        return jax.vmap(lambda x: jax.lax.while_loop(lambda x: x > 0, jnp.cos, x))(x)

    x = jnp.ones({size})
    if {sharded}:
        mesh = jax.make_mesh((2,), "d", axis_types=(jax.sharding.AxisType.Auto,))
        x = jax.device_put(x, NamedSharding(mesh, PartitionSpec("d")))
    function = jax.jit({function}).lower(x).compile()
    for _ in range(2):
        signal.signal(signal.SIGINT, signal.default_int_handler)
        try:
            print("begins")
            function(x)
        except KeyboardInterrupt:
            print("interrupted")
    print(jax.lax.while_loop(lambda x: x < 5, lambda x: x + 1, 0))
"""


@pytest.mark.parametrize(
    "runtime, function, size, sharded",
    [
        ("compiled", "loop", 1, False),
        ("compiled", "loop", 1_000_000, False),
        ("compiled", "lanes", 4096, False),
        ("compiled", "loop", 64, True),
        ("thunk", "loop", 1, False),
        ("reference", "loop", 1, False),
    ],
)
def test_ctrl_c_ends_a_loop(start_script, runtime, function, size, sharded):
    script = ENDLESS.format(function=function, size=size, sharded=sharded)
    process = start_script(script, WEFT_FLAGS=f"--runtime={runtime} --devices=2")
    for _ in range(2):
        assert process.stdout.readline() == "begins\n"
        time.sleep(0.3)
        process.send_signal(signal.SIGINT)
        assert process.stdout.readline() == "interrupted\n"
    assert process.stdout.read() == "5\n"


def test_a_handler_of_ones_own_lets_the_call_finish(run_script):
    script = """
        import jax, os, signal, time
        signal.signal(signal.SIGINT, lambda *_: print("noted"))
        def step(i, x):
            jax.debug.callback(lambda i: time.sleep(0.3) if i else os.kill(os.getpid(), 2), i)
            return x + 1
        print(jax.lax.fori_loop(0, 4, step, 0))
    """
    assert run_script(script) == "noted\n4\n"


def test_the_command_runs():
    command = [sys.executable, "-B", "-m", "weft", "train", "--model=vit-tiny", "--data=synthetic"]
    done = subprocess.run(
        [*command, "--steps=1", "--batch=4", "--devices=1"], capture_output=True, check=True
    )
    assert b"loss" in done.stdout + done.stderr
