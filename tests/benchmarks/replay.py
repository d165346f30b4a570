"""How long a second run under a name takes: python -m tests.benchmarks.replay

Each is 1,000 trials. The model is the scripted loopback server, and the replay makes no call.
"""

import tempfile
import time
from pathlib import Path

import workbench as wb
from tests.helpers import HAIKU, yes_cases
from tests.scripted_api import message, scripted_api, tool_results, tool_use


def look_up(item: str):
    return "in stock"


def play(request):
    is_first = request.get("tools") and not tool_results(request)
    return message(tool_use("look_up", item="lamp")) if is_first else "yes"


def main():
    plain = wb.Variant("plain", model=HAIKU)
    kinds = {
        "no code of the user's": (plain, []),
        "a tool, run again": (plain.replace(tools=[look_up]), []),
        "a tool and a function grader": (plain.replace(tools=[look_up]), [lambda c, t: True]),
    }
    with scripted_api() as api, tempfile.TemporaryDirectory() as folder:
        api.reply = play
        for name, (variant, graders) in kinds.items():
            options = {"trials": 5, "name": name, "graders": graders, "progress": False}
            options["store"] = Path(folder, "results.db")
            wb.run(yes_cases(200), variant, **options)
            calls, began = len(api.requests), time.perf_counter()
            wb.run(yes_cases(200), variant, **options)
            print(f"{name}: {time.perf_counter() - began:.2f} s, {len(api.requests) - calls} calls")


if __name__ == "__main__":
    main()
