"""The benchmark workloads as a competent JAX user writes them.

Each builder returns a Workload: a function of arrays, and its arguments. The
first `state` flattened arguments are donated and fed from the first `state`
results on every timed call, as in a real training loop.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from itertools import pairwise
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import Array, lax
from numpy.random import Generator

Tree = Any  # Arrays, in nested dicts, lists and tuples.


@dataclass
class Workload:
    fn: Callable[..., Any]
    args: tuple[Any, ...]
    donate: tuple[int, ...] = ()
    tolerance: float = 1e-4  # on |got - want| / |want|, Euclidean, per result
    frugal_fn: Callable[..., Any] | None = None  # The same results from much less memory.

    @property
    def state(self) -> int:
        return sum(len(jax.tree.leaves(self.args[i])) for i in self.donate)


def normal(rng: Generator, *shape: int, scale: float = 1.0) -> np.ndarray:
    return rng.standard_normal(shape, dtype=np.float32) * np.float32(scale)


# Transformers


def init_dense(rng: Generator, fan_in: int, fan_out: int) -> Tree:
    return {"w": normal(rng, fan_in, fan_out, scale=0.02), "b": normal(rng, fan_out, scale=0.02)}


def init_norm(rng: Generator, width: int) -> Tree:
    return {"g": 1 + normal(rng, width, scale=0.02), "b": normal(rng, width, scale=0.02)}


def init_block(rng: Generator, width: int, hidden: int) -> Tree:
    return {
        "ln1": init_norm(rng, width),
        "qkv": init_dense(rng, width, 3 * width),
        "out": init_dense(rng, width, width),
        "ln2": init_norm(rng, width),
        "up": init_dense(rng, width, hidden),
        "down": init_dense(rng, hidden, width),
    }


def dense(p: Tree, x: Array) -> Array:
    return x.astype(p["w"].dtype) @ p["w"] + p["b"]


def layer_norm(p: Tree, x: Array) -> Array:
    centred = x - x.mean(-1, keepdims=True)
    return centred * lax.rsqrt((centred**2).mean(-1, keepdims=True) + 1e-5) * p["g"] + p["b"]


def block(p: Tree, x: Array, heads: int, causal: bool) -> Array:
    batch, length, width = x.shape
    qkv = dense(p["qkv"], layer_norm(p["ln1"], x)).reshape(batch, length, 3, heads, -1)
    mixed = jax.nn.dot_product_attention(qkv[:, :, 0], qkv[:, :, 1], qkv[:, :, 2], is_causal=causal)
    x = x + dense(p["out"], mixed.reshape(batch, length, width))
    # GPT-2 uses the tanh form of GELU, ViT the exact one.
    hidden = jax.nn.gelu(dense(p["up"], layer_norm(p["ln2"], x)), approximate=causal)
    return x + dense(p["down"], hidden)


def cross_entropy(logits: Array, labels: Array) -> Array:
    return optax.softmax_cross_entropy_with_integer_labels(logits, labels).mean()


def init_vit(rng: Generator) -> Tree:
    return {
        "patch": init_dense(rng, 3 * 32 * 32, 256),
        "cls": normal(rng, 1, 1, 256, scale=0.02),
        "pos": normal(rng, 65, 256, scale=0.02),
        "blocks": [init_block(rng, 256, 1024) for _ in range(6)],
        "ln": init_norm(rng, 256),
        "head": init_dense(rng, 256, 1000),
    }


def vit(p: Tree, images: Array) -> Array:
    batch = images.shape[0]
    patches = images.reshape(batch, 3, 8, 32, 8, 32).transpose(0, 2, 4, 1, 3, 5)
    x = dense(p["patch"], patches.reshape(batch, 64, -1))
    x = jnp.concatenate([jnp.broadcast_to(p["cls"], (batch, 1, 256)), x], 1) + p["pos"]
    for layer in p["blocks"]:
        x = block(layer, x, heads=16, causal=False)
    return dense(p["head"], layer_norm(p["ln"], x[:, 0]))


def init_gpt(
    rng: Generator,
    layers: int = 12,
    width: int = 768,
    vocab: int = 50257,
    context: int = 1024,
    stacked: bool = False,
) -> Tree:
    blocks = [init_block(rng, width, 4 * width) for _ in range(layers)]
    return {
        "wte": normal(rng, vocab, width, scale=0.02),
        "wpe": normal(rng, context, width, scale=0.02),
        "blocks": jax.tree.map(lambda *leaves: np.stack(leaves), *blocks) if stacked else blocks,
        "ln": init_norm(rng, width),
    }


def gpt(p: Tree, tokens: Array, heads: int = 12) -> Array:
    x = p["wte"][tokens] + p["wpe"][: tokens.shape[1]]
    if isinstance(p["blocks"], list):
        for layer in p["blocks"]:
            x = block(layer, x, heads, causal=True)
    else:
        x, _ = lax.scan(
            lambda x, layer: (block(layer, x, heads, causal=True), None), x, p["blocks"]
        )
    return layer_norm(p["ln"], x) @ p["wte"].T


def warm_adamw(rng: Generator, params: Tree) -> tuple[optax.GradientTransformation, Tree]:
    """AdamW in mid-run. From zero moments the update is sign(g), which magnifies rounding."""
    optimizer = optax.adamw(1e-3, weight_decay=0.1)
    adam, *rest = optimizer.init(params)
    mu = jax.tree.map(lambda p: normal(rng, *p.shape, scale=1e-4), params)
    nu = jax.tree.map(lambda p: normal(rng, *p.shape, scale=1e-3) ** 2 + 1e-7, params)
    return optimizer, (adam._replace(count=np.int32(100), mu=mu, nu=nu), *rest)


def training(
    rng: Generator,
    model: Callable[[Tree, Array], Array],
    params: Tree,
    inputs: np.ndarray,
    labels: np.ndarray,
    is_huge: bool = False,
) -> Workload:
    optimizer, moments = warm_adamw(rng, params)

    def at_once(params: Tree, inputs: Array, labels: Array) -> Tree:
        return jax.value_and_grad(lambda p: cross_entropy(model(p, inputs), labels))(params)

    def by_example(params: Tree, inputs: Array, labels: Array) -> Tree:
        def add(total: Tree, example: Tree) -> Tree:
            more = at_once(params, *example)
            return jax.tree.map(lambda t, m: t + m / len(inputs), total, more), None

        zero = jax.tree.map(jnp.zeros_like, (0.0, params))
        return lax.scan(add, zero, (inputs[:, None], labels[:, None]))[0]

    def step(
        params: Tree, moments: Tree, inputs: Array, labels: Array, gradient: Any = at_once
    ) -> Tree:
        loss, grads = gradient(params, inputs, labels)
        updates, moments = optimizer.update(grads, moments, params)
        return optax.apply_updates(params, updates), moments, loss

    frugal = partial(step, gradient=by_example) if is_huge else None
    return Workload(step, (params, moments, inputs, labels), (0, 1), 1e-3, frugal)


def random_tokens(rng: Generator, batch: int, length: int, vocab: int = 50257) -> np.ndarray:
    return rng.integers(0, vocab, (batch, length), dtype=np.int32)


def vit_train(rng: Generator) -> Workload:
    """One AdamW step of the 5.8M-parameter ViT: 256x256 images, patch 32, batch 8."""
    labels = rng.integers(0, 1000, 8, dtype=np.int32)
    return training(rng, vit, init_vit(rng), normal(rng, 8, 3, 256, 256), labels)


def gpt2_train(rng: Generator, stacked: bool = False) -> Workload:
    """One AdamW step of GPT-2 124M, batch 4, 64 tokens, layers unrolled."""
    params = init_gpt(rng, stacked=stacked)
    return training(rng, gpt, params, random_tokens(rng, 4, 64), random_tokens(rng, 4, 64))


def gpt2_scan_train(rng: Generator) -> Workload:
    """The same step with a scan over stacked layers."""
    return gpt2_train(rng, stacked=True)


def gpt_in_bf16(p: Tree, tokens: Array, heads: int) -> Array:
    """As under PyTorch's autocast: the residual stream, the norms and the loss stay in f32."""
    x = p["wte"][tokens] + p["wpe"][: tokens.shape[1]]
    for layer in p["blocks"]:
        matmuls = {name: layer[name] for name in ("qkv", "out", "up", "down")}
        narrow = jax.tree.map(lambda w: w.astype(jnp.bfloat16), matmuls)
        x = block(layer | narrow, x, heads, causal=True)
    logits = layer_norm(p["ln"], x).astype(jnp.bfloat16) @ p["wte"].astype(jnp.bfloat16).T
    return logits.astype(jnp.float32)


def bf16_train(rng: Generator, layers: int, heads: int, vocab: int, length: int) -> Workload:
    """One AdamW step of a GPT on a batch of 8, with matmuls in bf16."""
    params = init_gpt(rng, layers, 64 * heads, vocab, length)
    inputs, labels = (random_tokens(rng, 8, length, vocab) for _ in range(2))
    work = training(rng, partial(gpt_in_bf16, heads=heads), params, inputs, labels, is_huge=True)
    return replace(work, tolerance=0.02)


def gpt2_forward(rng: Generator) -> Workload:
    """GPT-2 124M loss on one sequence of 1024 tokens."""
    return Workload(
        lambda p, inputs, labels: cross_entropy(gpt(p, inputs), labels),
        (init_gpt(rng), random_tokens(rng, 1, 1024), random_tokens(rng, 1, 1024)),
    )


# Convolutions


def convolve(x: Array, w: Array, stride: int = 1, groups: int = 1) -> Array:
    numbers = ("NHWC", "HWIO", "NHWC")
    return lax.conv_general_dilated(x, w, (stride, stride), "SAME", None, None, numbers, groups)


def filters(rng: Generator, taps: int, depth: int, count: int) -> np.ndarray:
    return normal(rng, taps, taps, depth, count, scale=1 / (taps * depth**0.5))


def convnet_grad(rng: Generator) -> Workload:
    """The gradient of six 3 x 3 convolutions, every second one strided, on 16 images of 32 x 32."""
    widths = (3, 64, 64, 128, 128, 256, 256)

    def loss(weights: list[Array], x: Array) -> Array:
        for i, w in enumerate(weights):
            x = jax.nn.silu(convolve(x, w, stride=1 + i % 2))
        return jnp.square(x).mean()

    weights = [filters(rng, 3, depth, count) for depth, count in pairwise(widths)]
    return Workload(jax.grad(loss), (weights, normal(rng, 16, 32, 32, 3)), tolerance=1e-3)


def separable_forward(rng: Generator) -> Workload:
    """Four depthwise convolutions, each followed by a pointwise one, on 4 x 56 x 56 x 96."""

    def forward(blocks: list[tuple[Array, Array]], x: Array) -> Array:
        for depthwise, pointwise in blocks:
            x = x + convolve(jax.nn.relu(convolve(x, depthwise, groups=96)), pointwise)
        return x

    blocks = [(filters(rng, 3, 1, 96), filters(rng, 1, 96, 96)) for _ in range(4)]
    return Workload(forward, (blocks, normal(rng, 4, 56, 56, 96)))


# Fusion


def adamw(rng: Generator) -> Workload:
    """The optimizer update alone, over the ViT's 80 tensors."""
    params = init_vit(rng)
    optimizer, moments = warm_adamw(rng, params)

    def step(params: Tree, moments: Tree, grads: Tree) -> Tree:
        updates, moments = optimizer.update(grads, moments, params)
        return optax.apply_updates(params, updates), moments

    grads = jax.tree.map(lambda p: normal(rng, *p.shape, scale=1e-3), params)
    return Workload(step, (params, moments, grads), donate=(0, 1))


def norm_gelu_grad(rng: Generator) -> Workload:
    """Residual add, layer norm and GELU on 4096x768, with the backward pass."""

    def fn(p: Tree, x: Array, residual: Array, cotangent: Array) -> Tree:
        y, pullback = jax.vjp(lambda p, x: jax.nn.gelu(layer_norm(p, x + residual)), p, x)
        return y, pullback(cotangent)

    return Workload(fn, (init_norm(rng, 768), *(normal(rng, 4096, 768) for _ in range(3))))


def attention_grad(rng: Generator) -> Workload:
    """Causal attention, 12 heads of 64 over 1024 tokens, with the backward pass."""

    def fn(q: Array, k: Array, v: Array, cotangent: Array) -> Tree:
        y, pullback = jax.vjp(partial(jax.nn.dot_product_attention, is_causal=True), q, k, v)
        return y, pullback(cotangent)

    return Workload(fn, tuple(normal(rng, 1, 1024, 12, 64) for _ in range(4)))


# Loops


def backproject(rng: Generator, size: int = 128) -> Workload:
    """Cone-beam back-projection: a scan over 128 views adds bilinear samples to 128^3 voxels."""
    centre = (size - 1) / 2
    source, detector = 4.0 * size, 2.0 * size
    pixel = (source + detector) / source

    def fn(views: Array, angles: Array) -> Tree:
        axis = jnp.arange(size, dtype=jnp.float32) - centre
        z, y, x = jnp.meshgrid(axis, axis, axis, indexing="ij", sparse=True)

        def add_view(volume: Array, view: Tree) -> Tree:
            image, angle = view
            depth = x * jnp.cos(angle) + y * jnp.sin(angle)
            side = y * jnp.cos(angle) - x * jnp.sin(angle)
            zoom = (source + detector) / (depth + source) / pixel
            at = jnp.broadcast_arrays(z * zoom + centre, side * zoom + centre)
            return volume + jax.scipy.ndimage.map_coordinates(image, at, order=1), None

        return lax.scan(add_view, jnp.zeros((size,) * 3), (views, angles))[0]

    angles = np.linspace(0, 2 * np.pi, size, endpoint=False, dtype=np.float32)
    return Workload(fn, (rng.random((size,) * 3, dtype=np.float32), angles))


def nested_while(rng: Generator) -> Workload:
    """4096 lanes, each a while loop in a while loop with trip counts of its own."""

    def lane(start: Array, rounds: Array) -> Tree:
        def one_round(state: Tree) -> Tree:
            t, y, count = state
            t, y = lax.while_loop(lambda s: s[1] < 2, lambda s: (s[0] + 1, s[1] + 2**-7), (t, y))
            return t, y - 2 + start * (count % 3), count + 1

        return lax.while_loop(lambda s: s[2] < rounds, one_round, (0.0, start, 0))[:2]

    # Dyadic values: every sum is exact, so trip counts do not depend on rounding.
    starts = (rng.integers(0, 2048, 4096) / 1024).astype(np.float32)
    return Workload(
        jax.vmap(lane), (starts, rng.integers(1, 12, 4096, dtype=np.int32)), tolerance=0
    )


def ode_scan(rng: Generator) -> Workload:
    """100,000 Runge-Kutta steps of a damped, driven pendulum, trajectory kept."""

    h = 0.01

    def slope(y: Array, force: Array) -> Array:
        return jnp.stack([y[1], force - 0.5 * y[1] - jnp.sin(y[0])])

    def step(y: Array, force: Array) -> Tree:
        k1 = slope(y, force)
        k2 = slope(y + h / 2 * k1, force)
        k3 = slope(y + h / 2 * k2, force)
        k4 = slope(y + h * k3, force)
        y = y + h / 6 * (k1 + 2 * k2 + 2 * k3 + k4)
        return y, y

    return Workload(
        lambda y, forces: lax.scan(step, y, forces), (normal(rng, 2), normal(rng, 100_000))
    )


def gru_grad(rng: Generator) -> Workload:
    """Gradient through a 2,000-step scan of a GRU with 32 hidden units, batch 4."""

    def loss(p: Tree, xs: Array) -> Array:
        def cell(h: Array, x: Array) -> Tree:
            (xr, xz, xn), (hr, hz, hn) = (
                jnp.split(x @ p["wx"], 3, -1),
                jnp.split(h @ p["wh"], 3, -1),
            )
            keep = jax.nn.sigmoid(xz + hz)
            h = keep * h + (1 - keep) * jnp.tanh(xn + jax.nn.sigmoid(xr + hr) * hn)
            return h, h

        return (lax.scan(cell, jnp.zeros((4, 32)), xs)[1] ** 2).mean()

    params = {"wx": normal(rng, 16, 96, scale=0.2), "wh": normal(rng, 32, 96, scale=0.2)}
    return Workload(jax.value_and_grad(loss), (params, normal(rng, 2000, 4, 16)))


WORKLOADS = {
    builder.__name__: builder
    for builder in (
        vit_train, gpt2_train, gpt2_scan_train, gpt2_forward,
        convnet_grad, separable_forward, adamw, norm_gelu_grad, attention_grad,
        backproject, nested_while, ode_scan, gru_grad,
    )
}  # fmt: skip

# Not in the CPU's race.
GPU_WORKLOADS = {
    "gpt2_bf16_train": partial(bf16_train, layers=12, heads=12, vocab=50257, length=1024),
    "gpt_tiny_bf16_train": partial(bf16_train, layers=2, heads=2, vocab=256, length=64),
}
