#!/usr/bin/env python3
"""Compare weft with transformers and PyTorch, on the real weights of GPT-2, SmolLM2 and ViT-Base.

    tools/scripts/compare_with_transformers.py [COMPARISON...] [-- WEFT_FLAG...]

Needs torch, transformers and pillow, and downloads 1.2 GB into the Hugging Face cache. The exit
status is 1 if a comparison fails.
"""

import argparse
import csv
import functools
import json
import random
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
import transformers
from huggingface_hub import snapshot_download
from PIL import Image
from safetensors.torch import load_file, save_file

ROOT = Path(__file__).resolve().parents[2]
GPT2 = "openai-community/gpt2"
SMOL = "HuggingFaceTB/SmolLM2-135M-Instruct"
VIT = "google/vit-base-patch16-224"
TOLERANCE = 1e-3
PROMPT = "The art of weaving is older than writing, and"
TEXTS = [
    "Hello, world! It's 3:45pm; they've said we'll DON'T 1234567890.",
    "Café crème, naïve façade, Ångström, e\u0301, Straße, ткань, 織物, نسيج",
    "🧵🪡 👩\u200d🔬 🇫🇷 ❤\ufe0f!!!",
    "   runs  of   spaces \t\t tabs\r\n\n\nand\u00a0\u00a0odd\u3000\u180e ones    ",
    "one<|endoftext|> two <|endoftext|><|endof",
    "<|im_start|>user\nIs 12345 + 6.78 odd?<|im_end|>\n<|im_start|>assistant\n",
]
CODE = ROOT / "weft/models/generate.cc"

# What was compared, by how much weft differs, and by how much it may.
Finding = tuple[str, float, float]


@dataclass
class Weft:
    program: Path
    flags: list[str]
    scratch: Path

    def __call__(self, *arguments: str) -> Any:
        command = [str(self.program), *arguments, "--json", *self.flags]
        output = subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout
        return json.loads(output.splitlines()[-1])


@functools.cache
def fetch(name: str) -> str:
    patterns = ["*.safetensors", "*.json", "merges.txt"]
    return str(snapshot_download(name, allow_patterns=patterns, ignore_patterns=["*/*"]))


def load_decoder(folder: str | Path) -> tuple[Any, Any]:
    model = transformers.AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32)
    return model.eval(), transformers.AutoTokenizer.from_pretrained(folder)


def flags_of(**settings: object) -> list[str]:
    return [f"--{name}={value}" for name, value in settings.items()]


def largest_difference(got: torch.Tensor, want: torch.Tensor) -> float:
    return float((got - want).detach().abs().max()) if got.shape == want.shape else float("inf")


def compare_tokens(weft: Weft) -> Iterator[Finding]:
    jumble = "".join(random.Random(0).choices("".join(TEXTS), k=30_000))
    long_texts = [jumble, CODE.read_text()]
    texts = TEXTS + [text[i : i + 400] for text in long_texts for i in range(0, 8000, 400)]
    for name in (GPT2, SMOL):
        tokenizer = transformers.AutoTokenizer.from_pretrained(fetch(name))
        wrong = total = 0
        for text in texts:
            got = weft("generate", *flags_of(weights=name, prompt=text, tokens=0))
            want = tokenizer(text).input_ids
            wrong += got["prompt_tokens"] != want
            total += len(want)
        yield f"{name}: texts with other token ids, of {len(texts)} ({total} tokens)", wrong, 0


def compare_greedy(weft: Weft, weights: object, folder: str | Path) -> Iterator[Finding]:
    model, tokenizer = load_decoder(folder)
    file = weft.scratch / "logits.safetensors"
    flags = flags_of(prompt=PROMPT, tokens=64, temperature=0, dtype="f32", logits=file)
    got = weft("generate", f"--weights={weights}", *flags)["tokens"]
    prompt = tokenizer(PROMPT, return_tensors="pt")
    text = model.generate(**prompt, max_new_tokens=64, do_sample=False)
    want = text[0, prompt.input_ids.shape[1] :].tolist()
    yield f"{weights}: whether its {len(want)} greedy tokens differ", got != want, 0
    # GPT-2's logits reach -250, where PyTorch's own f32 misses the tolerance.
    rows = slice(-len(want) - 1, -1)
    rounded = model(text).logits[0, rows]
    exact = model.double()(text).logits[0, rows]
    what = f"{weights}: logits (PyTorch's f32: {largest_difference(rounded, exact):.2g})"
    yield what, largest_difference(load_file(file)["logits"], exact), TOLERANCE


def compare_generation(weft: Weft) -> Iterator[Finding]:
    for name in (GPT2, SMOL):
        yield from compare_greedy(weft, name, fetch(name))


def compare_steps(weft: Weft, name: str) -> Iterator[Finding]:
    # At a rate of 1e-4 these steps magnify rounding: PyTorch's f32 ends 4e-3 from its own f64.
    steps, batch, seq, rate, decay = 10, 4, 64, 2e-5, 0.1
    model, tokenizer = load_decoder(fetch(name))
    ids = tokenizer(CODE.read_text() * 2, verbose=False).input_ids
    rows = torch.tensor(ids[: steps * batch * (seq + 1)]).view(-1, seq + 1)
    folder = Path(tempfile.mkdtemp(dir=weft.scratch))
    data, log = folder / "tokens.safetensors", folder / "log.csv"
    save_file({"tokens": rows, "test_tokens": rows[:1].clone()}, data)
    settings = {"weights": name, "data": data, "log": log, "steps": steps, "batch": batch}
    settings |= {"learning_rate": rate, "weight_decay": decay, "schedule": "constant", "warmup": 0}
    settings |= {"order": "sequential", "eval_examples": 0, "checkpoint": folder / "run"}
    weft("train", *flags_of(**settings))
    got = [float(row["loss"]) for row in csv.DictReader(log.read_text().splitlines())]

    groups = [
        {"params": [p for p in model.parameters() if p.ndim > 1], "weight_decay": decay},
        {"params": [p for p in model.parameters() if p.ndim == 1], "weight_decay": 0},
    ]
    optimizer = torch.optim.AdamW(groups, lr=rate)
    want = []
    for tokens in rows.split(batch):
        logits = model(tokens[:, :-1]).logits
        loss = torch.nn.functional.cross_entropy(logits.flatten(0, 1), tokens[:, 1:].flatten())
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        want.append(loss.item())
    what = f"{name}: losses over {steps} AdamW steps ({want[0]:.3f} to {want[-1]:.3f})"
    yield what, largest_difference(torch.tensor(got), torch.tensor(want)), TOLERANCE


def compare_training(weft: Weft) -> Iterator[Finding]:
    for name in (GPT2, SMOL):
        yield from compare_steps(weft, name)


def compare_speed(weft: Weft) -> Iterator[Finding]:
    settings = flags_of(weights=SMOL, data="synthetic", batch=4, seq=64, steps=8)
    model = load_decoder(fetch(SMOL))[0]
    optimizer = torch.optim.AdamW(model.parameters(), lr=5e-5, fused=True)
    tokens = torch.randint(1000, (4, 65))

    def loss() -> torch.Tensor:
        logits = model(tokens[:, :-1], use_cache=False).logits
        return torch.nn.functional.cross_entropy(logits.flatten(0, 1), tokens[:, 1:].flatten())

    def milliseconds(forward: Callable[[], torch.Tensor]) -> float:
        times = []
        for _ in range(8):
            start = time.perf_counter()
            optimizer.zero_grad()
            forward().backward()
            optimizer.step()
            times.append(1000 * (time.perf_counter() - start))
        return statistics.median(times[2:])

    compiled, eager = milliseconds(torch.compile(loss)), milliseconds(loss)
    ours = weft("train", *settings)["median_step_ms"]
    what = f"{SMOL}: a step's {ours:.0f} ms, over PyTorch's {eager:.0f} or compiled {compiled:.0f}"
    yield what, ours / min(eager, compiled), round(1 / 1.3, 2)


def draw(size: tuple[int, int], depth: int = 9) -> Image.Image:
    bands = [Image.effect_mandelbrot(size, (-2, -1.2, 1, 1.2), depth * i) for i in (1, 3, 11)]
    return Image.merge("RGB", bands)


def compare_image(
    weft: Weft, weights: object, folder: str | Path, size: tuple[int, int]
) -> Iterator[Finding]:
    model = transformers.AutoModelForImageClassification.from_pretrained(folder).eval()
    processor = transformers.ViTImageProcessor.from_pretrained(folder)
    path, file = weft.scratch / "image.png", weft.scratch / "logits.safetensors"
    draw(size).save(path)
    weft("classify", f"--weights={weights}", str(path), f"--logits={file}")
    want = model(**processor(draw(size), return_tensors="pt")).logits
    difference = largest_difference(load_file(file)["logits"], want)
    # Libraries round differently when they resize, so only the model's own size can match closely.
    tolerance = TOLERANCE if size == (224, 224) else 0.1
    yield f"{weights}: logits for a {size[0]}x{size[1]} image", difference, tolerance


def compare_classification(weft: Weft) -> Iterator[Finding]:
    for size in [(224, 224), (640, 480)]:
        yield from compare_image(weft, VIT, fetch(VIT), size)


def compare_exports(weft: Weft) -> Iterator[Finding]:
    photos = weft.scratch / "photos"
    for i in range(20):
        (photos / f"class{i % 2}").mkdir(parents=True, exist_ok=True)
        draw((224, 224), 3 + i).save(photos / f"class{i % 2}/{i}.png")
    runs = {
        "tuned-smollm2": flags_of(weights=SMOL, data=CODE),
        "lora-smollm2": flags_of(weights=SMOL, data=CODE, lora=8, learning_rate=1e-3),
        "tuned-gpt2": flags_of(weights=GPT2, data=CODE),
        "gpt-on-bytes": flags_of(model="gpt-tiny", data=CODE, seq=128),
        "tuned-vit": flags_of(weights=VIT, data=photos),
    }
    for name, flags in runs.items():
        with tempfile.TemporaryDirectory() as scratch:
            run, folder = Path(scratch, name), Path(scratch, "exported")
            weft("train", *flags, *flags_of(steps=3, batch=2, eval_examples=2, checkpoint=run))
            subprocess.run(
                [weft.program, "export", *flags_of(weights=run, output=folder)], check=True
            )
            if name == "tuned-vit":
                yield from compare_image(weft, run, folder, (224, 224))
            else:
                yield from compare_greedy(weft, run, folder)


COMPARISONS: dict[str, Callable[[Weft], Iterator[Finding]]] = {
    "tokens": compare_tokens,
    "generate": compare_generation,
    "train": compare_training,
    "classify": compare_classification,
    "export": compare_exports,
    "speed": compare_speed,
}


def main() -> int:
    words = sys.argv[1:]
    end = words.index("--") if "--" in words else len(words)
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("names", nargs="*", help=f"any of {', '.join(COMPARISONS)}; by default all")
    parser.add_argument("--weft", type=Path, default=ROOT / "build/bin/weft")
    arguments = parser.parse_args(words[:end])
    if unknown := set(arguments.names) - set(COMPARISONS):
        parser.error(f"unknown comparison: {', '.join(unknown)}")

    failed = False
    with tempfile.TemporaryDirectory() as scratch:
        weft = Weft(arguments.weft, words[end + 1 :], Path(scratch))
        for name in arguments.names or COMPARISONS:
            for what, difference, limit in COMPARISONS[name](weft):
                passed = difference <= limit
                failed |= not passed
                print(f"{'ok  ' if passed else 'FAIL'} {what}: {difference:.2g} (limit {limit})")
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
