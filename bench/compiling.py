"""The time and memory that compiling takes, as programs grow tenfold."""

import subprocess
import tempfile
from collections.abc import Callable
from pathlib import Path

from . import machine, records
from .contenders import RUNNEL_TIMEOUT_SECONDS
from .records import BenchError, Compilation, Compiling, Growth
from .summary import duration, size
from .workloads.long import HEAVY, LONG

OPS = (2_000, 20_000)
CONSTANT_BYTES = (10_000_000, 100_000_000)

# Ten times the program may take this many times the time, and the memory.
MOST_GROWTH = 15


def run(names: list[str], small: bool, runnel: Path, folder: Path) -> list[str]:
    """Measures the named programs, or all. Gives each that grows faster than it may."""
    programs = {name: (write, OPS) for name, write in LONG.items()}
    programs |= {name: (write, CONSTANT_BYTES) for name, write in HEAVY.items()}
    if unknown := set(names) - set(programs):
        raise BenchError(f"{', '.join(sorted(unknown))}: not among {', '.join(programs)}")
    compiling, shortfalls = Compiling(machine.describe(), []), []
    for name in names or programs:
        write, sizes = programs[name]
        growth = Growth(name, *(_compile(runnel, write, it // 20 if small else it) for it in sizes))
        compiling.programs.append(growth)
        records.save(folder, compiling)
        print(" | ".join(cells(growth)), flush=True)
        if max(growth.ratios) > MOST_GROWTH:
            shortfalls.append(f"compiling: {name} grows more than {MOST_GROWTH} times")
    return shortfalls


def cells(growth: Growth) -> list[str]:
    """The name, the two compilations, and how time and memory grow from one to the other."""
    both = (growth.small, growth.large)
    costs = (f"{duration(it.seconds)}, {size(it.resident_bytes)}" for it in both)
    return [f"`{growth.name}`", *costs, *(f"{ratio:.1f}×" for ratio in growth.ratios)]


def _compile(runnel: Path, write: Callable[[int], str], amount: int) -> Compilation:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "program.mlir").write_text(write(amount))
        command = ["time", "--format=%U %S %M", "--output=usage"]
        command += ["timeout", "--foreground", "--verbose", str(RUNNEL_TIMEOUT_SECONDS)]
        command += [str(runnel), "compile", "program.mlir", "-o", "program.rnl"]
        done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
        if done.returncode:
            raise BenchError(f"compiling ends with status {done.returncode}: {done.stderr[:500]}")
        user, system, peak = (folder / "usage").read_text().split()
    return Compilation(float(user) + float(system), int(peak) * 1024)
