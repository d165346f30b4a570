"""Small suites and variants for the tests of model calls."""

import subprocess
import sys
import time

import workbench as wb
from tests.conftest import REPOSITORY

HAIKU = wb.Variant("haiku", model="claude-haiku-4-5", max_tokens=100)


def questions(count):
    """Cases that the scripted server's default echo passes, each only with its own reply."""
    return [wb.Case(id=f"q{n}", input=f"<{n}>", must_include=[f"<{n}>"]) for n in range(count)]


def run(cases, variant=HAIKU, **options):
    return wb.run(cases, variant, **{"trials": 1, "progress": False, **options})


def outcomes(result):
    return [trial.outcome for trial in result.trials]


def lookup(order: str) -> str:
    """Look an order up."""
    return f"order {order} has shipped"


def start_script(code):
    """Run code in a process of its own, with this module's names."""
    opening = f"import sys; sys.path.insert(0, {str(REPOSITORY)!r}); from tests.model_runs import *"
    command = [sys.executable, "-c", f"{opening}\n{code}"]
    return subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)


def wait_until(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.02)
