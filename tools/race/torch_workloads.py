"""The same work in PyTorch at its best: fused AdamW, fused attention, torch.compile.

Each builder takes `wrap` (identity, or torch.compile) and returns one timed call.
The loop workloads have no entry: JAX is the peer to beat there.
"""

from collections.abc import Callable
from functools import partial
from itertools import pairwise

import torch
import torch.nn.functional as F
from torch import Tensor, nn

Call = Callable[[], object]
Function = Callable[..., Tensor]
Wrap = Callable[[Function], Function]


class Block(nn.Module):
    def __init__(self, width: int, heads: int, causal: bool) -> None:
        super().__init__()
        self.heads, self.causal = heads, causal
        self.ln1, self.ln2 = nn.LayerNorm(width), nn.LayerNorm(width)
        self.qkv, self.out = nn.Linear(width, 3 * width), nn.Linear(width, width)
        self.up, self.down = nn.Linear(width, 4 * width), nn.Linear(4 * width, width)

    def forward(self, x: Tensor) -> Tensor:
        q, k, v = self.qkv(self.ln1(x)).unflatten(-1, (3, self.heads, -1)).permute(2, 0, 3, 1, 4)
        mixed = F.scaled_dot_product_attention(q, k, v, is_causal=self.causal)
        x = x + self.out(mixed.transpose(1, 2).flatten(2))
        return x + self.down(
            F.gelu(self.up(self.ln2(x)), approximate="tanh" if self.causal else "none")
        )


class ViT(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.patch, self.head, self.ln = (
            nn.Linear(3072, 256),
            nn.Linear(256, 1000),
            nn.LayerNorm(256),
        )
        self.cls = nn.Parameter(0.02 * torch.randn(1, 1, 256))
        self.pos = nn.Parameter(0.02 * torch.randn(65, 256))
        self.blocks = nn.Sequential(*(Block(256, 16, causal=False) for _ in range(6)))

    def forward(self, images: Tensor, labels: Tensor) -> Tensor:
        patches = images.view(-1, 3, 8, 32, 8, 32).permute(0, 2, 4, 1, 3, 5).reshape(-1, 64, 3072)
        x = torch.cat([self.cls.expand(len(images), -1, -1), self.patch(patches)], 1) + self.pos
        return F.cross_entropy(self.head(self.ln(self.blocks(x)[:, 0])), labels)


class GPT2(nn.Module):
    def __init__(self, layers: int = 12, heads: int = 12, vocab: int = 50257) -> None:
        super().__init__()
        width = 64 * heads
        self.wte = nn.Parameter(0.02 * torch.randn(vocab, width))
        self.wpe = nn.Parameter(0.02 * torch.randn(1024, width))
        self.blocks = nn.Sequential(*(Block(width, heads, causal=True) for _ in range(layers)))
        self.ln = nn.LayerNorm(width)

    def forward(self, tokens: Tensor, labels: Tensor) -> Tensor:
        x = self.blocks(F.embedding(tokens, self.wte) + self.wpe[: tokens.shape[1]])
        return F.cross_entropy(F.linear(self.ln(x), self.wte).flatten(0, 1), labels.flatten())


class AutocastGPT2(GPT2):
    def forward(self, tokens: Tensor, labels: Tensor) -> Tensor:
        with torch.autocast(tokens.device.type, torch.bfloat16):
            return super().forward(tokens, labels)


def training(wrap: Wrap, model: nn.Module, *batch: Tensor) -> Call:
    optimizer, loss = torch.optim.AdamW(model.parameters(), lr=1e-4, fused=True), wrap(model)

    def step() -> None:
        optimizer.zero_grad()
        loss(*batch).backward()
        optimizer.step()

    return step


def with_backward(fn: Function, cotangent: Tensor, *inputs: Tensor) -> Call:
    for tensor in inputs:
        tensor.requires_grad_()
    return lambda: torch.autograd.grad(fn(*inputs), inputs, cotangent)


def vit_train(wrap: Wrap) -> Call:
    return training(wrap, ViT(), torch.randn(8, 3, 256, 256), torch.randint(1000, (8,)))


def gpt2_train(wrap: Wrap) -> Call:
    return training(wrap, GPT2(), *torch.randint(50257, (2, 4, 64)))


def bf16_train(wrap: Wrap, layers: int, heads: int, vocab: int, length: int) -> Call:
    return training(wrap, AutocastGPT2(layers, heads, vocab), *torch.randint(vocab, (2, 8, length)))


def gpt2_forward(wrap: Wrap) -> Call:
    loss, batch = wrap(GPT2()), torch.randint(50257, (2, 1, 1024))
    return torch.no_grad()(lambda: loss(*batch))


def channels_last(*shape: int) -> Tensor:
    return torch.randn(shape).contiguous(memory_format=torch.channels_last)


def convnet_grad(wrap: Wrap) -> Call:
    images = channels_last(16, 3, 32, 32)

    def loss(*weights: Tensor) -> Tensor:
        x = images
        for i, w in enumerate(weights):
            x = F.silu(F.conv2d(x, w, stride=1 + i % 2, padding=1))
        return x.square().mean()

    widths = (3, 64, 64, 128, 128, 256, 256)
    weights = [
        channels_last(count, depth, 3, 3) / (3 * depth**0.5) for depth, count in pairwise(widths)
    ]
    return with_backward(wrap(loss), torch.ones(()), *weights)


def separable_forward(wrap: Wrap) -> Call:
    blocks = [(channels_last(96, 1, 3, 3) / 3, channels_last(96, 96, 1, 1) / 10) for _ in range(4)]

    def forward(x: Tensor) -> Tensor:
        for depthwise, pointwise in blocks:
            x = x + F.conv2d(F.relu(F.conv2d(x, depthwise, padding=1, groups=96)), pointwise)
        return x

    return torch.no_grad()(partial(wrap(forward), channels_last(4, 96, 56, 56)))


def adamw(wrap: Wrap) -> Call:
    params = list(ViT().parameters())
    for p in params:
        p.grad = 1e-3 * torch.randn_like(p)
    # It is one kernel already, so there is nothing to wrap.
    return torch.optim.AdamW(params, lr=1e-4, fused=True).step


def norm_gelu_grad(wrap: Wrap) -> Call:
    residual = torch.randn(4096, 768)
    fn = wrap(lambda x, g, b: F.gelu(F.layer_norm(x + residual, (768,), g, b), approximate="tanh"))
    cotangent, x = torch.randn(4096, 768), torch.randn(4096, 768)
    return with_backward(fn, cotangent, x, torch.ones(768), torch.zeros(768))


def attention_grad(wrap: Wrap) -> Call:
    fn = wrap(
        lambda *qkv: F.scaled_dot_product_attention(
            *(t.transpose(1, 2) for t in qkv), is_causal=True
        )
    )
    cotangent = torch.randn(1, 1024, 12, 64).transpose(1, 2)  # The layout of the result.
    return with_backward(fn, cotangent, *(torch.randn(1, 1024, 12, 64) for _ in range(3)))


WORKLOADS = {
    builder.__name__: builder
    for builder in (
        vit_train,
        gpt2_train,
        gpt2_forward,
        convnet_grad,
        separable_forward,
        adamw,
        norm_gelu_grad,
        attention_grad,
    )
} | {"gpt2_scan_train": gpt2_train}

GPU_WORKLOADS = {
    "gpt2_bf16_train": partial(bf16_train, layers=12, heads=12, vocab=50257, length=1024),
    "gpt_tiny_bf16_train": partial(bf16_train, layers=2, heads=2, vocab=256, length=64),
}
