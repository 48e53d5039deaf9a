"""Draws the ratios in docs/performance.md as docs/performance.svg."""

import re
from collections import defaultdict
from html import escape

from bench import common

COLOURS = {"exact": "#0072b2", "bf16": "#009e73", "int8": "#e69f00", "int4": "#cc79a7"}
LEFT, WIDTH, TOP, BAR, GAP = 230, 520, 56, 11, 10


Ratio = tuple[float, float, float]
"""The median, the lowest and the highest."""


def read_ratios(page: str) -> dict[str, dict[str, Ratio]]:
    """From the tables of races, which are known by their headings."""
    ratios: dict[str, dict[str, Ratio]] = defaultdict(dict)
    for table in re.findall(r"(?:^\|.*\n)+", page, re.MULTILINE):
        heading, _, *rows = (
            [cell.strip(" `") for cell in line.split("|")[1:-1]] for line in table.splitlines()
        )
        for work, precision, *_, ratio in rows if heading == common.CELL_COLUMNS else []:
            if ratio:
                median, lowest, highest = map(float, re.findall(r"[\d.]+", ratio))
                ratios[work][precision] = median, lowest, highest
    return ratios


def label(x: float, y: float, text: str, anchor: str = "start", size: int = 12) -> str:
    place = f'x="{x:.0f}" y="{y:.0f}" text-anchor="{anchor}" font-size="{size}"'
    return f"<text {place}>{escape(text)}</text>"


def bar(x: float, y: float, width: float, colour: str) -> str:
    return f'<rect x="{x:.0f}" y="{y}" width="{width:.1f}" height="{BAR - 1}" fill="{colour}"/>'


def draw(ratios: dict[str, dict[str, Ratio]]) -> str:
    unit = WIDTH / max(ratio[2] for row in ratios.values() for ratio in row.values())
    shapes = [
        label(
            10,
            20,
            "Speed as a multiple of the best peer's: the median, and the range of the runs",
            size=14,
        )
    ]
    for place, (precision, colour) in enumerate(COLOURS.items()):
        shapes += [
            bar(LEFT + 80 * place, 33, 14, colour),
            label(LEFT + 80 * place + 18, 42, precision),
        ]
    y = TOP
    for work, row in ratios.items():
        shapes.append(label(LEFT - 8, y + len(row) * BAR / 2 + 4, work, "end"))
        for precision, (median, lowest, highest) in row.items():
            shapes.append(bar(LEFT, y, median * unit, COLOURS[precision]))
            line = f"M{LEFT + lowest * unit:.1f} {y + BAR // 2}H{LEFT + highest * unit:.1f}"
            shapes.append(f'<path d="{line}" stroke="#000"/>')
            shapes.append(label(LEFT + highest * unit + 4, y + BAR - 2, f"{median:.2f}", size=10))
            y += BAR
        y += GAP
    shapes.append(f'<path d="M{LEFT + unit:.0f} {TOP - 4}V{y - 4}" stroke="#333"/>')
    shapes.append(label(LEFT + unit, y + 8, "the best peer", "middle"))
    size = f'width="{LEFT + WIDTH + 40}" height="{y + 18}"'
    opening = f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif">'
    return "\n".join([opening, f'<rect {size} fill="white"/>', *shapes, "</svg>", ""])


if __name__ == "__main__":
    page = common.PERFORMANCE_PAGE
    page.with_suffix(".svg").write_text(draw(read_ratios(page.read_text())))
