"""Time everyday ops at seeded random shapes, on weft's back end for JAX and on JAX's own.

  ./dev sweep                     every kind
  ./dev sweep sort --seed=7       other shapes of one kind

Each case's results must agree before it is timed. The exit status is 1 if some do not.
"""

import argparse
import os
import statistics
import sys
import time
import zlib
from collections.abc import Callable
from typing import Any

import numpy as np

os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"  # On a GPU, the two share its memory.
# Each side keeps its freed memory, as in the race.
WARM_HEAP = {"MALLOC_MMAP_MAX_": "0", "MALLOC_ARENA_MAX": "1", "MALLOC_TRIM_THRESHOLD_": str(2**34)}

import jax
import jax.numpy as jnp
from jax import Array, lax

Case = tuple[Callable[..., Any], list[np.ndarray]]


class Dice:
    def __init__(self, *seed: int) -> None:
        self.rng = np.random.default_rng(seed)

    def pick(self, *choices: Any) -> Any:
        return choices[self.rng.integers(len(choices))]

    def between(self, low: int, high: int) -> int:
        """As likely in one octave as in another."""
        return round(low * (high / low) ** self.rng.random())

    def values(self, *shape: int, dtype: Any = np.float32) -> np.ndarray:
        spread = 30 if np.issubdtype(dtype, np.integer) else 1
        return (spread * self.rng.standard_normal(shape).clip(-4, 4)).astype(dtype)


def and_gradient(function: Callable[..., Array]) -> Callable[..., Any]:
    def both(*args: Array) -> Any:
        result, pull_back = jax.vjp(function, *args)
        return result, pull_back(jnp.sin(result))

    return both


def matmul(dtype: Any, sums: Any, rows: tuple[int, int]) -> Callable[[Dice], Case]:
    def case(dice: Dice) -> Case:
        m, k, n = dice.between(*rows), dice.between(400, 2000), dice.between(400, 2000)
        formula, right = dice.pick(("mk,kn", (k, n)), ("mk,nk", (n, k)))
        operands = [dice.values(m, k, dtype=dtype), dice.values(*right, dtype=dtype)]
        return lambda a, b: jnp.einsum(formula, a, b, preferred_element_type=sums), operands

    return case


def convolution(
    channels: tuple[int, int], side: tuple[int, int], **settings: Any
) -> Callable[[Dice], Case]:
    def case(dice: Dice) -> Case:
        depth, pixels, taps = dice.between(*channels), dice.between(*side), dice.pick(3, 5)
        numbers = ("NHWC", "HWIO", "NHWC")

        def convolve(x: Array, w: Array) -> Array:
            padding = [(taps // 2, taps // 2)] * 2
            return lax.conv_general_dilated(
                x, w / 30, (1, 1), padding, dimension_numbers=numbers, **settings
            )

        image, kernel = (4, pixels, pixels, depth), (taps, taps, depth, dice.between(16, 96))
        return dice.pick(convolve, and_gradient(convolve)), [
            dice.values(*image),
            dice.values(*kernel),
        ]

    return case


def attention(dice: Dice) -> Case:
    length, is_causal = dice.between(80, 1200), dice.pick(False, True)
    shape = (max(1, 700_000 // length**2), length, 4, dice.pick(32, 64, 128))

    def attend(q: Array, k: Array, v: Array) -> Array:
        return jax.nn.dot_product_attention(q, k, v, is_causal=is_causal)

    return dice.pick(attend, and_gradient(attend)), [dice.values(*shape) for _ in range(3)]


def along_an_axis(
    *functions: Callable[[Array, int], Any], size: int = 2_000_000
) -> Callable[[Dice], Case]:
    def case(dice: Dice) -> Case:
        function, axis, rows = dice.pick(*functions), dice.pick(0, 1), dice.between(3, size // 3)
        return lambda x: function(x, axis), [dice.values(rows, size // rows)]

    return case


def top_k(dice: Dice) -> Case:
    length, k = dice.between(600, 200_000), dice.between(2, 300)
    return lambda x: lax.top_k(x, k), [dice.values(1_000_000 // length, length)]


def search(dice: Dice) -> Case:
    table = np.sort(dice.values(dice.between(50, 500_000)))
    return jnp.searchsorted, [table, dice.values(dice.between(40_000, 400_000))]


def segment_sum(dice: Dice) -> Case:
    segments, width = dice.between(50, 50_000), dice.between(1, 100)
    ids = dice.rng.integers(segments, size=1_000_000 // width, dtype=np.int32)
    return lambda x, i: jax.ops.segment_sum(x, i, segments), [dice.values(len(ids), width), ids]


def transpose(dice: Dice) -> Case:
    sides = [dice.between(4, 400) for _ in range(2)]
    order = dice.pick((0, 2, 1), (1, 0, 2), (1, 2, 0), (2, 0, 1), (2, 1, 0))
    return lambda x: x.transpose(order), [dice.values(*sides, 4_000_000 // (sides[0] * sides[1]))]


def math(dice: Dice) -> Case:
    function = dice.pick(lax.tan, lax.cbrt, lax.erf, lambda x: x**x, lambda x: lax.atan2(x, 1 - x))
    return function, [dice.rng.random(400_000).astype(dice.pick(np.float32, np.float64))]


KINDS: dict[str, Callable[[Dice], Case]] = {
    "matmul": matmul(np.float32, None, (100, 2000)),
    "matmul_few_rows": matmul(np.float32, None, (2, 20)),
    "matmul_f64": matmul(np.float64, None, (100, 1000)),
    "matmul_bf16": matmul(jnp.bfloat16, np.float32, (4, 1000)),
    "matmul_int8": matmul(np.int8, np.int32, (4, 1000)),
    "convolution": convolution((16, 128), (12, 48)),
    "first_convolution": convolution((1, 4), (60, 200)),
    "transposed_convolution": convolution((16, 96), (8, 24), lhs_dilation=(2, 2)),
    "attention": attention,
    "reduction": along_an_axis(jnp.sum, jnp.max, jnp.var, jnp.argmax),
    "softmax": along_an_axis(jax.nn.softmax, jax.nn.log_softmax),
    "running_total": along_an_axis(jnp.cumsum, lax.cummax),
    "sort": along_an_axis(jnp.sort, jnp.argsort, size=300_000),
    "top_k": top_k,
    "search": search,
    "segment_sum": segment_sum,
    "transpose": transpose,
    "math": math,
}


def seconds_of(call: Callable[[], Any]) -> float:
    times: list[float] = []
    while len(times) < 3 or sum(times) < 0.1:
        start = time.perf_counter()
        jax.block_until_ready(call())
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def speed_up(function: Callable[..., Any], arrays: list[np.ndarray], peer: str) -> float:
    def on(platform: str) -> Callable[[], Any]:
        args = jax.device_put(arrays, jax.devices(platform)[0])
        compiled = jax.jit(function).lower(*args).compile()
        return lambda: compiled(*args)

    with jax.enable_x64(arrays[0].dtype == np.float64):
        ours, theirs = on("weft"), on(peer)
        for got, wanted in zip(jax.tree.leaves(ours()), jax.tree.leaves(theirs()), strict=True):
            allowed = 1e-3 * np.abs(wanted).max() if wanted.dtype.kind == "f" else 0
            np.testing.assert_allclose(got, wanted, rtol=0, atol=allowed)
        rounds = [(seconds_of(theirs), seconds_of(ours)) for _ in range(2)]
    return min(slow for slow, _ in rounds) / min(fast for _, fast in rounds)


def main() -> None:
    if not WARM_HEAP.items() <= os.environ.items():
        os.execve(sys.executable, [sys.executable, "-B", *sys.argv], os.environ | WARM_HEAP)
    parser = argparse.ArgumentParser(
        prog="./dev sweep", description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("kinds", nargs="*", help=" ".join(KINDS))
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--cases", type=int, default=4, help="of each kind")
    parser.add_argument("--peer", choices=["cpu", "cuda"], default="cpu", help="JAX's own back end")
    options = parser.parse_args()
    jax.config.update("jax_platforms", f"weft,{options.peer}")
    if options.peer == "cuda":
        jax.config.update("jax_default_matmul_precision", "highest")
    if unknown := set(options.kinds) - set(KINDS):
        parser.error(f"there is no kind {min(unknown)}")
    if options.cases < 1 or options.seed < 0:
        parser.error("--cases takes 1 or more, and --seed 0 or more")
    print("| kind | geometric mean | worst |\n| --- | ---: | ---: |")
    every = []
    for kind in options.kinds or KINDS:
        dice = Dice(options.seed, zlib.crc32(kind.encode()))
        ratios = [speed_up(*KINDS[kind](dice), options.peer) for _ in range(options.cases)]
        print(
            f"| `{kind}` | {statistics.geometric_mean(ratios):.1f}x | {min(ratios):.1f}x |",
            flush=True,
        )
        every += ratios
    print(f"| all | {statistics.geometric_mean(every):.1f}x | {min(every):.1f}x |")


if __name__ == "__main__":
    main()
