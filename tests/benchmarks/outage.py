"""Outages in real time, all at once: python -m tests.benchmarks.outage [SCENARIO ...]"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import workbench as wb
from tests.benchmarks.serving import load_server

# name: trials, the status, the requests served before it, and its seconds
SCENARIOS = {
    "12s-of-500": (180, 500, 20, 12),
    "45s-of-529": (180, 529, 10, 45),
    "3min-of-529": (180, 529, 10, 180),
    "3min-at-once": (180, 529, 0, 180),
    "3min-30-trials": (30, 529, 3, 180),
    "6min-of-529": (180, 529, 40, 360),
}


def measure(name):
    trials, status, after, seconds = SCENARIOS[name]
    cases = [wb.Case(id=n, input=f"<{n}>", must_include=f"<{n}>") for n in range(trials // 3)]
    agent = wb.Variant("haiku", model="claude-haiku-4-5")
    outage = {"outage_status": status, "outage_after": after, "outage_seconds": seconds}
    with load_server(latency_ms=500, **outage) as server, tempfile.TemporaryDirectory() as folder:
        os.environ.update(server.environment)
        options = {"name": name, "store": Path(folder, "results.db"), "progress": False}
        wb.run(cases[:1], agent, store=options["store"], budget_usd=0, progress=False)  # imports
        started, stop = time.monotonic(), ""
        try:
            result = wb.run(cases, agent, **options)
        except wb.FatalError:
            stop = f"  stopped at {time.monotonic() - started:.0f} s, and run again"
            result = wb.run(cases, agent, **options)
        stats, lost = server.stats(), sum(not trial.passed for trial in result.trials)
    line = f"{name:15} {trials:3} trials {time.monotonic() - started:4.0f} s  {lost:3} lost"
    print(f"{line}  {stats['requests']:4} requests  {stats['status_200']:3} paid{stop}", flush=True)


if __name__ == "__main__":
    names = sys.argv[1:] or list(SCENARIOS)
    if len(names) == 1:
        measure(names[0])
    else:
        command = [sys.executable, "-m", "tests.benchmarks.outage"]
        for child in [subprocess.Popen([*command, name]) for name in names]:
            child.wait()
