"""A store that release 0.1.0 wrote opens whole, and its work goes on."""

import json
import os
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

import workbench as wb
from tests.helpers import answering, sql
from tests.scripted_judge import section
from tests.store import format_5
from tests.store.format_5 import CASES, NIGHTLY, SHOP
from workbench.judging.labels import labels_of

SAID = json.loads(format_5.SAID.read_text())


@pytest.fixture(autouse=True)
def released_store(api, monkeypatch):
    api.reply = format_5.play
    monkeypatch.setattr(format_5, "STOCK", {})
    Path("data").mkdir()
    with closing(sqlite3.connect("data/results.db")) as store:
        store.executescript(format_5.DUMP.read_text())


def test_no_row_is_lost():
    tables = [name for (name,) in sql("SELECT name FROM sqlite_master WHERE type != 'index'")]
    before = {table: sql(f"SELECT count(*) FROM {table}") for table in tables}
    results = sql("SELECT * FROM results")
    wb.history()
    assert {table: sql(f"SELECT count(*) FROM {table}") for table in tables} == before
    assert (sql("SELECT * FROM results"), sql("PRAGMA user_version")) == (results, [(8,)])


@pytest.mark.parametrize("name", SAID)
def test_each_run_says_what_it_said(name):
    found = wb.load_run(name).to_dict()
    assert SAID[name] == {
        "gate": found["gate"],
        "rates": {variant: side["pass_rate"] for variant, side in found["variants"].items()},
        "regressed": [contrast["regressed"] for contrast in found["comparisons"]],
        "labels": found["labels"],
    }


def test_each_run_gets_its_role():
    history = wb.history().to_dict()
    nights = [f"night-{n}" for n in (1, 2, 3, 4)]
    expected = ["api", "api", "tools", "own-regraded", *nights, "traffic"]
    assert [row["run"] for row in history["runs"]] == expected
    assert history["left_out"] == {"graded again": 1, "in a prompt lab": 3}


def test_labels_revisions_and_drafts_are_there():
    assert [label.note for label in labels_of(wb.load_run("api")).values()] == ["Fine by me."]
    assert [draft.case.input for draft in wb.load_drafts()] == ["Where is it?"]
    lab = format_5.lab()
    assert (lab.variant.system, lab.draft["system"]) == ("Be careful.", "Not run yet.")
    assert lab.revisions.result("careful").delta == 1


def test_unchanged_runs_cost_nothing_and_changed_data_shows(api):
    assert (format_5.comparison().record.run_id, format_5.with_tools().pass_rate) == ("api", 0.75)
    # A comparison now judges what code has failed too, which that release did not.
    assert [section(request, "answer") for request in api.requests] == ["no"]
    api.requests.clear()
    assert (format_5.with_tools().pass_rate, api.requests) == (0.75, [])
    format_5.STOCK["c1"] = "no"
    assert (format_5.with_tools().pass_rate, len(api.requests)) == (0.5, 1)


def test_its_pins_and_trends_pass_to_the_suites_name():
    cases = wb.load_cases(wb.Dataset(NIGHTLY).save("night.jsonl"))
    assert len(wb.history(cases=cases)) == 4
    night = wb.nightly(cases, answering("own", {"n2": "no"}))
    assert night.regressed == ["n2"] and "Changed between" not in " ".join(night.record.notes)
    assert wb.history(cases=cases).to_frame().suite.tolist() == ["night"] * 5
    assert "The baseline is the run tools." in wb.nightly(CASES, SHOP).record.notes


def test_an_edit_on_the_first_night_after_the_upgrade_is_no_new_baseline():
    edited = [case.replace(input=f"{case.input}?") for case in NIGHTLY]
    assert wb.nightly(edited, answering("own", {"n2": "no"})).gate == "undecided"


@pytest.mark.parametrize("is_upgraded", [False, True])
def test_a_read_only_store_is_shown_and_left_as_it_is(monkeypatch, is_upgraded):
    if is_upgraded:
        wb.history()
    before = Path("data/results.db").read_bytes()
    Path("data/results.db").chmod(0o444)
    monkeypatch.setattr(os, "access", lambda *_: False)  # root may write anywhere
    assert (wb.load_run("api").gate, wb.load_run("night-4").regressed) == ("pass", ["n1"])
    assert len(wb.history()) == 9 and Path("data/results.db").read_bytes() == before


def test_its_checks_are_made_again_since_they_read_numbers_anew():
    lenient = "UPDATE grades SET body = replace(body, '\"fail\"', '\"pass\"')"
    with closing(sqlite3.connect("data/results.db")) as store, store:
        store.execute(lenient)
    assert wb.load_run("own-regraded").pass_rate == 1
    assert wb.run(CASES, format_5.PLAIN, trials=1, name="own-regraded").pass_rate == 0.75
