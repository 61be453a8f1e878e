"""Check weft's results against JAX's, then time it beside JAX, PyTorch and IREE.

  ./dev race                                    every workload
  ./dev race pitfalls --peers=jax               every pitfall
  ./dev race vit_train -- --runtime=thunk       flags after -- go to weft
  ./dev race ode_scan --export=FOLDER           only write the program, inputs and JAX's results

weft runs the StableHLO text that JAX itself compiles. Each contestant runs in a process of its own,
in turn, for several rounds. The speed-up is the median of the rounds' ratios to the best peer.
"First call" is the time to the first result with no cache, compiling included; for JAX and weft it
starts from the traced program. The floor is the least time that weft's kernels could take at the
peak rates which its profiler measures. The exit status is 1 after a wrong result, or a speed-up under
--at-least.
"""

import argparse
import json
import os
import re
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from importlib import metadata
from pathlib import Path
from typing import Any

import numpy as np
from safetensors.numpy import load_file

HERE = Path(__file__).resolve().parent
BUILD = HERE.parent.parent / "build"
PEERS = ("jax", "torch", "torch.compile", "iree")
GROUPS = ("workloads", "pitfalls")
TIMEOUT_SECONDS = 900
STATE_TOLERANCE = 0.005  # Of the update's size: tight enough to notice a missing weight decay.

Command = Sequence[object]
Report = dict[str, Any]


class Failure(Exception):
    pass


def set_environment() -> None:
    # Everyone keeps freed memory, as under the allocators that the peers' tuning guides recommend.
    os.environ.update(MALLOC_MMAP_MAX_="0", MALLOC_ARENA_MAX="1", MALLOC_TRIM_THRESHOLD_=str(2**34))
    os.environ.update(JAX_PLATFORMS="cpu", PYTHONDONTWRITEBYTECODE="1")
    os.environ.update(JAX_EMBEDDED_CONSTANTS_MAX_BYTES="-1")  # Or they would become arguments.
    # The first two hold the peers' BLAS back, and the last would hide JAX's compile time.
    for variable in ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE", "JAX_COMPILATION_CACHE_DIR"):
        os.environ.pop(variable, None)


def run(command: Command) -> Report:
    """Gives the JSON on the command's last line, if there is any."""
    words = list(map(str, command))
    try:
        done = subprocess.run(
            words, stdout=subprocess.PIPE, text=True, timeout=TIMEOUT_SECONDS, check=True
        )
    except (OSError, subprocess.SubprocessError) as error:
        raise Failure(error) from None
    last = done.stdout.strip().rpartition("\n")[2]
    return json.loads(last) if last.startswith("{") else {}


def job(*words: object) -> Command:
    return [sys.executable, HERE / "peers.py", *words]


def compare(
    got: dict[str, np.ndarray],
    want: dict[str, np.ndarray],
    tolerance: float,
    state: dict[str, np.ndarray],
) -> None:
    """Each result must be near JAX's, and updated state also for how far it moved."""
    for key, expected in want.items():
        actual = got.get(key)
        if actual is None or (actual.shape, actual.dtype) != (expected.shape, expected.dtype):
            raise Failure(f"wrong result: {key} is missing, or of another shape or type")
        wide = expected.astype(np.float64)
        allowed = tolerance * float(np.linalg.norm(wide)) if actual.dtype.kind == "f" else 0.0
        if key in state:
            allowed = min(allowed, STATE_TOLERANCE * float(np.linalg.norm(wide - state[key])))
        error = np.linalg.norm(actual - wide)
        if not error <= allowed:
            raise Failure(f"wrong result: {key} is off by {error:.2e}; {allowed:.2e} is allowed")


def check(once: Command, bench: Command, folder: Path, facts: Report) -> None:
    """One call through `weft run`, and three through `weft bench`, which is what gets timed."""
    inputs, output = load_file(folder / "inputs.safetensors"), folder / "actual.safetensors"
    state = {f"result{i}": inputs[f"arg{i}"] for i in range(facts["state"])}
    for calls, command in ((1, once), (3, [*bench, "--calls=3"])):
        expected = folder / f"expected-{calls}.safetensors"
        run([*command, f"--output={output}"])
        compare(load_file(output), load_file(expected), facts["tolerance"], state)
        output.unlink()
        expected.unlink()


def floor_of(bench: Command) -> float:
    """Milliseconds, from the profile's table of phases. What beat the peak was in a cache."""
    calls = 3
    words = [*map(str, bench), "--profile", f"--calls={calls}"]
    report = subprocess.run(words, capture_output=True, text=True, check=False).stderr
    rows = re.findall(
        r"^ *([\d.]+) .* (\d+)%  (?:forward|backward|optimizer)\b",
        report.partition("  scope\n")[0],
        re.MULTILINE,
    )
    return sum(float(ms) * min(int(percent), 100) / 100 for ms, percent in rows) / calls


def race(name: str, folder: Path, options: argparse.Namespace) -> list[dict[str, Report]]:
    """Gives every contestant's report in each round."""
    facts = run(job("export", name, folder))
    program = [folder / "program.mlir", f"--inputs={folder}/inputs.safetensors", "--nocache"]
    program += options.weft_flags
    bench = [options.weft, "bench", *program, f"--feed_back={facts['state']}"]
    check([options.weft, "run", *program], bench, folder, facts)
    # torch.compile starts cold in the first round, whose first calls are the ones reported.
    os.environ["TORCHINDUCTOR_CACHE_DIR"] = str(folder / "inductor")
    commands: dict[str, Command] = {"weft": [*bench, "--json", f"--min_time={options.seconds}s"]}
    commands |= {
        peer: job(peer, folder if peer == "iree" else name, options.seconds)
        for peer in options.peers
    }
    rounds = [
        {who: run(command) for who, command in commands.items()} for _ in range(options.rounds)
    ]
    rounds[0]["weft"]["floor_ms"] = floor_of(bench)
    return rounds


def speedup_in(rounds: list[dict[str, Report]]) -> float | None:
    peers = [who for who, report in rounds[0].items() if report and who != "weft"]
    if not peers:
        return None
    return statistics.median(
        min(r[peer]["median_ms"] for peer in peers) / r["weft"]["median_ms"] for r in rounds
    )


def cell(reports: list[Report]) -> str:
    if not reports[0]:
        return ""
    steady = statistics.median(report["median_ms"] for report in reports)
    first = reports[0].get("compile_ms", 0) + reports[0]["first_ms"]
    return f"{steady:{'.0f' if steady >= 100 else '.3g'}} ({first:.0f})"


def share_of_floor(reports: list[Report]) -> str:
    """Empty for a loop that is one kernel, whose arithmetic the profiler does not count."""
    share = reports[0]["floor_ms"] / statistics.median(report["median_ms"] for report in reports)
    return f"{share:.0%}" if share >= 0.02 else ""


def print_row(*cells: str) -> None:
    print("|", " | ".join(cells), "|", flush=True)


def parse_options(words: list[str]) -> argparse.Namespace:
    cut = words.index("--") if "--" in words else len(words)
    parser = argparse.ArgumentParser(
        prog="./dev race", description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    add = parser.add_argument
    add(
        "names",
        nargs="*",
        default=["workloads"],
        help="workloads, or the groups " + " and ".join(GROUPS),
    )
    add("--weft", type=Path, default=BUILD / "bin/weft", help="the weft program")
    add("--peers", default=",".join(PEERS), help="with commas between them (%(default)s)")
    add("--rounds", type=int, default=3)
    add("--seconds", type=float, default=2.0, help="timed for each contestant in each round")
    add("--at-least", type=float, default=0.0, help="the speed-up that each workload must reach")
    add("--export", type=Path, metavar="FOLDER", help="write the workloads there, and time nothing")
    options = parser.parse_intermixed_args(words[:cut])
    options.weft, options.weft_flags = options.weft.absolute(), words[cut + 1 :]
    options.peers = [peer for peer in options.peers.split(",") if peer]
    if unknown := set(options.peers) - set(PEERS):
        parser.error(f"the peer '{min(unknown)}' is none of {', '.join(PEERS)}")
    if options.rounds < 1 or not 0 <= options.seconds < TIMEOUT_SECONDS:
        parser.error(f"--rounds takes 1 or more, and --seconds 0 to {TIMEOUT_SECONDS}")
    groups = {group: run(job("list", group))["names"] for group in GROUPS}
    known = [name for names in groups.values() for name in names]
    options.names = [name for word in options.names for name in groups.get(word, [word])]
    if unknown := set(options.names) - set(known):
        parser.error(f"the workload '{min(unknown)}' is none of {', '.join(known)}")
    return options


def main() -> int:
    set_environment()
    options = parse_options(sys.argv[1:])
    if options.export:
        for name in options.names:
            run(job("export", name, options.export / name))
            print(options.export / name)
        return 0

    versions = ", ".join(f"{package} {metadata.version(package)}" for package in ("jax", "torch"))
    print(
        f"Milliseconds for a steady call (and the first call); {len(os.sched_getaffinity(0))} cores, {versions}.\n"
    )
    contestants = ["weft", *options.peers]
    print_row("workload", *contestants, "floor / weft", "speed-up")
    print_row("---", *["---:"] * (len(contestants) + 2))
    BUILD.mkdir(exist_ok=True)
    failed = False
    for name in options.names:
        try:
            # GPT-2's files take gigabytes, too many for a /tmp that lies in memory.
            with tempfile.TemporaryDirectory(prefix="race-", dir=BUILD) as folder:
                rounds = race(name, Path(folder), options)
        except Failure as failure:
            print(f"{name}: {failure}", file=sys.stderr)
            failed = True
            continue
        speedup = speedup_in(rounds)
        cells = [cell([r[who] for r in rounds]) for who in contestants]
        cells.append(share_of_floor([r["weft"] for r in rounds]))
        print_row(name, *cells, f"{speedup:.2f}x" if speedup else "")
        failed |= (speedup or 0) < options.at_least
    return int(failed)


if __name__ == "__main__":
    try:
        sys.exit(main())
    except Failure as failure:
        sys.exit(f"race: {failure}")
