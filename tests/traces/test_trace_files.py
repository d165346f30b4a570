"""Files of traces, in each tool's shape."""

import json
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import workbench as wb
from tests.conftest import REPOSITORY
from tests.trace_records import (
    ANSWER,
    CALL,
    QUESTION,
    flat,
    iso,
    loaded,
    observation,
    otlp,
    phoenix_spans,
    span,
    tokens,
)

SPANS = [*phoenix_spans(1), *phoenix_spans(2)]
OBSERVATIONS = list(map(observation, SPANS))
IDS = [f"{1:032x}", f"{2:032x}"]


def nested(record):
    attributes = {}
    for key, value in record["attributes"].items():
        *path, last = key.split(".")
        place = attributes
        for part in path:
            place = place.setdefault(part, {})
        place[last] = value
    return record | {"attributes": attributes}


def console(record):
    context = {key: f"0x{value}" for key, value in record["context"].items()}
    parent = record["parent_id"] and f"0x{record['parent_id']}"
    kept = {key: record[key] for key in ("name", "start_time", "end_time")}
    return kept | {
        "context": context,
        "parent_id": parent,
        **{"attributes": flat(record)["attributes"]},
    }


def table_row(record):
    renamed = {"providedModelName": record["model"], "latencyMs": 500, "scores": {}}
    return {key: value for key, value in record.items() if key != "model"} | renamed


def quoted(record):
    return record | {
        side: record[side] and json.dumps(record[side]) for side in ("input", "output")
    }


def header(number):
    return {"id": IDS[number], "timestamp": iso(1), "name": "chat", "input": None, "output": None}


SHAPES = {
    "phoenix": SPANS,
    "phoenix page": {"data": SPANS, "next_cursor": None},
    "phoenix pages": [{"data": SPANS[:3]}, {"data": []}, {"data": SPANS[3:]}],
    "nested attributes": list(map(nested, SPANS)),
    "attributes as text": [s | {"attributes": json.dumps(s["attributes"])} for s in SPANS],
    "console": list(map(console, SPANS)),
    "flat": list(map(flat, SPANS)),
    "exported twice": [*SPANS, *SPANS],
    "by trace": [{"traceId": IDS[n], "spans": SPANS[4 * n : 4 * n + 4]} for n in (0, 1)],
    "otlp": otlp(SPANS),
    "otlp in base64": [otlp(SPANS[:5], as_base64=True), otlp(SPANS[5:], as_base64=True)],
    "langfuse api": {"data": OBSERVATIONS, "meta": {}},
    "langfuse table": list(map(table_row, OBSERVATIONS)),
    "langfuse, quoted": list(map(quoted, OBSERVATIONS)),
    "langfuse download": [{"observations": OBSERVATIONS[n : n + 4], "scores": []} for n in (0, 4)],
    "langfuse legacy": [
        {"trace": header(n), "observations": OBSERVATIONS[4 * n : 4 * n + 4]} for n in (0, 1)
    ],
    "langfuse trace": [
        header(n) | {"observations": OBSERVATIONS[4 * n : 4 * n + 4]} for n in (0, 1)
    ],
}


def assert_is_the_example(traces):
    assert [trace.id for trace in traces] == IDS
    for trace in traces:
        assert (trace.input, trace.output, trace.tool_calls) == (QUESTION, ANSWER, (CALL,))
        assert (trace.tokens, trace.model, trace.latency_s) == (900, "m", 9)
        assert trace.incomplete is None and trace.error is None


@pytest.mark.parametrize("shape", SHAPES)
def test_every_shape_gives_the_same_traces(shape):
    assert_is_the_example(loaded(SHAPES[shape]))
    if isinstance(SHAPES[shape], list):
        assert_is_the_example(loaded(SHAPES[shape], "traces.jsonl"))


def test_a_phoenix_dataframe_and_the_files_that_pandas_makes_of_it():
    frame = pd.json_normalize(SPANS).set_index("context.span_id")
    assert_is_the_example(wb.load_traces(frame))
    frame.to_csv("spans.csv")
    frame.reset_index().to_json("columns.json")
    frame.reset_index().to_json("records.jsonl", orient="records", lines=True)
    for name in ("spans.csv", "columns.json", "records.jsonl"):
        assert_is_the_example(wb.load_traces(name))


def test_a_langfuse_table_as_csv():
    rows = [table_row(o) | {"usageDetails": json.dumps(o["usageDetails"])} for o in OBSERVATIONS]
    pd.DataFrame(rows).to_csv("observations.csv", index=False)
    assert_is_the_example(wb.load_traces("observations.csv"))
    pd.DataFrame(rows).rename(columns=str.upper).to_csv("capitals.csv", index=False)
    assert_is_the_example(wb.load_traces("capitals.csv"))


def test_a_trace_may_be_spread_over_files():
    loaded(SPANS[:2], "a.json"), loaded(SPANS[2:], "b.json")
    assert_is_the_example(wb.load_traces(["a.json", Path("b.json")]))


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture], max_examples=20)
@given(st.permutations(SPANS))
def test_the_order_of_spans_does_not_matter(spans):
    assert_is_the_example(sorted(loaded(spans), key=lambda trace: trace.id))


@pytest.mark.parametrize(
    ("file", "steps", "question", "answer", "tools", "total"),
    [
        ("langfuse-exports/openai-agents.trace.json", 5, "What's the weather in Tokyo?",
         "The weather in Tokyo is currently sunny.", ["get_weather"], 184),
        ("openinference-spans/otlp-rag-agent.json", 18, "what was meta's revenue in Q4 2023",
         "Meta Platforms Inc.'s revenue in Q4 2023 was $40.1 billion.", [], 648),
        ("openinference-spans/flat-openai-agents.json", 19,
         "What is 42 multiplied by 17, then divided by 3?", "The result of",
         ["ask_math_specialist", "multiply_numbers", "divide_numbers", "divide_numbers"], 1422),
    ],
)  # fmt: skip
def test_published_traces(public_data, file, steps, question, answer, tools, total):
    [trace] = wb.load_traces(public_data / "formats" / file)
    assert sum(span.kind != "header" for span in trace.spans) == steps
    assert trace.input == question and trace.output.startswith(answer)
    assert [call.name for call in trace.tool_calls] == tools
    assert (trace.tokens, trace.incomplete) == (total, None)


@pytest.mark.parametrize(
    ("own", "children", "total"), [(900, [400, 500], 900), (0, [400, 500], 900), (900, [400], 900)]
)
def test_tokens_are_counted_once(own, children, total):
    below = [span(1, n, "LLM", **tokens(count, 0)) for n, count in enumerate(children, 2)]
    assert loaded([span(1, 1, "AGENT", **tokens(own, 0)), *below])[0].tokens == total


def test_a_call_that_two_libraries_recorded_counts_once():
    again = [span(1, 5, "LLM", parent=2, **tokens(350, 50)), span(1, 6, "TOOL", 3, name="lookup")]
    [trace] = loaded([*phoenix_spans(), *again])
    assert (trace.tokens, trace.tool_calls) == (900, (CALL,))


INCOMPLETE = {
    "no observations": {
        "trace": header(0) | {"input": QUESTION, "output": ANSWER},
        "observations": [],
    },
    "only their ids": header(0) | {"input": QUESTION, "output": ANSWER, "observations": ["a", "b"]},
    "only the root": SPANS[:1],
    "a parent is missing": [*SPANS[:2], span(1, 7, "LLM", parent=6)],
    "parents in a circle": [*SPANS[:2], span(1, 7, "LLM", parent=6), span(1, 6, "LLM", parent=7)],
}


@pytest.mark.parametrize("shape", INCOMPLETE)
def test_an_incomplete_trace_is_flagged_and_satisfies_no_must_not_call(shape):
    traces = loaded(INCOMPLETE[shape])
    assert traces[0].incomplete and "1 incomplete" in repr(traces)
    forbidden = wb.checks.must_not_call("refund")
    for grader, answers_only in (
        (forbidden, True),
        (lambda case, trial: not trial.tool_calls, False),
    ):
        [trial] = traces.grade(grader, answers_only=answers_only).trials
        assert trial.passed is None and "incomplete" in trial.reason
    assert traces.grade(wb.checks.must_include("Friday")).pass_rate == 1
    assert traces.grade(lambda case, trial: True, answers_only=True).pass_rate == 1


def test_a_large_langfuse_download_has_no_inputs_or_outputs():
    [trace] = loaded(
        {"observations": [o | {"input": None, "output": None} for o in OBSERVATIONS[:4]]}
    )
    assert (trace.input, trace.output) == (None, None) and trace.incomplete


def test_fields_can_be_listed_and_mapped():
    log = [{"ticket": {"body": f"Help {n}"}, "bot": json.dumps({"said": "No."})} for n in range(3)]
    with pytest.raises(wb.InputError, match=r"They hold: ticket, ticket\.body, bot and bot\.said"):
        loaded(log, "log.jsonl")
    traces = wb.load_traces("log.jsonl", output="bot.said")
    assert "3 with no input" in repr(traces)
    assert {"ticket.body", "bot.said"} <= set(traces.fields()["field"])
    mapped = wb.load_traces("log.jsonl", input="ticket.body", output="bot.said")
    assert [(trace.input, trace.output) for trace in mapped] == [
        (f"Help {n}", "No.") for n in range(3)
    ]
    assert loaded(SPANS, output="lookup/output")[0].output == "in transit"
    with pytest.raises(wb.InputError, match=r"Did you mean 'ticket\.body'"):
        traces.map(input="ticket.bodyy")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "no traces"),
        ("[]", "no traces"),
        ("[1]", "record 1: 1 is not a span"),
        ('{"span_id": "a"}\n{"span_id": ', "line 2: this is not valid JSON"),
        ('{"span_id": "a", "start_time": "noon"}', "record 1: 'noon' is not a time"),
        ('{"span_id": "a", "parent_id": "b"}', "no trace id"),
        ('{"span_id": 1, "input": "a"}\n{"span_id": 1, "input": "b"}', "record 2: an earlier 1"),
        ("[" * 5000, "nested"),
    ],
    ids=lambda value: value[:20],
)
def test_a_bad_file_is_refused_with_its_cause(text, message):
    Path("bad.json").write_text(text)
    with pytest.raises(wb.InputError, match=message):
        wb.load_traces("bad.json")


KEYS = st.sampled_from(
    [*SPANS[0], *OBSERVATIONS[0], "span_id", "trace_id", "observations", "trace", "scores", "role",
     "content", "messages", "tool_calls", "toolCalls", "resourceSpans", "key", "value", "data"]
)  # fmt: skip
JUNK = st.recursive(
    st.none()
    | st.booleans()
    | st.floats()
    | st.integers()
    | st.sampled_from(["", "a", "LLM", "user"]),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(KEYS, inner, max_size=4),
    max_leaves=10,
)


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture], max_examples=150)
@given(st.sampled_from([SPANS[1], OBSERVATIONS[1], {}]), st.dictionaries(KEYS, JUNK, max_size=3))
def test_odd_records_are_read_or_refused(record, changes):
    try:
        traces = loaded([record | changes])
    except wb.InputError:
        return
    assert traces[0].id in repr(traces) and "trace" in traces._repr_html_()


def test_a_very_deep_trace():
    chain = [span(1, n, "CHAIN", parent=n - 1) for n in range(1, 3000)]
    assert loaded([*chain, span(1, 3000, "LLM", parent=2999, **tokens(5, 5))])[0].tokens == 10


def test_the_command_shows_how_a_file_is_read():
    command = [
        sys.executable,
        "-m",
        "workbench",
        "traces",
        REPOSITORY / "data/traces/support.jsonl",
    ]
    assert "8 traces" in subprocess.check_output(command, text=True)
    assert "metadata.channel" in subprocess.check_output([*command, "--fields"], text=True)
