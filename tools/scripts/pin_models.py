#!/usr/bin/env python3
"""Write the tiny GPT-2 and ViT that tests/models holds, with what PyTorch computes from them.

    tools/scripts/pin_models.py tests/models/data

Needs torch and transformers. The tests themselves need neither.
"""

import argparse
from collections.abc import Callable
from pathlib import Path

import tokenizers
import torch
import transformers
from safetensors.torch import save_file

TEXTS = [
    "The weaver's shuttle isn't still; they've woven 1234 threads, and we'll weave more.",
    "  two spaces,   three spaces,\ttabs\t\tand\n\n\nnew lines at the end  ",
    "Café crème, naïve façade, e\u0301, 織物, ткань, 🧵🪡 and 👩\u200d🔬",
    "no\u00a0break, wide\u3000\u3000space, \u180e\u180e not a space, \x1c\x85 controls",
    "the end<|endoftext|> the the thethethe<|endoftext|><|endof",
    "aaaaaaaaaaaaaaaaaaaaaaa eeeeeeeeeeeeee 'S 'T IT'S",
]


def randomise(model: torch.nn.Module) -> None:
    """Zero biases and unit gains would hide a parameter that is loaded into the wrong place."""
    model.eval()
    with torch.no_grad():
        for parameter in model.parameters():
            parameter += 0.3 * torch.randn_like(parameter)


def adamw_losses(
    model: torch.nn.Module, logits_of: Callable[[], torch.Tensor], labels: torch.Tensor
) -> torch.Tensor:
    optimizer = torch.optim.AdamW(model.parameters(), lr=0.01, weight_decay=0.1)
    losses = []
    for _ in range(5):
        loss = torch.nn.functional.cross_entropy(logits_of().flatten(0, -2), labels.flatten())
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        losses.append(loss.item())
    return torch.tensor(losses)


def pin_gpt(folder: Path) -> None:
    tokenizer = tokenizers.ByteLevelBPETokenizer()
    tokenizer.train_from_iterator(TEXTS, 340, 2, False, ["<|endoftext|>"])
    config = transformers.GPT2Config(
        vocab_size=tokenizer.get_vocab_size(),
        n_positions=48,
        n_embd=12,
        n_layer=2,
        n_head=3,
        bos_token_id=None,
        eos_token_id=None,
    )
    model = transformers.GPT2LMHeadModel(config)
    randomise(model)
    model.save_pretrained(folder)
    (folder / "generation_config.json").unlink()
    tokenizer.save(str(folder / "tokenizer.json"), pretty=False)

    rows = torch.randint(config.vocab_size, (2, 8))
    inputs, labels = rows[:, :-1].clone(), rows[:, 1:].clone()
    prompt = torch.randint(config.vocab_size, (1, 35))
    expected = {
        "inputs": inputs,
        "labels": labels,
        "logits": model(inputs).logits,
        "prompt": prompt[0],
        "greedy": model.generate(prompt, max_new_tokens=12, do_sample=False)[0, 35:].clone(),
        "losses": adamw_losses(model, lambda: model(inputs).logits, labels),
    }
    texts = {f"text{i}": text for i, text in enumerate(TEXTS)}
    expected |= {key: torch.tensor(tokenizer.encode(text).ids) for key, text in texts.items()}
    save_file(expected, folder / "expected.safetensors", texts)


def pin_vit(folder: Path) -> None:
    config = transformers.ViTConfig(
        image_size=8,
        patch_size=4,
        hidden_size=12,
        intermediate_size=20,
        num_hidden_layers=2,
        num_attention_heads=2,
        id2label=dict(enumerate(["wool", "silk", "flax", "jute", "hemp"])),
    )
    model = transformers.ViTForImageClassification(config)
    randomise(model)
    model.save_pretrained(folder)
    mean, stddev = [0.4, 0.5, 0.6], [0.2, 0.3, 0.25]
    (folder / "preprocessor_config.json").write_text(
        f'{{"image_mean": {mean}, "image_std": {stddev}}}\n'
    )

    images = torch.randint(256, (3, 3, 8, 8), dtype=torch.uint8)
    pixels = (images / 255 - torch.tensor(mean).view(3, 1, 1)) / torch.tensor(stddev).view(3, 1, 1)
    labels = torch.tensor([4, 0, 2])
    expected = {
        "inputs": images,
        "labels": labels,
        "logits": model(pixels).logits,
        "losses": adamw_losses(model, lambda: model(pixels).logits, labels),
    }
    save_file(expected, folder / "expected.safetensors")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    folder = parser.parse_args().folder
    torch.manual_seed(0)
    pin_gpt(folder / "gpt")
    pin_vit(folder / "vit")


if __name__ == "__main__":
    main()
