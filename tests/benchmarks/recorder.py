"""The CPU that the recorder adds to a call: python -m tests.benchmarks.recorder

The same agent runs with and without `capture`, against the scripted server in another process.
Each trial is a tool loop of five calls with a 2 KB prompt, and ends in a reply of 200 tokens.
"""

import multiprocessing
import os
import statistics
import tempfile
import time
from pathlib import Path

import workbench as wb
from tests.agents.unedited import on_sdks
from tests.helpers import yes_cases
from tests.scripted_api import message, scripted_api, tool_results, tool_use

CALLS, TRIALS, ROUNDS = 5, 100, 5


def serve(connection):
    def play(request):
        is_last = len(tool_results(request)) == CALLS - 1
        return "It has shipped. " * 50 if is_last else message(tool_use("lookup", order="41822"))

    with scripted_api() as api:
        api.reply = play
        connection.send(dict(os.environ))
        connection.recv()


def cpu_ms(variant, store):
    began = time.process_time()
    run = wb.run(yes_cases(TRIALS), variant, trials=1, concurrency=16, progress=False, store=store)
    assert {trial.status for trial in run.trials} == {"ok"}
    return (time.process_time() - began) * 1000 / (TRIALS * CALLS)


def main():
    ours, theirs = multiprocessing.Pipe()
    multiprocessing.Process(target=serve, args=[theirs], daemon=True).start()
    os.environ.update(ours.recv(), ANTHROPIC_OPEN_TELEMETRY="false")
    on_sdks.ASKING["system"] = "Track the order, and be brief. " * 64
    makers = (on_sdks.anthropic_sync, on_sdks.anthropic_streamed, on_sdks.anthropic_async_streamed)
    for make in (*makers, on_sdks.openai_responses):
        agent = make()
        seen = wb.Variant("seen", task=lambda case, agent=agent: agent(case.input))
        with tempfile.TemporaryDirectory() as folder:
            store = Path(folder, "results.db")
            cpu_ms(seen, store)
            pairs = [
                (cpu_ms(seen.replace(capture=False), store), cpu_ms(seen, store))
                for _ in range(ROUNDS)
            ]
        alone = statistics.median(without for without, _ in pairs)
        added = statistics.median(with_it - without for without, with_it in pairs)
        print(f"{make.__name__}: {alone:.2f} ms a call without it, and {added:+.2f} ms with it")
    with tempfile.TemporaryDirectory() as folder:
        script = wb.Variant("script", command=["node", Path(on_sdks.__file__).parent / "agent.mjs"])
        store = Path(folder, "results.db")
        cpu_ms(script, store)
        added = cpu_ms(script, store) - cpu_ms(script.replace(capture=False), store)
        print(f"a command, through the proxy: {added:+.2f} ms a call in this process")


if __name__ == "__main__":
    main()
