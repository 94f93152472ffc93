"""Draws time and memory against N, on logarithmic axes."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from html import escape

from .records import RUNNEL, Point, Scaling
from .summary import duration, size
from .workloads import LABELS

WIDTH, HEIGHT = 880, 390
PANEL_WIDTH, PANEL_HEIGHT, PANEL_TOP = 335, 240, 68
INK, FAINT_INK, GRID = "#1f2328", "#59636e", "#e3e6ea"

# Told apart by dashes too, for readers who cannot by colour.
STYLES = {
    RUNNEL: ("#0072b2", "none"),
    "xla": ("#d55e00", "none"),
    "expert": ("#c98a00", "7 4"),
    "keops": ("#009e73", "2 4"),
    "iree": ("#b0589a", "9 4 2 4"),
}


@dataclass(frozen=True)
class Axis:
    """Maps values between `low` and `high` to pixels between `start` and `end`."""

    low: float
    high: float
    start: float
    end: float

    def __call__(self, value: float) -> float:
        fraction = math.log(value / self.low) / math.log(self.high / self.low)
        return round(self.start + fraction * (self.end - self.start), 1)


def _text(x: float, y: float, words: str, style: str) -> str:
    return f'<text x="{x}" y="{y}" {style}>{escape(words)}</text>'


def _line(corners: list[tuple[float, float]], style: str) -> str:
    points = " ".join(f"{x},{y}" for x, y in corners)
    return f'<polyline points="{points}" fill="none" {style}/>'


def _stroke(contender: str) -> str:
    colour, dashes = STYLES[contender]
    width = 3.5 if contender == RUNNEL else 2
    return f'stroke="{colour}" stroke-width="{width}" stroke-dasharray="{dashes}"'


def _panel(
    left: int,
    title: str,
    points: list[Point],
    value: Callable[[Point], float],
    base: int,
    label: Callable[[float], str],
) -> list[str]:
    """One chart, whose horizontal rules are at the powers of `base`."""
    right, bottom = left + PANEL_WIDTH, PANEL_TOP + PANEL_HEIGHT
    sizes = sorted({point.n for point in points})
    powers = [math.floor(math.log(value(point), base)) for point in points]
    rules = [base**power for power in range(min(powers), max(powers) + 2)]
    x = Axis(sizes[0] / 1.2, sizes[-1] * 1.2, left, right)
    y = Axis(rules[0], rules[-1], bottom, PANEL_TOP)

    shapes = [_text(left, PANEL_TOP - 12, title, f'fill="{INK}" font-weight="bold"')]
    for rule in rules:
        shapes.append(_line([(left, y(rule)), (right, y(rule))], f'stroke="{GRID}"'))
        shapes.append(_text(left - 8, y(rule) + 4, label(rule), 'text-anchor="end"'))
    for n in sizes:
        shapes.append(_line([(x(n), PANEL_TOP), (x(n), bottom)], f'stroke="{GRID}"'))
        shapes.append(_text(x(n), bottom + 18, f"{n:,}", 'text-anchor="middle" font-size="12"'))
    shapes.append(_text((left + right) / 2, bottom + 37, "N points", 'text-anchor="middle"'))
    for contender in reversed(dict.fromkeys(point.contender for point in points)):
        corners = [(x(it.n), y(value(it))) for it in points if it.contender == contender]
        shapes.append(_line(corners, _stroke(contender)))
        colour = STYLES[contender][0]
        shapes += [f'<circle cx="{cx}" cy="{cy}" r="4" fill="{colour}"/>' for cx, cy in corners]
    return shapes


def _legend(contenders: list[str]) -> list[str]:
    shapes, left, baseline = [], 80, HEIGHT - 18
    for contender in contenders:
        shapes.append(_line([(left, baseline - 4), (left + 30, baseline - 4)], _stroke(contender)))
        shapes.append(_text(left + 38, baseline, LABELS[contender], f'fill="{INK}"'))
        left += 70 + 8 * len(LABELS[contender])
    return shapes


def draw(scaling: Scaling) -> str:
    """The SVG text. It has a background of its own, so that it reads on a page of any colour."""
    points, title = scaling.points, "exp(-sqdist(x, y)) @ v, in three dimensions"

    def resident(point: Point) -> float:
        return point.measurement.resident_bytes or 1

    return "\n".join(
        [
            f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {WIDTH} {HEIGHT}" role="img"'
            f' width="{WIDTH}" font-family="sans-serif" font-size="13" fill="{FAINT_INK}">',
            f"<title>Time and memory against N for {title}</title>",
            f'<rect width="{WIDTH}" height="{HEIGHT}" rx="8" fill="#ffffff"/>',
            _text(WIDTH / 2, 27, title, f'fill="{INK}" font-size="16" text-anchor="middle"'),
            *_panel(80, "Time", points, lambda it: it.measurement.seconds, 10, duration),
            *_panel(515, "Peak resident memory", points, resident, 4, size),
            *_legend(list(dict.fromkeys(point.contender for point in points))),
            "</svg>\n",
        ]
    )
