"""What the table scripts share: reading a results folder, and writing tables into a README.

`publishing.py FOLDER` readies a results folder for publication.
"""

import json
import os
import platform
import re
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parents[2]
ALPHA = 0.05

Record = dict[str, Any]


def gimbal(*arguments: str | Path) -> Record:
    """Runs a subcommand and returns its JSON."""
    command = ["gimbal", str(arguments[0]), "--json", "-", *map(str, arguments[1:])]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    if done.returncode != 0:
        sys.exit(f"{' '.join(command)} failed:\n{done.stderr}")
    result: Record = json.loads(done.stdout)
    return result


def output_of(*command: str | Path) -> str:
    """What a command prints. Its failure ends the script."""
    done = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=False)
    if done.returncode != 0:
        sys.exit(f"{' '.join(map(str, command))} failed")
    return done.stdout


def read_lines(path: Path) -> list[Record]:
    """The records of a JSON Lines file."""
    return [json.loads(line) for line in path.read_text().splitlines()]


def host() -> Record:
    """This machine."""
    processors = re.findall(r"^(?:model name|cpu)\s*: (.*)", Path("/proc/cpuinfo").read_text(), re.MULTILINE)
    return {"cpu": processors[0], "cores": os.cpu_count(), "kernel": platform.release()}


def save_runs(folder: Path, runs: Iterable[Record], compiler_version: str) -> None:
    """Writes runs that a script made itself, and the machine that they were made on."""
    made_on = host() | {"compiler": compiler_version.splitlines()[0]}
    folder.mkdir(exist_ok=True)
    (folder / "machine.json").write_text(json.dumps(made_on, indent=1) + "\n")
    (folder / "runs.jsonl").write_text("".join(json.dumps(run) + "\n" for run in runs))


def forget_paths(folder: Path) -> None:
    """Takes this machine's folders out of a published manifest. They serve only for resuming."""
    path = folder / "manifest.json"
    manifest = json.loads(path.read_text().replace(f"{ROOT}/", ""))
    manifest["provenance"].pop("files", None)
    path.write_text(json.dumps(manifest, indent=2) + "\n")


def analyze_pair(folder: Path, baseline: str, treatment: str) -> Record:
    """Analyzes two of a folder's treatments as if the others had not been run."""
    runs = [run for run in read_lines(folder / "runs.jsonl") if run["treatment"] in (baseline, treatment)]
    with tempfile.TemporaryDirectory() as scratch:
        shutil.copy(folder / "manifest.json", scratch)
        Path(scratch, "runs.jsonl").write_text("".join(json.dumps(run) + "\n" for run in runs))
        return gimbal("analyze", scratch, "--baseline", baseline)


def compare_pairs(pairs: Iterable[tuple[float, float]]) -> Record:
    """What `gimbal analyze` makes of the second values against the first, each pair being a round."""
    rows = (f"b,old,{number},{old}\nb,new,{number},{new}\n" for number, (old, new) in enumerate(pairs))
    with tempfile.NamedTemporaryFile("w", suffix=".csv") as file:
        file.write("benchmark,treatment,round,value\n" + "".join(rows))
        file.flush()
        return one(gimbal("analyze", file.name, "--baseline", "old")["comparisons"])


def select(records: Iterable[Record], **wanted: object) -> list[Record]:
    """The records that have all the wanted values."""
    return [record for record in records if all(record[key] == value for key, value in wanted.items())]


def one(records: Iterable[Record], **wanted: object) -> Record:
    """The only record that has the wanted values."""
    found = select(records, **wanted)
    if len(found) != 1:
        sys.exit(f"expected one result with {wanted}, and found {len(found)}")
    return found[0]


def distinct(records: Iterable[Record], key: str) -> list[str]:
    """The values of one field, in order of first occurrence."""
    return list(dict.fromkeys(record[key] for record in records))


def share(outcomes: list[bool]) -> str:
    """How often something happened."""
    return f"{sum(outcomes)} of {len(outcomes)}"


def change(ratio: float) -> str:
    """A ratio as a signed percentage."""
    return f"{(ratio - 1) * 100:+.1f}%".replace("-", "−")


def change_with_interval(result: Record) -> str:
    """A comparison's change, and its 95% interval if it has one."""
    interval = f" [{change(result['ci'][0])}, {change(result['ci'][1])}]" if result["ci"] else ""
    return change(result["ratio"]) + interval


def p_value(p: float | None) -> str:
    """A p-value, in bold if it is significant."""
    if p is None:
        return "no test"
    text = "<0.001" if p < 0.001 else f"{p:.3f}"
    return f"**{text}**" if p < ALPHA else text


def table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    """A Markdown table with names in its first column and numbers in the others."""
    rule = ["---"] + ["---:"] * (len(header) - 1)
    return "\n".join("| " + " | ".join(map(str, row)) + " |" for row in [header, rule, *rows])


def machine(folder: Path) -> str:
    """A sentence on where a folder's runs were made."""
    provenance = json.loads((folder / "manifest.json").read_text())["provenance"]
    emulators = [version for name, version in provenance["tools"].items() if name.startswith("emulator")]
    tools = distinct(provenance["binaries"], "compiler") + emulators
    place = "Run on {cpu}, {cores} cores, Linux {kernel}".format(**provenance["host"])
    return "; ".join([place, *dict.fromkeys(filter(None, tools))]) + "."


def publish(report: str, data: str, **blocks: Callable[[Path], str]) -> None:
    """Makes each block from the report's `data`, and puts it between its markers in the README."""
    folder = ROOT / "reports" / report
    if not (folder / data).exists():
        print(f"{folder / data} is missing, so its tables stay as they are", file=sys.stderr)
        return
    text = (folder / "README.md").read_text()
    for name, make in blocks.items():
        found = re.search(f"<!-- {name} -->\n(.*?)<!-- end -->", text, re.DOTALL)
        if not found:
            sys.exit(f"{folder}/README.md has no <!-- {name} --> block")
        text = f"{text[: found.start(1)]}\n{make(folder / data)}\n\n{text[found.end(1) :]}"
    (folder / "README.md").write_text(text)


if __name__ == "__main__":
    forget_paths(Path(sys.argv[1]))
