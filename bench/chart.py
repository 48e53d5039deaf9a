"""Draws the ratios in docs/performance.md as docs/performance.svg."""

from collections import defaultdict
from html import escape

from bench import common

COLOURS = {"exact": "#0072b2", "bf16": "#009e73", "int8": "#e69f00", "int4": "#cc79a7"}
LEFT, WIDTH, TOP, BAR, GAP = 200, 520, 56, 11, 10


def read_ratios() -> dict[str, dict[str, float]]:
    ratios: dict[str, dict[str, float]] = defaultdict(dict)
    for line in common.PERFORMANCE_PAGE.read_text().splitlines():
        cells = [cell.strip(" `") for cell in line.split("|")[1:-1]]
        row = dict(zip(common.CELL_COLUMNS, cells, strict=False))
        if len(cells) == len(common.CELL_COLUMNS) and row["Precision"] in COLOURS and row["Ratio"]:
            ratios[row["Work"]][row["Precision"]] = float(row["Ratio"])
    return ratios


def label(x: float, y: float, text: str, anchor: str = "start", size: int = 12) -> str:
    place = f'x="{x:.0f}" y="{y:.0f}" text-anchor="{anchor}" font-size="{size}"'
    return f"<text {place}>{escape(text)}</text>"


def bar(x: float, y: float, width: float, colour: str) -> str:
    return f'<rect x="{x:.0f}" y="{y}" width="{width:.1f}" height="{BAR - 1}" fill="{colour}"/>'


def draw(ratios: dict[str, dict[str, float]]) -> str:
    unit = WIDTH / max(ratio for row in ratios.values() for ratio in row.values())
    shapes = [
        label(10, 20, "Speed as a multiple of the best peer's at the like precision", size=14)
    ]
    for place, (precision, colour) in enumerate(COLOURS.items()):
        shapes += [
            bar(LEFT + 80 * place, 33, 14, colour),
            label(LEFT + 80 * place + 18, 42, precision),
        ]
    y = TOP
    for work, row in ratios.items():
        shapes.append(label(LEFT - 8, y + len(row) * BAR / 2 + 4, work, "end"))
        for precision, ratio in row.items():
            shapes.append(bar(LEFT, y, ratio * unit, COLOURS[precision]))
            shapes.append(label(LEFT + ratio * unit + 4, y + BAR - 2, f"{ratio:.2f}", size=10))
            y += BAR
        y += GAP
    shapes.append(f'<path d="M{LEFT + unit:.0f} {TOP - 4}V{y - 4}" stroke="#333"/>')
    shapes.append(label(LEFT + unit, y + 8, "the best peer", "middle"))
    size = f'width="{LEFT + WIDTH + 40}" height="{y + 18}"'
    opening = f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif">'
    return "\n".join([opening, f'<rect {size} fill="white"/>', *shapes, "</svg>", ""])


if __name__ == "__main__":
    common.PERFORMANCE_PAGE.with_suffix(".svg").write_text(draw(read_ratios()))
