"""The gateway alone against the load server: python -m tests.benchmarks.pacing [SCENARIO ...]"""

import asyncio
import os
import sys
import time

from tests.benchmarks.serving import load_server
from workbench.models.budget import Budget
from workbench.models.calls import Meter
from workbench.models.gateway import Gateway
from workbench.models.prices import Prices
from workbench.records.errors import CallError

IN_FLIGHT = 1000
# name: calls, concurrency, the server's options
SCENARIOS = {
    "cpu": (5000, 64, {}),
    "latency": (600, None, {"latency-ms": 1000}),
    "faults": (2000, None, {"latency-ms": 50, "fault-rate": 0.15}),
    "limit": (600, None, {"rpm": 1200}),
    "limit-1s": (600, None, {"rpm": 1200, "latency-ms": 1000, "latency-sigma": 0.3}),
    "limit-8s": (600, None, {"rpm": 1200, "latency-ms": 8000}),
    "limit-chosen": (600, 64, {"rpm": 1200, "latency-ms": 200}),
    "limit-faults": (600, None, {"rpm": 1200, "latency-ms": 200, "fault-rate": 0.15}),
    "minute-bucket": (1800, None, {"rpm": 1200, "bucket": 1200, "latency-ms": 1000}),
    "minute-quick": (900, None, {"rpm": 600, "bucket": 600}),
    "minute-slow": (900, None, {"rpm": 600, "bucket": 600, "latency-ms": 5000}),
    "slow-limit": (60, None, {"rpm": 120, "latency-ms": 500}),
    "no-burst": (300, None, {"rpm": 600, "bucket": 1, "latency-ms": 500}),
}


async def drive(calls, concurrency):
    numbers, lost = iter(range(calls)), []

    def request(number):
        turn = {"role": "user", "content": f"Question {number}"}
        return {"model": "claude-haiku-4-5", "max_tokens": 4096, "messages": [turn]}

    async def work():
        for number in numbers:
            try:
                await gateway.call(request(number), Meter(str(number), timeout_s=600))
            except CallError:
                lost.append(number)

    async with Gateway(Budget(), prices=Prices(), concurrency=concurrency) as gateway:
        await gateway.prepare(request(0))
        started, cpu = time.monotonic(), time.process_time()
        await asyncio.gather(*(work() for _ in range(concurrency or IN_FLIGHT)))
        return time.monotonic() - started, time.process_time() - cpu, len(lost)


def measure(name):
    calls, concurrency, options = SCENARIOS[name]
    with load_server(**options) as server:
        os.environ.update(server.environment)
        seconds, cpu, lost = asyncio.run(drive(calls, concurrency))
        stats = server.stats()
    line = f"{name:14} {calls:5} calls {seconds:5.1f} s  {cpu / calls * 1000:.2f} CPU ms a call"
    line += f"  {stats['status_429']} refused  {lost} lost"
    if rate := options.get("rpm", 0) / 60:
        admitted = calls + stats["faults"] - options.get("bucket", rate)
        line += f"  {seconds / (admitted / rate + options.get('latency-ms', 0) / 1000):.2f}x ideal"
    print(line, flush=True)


if __name__ == "__main__":
    for scenario in sys.argv[1:] or SCENARIOS:
        measure(scenario)
