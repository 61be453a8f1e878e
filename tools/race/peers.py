"""One job of the race, in a process of its own. The last line that it prints is JSON.

peers.py export NAME FOLDER     write the program, its inputs and JAX's results
peers.py PEER NAME SECONDS      time jax, torch or torch.compile
peers.py iree FOLDER SECONDS    time IREE on an exported program
peers.py list workloads|pitfalls
"""

import importlib
import json
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

# JAX and PyTorch are imported where they are used, so that neither's threads disturb the other.


def lower(name: str) -> tuple[Any, Any]:
    import jax
    import pitfalls
    import workloads

    builders: dict[str, Any] = {
        **workloads.WORKLOADS,
        **workloads.GPU_WORKLOADS,
        **pitfalls.WORKLOADS,
    }
    work = builders[name](np.random.default_rng(0))
    return work, jax.jit(work.fn, donate_argnums=work.donate, keep_unused=True).lower(*work.args)


def stepper(work: Any, compiled: Callable[..., Any]) -> Callable[[], Any]:
    """Calls `compiled` as a training loop would, with its results as the next call's state."""
    import jax

    args, fed_back = list(jax.tree.map(jax.numpy.array, work.args)), len(work.donate)

    def call() -> Any:
        results = jax.block_until_ready(compiled(*args))
        if fed_back:
            args[:fed_back] = results[:fed_back]
        return results

    return call


def export(name: str, folder: Path) -> dict[str, float]:
    import jax
    from safetensors.numpy import save_file

    def save(tree: Any, prefix: str, file: str) -> None:
        arrays = {
            f"{prefix}{i}": np.array(x, order="C") for i, x in enumerate(jax.tree.leaves(tree))
        }
        save_file(arrays, folder / f"{file}.safetensors")

    work, lowered = lower(name)
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "program.mlir").write_text(lowered.as_text())
    save(work.args, "arg", "inputs")
    call = stepper(work, lowered.compile())
    save(call(), "result", "expected-1")
    call()
    save(call(), "result", "expected-3")
    return {"tolerance": work.tolerance, "state": work.state}


def measure(call: Callable[[], object], seconds: float) -> dict[str, float]:
    """As `weft bench` does: two calls to warm up, then at least three."""

    def once() -> float:
        start = time.perf_counter()
        call()
        return 1e3 * (time.perf_counter() - start)

    first, _ = once(), once()
    times: list[float] = []
    deadline = time.perf_counter() + seconds
    while len(times) < 3 or time.perf_counter() < deadline:
        times.append(once())
    return {"first_ms": first, "median_ms": statistics.median(times)}


def time_jax(name: str, seconds: float) -> dict[str, float]:
    work, lowered = lower(name)
    start = time.perf_counter()
    compiled = lowered.compile()
    compile_ms = 1e3 * (time.perf_counter() - start)
    return measure(stepper(work, compiled), seconds) | {"compile_ms": compile_ms}


def time_torch(name: str, seconds: float, compiled: bool) -> dict[str, float]:
    """Gives nothing for a workload that PyTorch does not enter."""
    import torch
    from torch_workloads import WORKLOADS

    if name not in WORKLOADS:
        return {}
    return measure(WORKLOADS[name](torch.compile if compiled else lambda fn: fn), seconds)


def time_iree(folder: Path, seconds: float) -> dict[str, float]:
    """Gives nothing for a program that IREE does not compile within a minute."""
    from iree import runtime
    from safetensors.numpy import load_file

    module, note = folder / "program.vmfb", folder / "iree.json"
    if not note.exists():  # Later rounds take what the first compiled.
        flags = [
            "--iree-opt-level=O3",
            "--iree-hal-target-device=local",
            "--iree-hal-local-target-device-backends=llvm-cpu",
        ]
        flags += ["--iree-llvmcpu-target-cpu=host", "--iree-opt-data-tiling", "-o", str(module)]
        compiler = Path(
            importlib.import_module("iree.compiler.tools.binaries").find_tool("iree-compile")
        )
        start, report = time.perf_counter(), {}
        try:
            subprocess.run(
                [compiler, folder / "program.mlir", *flags],
                capture_output=True,
                timeout=60,
                check=True,
            )
            report = {"compile_ms": 1e3 * (time.perf_counter() - start)}
        except subprocess.TimeoutExpired:
            print("IREE did not compile it within a minute", file=sys.stderr)
        except subprocess.CalledProcessError as error:
            print("IREE:", error.stderr.decode().partition("\n")[0][:200], file=sys.stderr)
        note.write_text(json.dumps(report))
    if not (compiled := json.loads(note.read_text())):
        return {}
    config = runtime.Config("local-task")
    program = runtime.load_vm_module(runtime.VmModule.mmap(config.vm_instance, str(module)), config)
    inputs = load_file(folder / "inputs.safetensors")
    args = [runtime.asdevicearray(config.device, inputs[f"arg{i}"]) for i in range(len(inputs))]
    return measure(lambda: program.main(*args), seconds) | compiled


def run(job: str, name: str, detail: str = "") -> dict[str, Any]:
    if job == "list":
        return {"names": list(importlib.import_module(name).WORKLOADS)}
    if job == "export":
        return export(name, Path(detail))
    if job == "iree":
        return time_iree(Path(name), float(detail))
    if job == "jax":
        return time_jax(name, float(detail))
    return time_torch(name, float(detail), compiled=job == "torch.compile")


if __name__ == "__main__":
    print(json.dumps(run(*sys.argv[1:])))
