import jax
import jax.numpy as jnp
import numpy as np
import pytest
from agreement import assert_close
from jax.experimental import io_callback
from jax.sharding import AxisType, Mesh, NamedSharding
from jax.sharding import PartitionSpec as P

X = np.random.default_rng(0).normal(size=(8, 12)).astype(np.float32)


def mesh_on(platform, order=(0, 1, 2, 3), kind=AxisType.Auto):
    return Mesh([jax.devices(platform)[i] for i in order], ("d",), axis_types=(kind,))


def put(mesh, x, *axes):
    return jax.device_put(x, NamedSharding(mesh, P(*axes)))


def lanes(x):
    return jax.vmap(lambda x: jax.lax.while_loop(lambda x: x[0] < 9, lambda x: x + 0.25, x))(x)


def constrained(mesh, x, *axes):
    return jax.lax.with_sharding_constraint(x, NamedSharding(mesh, P(*axes)))


def mapped(mesh, function, out):
    return jax.shard_map(function, mesh=mesh, in_specs=P("d"), out_specs=out)


PROGRAMS = {
    "eager": lambda m: (put(m, X, "d") * 2 + 1, put(m, X, None, "d").sum(1), put(m, X, "d")[3]),
    "replicated": lambda m: jax.jit(jnp.sin)(put(m, X)),
    "uncommitted": lambda m: jax.jit(jnp.add)(put(m, X, "d"), X),
    "gradient": lambda m: jax.jit(jax.grad(lambda w, x: jnp.tanh(x @ w).mean()))(
        put(m, X.T), put(m, X, "d")
    ),
    "resharded": lambda m: jax.jit(lambda x: x, out_shardings=NamedSharding(m, P(None, "d")))(
        put(m, X, "d")
    ),
    "made": lambda m: jax.jit(lambda: jnp.arange(8), out_shardings=NamedSharding(m, P("d")))(),
    "uneven": lambda m: jax.jit(lambda x: constrained(m, x[:7], "d") + 1)(put(m, X)),
    "unused": lambda m: jax.jit(lambda x, y: y + 1, keep_unused=True)(put(m, X, "d"), X),
    "loop": lambda m: jax.jit(lanes)(put(m, X, "d")),
    "psum": lambda m: jax.jit(mapped(m, lambda x: jax.lax.psum(x, "d"), P()))(X),
    "index": lambda m: mapped(m, lambda x: x * jax.lax.axis_index("d"), P("d"))(X),
    "pmap": lambda m: jax.pmap(
        lambda x: x - jax.lax.pmean(x, "i"), "i", devices=list(m.devices.flat)
    )(X[: m.size]),
    "key": lambda m: jax.jit(jax.vmap(jax.random.uniform))(
        put(m, jax.random.split(jax.random.key(0), 8), "d")
    ),
}


@pytest.mark.parametrize("order", [(0, 1, 2, 3), (3, 1)])
@pytest.mark.parametrize("name", PROGRAMS)
def test_as_on_cpu(name, order):
    got, wanted = (PROGRAMS[name](mesh_on(platform, order)) for platform in ("weft", "cpu"))
    assert_close(got, wanted)
    for whole in jax.tree.leaves(got):
        for shard in whole.addressable_shards:
            np.testing.assert_array_equal(shard.data, np.asarray(whole)[shard.index])


def test_explicit_axes():
    mesh = mesh_on("weft", kind=AxisType.Explicit)
    with jax.set_mesh(mesh):
        y = jax.jit(lambda x: jnp.sin(x).T)(put(mesh, X, "d"))
    assert y.sharding.spec == P(None, "d")
    assert_close(y, np.sin(X).T)


def test_donated_state_stays_in_place():
    mesh = mesh_on("weft")
    step = jax.jit(lambda w, m: (w + m.sum(0), m * 0.5), donate_argnums=(0, 1))
    state, addresses = (put(mesh, X[0]), put(mesh, X, "d")), []
    for _ in range(4):
        state = step(*state)
        addresses.append(
            [s.data.unsafe_buffer_pointer() for x in state for s in x.addressable_shards]
        )
    assert addresses[-1] == addresses[-2]
    assert_close(state, (X[0] + 1.875 * X.sum(0), X / 16))


def test_an_effect_happens_once_or_on_each_device():
    mesh, seen = mesh_on("weft"), []

    def note(x):
        seen.append(x.shape)
        return np.float32(len(seen))

    whole = jax.jit(lambda x: x + io_callback(note, X[0, 0], x))(put(mesh, X, "d"))
    assert_close(whole, X + 1)
    jax.jit(mapped(mesh, lambda x: (jax.debug.callback(note, x), x)[1], P("d")))(X)
    jax.effects_barrier()
    assert seen == [(8, 12)] + [(2, 12)] * 4


def test_conditions_are_local(tmp_path):
    jax.jit(lanes, compiler_options={"dump_to": str(tmp_path)})(put(mesh_on("weft"), X, "d"))
    (schedule,) = tmp_path.rglob("*-schedule.txt")
    assert "all_reduce" not in schedule.read_text()


def test_a_mesh_of_two_axes_is_refused():
    mesh = Mesh(np.reshape(jax.devices(), (2, 2)), ("a", "b"))
    with pytest.raises(jax.errors.JaxRuntimeError, match="a mesh of several axes"):
        put(mesh, X, "a", "b") + 1
