"""These tests run on weft, with four devices, beside JAX's own CPU back end."""

import os
import subprocess
import sys
import tempfile
import textwrap

import pytest

cache = tempfile.TemporaryDirectory()
os.environ.update(
    JAX_PLATFORMS="weft",
    WEFT_FLAGS="--devices=4",
    WEFT_CACHE_DIR=cache.name,
    WEFT_VERIFY_PASSES="1",
    XLA_FLAGS="--xla_force_host_platform_device_count=4",
)


@pytest.fixture
def start_script():
    """Starts a script in another process. A setting of None is taken out of its environment."""
    started = []

    def start(text, **settings):
        environment = {k: v for k, v in (os.environ | settings).items() if v is not None}
        command = [sys.executable, "-B", "-u", "-c", textwrap.dedent(text)]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
        started.append(subprocess.Popen(command, env=environment, text=True, **pipes))
        return started[-1]

    yield start
    for process in started:
        process.kill()


@pytest.fixture
def run_script(start_script):
    return lambda text, **settings: start_script(text, **settings).communicate(timeout=120)[0]
