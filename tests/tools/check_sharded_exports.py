"""Runs JAX's exports of sharded programs with weft, and compares the results with JAX's own.

    python tests/tools/check_sharded_exports.py build/bin/weft [FLAG...]

./dev test-jax runs it.
"""

import subprocess
import sys
import tempfile
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.sharding import Mesh, NamedSharding
from jax.sharding import PartitionSpec as P
from safetensors.numpy import load_file, save_file

DEVICES = 4
jax.config.update("jax_num_cpu_devices", DEVICES)
MESH = Mesh(np.array(jax.devices()), ("x",))
RNG = np.random.default_rng(0)


def normal(*shape):
    return RNG.standard_normal(shape, dtype=np.float32)


def sharded(function, *specs, out=None):
    return jax.jit(
        function,
        in_shardings=tuple(NamedSharding(MESH, spec) for spec in specs),
        out_shardings=None if out is None else NamedSharding(MESH, out),
    )


def mapped(function, in_specs, out_specs):
    return jax.jit(jax.shard_map(function, mesh=MESH, in_specs=in_specs, out_specs=out_specs))


def nested_while(start):
    def one_round(state):
        counter, t = state
        y = jax.random.uniform(jax.random.PRNGKey(counter))
        _, t = lax.while_loop(lambda s: s[0] < 2, lambda s: (s[0] + 0.1, s[1] + 0.1), (y, t))
        return counter + 1, t

    return lax.while_loop(lambda s: s[0] < 5, one_round, (start, 0.0))[1]


def loss(table, w, tokens):
    logits = jnp.tanh(table[tokens] @ w) @ table.T
    return -jnp.take_along_axis(jax.nn.log_softmax(logits), tokens[..., None], -1).mean()


def convolved(kernel, images):
    y = lax.conv(images, kernel, (1, 1), "SAME")
    return lax.reduce_window(y, -jnp.inf, lax.max, (1, 1, 2, 2), (1, 1, 2, 2), "VALID").sum()


def collectives(x):
    return (
        *(f(x, "x") for f in (lax.psum, lax.pmean, lax.pmax, lax.pmin)),
        lax.all_gather(x, "x", axis=1),
        lax.psum_scatter(x, "x", scatter_dimension=1, tiled=True),
        lax.all_to_all(x, "x", 1, 0, tiled=True),
        lax.ppermute(x, "x", [(0, 1), (1, 2), (3, 0)]),
        lax.axis_index("x"),
    )


def programs():
    rows, columns, whole = P("x"), P(None, "x"), P()
    starts = RNG.integers(-2, 2, 32, dtype=np.int32)
    model = normal(11, 8), normal(8, 8), RNG.integers(0, 11, (8, 5), dtype=np.int32)
    x, w = normal(8, 12), normal(12, 4)
    gradient = jax.value_and_grad(loss, (0, 1))
    yield "while", sharded(jax.vmap(nested_while), rows), [starts]
    yield "pmap of while", jax.pmap(jax.vmap(nested_while)), [starts.reshape(DEVICES, -1)]
    yield "gradient", sharded(gradient, whole, whole, rows), model
    yield "sharded weights", sharded(gradient, columns, rows, rows), model
    images = normal(2, 3, 3, 3), normal(4, 3, 6, 6)
    yield "convolution", sharded(jax.grad(convolved), whole, rows), images
    yield "resharding", sharded(jnp.matmul, columns, rows, out=columns), [x, w]
    along = sharded(lambda a: (jnp.sort(a, 0), a.cumsum(0), a.argmax(0), a[::-1], a.var(0)), rows)
    yield "along the split", along, [x]
    scanned = sharded(lambda a: lax.scan(lambda c, b: (jnp.sin(c + b), c), a[:, 0], a.T), rows)
    yield "scan", scanned, [x]
    yield "pmap", jax.pmap(collectives, "x"), [normal(DEVICES, 3, 8)]
    product = mapped(lambda a, b: lax.psum(jnp.tanh(a @ b), "x"), (columns, rows), whole)
    yield "shard_map", product, [x, w]
    yield "grad of shard_map", jax.jit(jax.grad(lambda *a: product(*a).sum(), (0, 1))), [x, w]
    with jax.set_mesh(jax.make_mesh((DEVICES,), ("x",))):
        fit = jax.jit(jax.grad(lambda b, a: jnp.tanh(a @ b).var()))
        yield "explicit axes", fit, [w, jax.device_put(x, rows)]


def main(weft, *flags):
    with tempfile.TemporaryDirectory() as folder:
        program, inputs, outputs = (Path(folder, n) for n in ("p.mlir", "in", "out.safetensors"))
        for name, function, arguments in programs():
            program.write_text(function.lower(*arguments).as_text(debug_info=True))
            save_file({f"arg{i}": np.array(a) for i, a in enumerate(arguments)}, inputs)
            files = [program, f"--inputs={inputs}", f"--output={outputs}"]
            subprocess.run([weft, "run", *files, f"--devices={DEVICES}", *flags], check=True)
            results = load_file(outputs)
            for i, wanted in enumerate(jax.tree.leaves(function(*arguments))):
                np.testing.assert_allclose(
                    results[f"result{i}"], np.array(wanted), 2e-5, 2e-5, err_msg=name, strict=True
                )
            print(name, "agrees")


if __name__ == "__main__":
    main(*sys.argv[1:])
