"""Estimate the race's workloads and the sweep's cases on an H100, and list launches that leave it idle.

  ./dev gpu-estimate                      everything
  ./dev gpu-estimate gpt2_bf16_train      workloads, or kinds of the sweep

It needs no GPU, and measures nothing: docs/gpu.md has the method. The exit status is 1 if ptxas spills
a register.
"""

import argparse
import subprocess
import sys
import tempfile
import zlib
from collections.abc import Iterator
from pathlib import Path

import jax
import numpy as np
from peers import lower, run
from sweep import KINDS, Dice

WEFT = Path(__file__).resolve().parents[2] / "build/bin/weft"
LONG_MICROSECONDS, MULTIPROCESSORS, CASES = 50, 132, 4


def programs_of(name: str, seed: int) -> Iterator[tuple[str, str]]:
    if name not in KINDS:
        yield name, lower(name)[1].as_text()
        return
    dice = Dice(seed, zlib.crc32(name.encode()))
    for _ in range(CASES):
        function, arrays = KINDS[name](dice)
        with jax.enable_x64(arrays[0].dtype == np.float64):
            yield f"{name} {arrays[0].shape}", jax.jit(function).lower(*arrays).as_text()


def report(label: str, program: str) -> bool:
    """Prints the total and the launches to look at, and gives whether any spills."""
    with tempfile.TemporaryDirectory() as scratch:
        Path(scratch, "program.mlir").write_text(program)
        flags = ["--runtime=gpu", "--output=program.weft", "--dump_to=dump"]
        command = [str(WEFT), "compile", "program.mlir", *flags]
        subprocess.run(command, cwd=scratch, check=True, stderr=subprocess.DEVNULL)
        text = next(Path(scratch).glob("dump/*/*-estimate.txt")).read_text()
    print(f"{label}: {text.partition(' takes ')[2].partition(' on ')[0]}", flush=True)
    spills = False
    for line in text.partition("  kernel\n")[2].splitlines():
        _, _, microseconds, blocks, _, _, spilled, *_ = line.split()
        is_idle = blocks != "-" and int(blocks) < MULTIPROCESSORS / 2
        spills |= spilled not in ("-", "0")
        if spilled not in ("-", "0") or (is_idle and float(microseconds) > LONG_MICROSECONDS):
            print(line)
    return spills


def main() -> int:
    jax.config.update("jax_platforms", "cpu")
    parser = argparse.ArgumentParser(
        prog="./dev gpu-estimate",
        description=__doc__,
        formatter_class=argparse.RawTextHelpFormatter,
    )
    parser.add_argument("names", nargs="*")
    parser.add_argument("--seed", type=int, default=0, help="of the sweep")
    options = parser.parse_args()
    known = ["gpt2_bf16_train", *run("list", "workloads")["names"], *KINDS]
    if unknown := set(options.names) - set(known):
        parser.error(f"'{min(unknown)}' is none of {', '.join(known)}")
    cases = (case for name in options.names or known for case in programs_of(name, options.seed))
    return int(sum(report(*case) for case in cases) > 0)


if __name__ == "__main__":
    sys.exit(main())
