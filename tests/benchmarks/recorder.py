"""The CPU that the recorder adds to a call: python -m tests.benchmarks.recorder

The same agent runs with and without `capture`, against the scripted server in another process.
Each trial is a tool loop of five calls that ends in a reply of 200 tokens. The agents on
Anthropic's SDK send a 2 KB prompt.
The CPU is that of this process. For a command, that is all that the proxy does to take a call and
pass it on; the command's own work and the server's are in other processes.
"""

import gc
import multiprocessing
import os
import statistics
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path
from unittest.mock import patch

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
    gc.collect()
    began = time.process_time()
    run = wb.run(yes_cases(TRIALS), variant, trials=1, concurrency=16, progress=False, store=store)
    gc.collect(1)  # each run pays for its own garbage
    spent = time.process_time() - began
    assert {trial.status for trial in run.trials} == {"ok"}
    assert {bool(trial.timings) for trial in run.trials} == {variant.capture}
    return spent * 1000 / (TRIALS * CALLS)


def report(variant):
    with tempfile.TemporaryDirectory() as folder:
        store = Path(folder, "results.db")
        cpu_ms(variant, store)
        unseen = variant.replace(capture=False)
        pairs = [(cpu_ms(unseen, store), cpu_ms(variant, store)) for _ in range(ROUNDS)]
    alone = statistics.median(without for without, _ in pairs)
    added = statistics.median(with_it - without for without, with_it in pairs)
    print(f"{variant.name}: {alone:.2f} ms a call without it, and {added:+.2f} ms with it")


@contextmanager
def server_elsewhere():
    """The scripted server in a process of its own, with this one's environment pointing at it."""
    ours, theirs = multiprocessing.Pipe()
    multiprocessing.Process(target=serve, args=[theirs], daemon=True).start()
    with patch.dict(os.environ, ours.recv(), ANTHROPIC_OPEN_TELEMETRY="false"):
        yield
    ours.send("stop")


def main():
    on_sdks.ASKING["system"] = "Track the order, and be brief. " * 64
    makers = (on_sdks.anthropic_sync, on_sdks.anthropic_streamed, on_sdks.anthropic_async_streamed)
    with server_elsewhere():
        for make in (*makers, on_sdks.openai_responses):
            agent = make()
            report(wb.Variant(make.__name__, task=lambda case, agent=agent: agent(case.input)))
        script = Path(on_sdks.__file__).parent / "agent.mjs"
        report(wb.Variant("a command, through the proxy", command=["node", script]))


if __name__ == "__main__":
    main()
