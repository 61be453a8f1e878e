"""Writes the bytes of the tokens in the JSON of `weft generate`: bytes_of.py TOKENIZER_JSON."""

import json
import sys
from pathlib import Path

# GPT-2's vocabulary spells a printable byte as itself, and the others as characters from 256 on.
printable = [*range(33, 127), *range(161, 173), *range(174, 256)]
others = [byte for byte in range(256) if byte not in printable]
byte_of = {chr(b): b for b in printable} | {chr(256 + i): b for i, b in enumerate(others)}

vocabulary = json.loads(Path(sys.argv[1]).read_bytes())["model"]["vocab"]
spelling = {token: text for text, token in vocabulary.items()}
report = json.loads(sys.stdin.buffer.read().splitlines()[-1])
text = "".join(spelling[token] for token in report["prompt_tokens"] + report["tokens"])
sys.stdout.buffer.write(bytes(byte_of[character] for character in text) + b"\n")
