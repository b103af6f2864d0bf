"""The trials of reports/false-alarms: `trials.py build`, then `trials.py native` on a quiet machine.

A trial compares two link orders of one program. In a study of power, the second also gets a larger input.

STUDIES, METHODS   Lists of words that choose among those below.
TRIALS             The number of trials in each study.

Trials are logged in build/reports/false-alarms and never made twice, so delete that folder to start afresh.
"""

import json
import os
import random
import shlex
import shutil
import subprocess
import sys
import tempfile
import time
import tomllib
from dataclasses import dataclass
from functools import partial
from itertools import combinations
from math import ceil
from pathlib import Path
from statistics import mean

from publishing import ALPHA, ROOT, Record, forget_paths, gimbal
from repeating import log_trial, other_work, wanted

REPORT = ROOT / "reports/false-alarms"
WORK = ROOT / "build/reports/false-alarms"
SUITE = tomllib.loads((ROOT / "guest/suite.toml").read_text())["guests"]
GUESTS = ["lua", "bzip2", "zlib", "zstd", "pcre2"]
ORDERS = range(1, 11)
PAIRS = random.Random(5).sample(list(combinations(ORDERS, 2)), 45)
RELINKED_RUNS = 20


@dataclass(frozen=True)
class Study:
    """Trials under one condition, so many of each method. Without a budget, each makes a few short runs."""

    name: str
    is_busy: bool
    trials: dict[str, int]
    extra_work: float = 0
    budget: int = 0

    def sizes(self, guest: str) -> list[int]:
        """Each side's argument: a run takes about 12 ms, or at least 40 ms if there is work to add."""
        short = int(SUITE[guest]["short"]["args"][0])
        if not self.extra_work:
            return [round(short * 0.12)] * 2
        step = round(1 / self.extra_work)
        steps = ceil(short * 0.4 / step)
        return [steps * step, steps * (step + 1)]


RIVALS = {"whole": 5, "hyperfine": 5}
STUDIES = [
    Study("busy-1%", True, {"default": 40, **RIVALS}, 0.01, 10),
    Study("idle-0.5%", False, {"default": 40, **RIVALS}, 0.005, 10),
    Study("idle-0.2%", False, {"default": 10, **RIVALS}, 0.002, 60),
    Study("idle-relinked", False, {"default": 200, "plain": 50, "hyperfine": 50}),
    Study("busy-relinked", True, {"default": 200}),
]


def executable(kind: str, guest: str, order: int) -> Path:
    return WORK / kind / str(order) / guest


def build() -> None:
    """Links every guest in every order, plain and stabilized, and checks what each prints."""
    for kind, compiler in [("plain", "gcc"), ("stabilized", "gimbal cc")]:
        for order in ORDERS:
            settings = {
                "CC": compiler,
                "CFLAGS": "-O2",
                "OBJECTS": WORK / "objects" / kind,
                "OUT": WORK / kind / str(order),
                "LINK_SEED": order,
            }
            variables = [f"{key}={value}" for key, value in settings.items()]
            command = ["make", "-s", f"-j{os.cpu_count()}", "-C", str(ROOT / "guest"), *variables, *GUESTS]
            subprocess.run(command, check=True, env={**os.environ, "GIMBAL_CC": "gcc"})
            for guest in GUESTS:
                program, tiny = executable(kind, guest, order), SUITE[guest]["tiny"]
                if subprocess.check_output([program, *tiny["args"]], text=True) != tiny["output"]:
                    sys.exit(f"{program} printed the wrong output")


def with_hyperfine(study: Study, commands: list[str]) -> Record:
    """Times the commands for the whole budget, and judges by Welch's test."""
    start = time.monotonic()
    subprocess.run(shlex.split(commands[0]), check=True, capture_output=True)
    runs = round(study.budget / 2 / (time.monotonic() - start)) or RELINKED_RUNS
    with tempfile.NamedTemporaryFile(suffix=".json") as export:
        options = ["-N", "--style=none", "--warmup=1", f"--runs={runs}", f"--export-json={export.name}"]
        subprocess.run(["hyperfine", *options, *commands], check=True, capture_output=True)
        first, second = (mean(side["times"]) for side in json.loads(Path(export.name).read_text())["results"])
        p = gimbal("analyze", export.name)["comparisons"][0]["welch_p"]
    verdict = "inconclusive" if p >= ALPHA else "slower" if second > first else "faster"
    return {"verdict": verdict, "ratio": second / first}


def judge(study: Study, method: str, number: int) -> Record:
    guest, orders = GUESTS[number % len(GUESTS)], PAIRS[number // len(GUESTS) % len(PAIRS)]
    kind = "plain" if method in ("plain", "hyperfine") else "stabilized"
    sides = zip(orders, study.sizes(guest), strict=True)
    commands = [shlex.join([str(executable(kind, guest, order)), str(size)]) for order, size in sides]
    if method == "hyperfine":
        return {"guest": guest, **with_hyperfine(study, commands)}
    flags = [f"--seed={number + 1000 * STUDIES.index(study)}"]
    flags += ["--schedule=whole"] if method == "whole" else []
    if study.budget:
        flags += [f"--budget={study.budget}s", f"--margin={study.extra_work * 50}"]
    else:
        flags += [f"--runs={RELINKED_RUNS}"]
    comparison = gimbal("compare", *flags, *commands)["comparisons"][0]
    return {"guest": guest, **{key: comparison[key] for key in ["verdict", "ratio", "ci", "schedule"]}}


def measure_picture() -> None:
    """Compares six link orders of Lua, plain and stabilized, for the README's picture."""
    names = [f"--command-name=link order {order}" for order in ORDERS[:6]]
    commands = [f"{{build}}/{order}/lua 60" for order in ORDERS[:6]]
    flags = ["--seed=1", "--runs=60", "-L", "build", "plain,stabilized", "--out=results"]
    subprocess.run(["gimbal", "compare", *flags, *names, *commands], cwd=WORK, check=True)
    shutil.rmtree(REPORT / "results", ignore_errors=True)
    forget_paths(Path(shutil.copytree(WORK / "results", REPORT / "results")))


def measure() -> None:
    if wanted("STUDIES", "picture"):
        measure_picture()
    for study in (study for study in STUDIES if wanted("STUDIES", study.name)):
        counts = {method: int(os.environ.get("TRIALS") or count) for method, count in study.trials.items()}
        with other_work(study.is_busy):
            for number in range(max(counts.values())):
                methods = [
                    name for name, count in counts.items() if number < count and wanted("METHODS", name)
                ]
                for method in random.Random(number).sample(methods, len(methods)):
                    key = {"study": study.name, "trial": number, "method": method}
                    log_trial(WORK / "trials.jsonl", key, partial(judge, study, method, number))
        shutil.copy(WORK / "trials.jsonl", REPORT)


if __name__ == "__main__":
    if sys.argv[1:] == ["build"]:
        build()
    elif sys.argv[1:] == ["native"]:
        measure()
