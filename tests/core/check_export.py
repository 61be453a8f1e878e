"""Checks that XLA computes what weft does, from the StableHLO that weft exports.

core_test writes each program that its checks of values, gradients and batching compile, with the
results. This parses each with JAX's MLIR bindings, runs it on XLA's CPU back end, and compares.

./dev test-jax runs it.
"""

import os
import pathlib
import subprocess
import sys
import tempfile

import jax
import jax.extend
import numpy as np
from jax.interpreters import mlir
from jaxlib import xla_client
from jaxlib.mlir import ir
from safetensors.numpy import load_file

# The imported programs are left out: one has a map that captures a value, which XLA refuses.
TESTS = "*.Values*:*.Gradients*:*.Batching*:-ImportedProgramTest.*"


def run_in_xla(text: str) -> list[np.ndarray]:
    backend = jax.extend.backend.get_backend("cpu")
    with mlir.make_ir_context():
        module = ir.Module.parse(text)
        devices = xla_client.DeviceList(tuple(backend.local_devices()[:1]))
        executable = backend.compile_and_load(module, devices, xla_client.CompileOptions())
    return [np.asarray(result) for result in executable.execute([])]


def count_differences(program: pathlib.Path) -> int:
    expected = load_file(program.with_suffix(".safetensors"))
    differences = 0
    for index, actual in enumerate(run_in_xla(program.read_text())):
        wanted = expected[str(index)]
        # A finite difference magnifies rounding, so f64 gets the same tolerance as f32.
        same = actual.shape == wanted.shape and actual.dtype == wanted.dtype
        if not same or not np.allclose(actual, wanted, rtol=1e-5, atol=1e-5, equal_nan=True):
            print(f"{program.stem}, result {index}: XLA gives {actual}, weft {wanted}")
            differences += 1
    print(f"{program.stem}: {len(expected)} results, {differences} differ", flush=True)
    return differences


def main() -> int:
    jax.config.update("jax_enable_x64", True)
    jax.numpy.linalg.cholesky(np.eye(2))  # JAX finds LAPACK when it first lowers a call of it.
    with tempfile.TemporaryDirectory() as folder:
        subprocess.run(
            ["build/bin/core_test", "--gtest_brief=1", f"--gtest_filter={TESTS}"],
            env={**os.environ, "WEFT_TEST_EXPORT_TO": folder},
            check=True,
        )
        programs = sorted(pathlib.Path(folder).glob("*.mlir"))
        return 1 if not programs or sum(map(count_differences, programs)) else 0


if __name__ == "__main__":
    sys.exit(main())
