"""What JAX's users pay around their programs, on weft's back end and on JAX's own.

Each measurement runs in a process of its own, on each platform in turn, with no cache on disk.
"""

import argparse
import gc
import os
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

Figures = dict[str, float]


def microseconds(call: Callable[[], Any]) -> float:
    """The median call in two seconds, after the first."""
    call().block_until_ready()
    times: list[float] = []
    deadline = time.perf_counter() + 2
    while (start := time.perf_counter()) < deadline:
        call().block_until_ready()
        times.append(time.perf_counter() - start)
    return statistics.median(times) * 1e6


def dispatch() -> Figures:
    """Microseconds for a call of a tiny function."""
    import jax

    x = jax.numpy.ones(8)
    function = jax.jit(lambda x: x * 2 + 1)
    return {"jit": microseconds(lambda: function(x)), "eager": microseconds(lambda: -x)}


def resnet() -> Figures:
    """Seconds to initialise a Flax ResNet-18 eagerly, and to take ten steps on 16 images of 32 x 32."""
    import flax.linen as nn
    import jax
    import optax

    class ResNet(nn.Module):
        @nn.compact
        def __call__(self, x: Any) -> Any:
            def layer(x: Any, width: int, size: int, stride: int) -> Any:
                x = nn.Conv(width, (size, size), stride, use_bias=False)(x)
                return nn.BatchNorm(use_running_average=False)(x)

            x = nn.relu(layer(x, 64, 3, 1))
            for width in (64, 64, 128, 128, 256, 256, 512, 512):
                stride = width // x.shape[-1]
                y = layer(nn.relu(layer(x, width, 3, stride)), width, 3, 1)
                x = nn.relu(y + (x if stride == 1 else layer(x, width, 1, stride)))
            return nn.Dense(10)(x.mean((1, 2)))

    start = time.perf_counter()
    model, sgd, key = ResNet(), optax.sgd(0.01, momentum=0.9), jax.random.key(0)
    images, labels = jax.random.normal(key, (16, 32, 32, 3)), jax.random.randint(key, (16,), 0, 10)
    variables = model.init(key, images)
    state = variables["params"], variables["batch_stats"], sgd.init(variables["params"])
    jax.block_until_ready(state)
    initialised = time.perf_counter()

    @jax.jit
    def step(params: Any, stats: Any, moments: Any, images: Any, labels: Any) -> Any:
        def loss(params: Any) -> Any:
            both = {"params": params, "batch_stats": stats}
            logits, new = model.apply(both, images, mutable="batch_stats")
            return optax.softmax_cross_entropy_with_integer_labels(logits, labels).mean(), new

        gradients, new = jax.grad(loss, has_aux=True)(params)
        updates, moments = sgd.update(gradients, moments)
        return optax.apply_updates(params, updates), new["batch_stats"], moments

    state = jax.block_until_ready(step(*state, images, labels))
    compiled = time.perf_counter()
    for _ in range(9):
        state = jax.block_until_ready(step(*state, images, labels))
    end = time.perf_counter()
    return {
        "init": initialised - start,
        "first step": compiled - initialised,
        "nine more": end - compiled,
        "all": end - start,
    }


def memory() -> Figures:
    """Megabytes gained in the second half of 200,000 calls, and of 4,000 dropped functions."""
    import jax

    def growth(work: Callable[[int], Any], count: int) -> float:
        resident = []
        for half in range(2):
            for i in range(count):
                work(half * count + i).block_until_ready()
            gc.collect()
            pages = int(Path("/proc/self/statm").read_text().split()[1])
            resident.append(pages * os.sysconf("SC_PAGE_SIZE") / 1e6)
        return resident[1] - resident[0]

    x, function = jax.numpy.ones(64), jax.jit(jax.numpy.tanh)
    return {
        "calls": growth(lambda _: function(x), 100_000),
        "compilations": growth(lambda i: jax.jit(lambda x: jax.lax.tanh(x) * i)(x), 2000),
    }


def sharded_while() -> Figures:
    """Microseconds for the loop of the study `sharded-while`, with 30 lanes on two devices."""
    import jax
    import jax.numpy as jnp
    from jax.sharding import Mesh, NamedSharding, PartitionSpec

    def lane(start: Any) -> Any:
        def take_steps(state: Any) -> Any:
            counter, t = state
            y = jax.random.uniform(jax.random.key(counter.astype(jnp.uint32)))
            _, t = jax.lax.while_loop(
                lambda s: s[0] < 2, lambda s: (s[0] + 0.1, s[1] + 0.1), (y, t)
            )
            return counter + 1, t

        return jax.lax.while_loop(lambda s: s[0] < 5, take_steps, (start, 0.0))[1]

    split = NamedSharding(Mesh(jax.devices(), ("d",)), PartitionSpec("d"))
    starts = jnp.linspace(-500.0, 0.0, 30)
    lanes, rows = jax.device_put(starts, split), jax.pmap(lambda x: x)(starts.reshape(2, -1))
    sharded, mapped = jax.jit(jax.vmap(lane)), jax.pmap(jax.vmap(lane))
    times = {
        "sharded": microseconds(lambda: sharded(lanes)),
        "pmap": microseconds(lambda: mapped(rows)),
    }
    return times | {"ratio": times["sharded"] / times["pmap"]}


MEASUREMENTS = {f.__name__: f for f in (dispatch, resnet, memory, sharded_while)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help=", ".join(MEASUREMENTS))
    parser.add_argument("--worker", action="store_true", help=argparse.SUPPRESS)
    options = parser.parse_args()
    for name in options.names or MEASUREMENTS:
        if name not in MEASUREMENTS:
            parser.error(f"there is no measurement {name}")
        if options.worker:
            print(
                "  ".join(f"{what} {figure:.3g}" for what, figure in MEASUREMENTS[name]().items())
            )
            continue
        print(f"{name}: {MEASUREMENTS[name].__doc__}")
        devices = 2 if name == "sharded_while" else 1
        for platform in ("cpu", "weft"):
            print(f"  {platform:5}", end="", flush=True)
            settings = {
                "JAX_PLATFORMS": platform,
                "JAX_NUM_CPU_DEVICES": str(devices),
                "WEFT_FLAGS": f"--nocache --devices={devices}",
            }
            command = [sys.executable, __file__, "--worker", name]
            subprocess.run(command, env=os.environ | settings, check=True)


if __name__ == "__main__":
    main()
