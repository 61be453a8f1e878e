"""Time `weft generate` beside llama.cpp's llama-bench, and beside a loop that only reads memory.

  tools/race/language.py --llama-bench=PATH

Needs gguf, huggingface_hub, safetensors, torch and a C compiler. llama.cpp gets the same weights,
as BF16 and Q8_0, without a vocabulary. Each figure is the median of the rounds, in which the
contestants take turns.
"""

import argparse
import json
import os
import statistics
import subprocess
import tempfile
from pathlib import Path
from typing import Any

import gguf
from huggingface_hub import snapshot_download
from safetensors.torch import load_file

PROMPT_TOKENS, NEW_TOKENS = 512, 128
TYPES = {"bf16": gguf.GGMLQuantizationType.BF16, "int8": gguf.GGMLQuantizationType.Q8_0}
READ_LOOP = r"""
#include <omp.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

int main(int argc, char** argv) {
  const long bytes = atol(argv[1]), count = bytes / 8, passes = 100;
  long *words = aligned_alloc(1 << 21, (bytes >> 21) + 1 << 21), sum = 0;
  madvise(words, bytes, MADV_HUGEPAGE);
  memset(words, 1, bytes);
  const double start = omp_get_wtime();
  for (int pass = 0; pass < passes; ++pass) {
#pragma omp parallel for reduction(+ : sum)
    for (long i = 0; i < count; ++i) sum += words[i];
  }
  printf("%f\n", passes / (omp_get_wtime() - start));
  return sum == 0;
}
"""


def output_of(*words: object) -> str:
    return subprocess.run(list(map(str, words)), capture_output=True, text=True, check=True).stdout


def write_gguf(folder: Path, path: Path, matrices: gguf.GGMLQuantizationType) -> None:
    config = json.loads((folder / "config.json").read_text())
    writer = gguf.GGUFWriter(path, "llama")
    writer.add_tokenizer_model("none")
    writer.add_vocab_size(config["vocab_size"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    for key, tensor in load_file(folder / "model.safetensors").items():
        kind = matrices if tensor.ndim == 2 else gguf.GGMLQuantizationType.F32
        values = gguf.quants.quantize(tensor.float().numpy(), kind)
        writer.add_tensor(names.get_name(key, [".weight"]), values, raw_dtype=kind)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def time_round(options: argparse.Namespace, dtype: str, scratch: Path) -> list[float]:
    def generate(prompt: str, tokens: int) -> Any:
        flags = [f"--weights={options.model}", f"--dtype={dtype}", f"--tokens={tokens}", "--json"]
        lines = output_of(options.weft, "generate", f"--prompt={prompt}", "--temperature=0", *flags)
        return json.loads(lines.splitlines()[-1])

    def llama_bench(prompt: int, tokens: int) -> float:
        flags = ["-p", prompt, "-n", tokens, "-r", 1, "-t", len(os.sched_getaffinity(0))]
        report = output_of(options.llama_bench, "-m", scratch / dtype, "-o", "json", *flags)
        return float(json.loads(report)[0]["avg_ts"])

    reading = generate(" the" * PROMPT_TOKENS, 1)["prompt_tokens_per_second"]
    their_reading, their_writing = llama_bench(PROMPT_TOKENS, 0), llama_bench(0, NEW_TOKENS)
    report = generate("Once", NEW_TOKENS)
    writing = report["tokens_per_second"]
    passes = float(output_of(scratch / "read", report["weight_bytes"]))
    return [reading, their_reading, writing, their_writing, 100 * writing / passes]


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("--llama-bench", type=Path, required=True)
    parser.add_argument("--weft", type=Path, default=Path(__file__).parents[2] / "build/bin/weft")
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct", help="a Llama")
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()
    folder = Path(snapshot_download(options.model, allow_patterns=["*.json", "*.safetensors"]))
    print("| weights | prompt | llama.cpp | generation | llama.cpp | % of a loop that reads |")
    print("| --- |" + " ---: |" * 5)
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        (scratch / "read.c").write_text(READ_LOOP)
        output_of(
            "cc", "-O3", "-march=native", "-fopenmp", scratch / "read.c", "-o", scratch / "read"
        )
        for dtype, kind in TYPES.items():
            write_gguf(folder, scratch / dtype, kind)
            rounds = [time_round(options, dtype, scratch) for _ in range(options.rounds)]
            medians = [f"{statistics.median(column):.0f}" for column in zip(*rounds, strict=True)]
            print(f"| {dtype} |", " | ".join(medians), "|", flush=True)


if __name__ == "__main__":
    main()
