"""The figures that follow from the measurements."""

import math
import statistics
from dataclasses import dataclass
from itertools import pairwise

from .records import MIB, RUNNEL, Peaks, Row, Scaling

# A process's peak varies by about this much from one run to the next.
RESIDENT_NOISE = MIB // 2


def duration(seconds: float) -> str:
    if seconds >= 0.9995:
        return f"{seconds:.3g} s"
    return f"{seconds * 1e3:.3g} ms" if seconds >= 0.9995e-3 else f"{seconds * 1e6:.3g} µs"


def size(count: float) -> str:
    for unit, scale in [("GiB", 2**30), ("MiB", MIB), ("KiB", 2**10)]:
        if count >= scale:
            number = count / scale
            return f"{number:.0f} {unit}" if number >= 10 else f"{number:.2g} {unit}"
    return f"{count:.0f} B"


def speed_up(row: Row) -> float | None:
    """Against the fastest peer that got the right answer."""
    times = {name: it.seconds for name, it in row.contenders.items() if not it.error}
    ours = times.pop(RUNNEL, None)
    return min(times.values()) / ours if ours and times else None


def share_of_peak(row: Row, peaks: Peaks) -> tuple[float, str]:
    """The least time that the machine allows over Runnel's, and which peak sets that time."""
    least, peak = max(
        (row.operations / peaks.operations[row.dtype], "arithmetic"),
        (row.data_bytes / peaks.bandwidth_for(row.data_bytes), "bandwidth"),
    )
    return least / row.contenders[RUNNEL].seconds, peak


@dataclass(frozen=True)
class GroupSummary:
    name: str
    count: int
    right: int
    speed_ups: list[float]

    @property
    def mean(self) -> float:
        return statistics.geometric_mean(self.speed_ups) if self.speed_ups else 0

    @property
    def worst(self) -> float:
        return min(self.speed_ups, default=0)

    def __str__(self) -> str:
        text = f"{self.name}: {self.right} of {self.count} right"
        if self.speed_ups:
            text += f"; against the best peer {self.mean:.2f}x (geometric mean)"
            text += f", worst {self.worst:.2f}x"
        return text


def summarise(rows: list[Row]) -> list[GroupSummary]:
    summaries = []
    for group in dict.fromkeys(row.group for row in rows):
        own = [row for row in rows if row.group == group]
        right = sum(not row.contenders[RUNNEL].error for row in own)
        ratios = [ratio for row in own if (ratio := speed_up(row))]
        summaries.append(GroupSummary(group, len(own), right, ratios))
    return summaries


@dataclass(frozen=True)
class Floors:
    """The speed-ups that each group must reach."""

    at_least: dict[str, float]
    none_under: dict[str, float]

    def shortfalls(self, rows: list[Row]) -> list[str]:
        found = [f"{row.name}: {error}" for row in rows if (error := row.contenders[RUNNEL].error)]
        for group in summarise(rows):
            for what, ratio, floors in [
                ("mean", group.mean, self.at_least),
                ("worst", group.worst, self.none_under),
            ]:
                if ratio < (floor := floors.get(group.name, 0)):
                    found.append(
                        f"{group.name}: the {what} speed-up, {ratio:.2f}, is under {floor}"
                    )
        return found


def exponent(points: list[tuple[int, float]]) -> str:
    """The power of N that fits best, if there are enough points to tell."""
    if len(points) < 3:
        return "–"
    sizes, values = (
        [math.log(number) for number in column] for column in zip(*points, strict=True)
    )
    return f"N^{statistics.linear_regression(sizes, values).slope:.2f}"


def growth(scaling: Scaling, contender: str) -> dict[str, str]:
    """How a contender's time and memory grow."""
    times: list[tuple[int, float]] = []
    planned: list[tuple[int, float]] = []
    resident: list[tuple[int, float]] = []
    for point in (point for point in scaling.points if point.contender == contender):
        measurement = point.measurement
        times.append((point.n, measurement.seconds))
        if measurement.temp_bytes is not None:
            planned.append((point.n, point.data_bytes + measurement.temp_bytes))
        resident.append((point.n, measurement.resident_bytes or 0))
    # The compiler's own memory dwarfs a small problem's. It cancels in the rise from one size to
    # the next, which grows as the same power.
    rises = [
        (n, (after - before) / math.log(n / previous))
        for (previous, before), (n, after) in pairwise(resident)
        if after - before > RESIDENT_NOISE
    ]
    return {
        "time": exponent(times),
        "planned memory": exponent(planned),
        "resident memory": exponent(rises),
    }
