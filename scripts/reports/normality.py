"""Writes the tables of reports/normality."""

from pathlib import Path
from statistics import median

from publishing import (
    ALPHA,
    Record,
    distinct,
    gimbal,
    machine,
    one,
    p_value,
    publish,
    read_lines,
    select,
    table,
)

TREATMENTS = ["plain", "once", "rerandomized", "frames"]


def describe(sample: Record) -> str:
    """A sample's Shapiro-Wilk p-value and its coefficient of variation."""
    return f"{p_value(sample['shapiro_p'])} ({sample['sd'] / sample['mean']:.2%})"


def rejections(samples: list[Record]) -> str:
    """How many of the samples that can be tested are not normal."""
    tested = [sample["shapiro_p"] for sample in samples if sample["shapiro_p"] is not None]
    return f"{sum(p < ALPHA for p in tested)} of {len(tested)}"


def normality(folder: Path) -> str:
    """Each guest's normality and spread under each treatment."""
    analysis, runs = gimbal("analyze", folder, "--baseline", "once"), read_lines(folder / "runs.jsonl")
    samples = analysis["samples"]
    treatments = [name for name in TREATMENTS if select(samples, treatment=name)]
    rows = []
    for guest in distinct(samples, "benchmark"):
        cells = [describe(one(samples, benchmark=guest, treatment=name)) for name in treatments]
        layouts = median(
            run["runtime"]["layouts"] for run in select(runs, benchmark=guest, treatment="rerandomized")
        )
        spread = one(analysis["comparisons"], benchmark=guest, treatment="rerandomized")["brown_forsythe_p"]
        rows.append([guest, *cells, f"{layouts:.0f}", p_value(spread)])
    rows.append(
        ["*not normal*", *(rejections(select(samples, treatment=name)) for name in treatments), "", ""]
    )
    header = ["Guest", *treatments, "Layouts", "Same spread"]
    return f"{table(header, rows)}\n\n{samples[0]['n']} runs of each. {machine(folder)}"


if __name__ == "__main__":
    publish("normality", "results", native=normality)
    publish("normality", "results-modelled", modelled=normality)
