"""Pack a folder that tests and times weft on a machine with a GPU, a driver and CUDA 13's libraries.

  ./dev gpu-bundle                       build/gpu-bundle; copy it there, and run its run.sh
  ./dev gpu-bundle --runtime=gpu-sim     a rehearsal for this machine, with the smaller programs

The programs are those of the race. Their expected results come from weft's CPU runtime. The
folder also gets the wheel, and the conformance cases if they are at hand.
"""

import argparse
import gzip
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import jax
import numpy as np
from peers import lower, run
from safetensors.numpy import save_file

HERE = Path(__file__).resolve().parent
BUILD = HERE.parent.parent / "build"
MAX_BYTES = 58 << 20
MAX_STORED_INPUT_BYTES = 16 << 10
MODELS = ["vit_train", "gpt2_train", "gpt2_forward", "gpt2_bf16_train", "gpt_tiny_bf16_train"]
LOOPS = ["backproject", "nested_while", "ode_scan", "gru_grad"]
TOO_LARGE_TO_SIMULATE = ("gpt2", "vit", "backproject")
CONFORMANCE = HERE.parents[2] / "shared/yardstick"
PEER_FILES = [
    "gpu_peer.py",
    "sweep.py",
    "peers.py",
    "pitfalls.py",
    "torch_workloads.py",
    "workloads.py",
]
# Every Linux has these, and a copy from another would not suit its driver.
SYSTEM_LIBRARIES = ("libc.", "libm.", "libstdc++.", "libgcc_s.", "ld-linux")


def range_like(x: np.ndarray) -> np.ndarray:
    """Of uniform values within the bounds of x: integers fill them, and floats have its spread."""
    if x.dtype.kind != "f":
        return np.array([x.min(), int(x.max()) + 1], np.float64)
    reach = np.sqrt(3) * x.std()
    return np.clip([x.mean() - reach, x.mean() + reach], x.min(), x.max()).astype(np.float64)


def write_inputs(work: Any, path: Path) -> None:
    arrays = {}
    for i, leaf in enumerate(jax.tree.leaves(work.args)):
        x = np.array(leaf, order="C")
        if x.nbytes <= MAX_STORED_INPUT_BYTES or not np.isfinite(x).all():
            arrays[f"arg{i}"] = x
        else:
            arrays[f"range{i}"] = range_like(x)
    facts = {
        "state": work.state,
        "tolerance": work.tolerance,
        "state_tolerance": max(0.005, 5 * work.tolerance),
    }
    save_file(arrays, path, {key: str(value) for key, value in facts.items()})


def pack_program(name: str, folder: Path, flags: list[str]) -> None:
    folder.mkdir(parents=True)
    work, lowered = lower(name)
    write_inputs(work, folder / "inputs.safetensors")
    with tempfile.TemporaryDirectory() as scratch:
        source, for_cpu = Path(scratch, "program.mlir"), Path(scratch, "cpu.weft")
        source.write_text(lowered.as_text())
        (folder / "program.mlir.gz").write_bytes(gzip.compress(source.read_bytes()))
        compile_ = [str(BUILD / "bin/weft"), "compile", str(source)]
        subprocess.run([*compile_, *flags, f"--output={folder}/program.weft"], check=True)
        if work.frugal_fn:
            source.write_text(jax.jit(work.frugal_fn).lower(*work.args).as_text())
        del work, lowered  # GPT-2's arguments take gigabytes.
        subprocess.run([*compile_, f"--output={for_cpu}"], check=True, stderr=subprocess.DEVNULL)
        subprocess.run([BUILD / "bin/weft_gpu_runner", "expect", folder, for_cpu], check=True)


def pack_runner(folder: Path) -> None:
    runner = shutil.copy(BUILD / "bin/weft_gpu_runner", folder / "runner")
    (folder / "lib").mkdir()
    for line in subprocess.check_output(["ldd", runner], text=True).splitlines():
        name, arrow, place = line.strip().partition(" => ")
        if arrow and not name.startswith(SYSTEM_LIBRARIES):
            shutil.copy(place.rpartition(" (")[0], folder / "lib" / name)
    (folder / "peers").mkdir()
    for name in PEER_FILES:
        shutil.copy(HERE / name, folder / "peers")
    shutil.copy(HERE / "gpu/run.sh", folder)
    shutil.copy(next(BUILD.glob("wheel/weft-*.whl")), folder)
    if CONFORMANCE.exists():
        (folder / "conformance").mkdir()
        for name in ("conformance.py", "stablehlo-cases.tar.xz"):
            shutil.copy(CONFORMANCE / name, folder / "conformance")


def main() -> None:
    jax.config.update("jax_platforms", "cpu")
    os.environ.pop("WEFT_FLAGS", None)
    parser = argparse.ArgumentParser(
        prog="./dev gpu-bundle", description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("names", nargs="*", help="only these programs")
    parser.add_argument("--runtime", choices=["gpu", "gpu-sim"], default="gpu")
    parser.add_argument("--target", default="native", help="such as sm_90; by default any GPU")
    options = parser.parse_args()
    known = [name for group in ("workloads", "pitfalls") for name in run("list", group)["names"]]
    known += [name for name in MODELS if name not in known]
    if unknown := set(options.names) - set(known):
        parser.error(f"the program '{min(unknown)}' is none of {', '.join(known)}")
    is_real = options.runtime == "gpu"
    usual = [name for name in known if is_real or not name.startswith(TOO_LARGE_TO_SIMULATE)]
    names = list(dict.fromkeys(options.names)) or usual
    flags = [f"--runtime={options.runtime}", *[f"--target={options.target}"] * is_real]

    folder = BUILD / f"{options.runtime}-bundle"
    shutil.rmtree(folder, ignore_errors=True)
    for name in names:
        print(name, file=sys.stderr)
        pack_program(name, folder / "programs" / name, flags)
    pack_runner(folder)
    timed = [name for name in MODELS + LOOPS if not (is_real and "tiny" in name)]
    lists = {"RUNTIME": [options.runtime], "CHECKED": names, "TIMED": timed, "LOOPS": LOOPS}
    lines = [f"{key}=({' '.join(words)})\n" for key, words in lists.items()]
    (folder / "contents.sh").write_text("".join(lines))

    size = sum(path.stat().st_size for path in folder.rglob("*"))
    print(f"{folder}: {len(names)} programs, {size / 2**20:.1f} MiB")
    if size >= MAX_BYTES:
        sys.exit(f"gpu-bundle: that is over the limit of {MAX_BYTES >> 20} MiB")


if __name__ == "__main__":
    try:
        main()
    except (OSError, subprocess.CalledProcessError) as error:
        sys.exit(f"gpu-bundle: {error}")
