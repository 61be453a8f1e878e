"""Draws the README's chart from the table of workloads in docs/performance.md.

python3 tools/race/chart.py > docs/speedups.svg
"""

import html
import math
import re
from pathlib import Path

PAGE = Path(__file__).resolve().parents[2] / "docs/performance.md"
WIDTH, LEFT, RIGHT, TOP, PITCH = 760, 390, 700, 44, 22


def read_speedups() -> list[tuple[float, str]]:
    section = PAGE.read_text().partition("\n## Workloads\n")[2].partition("\n## ")[0]
    rows = re.findall(r"^\| (`.*?) \|.*\| ([\d.]+)x \|$", section, re.MULTILINE)
    if not rows:
        raise SystemExit(f"{PAGE} has no speed-ups under the heading Workloads")
    return [(float(ratio), name.replace("`", "")) for name, ratio in rows]


def draw(rows: list[tuple[float, str]]) -> str:
    """Bars start at 1x on a logarithmic axis, so that a loss shows as clearly as a gain."""
    low = min(-0.25, math.log2(min(rows)[0]))
    high = max(1.0, math.log2(max(rows)[0]))
    bottom = TOP + PITCH * len(rows)

    def x(ratio: float) -> float:
        return round(LEFT + (RIGHT - LEFT) * (math.log2(ratio) - low) / (high - low), 1)

    parts = [
        f'<rect width="{WIDTH}" height="{bottom + 28}" fill="white"/>',
        '<text x="12" y="24" font-size="14" font-weight="bold">'
        + "weft's speed-up over the best of JAX, PyTorch, torch.compile and IREE</text>",
    ]
    for power in range(math.ceil(low), math.floor(high) + 1):
        tick = x(2**power)
        parts += [
            f'<path d="M{tick} {TOP - 4}V{bottom}" stroke="{"#ddd" if power else "#333"}"/>',
            f'<text x="{tick}" y="{bottom + 16}" text-anchor="middle">{2**power:g}x</text>',
        ]
    for i, (ratio, name) in enumerate(rows):
        y = TOP + PITCH * i
        start, end = sorted([x(1), x(ratio)])
        colour = "#2f7fd1" if ratio >= 1 else "#d9822b"
        parts += [
            f'<text x="{LEFT - 8}" y="{y + 12}" text-anchor="end">{html.escape(name)}</text>',
            f'<rect x="{start}" y="{y}" width="{end - start:.1f}" height="15" fill="{colour}"/>',
            f'<text x="{end + 5:.1f}" y="{y + 12}">{ratio:.2f}x</text>',
        ]
    head = f'width="{WIDTH}" height="{bottom + 28}" font-family="sans-serif" font-size="12"'
    return "\n".join([f'<svg xmlns="http://www.w3.org/2000/svg" {head}>', *parts, "</svg>"])


if __name__ == "__main__":
    print(draw(read_speedups()))
