"""Times one peer on one workload for the GPU bundle's run.sh, and prints the milliseconds.

gpu_peer.py jax|jax-on-weft|torch.compile-MODE NAME gpu|gpu-sim LOCK_FILE SECONDS_LEFT

Many of these compile at once, each with a share of the lock. Timing takes the whole of it.
"""

import fcntl
import os
import signal
import sys
from collections.abc import Callable
from functools import partial

TIMED_SECONDS = 0.5
WARM_UP_CALLS = 3  # reduce-overhead records its graphs at the second.
RESERVED_SECONDS = 25  # For timing all the peers, after the last has compiled or given up.


def jax_call(name: str, platform: str) -> Callable[[], object]:
    os.environ["JAX_PLATFORMS"] = platform
    os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"
    import jax
    from peers import lower, stepper

    jax.config.update("jax_default_matmul_precision", "default" if "bf16" in name else "highest")
    work, lowered = lower(name)
    return stepper(work, lowered.compile())


def torch_call(name: str, mode: str, on_gpu: bool) -> Callable[[], object]:
    os.environ.setdefault("TORCHINDUCTOR_COMPILE_THREADS", "4")
    import torch
    from torch_workloads import GPU_WORKLOADS, WORKLOADS

    torch.set_float32_matmul_precision("highest")
    with torch.device("cuda" if on_gpu else "cpu"):
        step = (WORKLOADS | GPU_WORKLOADS)[name](partial(torch.compile, mode=mode))

    def call() -> None:
        step()
        if on_gpu:
            torch.cuda.synchronize()

    return call


def main(peer: str, name: str, runtime: str, lock_file: str, seconds_left: str) -> None:
    with open(lock_file, "a") as lock:
        fcntl.flock(lock, fcntl.LOCK_SH)
        signal.alarm(max(int(seconds_left) - RESERVED_SECONDS, 1))  # It ends the process.
        from peers import measure

        if peer == "jax":
            call = jax_call(name, "cuda" if runtime == "gpu" else "cpu")
        elif peer == "jax-on-weft":
            call = jax_call(name, "weft")
        else:
            call = torch_call(name, peer.removeprefix("torch.compile-"), runtime == "gpu")
        for _ in range(WARM_UP_CALLS):
            call()
        signal.alarm(0)
        fcntl.flock(lock, fcntl.LOCK_UN)
        fcntl.flock(lock, fcntl.LOCK_EX)
        print(f"{measure(call, TIMED_SECONDS)['median_ms']:.4g}")


if __name__ == "__main__":
    main(*sys.argv[1:])
