"""Writes the tables of reports/overhead."""

import sys
from pathlib import Path
from statistics import median

from publishing import (
    Record,
    analyze_pair,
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


def live_share(runs: list[Record]) -> str:
    """The share of the timer's in-program samples that fell in the live layout."""
    samples = sum(run["runtime"]["samples"] for run in runs)
    live = sum(run["runtime"]["live_samples"] for run in runs)
    return f"{live / samples:.1%} of {samples}" if samples else "no samples"


def default_mode(folder: Path) -> str:
    """Everything that the default mode costs, for each guest."""
    analysis, runs = gimbal("analyze", folder), read_lines(folder / "runs.jsonl")
    comparisons = select(analysis["comparisons"], treatment="default")
    rows = []
    for comparison in comparisons:
        guest = comparison["benchmark"]
        plain, default = (select(runs, benchmark=guest, treatment=name) for name in ("plain", "default"))
        before, after = (
            median(run["metrics"]["peak_memory"] for run in side) / 2**20 for side in (plain, default)
        )
        rows.append(
            [
                guest,
                f"{one(analysis['samples'], benchmark=guest, treatment='plain')['median']:.2f} s",
                change_with_interval(comparison),
                f"{median(run['runtime']['layouts'] for run in default):.0f}",
                live_share(default),
                f"{before:.1f} → {after:.1f} MiB",
            ]
        )
    ratios = [comparison["ratio"] for comparison in comparisons]
    header = ["Guest", "Plain", "CPU overhead [95% interval]", "Layouts", "Live samples", "Peak memory"]
    summary = (
        f"Median {change(median(ratios))}, worst {change(max(ratios))}, over {comparisons[0]['n']} rounds."
    )
    return f"{table(header, rows)}\n\n{summary} {machine(folder)}"


def frames(folder: Path) -> str:
    """What padded frames cost: with the default mode, and on top of it."""
    comparisons = select(gimbal("analyze", folder)["comparisons"], treatment="frames")
    if not comparisons:
        sys.exit(f"{folder} has no runs with padded frames; redo its native stage")
    columns = [comparisons, analyze_pair(folder, "default", "frames")["comparisons"]]
    rows = [
        [guest, *(change_with_interval(one(column, benchmark=guest)) for column in columns)]
        for guest in distinct(comparisons, "benchmark")
    ]
    rows.append(["*median*", *(change(median(found["ratio"] for found in column)) for column in columns)])
    return table(["Guest", "Over the plain build [95% interval]", "Over the default mode"], rows)


def by_randomization(folder: Path) -> str:
    """Each randomization's cost. A change whose interval excludes zero is in bold."""
    comparisons = gimbal("analyze", folder)["comparisons"]
    treatments = distinct(comparisons, "treatment")

    def cell(guest: str, treatment: str) -> str:
        found = one(comparisons, benchmark=guest, treatment=treatment)
        return (
            f"**{change(found['ratio'])}**"
            if found["verdict"] in ("faster", "slower")
            else change(found["ratio"])
        )

    rows = [
        [guest, *(cell(guest, name) for name in treatments)] for guest in distinct(comparisons, "benchmark")
    ]
    ratios = [[found["ratio"] for found in select(comparisons, treatment=name)] for name in treatments]
    rows.append(["*median*", *(change(median(column)) for column in ratios)])
    rows.append(["*worst*", *(change(max(column)) for column in ratios)])
    return table(["Guest", *treatments], rows)


if __name__ == "__main__":
    publish("overhead", "results-long", long=default_mode, long_frames=frames)
    publish("overhead", "results", short=default_mode, randomizations=by_randomization, frames=frames)
