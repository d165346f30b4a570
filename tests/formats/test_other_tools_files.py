"""Cases and results in the files of Inspect, OpenAI evals, DeepEval, Phoenix and promptfoo."""

import json

import pytest

import workbench as wb
from tests.formats.test_case_files import jsonl, load, refusal
from tests.formats.test_trial_files import rows, saved
from workbench.formats.files import zipfile
from workbench.formats.results.reader import read_trials
from workbench.records.errors import InputError


@pytest.mark.parametrize(
    ("name", "count", "field"),
    [
        ("inspect-cases/biology_qa.jsonl", 20, "expected"),
        ("openai-evals-cases/logic.jsonl", 10, "expected"),
        ("openai-evals-cases/reverse_string.jsonl", 10, "expected"),
        ("deepeval-goldens/goldens.json", 15, "expected"),
        ("promptfoo-cases/simple-csv.csv", 4, "must_include"),
        ("promptfoo-cases/self-grading.csv", 10, "rubric"),
    ],
)
def test_published_case_files(public_data, name, count, field):
    cases = wb.load_cases(public_data / "formats" / name)
    assert len({case.id for case in cases}) == count
    assert all(case.input and getattr(case, field) for case in cases)


def test_a_javascript_assertion_is_refused_by_name(public_data):
    with pytest.raises(InputError, match="line 4: promptfoo's 'javascript' assertion"):
        wb.load_cases(public_data / "formats/promptfoo-cases/tests1.yaml")


@pytest.mark.parametrize(
    ("name", "cases", "trials", "accuracy"),
    [
        ("inspect-logs/popularity-claude-sonnet-4.eval", 10, 50, 0.66),
        ("inspect-logs/popularity-gpt-5.eval", 10, 50, 0.6),
        ("inspect-logs/cancelled-run.json", 3, 3, 2 / 3),
        ("inspect-logs/arithmetic-with-tool.json", 2, 2, 1),
        ("promptfoo-results/v3-simple-cli.json", 4, 4, 1),
    ],
)
def test_published_results(public_data, name, cases, trials, accuracy):
    variants = wb.load_trials(public_data / "formats" / name).to_dict()["variants"]
    assert len(variants) == (2 if name.startswith("promptfoo") else 1)
    for summary in variants.values():
        assert (summary["cases"], summary["trials"]) == (cases, trials)
        assert summary["pass_rate"] == pytest.approx(accuracy, abs=1e-4)


def test_two_inspect_logs_are_compared(public_data):
    run = wb.load_trials(sorted((public_data / "formats/inspect-logs").glob("*.eval")))
    result = run.compare("openai/gpt-5", "anthropic/claude-sonnet-4-20250514").to_dict()
    assert result["comparisons"][0]["delta"] == pytest.approx(0.06)


def test_an_inspect_log_gives_tool_calls_and_tokens(public_data):
    trial = read_trials(public_data / "formats/inspect-logs/arithmetic-with-tool.json").trials[0]
    [call] = trial.tool_calls
    assert (call.name, call.arguments, call.result) == ("take_sum", {"x": 71, "y": 31}, "102")
    assert (trial.output, trial.usage.input_tokens, trial.cost_usd) == ("71 + 31 = 102", 937, None)


def inspect_log(*samples, task="sums", status="success"):
    spec = {"task": task, "model": "m", "dataset": {"sample_ids": [1, 2, 3, 4, 5]}}
    numbered = [{"id": n, "epoch": 1, "input": "q", **s} for n, s in enumerate(samples, 1)]
    return {"status": status, "eval": spec, "samples": numbered}


def scored(**values):
    return {"scores": {name: {"value": value} for name, value in values.items()}}


def test_an_unfinished_inspect_log_keeps_its_errors_and_gaps():
    samples = [scored(match="C", rude=0), scored(match="P"), {"error": {"message": "boom"}}, {}]
    record = read_trials(saved(json.dumps(inspect_log(*samples, status="error")), "log.json"))
    assert [t.outcome for t in record.trials] == ["passed", "failed", "error", "grader_error"]
    assert [grade.check for grade in record.trials[0].grades] == ["match", "rude"]
    assert record.missing == 1


def test_an_inspect_log_packed_with_zstandard():
    header = inspect_log(scored(match="C"))
    with zipfile.ZipFile("log.eval", "w", zipfile.ZIP_ZSTANDARD) as archive:
        archive.writestr("samples/1_epoch_1.json", json.dumps(header.pop("samples")[0]))
        archive.writestr("header.json", json.dumps(header))
    assert rows("log.eval") == [("m", "1", 1, "passed")]


def test_inspect_logs_of_one_model_or_of_two_tasks_are_kept_apart():
    tasks = {"old": "sums", "new": "sums", "other": "words"}
    for name, task in tasks.items():
        saved(json.dumps(inspect_log(scored(match="C"), task=task)), f"{name}.json")
    assert [row[:2] for row in rows(["old.json", "new.json"])] == [("old", "1"), ("new", "1")]
    assert [row[:2] for row in rows(["old.json", "other.json"])] == [
        ("m", "sums/1"),
        ("m", "words/1"),
    ]


def test_promptfoo_failures_errors_and_repeats():
    def result(success, *parts, **more):
        components = [{"pass": ok, "assertion": {"type": "contains"}} for ok in parts]
        grading = {"componentResults": components} if parts else None
        test = {"provider": {"id": "p"}, "prompt": {"label": "x"}, "vars": {"q": "Hi"}, "cost": 0}
        return {**test, "success": success, "gradingResult": grading, **more}

    results = [
        result(True, True, True),
        result(False, True, False, error="Expected output to contain x", failureReason=1),
        result(False, error="API error: 500", failureReason=2),
        result(True, True, False),  # passed on a threshold
    ]
    record = read_trials(saved(json.dumps({"results": {"results": results}}), "out.json"))
    assert [t.outcome for t in record.trials] == ["passed", "failed", "error", "passed"]
    assert [(t.number, t.cost_usd) for t in record.trials] == [(n, None) for n in (1, 2, 3, 4)]
    assert record.trials[1].deciding_grade.check == "contains 2"
    assert list(record.cases) == [load("- vars: {q: Hi}", "tests.yaml")[0].id]


def test_a_promptfoo_cost_that_is_no_number_is_refused():
    result = {"success": True, "provider": {"id": "p"}, "prompt": {}, "vars": {}, "cost": {"a": 1}}
    with pytest.raises(InputError, match="is not a number"):
        read_trials(saved(json.dumps([result]), "out.json"))


def test_promptfoo_assertions_become_checks():
    config = """
    prompts: ["{{city}}"]
    defaultTest: {assert: [{type: not-icontains, value: sorry}]}
    tests:
      - vars: {city: Paris}
        assert:
          - {type: contains, value: "in {{ city }}"}
          - {type: equals, value: 1.10}
          - {type: icontains-any, value: [a, b]}
          - {type: is-json}
          - {type: latency, threshold: 1500}
          - {type: llm-rubric, value: Is polite}
    """
    [case] = load(config, "promptfooconfig.yaml")
    assert (case.input, case.must_not_include) == ({"city": "Paris"}, ("sorry",))
    assert case.rubric == "Is polite"
    assert case.checks == (
        *({"contains": "in Paris"}, {"equals": "1.10"}, {"includes_any": ["a", "b"]}),
        *("valid_json", {"max_latency": 1.5}),
    )


@pytest.mark.parametrize(
    ("cell", "passes", "fails"),
    [
        ("Paris", "Paris", "paris"),
        ("not-equals:a.c", "abc", "a.c"),
        ("contains:Rome", "in Rome", "in rome"),
        ("not-contains:Rome", "in rome", "in Rome"),
        ("contains-all:a,b", "b a", "a"),
        ("icontains-any:x,y", "Y", "z"),
        ("not-starts-with:No", "Yes No", "No thanks"),
        (r"regex:\d{3}", "a 123", "a 12"),
        ("is-json", "[1]", "[1"),
    ],
)
def test_promptfoo_assertions_keep_their_meaning(cell, passes, fails):
    cases = load(f'answer,__expected\n{passes},"{cell}"\n{fails},"{cell}"\n')
    echo = wb.Variant("echo", task=lambda case: case.input["answer"])
    frame = wb.run(cases, echo, trials=1).to_frame()
    outcomes = dict(zip(frame["output"], frame["outcome"], strict=True))
    assert outcomes == {passes: "passed", fails: "failed"}


def test_promptfoo_cells_become_checks():
    [case] = load(
        'q,__expected1,__expected2,__expected3\nHi,note: ok,cost(0.01),"contains-any:a,b"'
    )
    assert case.checks == ({"equals": "note: ok"}, {"max_cost": 0.01}, {"contains_any": ["a", "b"]})


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("t.csv", "q,__expected\nHi,similar(0.8):Hello", "'similar' assertion"),
        ("t.csv", "q,__expected\nHi,fn:output.length", "'javascript' assertion"),
        ("t.csv", "q,__expected\nHi,contains-json", "'contains-json' assertion"),
        ("t.yaml", "- assert: [{type: equals, value: a, transform: x}]", "'transform'"),
        ("t.yaml", "- {threshold: 0.5, assert: [{type: equals, value: a}]}", "'threshold'"),
        ("t.yaml", "- assert: [{type: equals, value: 'file://a.txt'}]", "Write out the value"),
        ("t.yaml", f"- assert: [{{type: latency, threshold: 1{'0' * 400}}}]", "not a number"),
        ("t.yaml", "- vars: {city: [Paris, Rome]}", "a test of each 'city'"),
        ("t.yaml", "{prompts: [a], providers: [b], tests: t.csv}", "the file that holds its tests"),
    ],
)
def test_what_has_no_equivalent_is_refused_by_name(name, text, cause):
    assert cause in refusal(text, name)


def test_several_ideals_and_multiple_choice():
    samples = [
        {"input": "q", "ideal": ["a", "b"]},
        {"input": "r", "choices": ["x", "y"], "target": "B"},
    ]
    either, choice = load(jsonl(*samples), "samples.jsonl")
    assert (either.checks, either.has_expected) == (({"one_of": ["a", "b"]},), False)
    assert choice.input.startswith("r\n\nA) x\nB) y\n")


def test_deepeval_tools_and_absent_expectations():
    tools = [{"name": "find", "input_parameters": {"n": 1}}]
    golden = {"input": "q", "expected_output": None, "expected_tools": tools}
    [case] = load(json.dumps([golden]), "goldens.json")
    assert (case.has_expected, case.must_call) == (False, ("find",))
    assert case.checks == ({"tool_arguments": {"tool": "find", "arguments": {"n": 1}}},)


def test_phoenix_exports():
    expected = [wb.Case(id="RX:1", input={"question": "q"}, expected="a", topic="t")]
    assert load("example_id,input_question,output_answer,metadata_topic\nRX:1,q,a,t\n") == expected
    example = {"input": {"question": "q"}, "output": {"answer": "a"}, "metadata": {"topic": "t"}}
    assert (
        load(json.dumps({"data": {"examples": [{"id": "RX:1", **example}]}}), "d.json") == expected
    )
    turns = [{"role": "user", "content": "q"}, {"role": "assistant", "content": "a"}]
    [case] = load(jsonl({"messages": turns}), "fine-tuning.jsonl")
    assert (case.input, case.expected) == (turns[:1], "a")
