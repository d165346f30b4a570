"""In a real kernel: repeated calls, the progress bar, and the stop button."""

import re
import time
from contextlib import contextmanager
from pathlib import Path

from jupyter_client.manager import start_new_kernel

from tests.helpers import sql


@contextmanager
def kernel():
    manager, client = start_new_kernel(cwd=str(Path.cwd()))

    def execute(code, interrupt_when=None):
        """Everything that the cell put out, as a list of message contents."""
        request, outputs = client.execute(code), []
        if interrupt_when:
            deadline = time.monotonic() + 60
            while not interrupt_when() and time.monotonic() < deadline:
                time.sleep(0.02)
            manager.interrupt_kernel()
        while True:
            sent = client.get_iopub_msg(timeout=60)
            if sent["parent_header"].get("msg_id") == request:
                if sent["content"].get("execution_state") == "idle":
                    return outputs
                outputs.append(sent["content"])

    try:
        yield execute
    finally:
        client.stop_channels()
        manager.shutdown_kernel(now=True)


def shown(outputs, kind="text/plain"):
    return "".join(output.get("data", {}).get(kind, "") for output in outputs)


def test_compare_works_twice_and_patches_nothing():
    with kernel() as execute:
        execute("""
import asyncio, workbench as wb
def internals():
    loop = asyncio.get_running_loop()
    return asyncio.run, asyncio.Task, type(loop).run_until_complete, loop
before = internals()
async def agent(case):
    await asyncio.sleep(0.3)
    return "yes"
cases = [wb.Case(id=n, input="x", expected="yes") for n in range(5)]
a, b = wb.Variant("a", task=agent), wb.Variant("b", task=lambda case: "yes")
""")
        for _ in range(2):
            outputs = execute("wb.compare(cases, a, b, concurrency=3)")
            assert "30 trials graded" in shown(outputs) and "<svg" in shown(outputs, "text/html")
            assert "<progress" in shown(outputs, "text/html")
        assert shown(execute("internals() == before")) == "True"


def test_a_file_that_was_edited_since_its_import_is_not_run_as_if_it_were_new():
    Path("prompts.py").write_text("ANSWER = 'no'")
    run = "wb.run([wb.Case(id=1, input='x', expected='yes')], mine, progress=False).pass_rate"
    with kernel() as execute:
        execute("import importlib, sys, prompts, workbench as wb")
        execute("mine = wb.Variant('mine', task=lambda case: prompts.ANSWER)")
        assert shown(execute(run)) == "0.0"
        Path("prompts.py").write_text("ANSWER = 'yes'")
        (refusal,) = (output["evalue"] for output in execute(run) if "evalue" in output)
        assert refusal.startswith("prompts.py has changed since it was imported")
        execute(re.search(r"importlib\S+", refusal)[0])
        assert shown(execute(run)) == "1.0"


STUDY = """
import os, time, workbench as wb
def agent(case):
    with open("calls.log", "a") as log:
        log.write(case.id + "\\n")
    while len(open("calls.log").read().split()) > 12 and not os.path.exists("go"):
        time.sleep(0.01)
    return "yes"
cases = [wb.Case(id=n, input="x", expected="yes") for n in range(20)]
wb.run(cases, wb.Variant("a", task=agent), trials=1, name="long", concurrency=1).gate
"""


def calls():
    return Path("calls.log").read_text().split() if Path("calls.log").exists() else []


def test_the_stop_button_ends_the_spending_and_a_new_kernel_resumes():
    with kernel() as execute:
        (stopped,) = (o for o in execute(STUDY, lambda: len(calls()) == 13) if "ename" in o)
        assert stopped["ename"] == "KeyboardInterrupt"
        assert (
            "12 of 20 trials are kept" in stopped["evalue"] and "name='long'" in stopped["evalue"]
        )
        Path("go").touch()
        execute("time.sleep(0.3)")
        assert (len(calls()), sql("SELECT count(*) FROM results")) == (13, [(12,)])
    with kernel() as execute:
        assert shown(execute(STUDY)) == "'pass'"
    assert len(calls()) == 21 and not set(calls()[:12]) & set(calls()[12:])
