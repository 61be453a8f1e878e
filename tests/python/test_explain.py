"""Each cause is planted on a line that ends in `# slow`, and then repaired."""

import functools
import json
import linecache
import shutil
import subprocess

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax

import weft


def found(report, cause):
    return [finding for finding in report.findings if finding.cause == cause]


def assert_names(report, cause, *arguments):
    assert found(report, cause), report.to_json()
    finding = found(report, cause)[0]
    assert finding.file == __file__
    assert finding.text.endswith("# slow"), report.to_json()
    assert finding.text == linecache.getline(__file__, finding.line).strip()
    assert set(arguments) <= set(finding.arguments)
    return finding


def assert_repaired(report, cause):
    assert not found(report, cause), report.to_json()


def floats(*shape):
    return np.random.default_rng(0).random(shape, np.float32)


def test_arithmetic():
    def layer(weights, x):
        y = x @ weights["w"]  # slow
        return y + 1

    report = weft.explain(jax.jit(layer), {"w": floats(512, 512)}, floats(512, 512))
    assert (
        "% of this machine's limit" in assert_names(report, "arithmetic", "weights['w']", "x").why
    )
    assert 0 < report.floor_ms <= report.ms
    assert report.agrees and report.jax_ms > 0


def test_memory():
    def total(x):
        return x.sum()  # slow

    assert_names(weft.explain(total, floats(1 << 24)), "memory", "x")


def test_a_copy_in_a_loop():
    def reads_late(x):
        def step(i, state):
            x, total = state
            y = x.at[i].set(total)  # slow
            return y, total + x @ jnp.flip(y)

        return lax.fori_loop(0, 50, step, (x, 0.0))

    def reads_early(x):
        def step(i, state):
            x, total = state
            return x.at[i].set(total), total + x @ jnp.flip(x)

        return lax.fori_loop(0, 50, step, (x, 0.0))

    finding = assert_names(weft.explain(reads_late, floats(10_000) / 1e3), "copy_in_loop", "x")
    assert "f32[10000] is copied 50 times" in finding.why and "read later" in finding.why
    assert_repaired(weft.explain(reads_early, floats(10_000) / 1e3), "copy_in_loop")


def test_state_that_is_not_donated():
    def write(cache, row):
        return cache.at[3].set(row)  # slow

    cache, row = jnp.zeros((4096, 1024)), floats(1024)
    finding = assert_names(weft.explain(jax.jit(write), cache, row), "not_donated", "cache")
    assert finding.test["change"] == "donation"
    assert_repaired(weft.explain(jax.jit(write, donate_argnums=0), cache, row), "not_donated")
    assert not cache.is_deleted() and not cache.any()


def test_tiny_steps():
    def by_steps(x):
        return lax.scan(lambda total, each: (total + each, total + each), 0.0, x)[1]  # slow

    assert "20000 steps" in assert_names(weft.explain(by_steps, floats(20_000)), "tiny_steps").why
    assert_repaired(weft.explain(jnp.cumsum, floats(20_000)), "tiny_steps")


def test_the_steps_of_a_while_loop_are_counted():
    def count(limit):
        return lax.while_loop(lambda x: x < limit, lambda x: x + 1, 0.0)  # slow

    assert "takes 1234 steps" in assert_names(weft.explain(count, 1234.0), "tiny_steps").why
    assert_repaired(weft.explain(count, 12.0), "tiny_steps")


def test_lanes_that_wait():
    @jax.vmap
    def count(limit):
        return lax.while_loop(lambda x: x < limit, lambda x: x + 1, 0.0)  # slow

    limits = np.tile(np.float32([200, 0, 0, 0]), 1024)
    assert "75% of their steps" in assert_names(weft.explain(count, limits), "waiting_lanes").why
    assert_repaired(weft.explain(count, np.sort(limits)), "waiting_lanes")


def test_a_collective_in_a_condition():
    def relax(x):
        return lax.while_loop(lambda x: x.sum() > 1, lambda x: 0.9 * x, x)  # slow

    mesh = jax.sharding.Mesh(jax.devices(), "lanes")
    x = jax.device_put(floats(64), jax.NamedSharding(mesh, jax.P("lanes")))
    assert_names(weft.explain(relax, x), "collective_in_condition", "x")
    local = jax.shard_map(relax, mesh=mesh, in_specs=jax.P("lanes"), out_specs=jax.P("lanes"))
    assert_repaired(weft.explain(local, x), "collective_in_condition")


def test_a_large_temporary():
    def left_first(a, b, c):
        product = a @ b + (a @ b).T  # slow
        return product @ c

    def right_first(a, b, c):
        return a @ (b @ c) + b.T @ (a.T @ c)

    arguments = floats(2500, 8), floats(8, 2500), floats(2500, 8)
    assert (
        "f32[2500, 2500]"
        in assert_names(weft.explain(left_first, *arguments), "large_temporary").why
    )
    assert_repaired(weft.explain(right_first, *arguments), "large_temporary")


def test_a_stacked_residual():
    def run(x, steps):
        return lax.scan(lambda x, _: (jnp.sin(x), None), x, length=steps)[0]  # slow

    def in_blocks(x):
        block = jax.checkpoint(lambda x, _: (run(x, 20), None))
        return lax.scan(block, x, length=20)[0]

    x = floats(20_000)
    assert_names(weft.explain(jax.grad(lambda x: run(x, 400).sum()), x), "stacked_residual")
    assert_repaired(weft.explain(jax.grad(lambda x: in_blocks(x).sum()), x), "stacked_residual")


def test_an_unintended_f64():
    def scale(x, factor):
        y = x * factor  # slow
        return jnp.tanh(y).sum()

    with jax.enable_x64(True):
        assert_names(weft.explain(scale, floats(100_000), np.float64(2)), "unintended_f64", "x")
        assert_repaired(weft.explain(scale, floats(100_000), np.float32(2)), "unintended_f64")


def test_a_scalar_kernel():
    def by_scatter(x, order):
        return jnp.zeros_like(x).at[order].set(x)  # slow

    order = np.arange(100_000, dtype=np.int32)[::-1].copy()
    assert_names(weft.explain(by_scatter, floats(100_000), order), "scalar", "x")
    assert_repaired(weft.explain(lambda x, order: x[order], floats(100_000), order), "scalar")


def test_a_kernel_on_one_thread():
    def run(w, x):
        return lax.fori_loop(0, 500, lambda _, x: jnp.tanh(w @ x), x)  # slow

    two = functools.partial(jax.jit, compiler_options={"threads": 2})
    report = weft.explain(two(run), floats(96, 96), floats(96))
    assert assert_names(report, "one_thread").test["change"] == "--threads=1"
    assert report.jax_ms is None and "did not run it" in report._repr_html_()
    batched = two(jax.vmap(run, (None, 0)))
    assert_repaired(weft.explain(batched, floats(96, 96), floats(96, 96)), "one_thread")


def test_retracing():
    def step(x, rate):  # slow
        return x - rate * x

    static, traced = jax.jit(step, static_argnames="rate"), jax.jit(lambda x, rate: step(x, rate))
    for rate in (0.1, 0.2, 0.3):
        static(floats(8), rate), traced(floats(8), rate)
    finding = assert_names(weft.explain(static, floats(8), rate=0.3), "retracing")
    assert "rate has been 0.1, 0.2, 0.3" in finding.why
    assert_repaired(weft.explain(traced, floats(8), 0.3), "retracing")


def test_compile_time_that_outweighs_the_run():
    def unrolled(x):
        for _ in range(400):
            x = 0.5 * x + 1  # slow
        return x

    assert_names(weft.explain(unrolled, floats(8)), "compile_time")
    rolled = weft.explain(lambda x: lax.fori_loop(0, 400, lambda _, x: 0.5 * x + 1, x), floats(8))
    assert_repaired(rolled, "compile_time")


def test_a_tiny_program():
    def step(x):
        return jnp.tanh(2 * x + 1)  # slow

    assert_names(weft.explain(step, floats(8)), "tiny_program")
    assert_repaired(weft.explain(jax.vmap(step), floats(1000, 8)), "tiny_program")


def test_a_callback():
    def noisy(x):
        jax.debug.callback(lambda _: None, x)  # slow
        return x + 1

    assert_names(weft.explain(noisy, floats(8)), "host_call")


def test_flags_that_make_code_scalar():
    def curve(x):
        return jnp.tanh(x)  # slow

    report = weft.explain(jax.jit(curve, compiler_options={"vectorize": "off"}), floats(100_000))
    assert assert_names(report, "scalar").test["change"] == "the default flags"


def test_the_line_is_outside_installed_packages(tmp_path):
    library = {"jnp": jnp}
    source = "def deep(x, n):\n    return deep(x, n - 1) if n else jnp.tanh(x)"
    exec(compile(source, str(tmp_path / "site-packages/library.py"), "exec"), library)  # noqa: S102

    @jax.jit
    def model(x):
        return library["deep"](x, 30).sum()  # slow

    model(floats(10_000))
    assert weft.explain(model, floats(10_000)).findings[0].text.endswith("# slow")


def test_results_that_differ_are_called_that():
    def by_platform(x):
        return lax.platform_dependent(x, cpu=lambda x: x + 1, default=lambda x: x)

    report = weft.explain(by_platform, floats(8))
    assert report.agrees is False and "the results differ: result by" in str(report)


def test_keys_and_unused_arguments():
    report = weft.explain(lambda _, key: jax.random.split(key, 4), floats(3), jax.random.key(0))
    assert report.agrees


def test_mistakes():
    with pytest.raises(TypeError, match="takes a function"):
        weft.explain(floats(3))
    with pytest.raises(TypeError, match="within a trace"):
        jax.jit(lambda x: weft.explain(jnp.sin, x))(floats(3))


@pytest.fixture
def report_with_markup():
    def f(x):
        return jnp.tanh(x["<img src=x onerror=document.body.remove()>"]).sum()  # <b>&

    return weft.explain(f, {"<img src=x onerror=document.body.remove()>": floats(10_000)})


def test_forms(report_with_markup, tmp_path):
    report = report_with_markup
    assert len(str(report).splitlines()) <= 24
    assert "&lt;b&gt;&amp;" in report._repr_html_() and "<img" not in report._repr_html_()
    report.save(tmp_path / "report.json")
    assert json.loads((tmp_path / "report.json").read_text())["ms"] == report.ms
    with pytest.raises(ValueError, match=r"\.html, \.json or \.txt"):
        report.save(tmp_path / "report.pdf")


@pytest.mark.skipif(not shutil.which("chromium"), reason="./dev does not install Chromium")
def test_the_page_in_a_browser(report_with_markup, tmp_path):
    report_with_markup.save(tmp_path / "report.html")
    command = ["chromium", "--headless", "--no-sandbox", "--host-resolver-rules=MAP * ~NOTFOUND"]
    command += [f"--user-data-dir={tmp_path}", "--dump-dom", (tmp_path / "report.html").as_uri()]
    page = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    assert "# &lt;b&gt;&amp;</code>" in page and "<img" not in page


# The studies' slow cases, whose causes must come first.


def test_the_study_of_loop_runtimes():
    def backproject(views, pixels):
        def add_view(volume, view):
            return volume + jnp.tanh(view[pixels]), None  # slow

        return lax.scan(add_view, jnp.zeros(pixels.shape), views)[0]

    slow = {"runtime": "thunk", "vectorize": "llvm", "alias_metadata": False}
    pixels = np.arange(32**3, dtype=np.int32) % 1024
    report = weft.explain(jax.jit(backproject, compiler_options=slow), floats(32, 1024), pixels)
    assert report.findings[0] == assert_names(report, "scalar", "views")


def test_the_study_of_optimizers():
    def update(params, grads, step):  # slow
        return jax.tree.map(lambda p, g: p - 1e-3 * g / (1 - 0.9**step), params, grads)

    update, params = jax.jit(update, static_argnums=2), [floats(64, 64)] * 8
    for step in range(1, 5):
        update(params, params, step)
    report = weft.explain(update, params, params, 4)
    assert report.findings[0] == assert_names(report, "retracing")


def transformer_loss(weights, x):
    q, k, v = jnp.split((x @ weights["qkv"]).reshape(1, -1, 3, 64), 3, axis=2)
    x = x + jax.nn.dot_product_attention(q, k, v, is_causal=True).reshape(x.shape)
    return jnp.mean((jax.nn.relu(x @ weights["up"]) @ weights["down"]) ** 2)  # slow


WEIGHTS = {"qkv": floats(64, 192) / 64, "up": floats(64, 2048), "down": floats(2048, 64)}


def test_the_study_of_gpt2():
    report = weft.explain(jax.grad(transformer_loss), WEIGHTS, floats(256, 64))
    assert report.findings[0] == assert_names(report, "arithmetic")


def test_the_study_of_fair_benchmarks():
    report = weft.explain(transformer_loss, WEIGHTS, floats(16, 64), calls=10)
    assert report.findings[0].cause == "compile_time"


def test_the_study_of_sharded_loops():
    def lane(x):
        return lax.while_loop(lambda x: x < 5, lambda x: x + 0.1, x)  # slow

    mesh = jax.sharding.Mesh(jax.devices(), "lanes")
    x = jax.device_put(floats(32), jax.NamedSharding(mesh, jax.P("lanes")))
    in_lockstep = jax.jit(jax.vmap(lane), compiler_options={"disable": "local-conditions"})
    report = weft.explain(in_lockstep, x)
    assert report.findings[0] == assert_names(report, "collective_in_condition")
    assert not found(report, "tiny_program")
    assert_repaired(weft.explain(jax.vmap(lane), x), "collective_in_condition")
