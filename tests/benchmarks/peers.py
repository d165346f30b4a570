"""The workbench beside Inspect and pydantic-evals: python -m tests.benchmarks.peers [ROW ...]

Each trial is one call to the loopback load server and one check. It exits 1 on a missed target.
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

from tests.benchmarks.serving import load_server

HERE = Path(__file__).parent
ENVIRONMENTS = HERE.parent.parent / ".bench"
PEERS = {
    "inspect": ["inspect-ai==0.3.299", "anthropic==2.25.0"],
    "pydantic_evals": ["pydantic-evals==2.85.0", "pydantic-ai-slim[anthropic]==2.85.0"],
}
TOOLS = ["workbench", *PEERS]
QUIET = {"DO_NOT_TRACK": "1", "LOGFIRE_SEND_TO_LOGFIRE": "false", "OTEL_SDK_DISABLED": "true"}
TRIALS = 600


class Finished(NamedTuple):
    passed: int
    wall_s: float
    cpu_s: float
    peak_mb: float


def install_peers():
    uv = Path(sys.executable).with_name("uv")
    for peer, packages in PEERS.items():
        subprocess.check_call(
            [uv, "venv", "-q", "--allow-existing", "-p", sys.executable, ENVIRONMENTS / peer]
        )
        subprocess.check_call(
            [uv, "pip", "install", "-q", "--compile-bytecode", "-p", python_of(peer), *packages]
        )


def python_of(tool):
    return sys.executable if tool == "workbench" else ENVIRONMENTS / tool / "bin" / "python"


def start(tool, server, folder, trials, concurrency):
    command = [python_of(tool), HERE / "runners" / f"with_{tool}.py", str(trials), str(concurrency)]
    environment = os.environ | QUIET | server.environment | {"XDG_DATA_HOME": folder}
    environment.pop("PYTHONDONTWRITEBYTECODE", None)
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    return subprocess.Popen(command, cwd=folder, env=environment, text=True, **pipes)


def finish(tool, server, trials=TRIALS, concurrency=0, folder=None):
    """Run the whole process, start-up included."""
    with tempfile.TemporaryDirectory() as scratch:
        began = time.monotonic()
        process = start(tool, server, folder or scratch, trials, concurrency)
        printed = process.stdout.read().split()
        _, status, used = os.wait4(process.pid, 0)
        if status:
            raise RuntimeError(f"{process.args} failed")
        wall_s, cpu_s = time.monotonic() - began, used.ru_utime + used.ru_stime
        return Finished(int(printed[-1]), wall_s, cpu_s, used.ru_maxrss / 1024)


def cpu_ms_a_trial(tool, trials):
    """Without start-up: the difference from a run of 200 trials."""
    with load_server() as server:
        small, large = (finish(tool, server, count, 64) for count in (200, 200 + trials))
    assert large.passed == 200 + trials
    return (large.cpu_s - small.cpu_s) / trials * 1000, large.peak_mb


def cpu():
    """CPU ms a trial, no latency, concurrency 64; target: a quarter of the fastest peer's"""
    found = {tool: cpu_ms_a_trial(tool, 3000)[0] for tool in TOOLS}
    ratio = found["workbench"] / min(found[peer] for peer in PEERS)
    return {tool: f"{ms:.2f}" for tool, ms in found.items()}, f"{ratio:.2f}x", ratio <= 0.25


def wall():
    """600 trials at 1 s latency, defaults, whole process; target: half of Inspect's"""
    with load_server(latency_ms=1000) as server:
        found = {tool: finish(tool, server).wall_s for tool in TOOLS}
    ratio = found["workbench"] / found["inspect"]
    return {tool: f"{s:.1f} s" for tool, s in found.items()}, f"{ratio:.2f}x", ratio <= 0.5


def limit():
    """600 trials at 1,200 requests a minute; target: 1.1x the ideal, under 2% refused, none lost"""
    ideal_s, found = (TRIALS - 20) / 20 + 0.2, {}  # the bucket starts with one second's worth
    for tool in TOOLS:
        with load_server(rpm=1200, latency_ms=200) as server:
            lost, stats = TRIALS - finish(tool, server).passed, server.stats()
        took_s = stats["last_response_time"] - stats["first_request_time"]
        found[tool] = took_s / ideal_s, stats["status_429"], lost
    shown = {tool: "{:.2f}x, {} refused, {} lost".format(*row) for tool, row in found.items()}
    ratio, refused, lost = found["workbench"]
    return shown, f"{ratio:.2f}x", ratio <= 1.1 and refused < 0.02 * TRIALS and not lost


def kill():
    """Paid calls repeated after kill -9 halfway, at concurrency 20; target: those in flight"""
    found = {}
    for tool in TOOLS:
        with load_server(latency_ms=300) as server, tempfile.TemporaryDirectory() as folder:
            with start(tool, server, folder, TRIALS, 20) as process:
                while server.stats()["status_200"] < TRIALS / 2 and process.poll() is None:
                    time.sleep(0.05)
                process.kill()
            assert finish(tool, server, TRIALS, 20, folder).passed == TRIALS
            found[tool] = server.stats()["status_200"] - TRIALS
    return found, str(found["workbench"]), found["workbench"] <= 20


def faults():
    """Trials lost of 2,000 at 15% faults; target: none"""
    with load_server(latency_ms=50, fault_rate=0.15) as server:
        lost = 2000 - finish("workbench", server, 2000).passed
    return {"workbench": lost}, str(lost), not lost


def scale():
    """CPU ms a trial at 2,000 and at 20,000 trials; target: within 30%, under 400 MB"""
    (few, _), (many, peak_mb) = (cpu_ms_a_trial("workbench", count) for count in (2000, 20_000))
    shown = {"workbench": f"{few:.2f} and {many:.2f}, {peak_mb:.0f} MB"}
    return shown, f"{many / few:.2f}x", many <= 1.3 * few and peak_mb < 400


ROWS = {row.__name__: row for row in (cpu, wall, limit, kill, faults, scale)}

if __name__ == "__main__":
    install_peers()
    with load_server() as warm_up:
        for tool in TOOLS:
            finish(tool, warm_up, 5)
    missed = 0
    for name in sys.argv[1:] or ROWS:
        by_tool, figure, is_met = ROWS[name]()
        missed += not is_met
        print(f"{ROWS[name].__doc__}: {figure}, {'met' if is_met else 'MISSED'}")
        print("".join(f"    {tool:16}{found}\n" for tool, found in by_tool.items()), flush=True)
    sys.exit(bool(missed))
