#!/usr/bin/env python3
"""Compare weft with transformers and PyTorch, on the real weights of GPT-2 and ViT-Base.

    tools/scripts/compare_with_transformers.py [tokens] [generate] [train] [classify] [-- WEFT_FLAG...]

Needs torch, transformers and pillow, and downloads 0.9 GB into the Hugging Face cache. The exit
status is 1 if a comparison fails.
"""

import argparse
import csv
import functools
import json
import random
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
import transformers
from huggingface_hub import snapshot_download
from PIL import Image
from safetensors.torch import load_file, save_file

ROOT = Path(__file__).resolve().parent.parent
GPT2 = "openai-community/gpt2"
VIT = "google/vit-base-patch16-224"
TOLERANCE = 1e-3
PROMPT = "The art of weaving is older than writing, and"
TEXTS = [
    "Hello, world! It's 3:45pm; they've said we'll DON'T 1234567890.",
    "Café crème, naïve façade, Ångström, e\u0301, Straße, ткань, 織物, نسيج",
    "🧵🪡 👩\u200d🔬 🇫🇷 ❤\ufe0f!!!",
    "   runs  of   spaces \t\t tabs\r\n\n\nand\u00a0\u00a0odd\u3000\u180e ones    ",
    "one<|endoftext|> two <|endoftext|><|endof",
]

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


def load_gpt2() -> tuple[Any, Any]:
    model = transformers.GPT2LMHeadModel.from_pretrained(fetch(GPT2)).eval()
    return model, transformers.AutoTokenizer.from_pretrained(fetch(GPT2))


def largest_difference(got: torch.Tensor, want: torch.Tensor) -> float:
    return float((got - want).detach().abs().max()) if got.shape == want.shape else float("inf")


def compare_tokens(weft: Weft) -> Iterator[Finding]:
    tokenizer = transformers.AutoTokenizer.from_pretrained(fetch(GPT2))
    jumble = "".join(random.Random(0).choices("".join(TEXTS), k=30_000))
    texts = [*TEXTS, jumble, (ROOT / "weft/models/tokenizer.cc").read_text()]
    wrong = total = 0
    for text in texts:
        got = weft("generate", f"--weights={GPT2}", f"--prompt={text}", "--tokens=0")
        want = tokenizer(text, verbose=False).input_ids
        wrong += got["prompt_tokens"] != want
        total += len(want)
    yield f"texts with other token ids, of {len(texts)} ({total} tokens)", wrong, 0


def compare_generation(weft: Weft) -> Iterator[Finding]:
    model, tokenizer = load_gpt2()
    file = weft.scratch / "logits.safetensors"
    flags = [f"--prompt={PROMPT}", "--tokens=32", "--temperature=0", f"--logits={file}"]
    got = weft("generate", f"--weights={GPT2}", *flags)
    prompt = tokenizer(PROMPT, return_tensors="pt")
    text = model.generate(**prompt, max_new_tokens=32, do_sample=False)
    want = text[0, -32:].tolist()
    yield "GPT-2 greedy tokens that differ, of 32", sum(map(int.__ne__, got["tokens"], want)), 0
    logits = model(text).logits[0, -33:-1]
    yield "GPT-2 logits", largest_difference(load_file(file)["logits"], logits), TOLERANCE


def compare_training(weft: Weft) -> Iterator[Finding]:
    # At a rate of 1e-4 these steps magnify rounding: PyTorch's f32 ends 4e-3 from its own f64.
    steps, batch, seq, rate, decay = 10, 4, 64, 2e-5, 0.1
    model, tokenizer = load_gpt2()
    ids = tokenizer((ROOT / "weft/models/tokenizer.cc").read_text(), verbose=False).input_ids
    rows = torch.tensor(ids[: steps * batch * (seq + 1)]).view(-1, seq + 1)
    data, log = weft.scratch / "tokens.safetensors", weft.scratch / "log.csv"
    save_file({"tokens": rows, "test_tokens": rows[:1].clone()}, data)
    settings = {"weights": GPT2, "data": data, "log": log, "steps": steps, "batch": batch}
    settings |= {"learning_rate": rate, "weight_decay": decay, "schedule": "constant", "warmup": 0}
    settings |= {"order": "sequential", "eval_examples": 0, "checkpoint": weft.scratch / "run"}
    weft("train", *(f"--{name}={value}" for name, value in settings.items()))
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
    name = f"GPT-2 losses over {steps} AdamW steps ({want[0]:.3f} to {want[-1]:.3f})"
    yield name, largest_difference(torch.tensor(got), torch.tensor(want)), TOLERANCE


def compare_classification(weft: Weft) -> Iterator[Finding]:
    model = transformers.ViTForImageClassification.from_pretrained(fetch(VIT)).eval()
    processor = transformers.ViTImageProcessor.from_pretrained(fetch(VIT))
    # Libraries round differently when they resize, so only the model's own size can match closely.
    for size, tolerance in [((224, 224), TOLERANCE), ((640, 480), 0.1)]:
        bands = [Image.effect_mandelbrot(size, (-2, -1.2, 1, 1.2), depth) for depth in (9, 30, 99)]
        image = Image.merge("RGB", bands)
        path, file = weft.scratch / "image.png", weft.scratch / "logits.safetensors"
        image.save(path)
        weft("classify", f"--weights={VIT}", str(path), f"--logits={file}")
        want = model(**processor(image, return_tensors="pt")).logits
        difference = largest_difference(load_file(file)["logits"], want)
        yield f"ViT logits for a {size[0]}x{size[1]} image", difference, tolerance


COMPARISONS: dict[str, Callable[[Weft], Iterator[Finding]]] = {
    "tokens": compare_tokens,
    "generate": compare_generation,
    "train": compare_training,
    "classify": compare_classification,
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
