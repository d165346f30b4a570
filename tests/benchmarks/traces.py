"""Time importing 10,000 traces from a file: python -m tests.benchmarks.traces"""

import json
import tempfile
import time
from pathlib import Path

import pandas as pd

import workbench as wb
from tests.trace_records import flat, observation, otlp, phoenix_spans

TRACES, TARGET_S = 10_000, 10


def spans():
    """Four spans a trace, with the messages that an instrumented model call records."""
    for number in range(1, TRACES + 1):
        question, answer = f"Question {number}. " + "Some words. " * 20, "An answer. " * 40
        for span in phoenix_spans(number, question, answer):
            if span["span_kind"] == "LLM":
                sent = [("system", "Be kind. " * 50), ("user", question)]
                own = span["attributes"]
                own["input.value"] = json.dumps([{"role": r, "content": c} for r, c in sent])
                own["output.value"] = json.dumps({"role": "assistant", "content": answer})
                for place, (role, content) in enumerate(sent):
                    own[f"llm.input_messages.{place}.message.role"] = role
                    own[f"llm.input_messages.{place}.message.content"] = content
                own["llm.output_messages.0.message.role"] = "assistant"
                own["llm.output_messages.0.message.content"] = answer
            yield span


def main():
    records = list(spans())
    writers = {
        "phoenix.jsonl": lambda: "\n".join(map(json.dumps, records)),
        "phoenix.csv": lambda: pd.json_normalize(records).to_csv(),
        "openinference.json": lambda: json.dumps(list(map(flat, records))),
        "otlp.json": lambda: json.dumps(otlp(records)),
        "langfuse.json": lambda: json.dumps(list(map(observation, records))),
    }
    print(f"{TRACES:,} traces of 4 spans; the target is {TARGET_S} s")
    with tempfile.TemporaryDirectory() as folder:
        for name, write in writers.items():
            path = Path(folder, name)
            path.write_text(write(), encoding="utf-8")
            wall, cpu = time.perf_counter(), time.process_time()
            traces = wb.load_traces(path)
            wall, cpu = time.perf_counter() - wall, time.process_time() - cpu
            assert len(traces) == TRACES and traces[-1].tokens == 900
            size = path.stat().st_size / 1e6
            print(f"{name:20} {size:4.0f} MB {wall:5.1f} s ({cpu:.1f} s of CPU)")
            del traces


if __name__ == "__main__":
    main()
