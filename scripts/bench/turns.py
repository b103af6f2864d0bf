"""Times several commands over the same stretch of time, by letting them take turns on one core.

A shared machine can run at half its speed for seconds. Commands that run one after the other then meet
different machines, and their ratio says little. Commands that take short turns meet the same one.
"""

import os
import select
import signal
from contextlib import suppress
from pathlib import Path

from simulating import Command, Running

# In seconds. It is long beside the time that it takes to refill the core's caches.
TURN = 0.04


def signal_family(pid: int, number: signal.Signals) -> None:
    """Signals a process and its descendants, which need not share its group."""
    with suppress(ProcessLookupError, FileNotFoundError):
        os.kill(pid, number)
        for children in Path(f"/proc/{pid}/task").glob("*/children"):
            for child in children.read_text().split():
                signal_family(int(child), number)


def take_turn(pid: int) -> bool:
    """Lets a stopped child run for one turn, and says whether it has ended."""
    with open(os.pidfd_open(pid), "rb") as ending:
        signal_family(pid, signal.SIGCONT)
        has_ended = bool(select.select([ending], [], [], TURN)[0])
    signal_family(pid, signal.SIGSTOP)
    return has_ended


def in_turns(commands: dict[str, Command], expected: dict[str, float]) -> dict[str, float]:
    """Each command's CPU time. Turns are shared by the `expected` times, so that all end together."""
    core: Command = ["taskset", "--cpu-list", str(max(os.sched_getaffinity(0)))]
    running: dict[str, Running] = {}
    turns = dict.fromkeys(commands, 0)
    seconds = {}
    try:
        for name, command in commands.items():
            running[name] = Running([*core, *command])
            signal_family(running[name].pid, signal.SIGSTOP)
        while running:
            name = min(running, key=lambda name: (turns[name] + 0.5) / expected[name])
            turns[name] += 1
            if take_turn(running[name].pid):
                seconds[name] = running.pop(name).wait().seconds
    finally:
        for unfinished in running.values():
            signal_family(unfinished.pid, signal.SIGCONT)
            signal_family(unfinished.pid, signal.SIGTERM)
    return seconds
