"""Writes the tables of reports/return-protection."""

import re
from pathlib import Path
from statistics import fmean, median

from publishing import (
    ROOT,
    Record,
    change,
    change_with_interval,
    distinct,
    gimbal,
    machine,
    one,
    publish,
    read_lines,
    select,
    table,
)

REPORT = "return-protection"
BASELINE = "unprotected"
SPARC = {"xor-global": "+17.44%", "xor-process": "+37.09%", "shadow-stack": "+38.86%"}
MODES = list(SPARC)
CACHE_MISSES = {
    "l1i_misses": "l1_miss",
    "l1d_misses": "l1_miss",
    "l2_misses": "l2_miss",
    "ll_misses": "ll_miss",
}
TLB_MISSES = {"itlb_misses": "tlb_miss", "dtlb_misses": "tlb_miss"}


def calls(experiment: str) -> dict[str, int]:
    """How many calls each of an experiment's recursions makes."""
    text = (ROOT / "reports" / REPORT / experiment).read_text()
    found = re.findall(r'\[benchmarks\.(\w+)\][^[]*run = "\./recursion (\d+) (\d+)"', text)
    return {name: int(depth) * int(rounds) for name, depth, rounds in found}


def mean(runs: list[Record], counter: str, **cell: str) -> float:
    """One modelled counter's mean over a cell's layouts."""
    return fmean(run["metrics"][f"modelled_{counter}"] for run in select(runs, **cell))


def signed(number: float, digits: int) -> str:
    """A number with its sign."""
    return f"{round(number, digits) + 0.0:+.{digits}f}".replace("-", "−")


def time_per_call(folder: Path) -> str:
    """The recursions' CPU time, beside the paper's figures."""
    analysis, counts = gimbal("analyze", folder), calls("recursion.toml")

    def cell(name: str, mode: str) -> str:
        seconds = one(analysis["samples"], benchmark=name, treatment=mode)["median"]
        found = select(analysis["comparisons"], benchmark=name, treatment=mode)
        return ", ".join([f"{seconds / counts[name] * 1e9:.2f} ns", *map(change_with_interval, found)])

    rows = [
        [mode, SPARC.get(mode, ""), *(cell(name, mode) for name in counts)] for mode in [BASELINE, *MODES]
    ]
    header = ["Mode", "StackGhost on SPARC", *(f"{name} [95% interval]" for name in counts)]
    return f"{table(header, rows)}\n\n{analysis['samples'][0]['n']} rounds. {machine(folder)}"


def instructions_per_call(folder: Path) -> str:
    """The deep recursion's instructions on each target."""
    runs, count = read_lines(folder / "runs.jsonl"), calls("recursion-modelled.toml")["deep"]
    targets = sorted(distinct(runs, "target"), reverse=True)

    def cell(target: str, mode: str) -> str:
        base, own = (
            mean(runs, "instructions", benchmark="deep", target=target, treatment=name) / count
            for name in (BASELINE, mode)
        )
        return f"{own:.1f}" + ("" if mode == BASELINE else f" ({signed(own - base, 1)})")

    rows = [[mode, *(cell(target, mode) for target in targets)] for mode in [BASELINE, *MODES]]
    return f"{table(['Mode', *targets], rows)}\n\n{machine(folder)}"


def costs() -> dict[str, float]:
    """The cycles that the haswell preset charges for each event."""
    preset = (ROOT / "harness/engine/src/model/presets/haswell.toml").read_text()
    found = re.findall(r"^(\w+) = ([\d.]+)$", preset.split("[costs]")[1], re.MULTILINE)
    return {name: float(cost) for name, cost in found}


def added_cycles(runs: list[Record], mode: str) -> list[float]:
    """What a mode adds to one program's cycles: in all, by instructions, cache misses and TLB misses."""
    cost = costs()

    def added(counter: str) -> float:
        return mean(runs, counter, treatment=mode) - mean(runs, counter, treatment=BASELINE)

    def priced(events: dict[str, str]) -> float:
        return sum(added(counter) * cost[event] for counter, event in events.items())

    return [
        added("cycles"),
        priced({"instructions": "instruction"}),
        priced(CACHE_MISSES),
        priced(TLB_MISSES),
    ]


def with_rest(parts: list[float]) -> list[float]:
    """The parts, and what they leave of the whole."""
    return [*parts, parts[0] - sum(parts[1:])]


CAUSES = ["Instructions", "Cache misses", "First-level TLB misses", "The rest"]


def causes_per_call(folder: Path) -> str:
    """Where the recursions' added cycles come from."""
    runs = select(read_lines(folder / "runs.jsonl"), target="x86_64")
    rows = []
    for name, count in calls("recursion-modelled.toml").items():
        for mode in MODES:
            parts = with_rest(added_cycles(select(runs, benchmark=name), mode))
            rows.append([f"{name}, {mode}", *(signed(part / count, 2) for part in parts)])
    return table(["Recursion and mode", "Added cycles a call", *CAUSES], rows)


def causes_in_suite(folder: Path) -> str:
    """Where the guests' added cycles come from, as a mean share of their unprotected cycles."""
    runs = read_lines(folder / "runs.jsonl")
    guests = [select(runs, benchmark=name) for name in distinct(runs, "benchmark")]
    rows = []
    for mode in MODES:
        shares = [
            [
                part / mean(guest, "cycles", treatment=BASELINE)
                for part in with_rest(added_cycles(guest, mode))
            ]
            for guest in guests
        ]
        rows.append([mode, *(signed(100 * fmean(column), 2) + "%" for column in zip(*shares, strict=True))])
    return table(["Mode", "Added cycles", *CAUSES], rows)


def suite(folder: Path) -> str:
    """Each guest's overhead under each mode."""
    analysis = gimbal("analyze", folder)
    comparisons = analysis["comparisons"]
    rows = [
        [guest, *(change_with_interval(one(comparisons, benchmark=guest, treatment=mode)) for mode in MODES)]
        for guest in distinct(comparisons, "benchmark")
    ]
    ratios = [[found["ratio"] for found in select(comparisons, treatment=mode)] for mode in MODES]
    rows.append(["*median*", *(change(median(column)) for column in ratios)])
    rows.append(
        ["*suite*", *(change_with_interval(one(analysis["suite"], treatment=mode)) for mode in MODES)]
    )
    return f"{table(['Guest', *MODES], rows)}\n\n{comparisons[0]['n']} rounds. {machine(folder)}"


if __name__ == "__main__":
    publish(REPORT, "results-recursion", time=time_per_call)
    publish(REPORT, "results-recursion-modelled", instructions=instructions_per_call, causes=causes_per_call)
    publish(REPORT, "results", native=suite)
    publish(REPORT, "results-modelled", modelled=suite, shares=causes_in_suite)
