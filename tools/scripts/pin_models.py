#!/usr/bin/env python3
"""Write the tiny models that tests/models holds, and what PyTorch computes from them and from layers.

    tools/scripts/pin_models.py tests/models/data

Needs torch and transformers. The tests themselves need neither.
"""

import argparse
from collections.abc import Callable
from pathlib import Path
from typing import Any

import tokenizers
import torch
import transformers
from safetensors.torch import save_file
from tokenizers import pre_tokenizers
from torch.nn import functional

TEXTS = [
    "The weaver's shuttle isn't still; they've woven 1234 threads, and we'll weave more.",
    "  two spaces,   three spaces,\ttabs\t\tand\n\n\nnew lines at the end  ",
    "Café crème, naïve façade, e\u0301, 織物, ткань, 🧵🪡 and 👩\u200d🔬",
    "no\u00a0break, wide\u3000\u3000space, \u180e\u180e not a space, \x1c\x85 controls",
    "the end<|endoftext|> the the thethethe<|endoftext|><|endof",
    "aaaaaaaaaaaaaaaaaaaaaaa eeeeeeeeeeeeee 'S 'T IT'S",
]
# Llama 3's words. Qwen's numbers have one digit each.
WORDS = (
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n]*"
    r"|\s*[\r\n]+|\s+(?!\S)|\s+"
)
LLAMA3_ROPE = {"rope_type": "llama3", "rope_theta": 100.0, "factor": 8.0, "low_freq_factor": 1.0}
LLAMA3_ROPE |= {"high_freq_factor": 4.0, "original_max_position_embeddings": 32}
DECODERS: dict[str, dict[str, Any]] = {
    "llama": {"rope_parameters": LLAMA3_ROPE, "head_dim": 8, "mlp_bias": True},
    "qwen2": {"tie_word_embeddings": True},
    "qwen3": {"tie_word_embeddings": True, "head_dim": 6, "attention_bias": True},
}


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
        loss = functional.cross_entropy(logits_of().flatten(0, -2), labels.flatten())
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        losses.append(loss.item())
    return torch.tensor(losses)


def pin_text(folder: Path, model: Any, tokenizer: Any) -> None:
    rows = torch.randint(model.config.vocab_size, (2, 8))
    inputs, labels = rows[:, :-1].clone(), rows[:, 1:].clone()
    prompt = torch.randint(model.config.vocab_size, (1, 35))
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
    pin_text(folder, model, tokenizer)


def decoder_tokenizer(family: str) -> Any:
    is_llama = family == "llama"
    tokenizer = tokenizers.Tokenizer(tokenizers.models.BPE(ignore_merges=is_llama))
    words = tokenizers.Regex(WORDS if is_llama else WORDS.replace("{1,3}", ""))
    to_bytes = pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False)
    steps = [pre_tokenizers.Split(words, "isolated"), to_bytes]
    tokenizer.pre_tokenizer = pre_tokenizers.Sequence(steps)
    tokenizer.decoder = tokenizers.decoders.ByteLevel()
    trainer = tokenizers.trainers.BpeTrainer(
        vocab_size=320, special_tokens=["<|endoftext|>"], initial_alphabet=to_bytes.alphabet()
    )
    tokenizer.train_from_iterator(TEXTS, trainer)
    if is_llama:
        tokenizer.post_processor = tokenizers.processors.TemplateProcessing(
            "<|endoftext|> $A", special_tokens=[("<|endoftext|>", 0)]
        )
    else:
        tokenizer.normalizer = tokenizers.normalizers.NFC()
    return tokenizer


def pin_decoder(folder: Path, family: str) -> None:
    """Its weights are stored in bf16 and in several files, as those of real models are."""
    tokenizer = decoder_tokenizer(family)
    config = transformers.AutoConfig.for_model(
        family,
        vocab_size=tokenizer.get_vocab_size(),
        max_position_embeddings=48,
        hidden_size=16,
        intermediate_size=32,
        num_hidden_layers=2,
        num_attention_heads=4,
        num_key_value_heads=2,
        bos_token_id=None,
        eos_token_id=None,
        **DECODERS[family],
    )
    model = transformers.AutoModelForCausalLM.from_config(config)
    randomise(model)
    model.bfloat16().save_pretrained(folder, max_shard_size="15KB")
    (folder / "generation_config.json").unlink()
    tokenizer.save(str(folder / "tokenizer.json"), pretty=False)
    model = transformers.AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32)
    pin_text(folder, model, tokenizer)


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


def pin_layers(file: Path) -> None:
    x, y = 3 * torch.randn(2, 3, 4, 6), torch.randn(2, 3, 4, 6)
    gain, bias = torch.randn(2, 6)
    kernel, mean, variance = torch.randn(2, 3, 3, 4), torch.zeros(6), torch.ones(6)
    tensors = {"x": x, "y": y, "gain": gain, "bias": bias, "kernel": kernel}
    activations = "relu relu6 leaky_relu elu selu silu softplus logsigmoid mish hardsigmoid"
    for name in [*activations.split(), "hardswish", "glu"]:
        tensors[name] = getattr(functional, name)(x)
    for name in ["mse_loss", "l1_loss", "huber_loss"]:
        tensors[name] = getattr(functional, name)(x, y, reduction="none")
    divergences = functional.kl_div(x.log_softmax(-1), y.softmax(-1), reduction="none")
    planes, targets = x.movedim(-1, 1), y.softmax(-1).movedim(-1, 1)
    tensors |= {
        "bce": functional.binary_cross_entropy_with_logits(x, y.sigmoid(), reduction="none"),
        "soft": functional.cross_entropy(planes, targets, reduction="none"),
        "kl_div": divergences.sum(-1),
        "rms_norm": functional.rms_norm(x, [6], gain, 1e-6),
        "attention": functional.scaled_dot_product_attention(
            *(t.transpose(1, 2) for t in (y, y[:, :, :2], x[:, :, 2:])),
            is_causal=True,
            enable_gqa=True,
        ).transpose(1, 2),
        "mean": mean,
        "variance": variance,
    }
    # PyTorch's is [in, out / groups, spatial...].
    spread = kernel.unflatten(3, (2, 2)).permute(3, 2, 4, 0, 1).flatten(0, 1)
    on_planes = {
        "group_norm": functional.group_norm(planes, 2, gain, bias),
        "batch_norm_training": functional.batch_norm(planes, mean, variance, gain, bias, True),
        "batch_norm": functional.batch_norm(planes, mean, variance, gain, bias),
        "conv": functional.conv2d(planes, kernel.permute(3, 2, 0, 1), bias[:4], 2, 1, groups=2),
        "conv_transpose": functional.conv_transpose2d(
            planes, spread, bias[:4], (2, 3), (1, 0), (1, 2), 2, (2, 1)
        ),
    }
    tensors |= {name: result.movedim(1, -1) for name, result in on_planes.items()}
    save_file({name: tensor.contiguous().clone() for name, tensor in tensors.items()}, file)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    folder = parser.parse_args().folder
    torch.manual_seed(0)
    pin_gpt(folder / "gpt")
    pin_vit(folder / "vit")
    for family in DECODERS:
        pin_decoder(folder / family, family)
    pin_layers(folder / "layers.safetensors")


if __name__ == "__main__":
    main()
