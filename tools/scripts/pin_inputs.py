#!/usr/bin/env python3
"""Write the images and settings that tests/models holds, with what Pillow and transformers give.

    tools/scripts/pin_inputs.py tests/models/data

Needs pillow, torch and transformers, and the tiny GPT-2 that pin_models.py writes.
"""

import argparse
import io
import json
import shutil
import struct
import tempfile
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import transformers
from PIL import Image, ImageOps
from safetensors.numpy import save_file

Json = dict[str, Any]

EXIF_ORIENTATION = 0x112
MODES = {
    "png": ["1", "L", "LA", "P", "RGB", "RGBA", "I;16"],
    "jpeg": ["L", "RGB", "CMYK"],
    "tiff": ["1", "L", "LA", "P", "RGB", "RGBA", "CMYK", "I;16"],
    "webp": ["RGB", "RGBA"],
    "bmp": ["1", "P", "RGB"],
    "gif": ["L", "P"],
    "ppm": ["1", "L", "RGB", "I;16"],
    "tga": ["RGB"],
}
PREPROCESSORS: list[Json] = [
    *({"size": 8, "resample": number} for number in range(4)),
    {"size": {"height": 8, "width": 8}, "do_rescale": False, "image_mean": 100, "image_std": 50},
    {"size": [8, 8], "rescale_factor": 0.01, "do_normalize": False},
    {"size": 8, "do_convert_rgb": True},
    {"size": {"shortest_edge": 9}, "do_center_crop": True, "crop_size": 8},
    {"size": 10, "default_to_square": False, "do_center_crop": True, "crop_size": [8, 8]},
    {"size": {"height": 5, "width": 11}, "do_center_crop": True, "crop_size": 8},
    {"do_resize": False, "do_center_crop": True, "crop_size": {"height": 8, "width": 8}},
    {"image_processor_type": "DeiTImageProcessor", "size": 10, "crop_size": 8},
]
TEXTS = [
    "the end",
    "",
    " the<|endoftext|>end <|endoftext|>  the",
    "the \u3000<a>\t end<a>, é<a> _<a> (<a>) <a><b> <a>b",
]


def noise(height: int, width: int) -> Any:
    return np.random.default_rng(0).integers(256, size=(height, width, 4), dtype=np.uint8)


def planes(image: Image.Image) -> Any:
    return np.ascontiguousarray(np.array(image.convert("RGB")).transpose(2, 0, 1))


def encode(image: Image.Image, kind: str, **options: Any) -> bytes:
    file = io.BytesIO()
    image.save(file, kind, **options)
    return file.getvalue()


def in_mode(samples: Any, mode: str) -> Image.Image:
    if mode == "I;16":
        return Image.fromarray(samples[..., 0].astype(np.uint16) * 256 + samples[..., 1])
    if mode in ("RGBA", "CMYK"):
        return Image.frombytes(mode, samples.shape[1::-1], samples.tobytes())
    return Image.fromarray(samples[..., :3]).quantize(8).convert("RGB" if mode == "P" else mode)


def image_files() -> Iterator[tuple[str, bytes]]:
    samples = noise(4, 6)
    rgb = Image.fromarray(samples[..., :3])
    for kind, modes in MODES.items():
        for mode in modes:
            image = rgb.quantize(8) if mode == "P" else in_mode(samples, mode)
            yield f"{mode}.{kind}", encode(image, kind)
    exif = Image.Exif()
    for orientation in range(1, 9):
        exif[EXIF_ORIENTATION] = orientation
        for kind in ("png", "jpeg", "tiff", "webp"):
            yield f"orientation{orientation}.{kind}", encode(rgb, kind, exif=exif, optimize=True)

    png, chunk = encode(rgb, "png"), b"eXIf" + exif.tobytes().removeprefix(b"Exif\0\0")
    chunk = struct.pack(">I", len(chunk) - 4) + chunk + struct.pack(">I", zlib.crc32(chunk))
    yield "exif_at_the_end.png", png[:-12] + chunk + png[-12:]
    yield "bad_profile.png", encode(rgb, "png", icc_profile=b"not a profile")
    jpeg = encode(rgb, "jpeg", optimize=True)
    yield "stray_bytes.jpeg", jpeg[:20] + b"\0\0\0" + jpeg[20:]
    yield "progressive.jpeg", encode(rgb, "jpeg", progressive=True)
    yield "lzw.tiff", encode(rgb, "tiff", compression="tiff_lzw")
    gif = encode(rgb.quantize(8), "gif")
    yield "wide_canvas.gif", gif[:6] + struct.pack("<HH", 9, 5) + gif[10:]
    yield (
        "10_bits.pgm",
        b"P5 6 4 1023\n" + (samples[..., 0].astype(int) * 4).astype(">u2").tobytes(),
    )
    yield "4_bits.ppm", b"P6\r\n# By hand\r\n6 4\r\n15\n" + (samples[..., :3] // 16).tobytes()
    yield "text.pgm", b"P2 3 1 100\n0 40 100"


def decode(file: bytes) -> Any:
    image = ImageOps.exif_transpose(Image.open(io.BytesIO(file)))
    if image.mode.startswith("I"):  # Pillow's own conversion clips 16 bits to 8.
        image = Image.fromarray(np.round(np.array(image) / 257).astype(np.uint8))
    return planes(image)


def pin_images(folder: Path) -> None:
    tensors = {}
    for name, file in image_files():
        tensors[f"file/{name}"] = np.frombuffer(file, np.uint8)
        tensors[f"pixels/{name}"] = decode(file)
    save_file(tensors, folder / "images.safetensors")


def pin_preprocessors(folder: Path) -> None:
    image = Image.fromarray(noise(12, 16))
    tensors = {"png": np.frombuffer(encode(image, "png"), np.uint8)}
    for i, settings in enumerate(PREPROCESSORS):
        name = settings.get("image_processor_type", "ViTImageProcessor")
        processor = getattr(transformers, name + "Pil").from_dict(settings)
        given = image if "do_convert_rgb" in settings else image.convert("RGB")
        tensors[str(i)] = np.ascontiguousarray(processor(given).pixel_values[0], np.float32)
    metadata = {str(i): json.dumps(settings) for i, settings in enumerate(PREPROCESSORS)}
    save_file(tensors, folder / "preprocessors.safetensors", metadata)


def tokenizer_cases(size: int) -> Iterator[Json]:
    """Files for a folder. Those of tokenizer.json replace its keys, and null splits it in two."""

    def token(content: str, **flags: bool) -> Json:
        off = dict.fromkeys(["single_word", "lstrip", "rstrip", "normalized", "special"], False)
        return {"content": content, **off, **flags}

    def added(*tokens: Json) -> Json:
        new = [{"id": size + i, **entry} for i, entry in enumerate(tokens)]
        return {"added_tokens": [{"id": 0, **token("<|endoftext|>", special=True)}, *new]}

    tokenizer, config = "tokenizer.json", "tokenizer_config.json"
    prefix = {"type": "ByteLevel", "add_prefix_space": True, "trim_offsets": True}
    text, end = {"Sequence": {"id": "A", "type_id": 0}}, {"SpecialToken": {"id": "e", "type_id": 0}}
    template = {"type": "TemplateProcessing", "single": [end, text, end], "pair": [text]}
    ends = {"special_tokens": {"e": {"id": "e", "ids": [0], "tokens": ["<|endoftext|>"]}}}
    cut = {"direction": "Right", "max_length": 2, "strategy": "LongestFirst", "stride": 0}

    yield {config: {"add_prefix_space": True}}
    yield {tokenizer: {"pre_tokenizer": prefix}, config: {"add_prefix_space": False}}
    yield {tokenizer: {"pre_tokenizer": prefix}, config: {"tokenizer_class": "TokenizersBackend"}}
    yield {tokenizer: {"post_processor": template | ends}}
    yield {tokenizer: {"truncation": cut}}
    for flag in ("lstrip", "rstrip", "single_word"):
        yield {tokenizer: added(token("<a>", **{flag: True}))}
    yield {tokenizer: added(token("<a>"), token("<a><b>"))}
    yield {tokenizer: added(token("<a>"), token("(<a>)", normalized=True))}
    yield {tokenizer: added(token("<a>")), config: {"split_special_tokens": True}}
    yield {config: {"added_tokens_decoder": {size: token("<a>", rstrip=True)}, "eos_token": "<a>"}}
    yield {config: {"pad_token": "<b>", "additional_special_tokens": ["<a>"]}}
    yield {"special_tokens_map.json": {"eos_token": token("<a>", lstrip=True)}}
    yield {tokenizer: None, "added_tokens.json": {"<b>": size + 1, "<a>": size}}
    yield {tokenizer: None, config: {"add_bos_token": True, "add_prefix_space": True}}
    yield {tokenizer: None, config: {"add_eos_token": True, "eos_token": "<b>"}}


def load_tokenizer(gpt: Path, files: Json) -> Any:
    whole = json.loads((gpt / "tokenizer.json").read_text())
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(shutil.copytree(gpt, scratch, dirs_exist_ok=True))
        for name, contents in files.items():
            if contents is None:
                (folder / name).unlink()
                (folder / "vocab.json").write_text(json.dumps(whole["model"]["vocab"]))
                merges = [" ".join(pair) + "\n" for pair in whole["model"]["merges"]]
                (folder / "merges.txt").write_text("".join(merges))
            else:
                base = whole if name == "tokenizer.json" else {}
                (folder / name).write_text(json.dumps(base | contents))
        return transformers.AutoTokenizer.from_pretrained(folder)


def pin_tokenizers(folder: Path) -> None:
    size = json.loads((folder / "gpt/config.json").read_text())["vocab_size"]
    lines = []
    for files in tokenizer_cases(size):
        tokenizer = load_tokenizer(folder / "gpt", files)
        ids = {text: tokenizer(text).input_ids for text in TEXTS}
        lines.append(json.dumps({"files": files, "ids": ids, "eos": tokenizer.eos_token_id}) + "\n")
    (folder / "tokenizers.jsonl").write_text("".join(lines))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    folder = parser.parse_args().folder
    pin_images(folder)
    pin_preprocessors(folder)
    pin_tokenizers(folder)


if __name__ == "__main__":
    main()
