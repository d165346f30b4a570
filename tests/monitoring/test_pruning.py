"""A store that grows every night stays small, and can be pruned."""

from pathlib import Path

import pytest

import workbench as wb
from tests.helpers import HAIKU, sql, yes_cases
from tests.report_tools import workbench
from tests.scripted_api import last_user_text, message, tool_results, tool_use
from workbench.judging.labels import items_of, labels_of, save_label

CASES = yes_cases(5)
PAGE = {"edition": 0}


def read(page: str):
    return f'{PAGE["edition"]} "§1" {page} ' + "Łódź \\ lorem ipsum " * 1000


@pytest.fixture
def agent(api):
    api.reply = lambda request: (
        "yes" if tool_results(request) else message(tool_use("read", page=last_user_text(request)))
    )
    return wb.Variant("reader", model=HAIKU, tools=[read])


def nights(agent, count):
    for PAGE["edition"] in range(count):
        yield wb.nightly(CASES, agent)


def test_text_is_stored_once_and_no_lock_is_left(agent):
    results = [wb.nightly(CASES, agent) for _ in range(2)]
    assert sql("SELECT count(*) FROM texts") == [(5,)]
    assert sql("SELECT max(length(body)) FROM trials")[0][0] < 2000
    stored = wb.load_run(results[0].name).trials[0]
    assert stored.tool_calls[0].result == read(stored.case_id)
    assert stored.transcript[2]["content"][0]["content"] == read(stored.case_id)
    assert [file.name for file in Path("data/results.db-locks").iterdir()] == ["migrate"]


@pytest.mark.parametrize("flags", [[], ["--runs"]])
def test_pruning_keeps_rates_labels_and_pins(agent, flags):
    pinned, labelled, plain = (wb.load_run(night.name) for night in list(nights(agent, 3)))
    save_label(labelled, items_of(labelled.record)[-1], "fail")
    history, size = wb.history().to_dict(), Path("data/results.db").stat().st_size
    assert wb.prune(1).trials == 0
    assert "Pruned 15 trials" in workbench("prune", "--older-than", 0, *flags).stdout
    assert wb.history().to_dict() == history
    assert Path("data/results.db").stat().st_size < size - 5 * 20_000
    for result in (pinned, labelled):
        assert wb.load_run(result.name).trials == result.trials
    assert labels_of(wb.load_run(labelled.name))
    after = wb.load_run(plain.name)
    assert (after.gate, after.trials[-1].transcript) == ("pass", ())
    assert after.trials[-1].output == ("" if flags else "yes")
    assert wb.nightly(CASES, agent).gate == "pass"


def test_a_pruned_trial_is_neither_replayed_nor_graded(agent):
    wb.run(CASES, agent, name="n", trials=1)
    wb.prune(0)
    regraded = wb.regrade(wb.load_run("n"), [wb.checks.must_not_include("lorem")])
    assert regraded.gate == "undecided" and "pruned" in regraded.trials[0].reason
    again = wb.run(CASES, agent, name="n", trials=1)
    assert again.trials[0].transcript and "it has been pruned" in " ".join(again.record.notes)
