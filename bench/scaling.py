"""Time and memory of the Gaussian kernel product, as the number of points grows."""

import multiprocessing
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from pathlib import Path

import numpy as np

from . import machine, records
from .contenders import Arrays, Outcome, failure, run_peer, run_runnel
from .records import RUNNEL, Effort, Point, Scaling
from .reference import ONCE, mismatch
from .summary import duration, growth, size
from .workloads import GROUPS, WORKLOADS

WORKLOAD = WORKLOADS["gauss_matvec"]
SIZES = [6_250, 12_500, 25_000, 50_000, 100_000, 200_000]

# A problem whose memory is nothing beside that of the process.
IDLE_SIZE = 500

# A full reference would take longer than the runs, so this many rows are checked.
CHECKED_ROWS = 64


def run(
    sizes: list[int],
    peers: list[str] | None,
    longest: float,
    runnel: Path,
    effort: Effort,
    folder: Path,
) -> list[str]:
    """Measures each contender at each size that it can manage. Gives Runnel's failure, if any."""
    scaling = Scaling(machine.describe(), {}, [], {})
    for contender in [RUNNEL, *(GROUPS["streaming"].peers if peers is None else peers)]:
        if reason := _sweep(scaling, contender, sizes, longest, runnel, effort):
            scaling.skipped[contender] = reason
            print(f"{contender} stops: {reason}", flush=True)
        records.save(folder, scaling)
    for contender in scaling.idle_bytes:
        powers = (f"{what} {power}" for what, power in growth(scaling, contender).items())
        print(f"{contender} grows as: {' | '.join(powers)}", flush=True)
    return [f"scaling: {scaling.skipped[RUNNEL]}"] if RUNNEL in scaling.skipped else []


def _sweep(
    scaling: Scaling, contender: str, sizes: list[int], longest: float, runnel: Path, effort: Effort
) -> str:
    """Adds a contender's points, and gives the reason if it stops early."""
    idle = _measure(contender, IDLE_SIZE, runnel, ONCE).measurement
    if idle.error:
        return f"it failed: {idle.error}"
    scaling.idle_bytes[contender] = idle.resident_bytes or 0
    last = None
    for n in sizes:
        factor = (n / last.n) ** 2 if last else 0
        seconds = last.measurement.seconds * factor if last else 0
        if last and contender != RUNNEL:
            memory = _growing_bytes(last, scaling) * factor
            if memory > machine.available_memory() / 2:
                return f"N = {n:,} would need about {size(memory)}"
            if seconds > longest:
                return f"N = {n:,} would take about {duration(seconds)}"
        # Runnel is told beforehand how often to run, so its patience rests on the forecast.
        repeat = sum(run * seconds <= effort.patience for run in range(effort.repeat))
        last = _measure(contender, n, runnel, Effort(max(repeat, 1), effort.patience))
        measurement = last.measurement
        if measurement.error:
            return f"N = {n:,} failed: {measurement.error}"
        scaling.points.append(last)
        resident = size(measurement.resident_bytes or 0)
        print(
            f"{contender} n={n}: {duration(measurement.seconds)}, {resident} resident", flush=True
        )
    return ""


def _growing_bytes(point: Point, scaling: Scaling) -> int:
    """The part of a point's memory that may grow with the square of N."""
    resident = (point.measurement.resident_bytes or 0) - scaling.idle_bytes[point.contender]
    return max(resident, point.measurement.temp_bytes or 0)


def _measure(contender: str, n: int, runnel: Path, effort: Effort) -> Point:
    inputs = WORKLOAD.inputs(n)
    if contender == RUNNEL:
        measurement, results = run_runnel(runnel, WORKLOAD, inputs, effort.repeat)
    else:
        # A process's peak never falls, so each point needs a new one.
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
            try:
                measurement, results = process.submit(_run_alone, contender, n, effort).result()
            except BrokenProcessPool:
                measurement, results = failure("its process died")
    measurement.error = measurement.error or _mismatch_in_some_rows(inputs, results)
    return Point(contender, n, sum(array.nbytes for array in inputs + results), measurement)


def _run_alone(peer: str, n: int, effort: Effort) -> Outcome:
    outcome = run_peer(peer, WORKLOAD, WORKLOAD.inputs(n), effort)
    measurement, results = outcome or failure("it has no version of this workload")
    measurement.resident_bytes = machine.own_peak_resident_bytes()
    return measurement, results


def _mismatch_in_some_rows(inputs: Arrays, results: Arrays) -> str:
    x, y, v = (array.astype("float64") for array in inputs)
    rows = np.linspace(0, len(x) - 1, CHECKED_ROWS).astype(int)
    expected = np.array([np.exp(-((point - y) ** 2).sum(1)) @ v for point in x[rows]])
    return mismatch([result[rows] for result in results], [expected], WORKLOAD.tolerance)
