"""Pass rates over time, and alerts on lasting drops."""

import json
import re
import subprocess
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import workbench as wb
from tests.benchmarks.history import detection, false_alerts_a_year
from tests.helpers import SONNET, answering, saved, yes_cases
from tests.report_tools import open_offline, workbench
from tests.scripted_api import error, last_user_text
from workbench.lab.iteration import Iteration
from workbench.stats.drops import find_drops

CASES = yes_cases(20)
BROKEN = {f"c{n}": "no" for n in range(5)}


def commit():
    git = ["git", "-c", "user.name=test", "-c", "user.email=test@example.com"]
    subprocess.run([*git, "init", "-q"], check=True)
    subprocess.run([*git, "commit", "-q", "--allow-empty", "-m", "step"], check=True)
    return subprocess.check_output([*git, "rev-parse", "HEAD"], text=True).strip()


def runs(*answers, cases=CASES):
    return [wb.run(cases, answering("own", answer)).name for answer in answers]


def test_a_run_is_a_line_with_its_commit_and_exact_model_followed_by_the_failures(api):
    sha = commit()
    api.reply = lambda request: "no" if last_user_text(request) in ("c3", "c4") else "yes"
    wb.run(yes_cases(60), wb.Variant("sonnet", model=SONNET), trials=1)
    printed = workbench("history").stdout
    assert re.search(rf"^\d{{4}}-\d\d-\d\d sha {sha[:7]} {SONNET} 58/60 \(96.7%\)", printed, re.M)
    assert re.findall(r"FAIL (\w+) 0/1: expected", printed) == ["c3", "c4"]
    (row,) = wb.history().to_frame().to_dict("records")
    assert (row["git_sha"], row["model"], row["pass_hat_k"]) == (sha, SONNET, 58 / 60)
    assert row["cost_usd"] > 0


def test_numbered_cases_are_listed_in_order_and_never_read_as_counts():
    cases = [wb.Case(id=str(number), input="hi", expected="yes") for number in (10, 2)]
    wb.run(cases, wb.Variant("own", task=lambda _: "no"))
    assert "#2 and #10" in wb.history()._repr_html_()


def test_an_empty_history_says_so():
    history = wb.history()
    assert "no history yet" in repr(history) and history.to_frame().empty
    assert "no history yet" in history._repr_html_()


def test_only_runs_of_the_whole_suite_make_its_trend():
    own, cases = answering("own", BROKEN), saved(CASES)
    wb.run(cases[:4], own)
    first = wb.run(cases, own)
    wb.compare(first.failing(), own, answering("fix", {}))
    wb.check_regressions(cases, own, answering("fix", {}))
    wb.run(list(cases)[:4], own)
    grown = wb.run(saved(yes_cases(24)), own)
    wb.run(cases[:15], own)
    history = wb.history()
    assert history.to_frame()[["run", "suite"]].values.tolist() == [
        [first.name, "cases"],
        [grown.name, "cases"],
    ]
    assert sum(history.to_dict()["left_out"].values()) == 5


def test_regraded_runs_and_a_labs_runs_add_no_point_and_raise_no_alert():
    cases = CASES[:7]  # so few that the lab holds none out, and runs the whole suite
    names = runs({}, {}, {}, cases=cases)
    for name in names:
        wb.regrade(wb.load_run(name), [lambda case, trial: False])
    for lab in ("one", "two"):
        Iteration(cases, answering("own", BROKEN), name=lab).run()
    history = wb.history()
    assert (history.to_frame().run.tolist(), history.alerts()) == (names, [])
    assert history.to_dict()["left_out"] == {"graded again": 3, "in a prompt lab": 2}


def test_a_name_means_nothing():
    names = ["api", "api-retests", "prompts-regraded", "lab/baseline-0123abcd", "x#2"]
    for name in names:
        wb.run(CASES, answering("own", {}), name=name)
    assert wb.history().to_frame().run.tolist() == names


def test_a_run_keeps_its_name_beside_one_that_the_workbench_named():
    mine = wb.run(CASES, answering("own", {}), name="night-retests")
    wb.nightly(CASES, answering("own", {}))
    assert wb.nightly(CASES, answering("own", {"c0": "no"}), name="night").regressed == ["c0"]
    assert wb.load_run("night-retests").to_dict() == mine.to_dict()


def test_a_suite_is_named_after_its_file_unless_the_user_names_it():
    own, cases = answering("own", {}), saved(CASES, "data/shop/cases.csv")
    wb.run([case.replace(input="edited") for case in cases], own)
    wb.run(cases, own, suite="mine")
    wb.run(CASES, own)
    assert wb.history().to_frame().suite.tolist() == ["data/shop/cases", "mine", "default"]
    assert len(wb.history(cases=cases)) == len(wb.history(suite="mine")) == 1
    assert "own on data/shop/cases" in repr(wb.history())


def test_a_replayed_baseline_is_not_a_second_observation():
    old = answering("old", {}, version="1")
    for version in "12":
        wb.compare(CASES, old, answering("new", {}, version=version), name="trial")
    assert wb.history().to_frame().variant.tolist() == ["old", "new", "new"]


def test_a_lasting_drop_is_traced_to_its_run_and_commit_and_a_blip_is_not():
    commit()
    runs({}, {}, {}, "no", {}, {})
    assert wb.history().alerts() == []
    sha = commit()
    began, second = runs(BROKEN, BROKEN)
    commit()
    (alert,) = wb.history().alerts()
    assert (alert.kind, alert.run, alert.detected, alert.commit.sha) == ("drop", began, second, sha)
    assert (alert.cases, alert.ended) == (list(BROKEN), None)
    mended, _ = runs({}, {})
    assert [alert.ended for alert in wb.history().alerts()] == [mended]


def test_errors_are_an_outage_and_no_drop():
    down = ConnectionError("down")
    began = runs({}, {}, {}, down, down, {})[3]
    assert [(alert.kind, alert.run) for alert in wb.history().alerts()] == [("outage", began)]


def test_a_revoked_key_is_an_outage(api):
    agent = wb.Variant("sonnet", model=SONNET)
    api.reply = lambda request: "yes"
    for _ in range(2):
        wb.run(CASES, agent, trials=1)
    api.reply = lambda request: error(401)
    for _ in range(2):
        with pytest.raises(wb.FatalError):
            wb.run(CASES, agent, trials=1)
    history = wb.history()
    assert [alert.kind for alert in history.alerts()] == ["outage"]
    assert "could not run" in repr(history) and "svg" in history._repr_html_()


def test_adding_hard_cases_is_no_drop():
    runs({}, {}, {})
    runs(*[{f"c{n}": "no" for n in range(20, 30)}] * 4, cases=yes_cases(30))
    history = wb.history()
    assert history.alerts() == [] and "the cases (c20, c21, c22 and 7 more added)" in repr(history)


def test_the_real_breaks_in_gptmes_nightly_runs_are_found_within_three_runs(public_data):
    history = wb.history(public_data / "gptme-nightly" / "history.csv")
    order = list(dict.fromkeys(history.to_frame().run))
    found = {
        (alert.day, alert.variant.removeprefix("claude-"), alert.kind)
        for alert in history.alerts()
        if order.index(alert.detected) - order.index(alert.run) < 3
    }
    assert found == {
        ("2026-01-28", "haiku-4-5@tool", "outage"),
        ("2026-01-28", "haiku-4-5@xml", "outage"),
        ("2026-02-02", "haiku-4-5@tool", "drop"),
        ("2026-03-08", "haiku-4-5@xml", "outage"),
        ("2026-03-08", "sonnet-4-6@markdown", "outage"),
        ("2026-03-08", "sonnet-4-6@xml", "outage"),
    }
    assert min(alert.day for alert in history.alerts()) == "2026-01-28"


@pytest.mark.parametrize("kind", ["mixed", "reliable", "flaky"])
def test_a_steady_agent_raises_at_most_one_false_alert_a_year(kind):
    assert false_alerts_a_year(kind, 60, 3, years=5) <= 1
    assert false_alerts_a_year(kind, 5, 1, years=5) <= 1


def test_a_fall_of_ten_points_is_found_within_three_runs():
    share, delay, _ = detection(6, 0, 20)
    assert share == 1 and delay <= 3


@given(st.lists(st.integers(0, 10), min_size=1, max_size=30), st.integers(0, 30))
def test_later_runs_never_change_an_alert_that_was_raised(passes, seen):
    table = np.array(passes)[:, None]
    early, late = (find_drops(t, np.full_like(t, 10)) for t in (table[:seen], table))
    assert all(drop.began < drop.detected for drop in late)
    assert [(d.began, d.detected) for d in early] == [
        (d.began, d.detected) for d in late if d.detected < seen
    ]


def traffic(rates):
    """Each night has cases of its own, as samples of production do. The rows are shuffled."""
    rng = np.random.default_rng(0)
    rows = [
        {"date": f"2027-01-{day:02}", "case_id": f"{day}/{n}", "passed": rng.random() < rate}
        for day, rate in enumerate(rates, 1)
        for n in range(80)
    ]
    return pd.DataFrame(rows).sample(frac=1, random_state=0).reset_index(drop=True)


def test_cases_need_not_recur_and_a_date_may_name_the_night():
    frame = traffic([0.9] * 10 + [0.6] * 3)
    assert [alert.day for alert in wb.history(frame).alerts()] == ["2027-01-11"]
    with pytest.raises(wb.InputError, match="night of every trial"):
        wb.history(frame.drop(columns="date"))
    with pytest.raises(wb.InputError, match="written as 2027-01-05"):
        wb.history(frame.rename(columns={"date": "trial"}).assign(trial="01/02/2027"))


@pytest.fixture
def webhook():
    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            server.bodies.append(json.loads(self.rfile.read(int(self.headers["content-length"]))))
            self.send_response(server.status)
            self.end_headers()

        def log_message(self, *_):
            pass

    server = HTTPServer(("127.0.0.1", 0), Handler)
    server.bodies, server.status = [], 200
    server.url = f"http://127.0.0.1:{server.server_port}/hooks/s3cret"
    threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
    yield server
    server.shutdown()
    server.server_close()


def test_an_alert_is_posted_until_it_is_delivered_and_then_never_again(webhook):
    history = wb.history(traffic([0.9] * 5 + [0.3] * 2).assign(variant="<!channel>"))
    webhook.status = 500
    with pytest.raises(wb.WorkbenchError, match="answered 500") as refused:
        history.post_alerts(webhook.url)
    assert "s3cret" not in str(refused.value)
    webhook.status = 200
    assert [len(history.post_alerts(webhook.url)) for _ in range(2)] == [1, 0]
    assert len(webhook.bodies) == 2 and webhook.bodies[1]["alerts"][0]["day"] == "2027-01-06"
    assert webhook.bodies[1]["text"].startswith("Drop in &lt;!channel&gt; since 2027-01-06")


@pytest.mark.browser
def test_the_chart_marks_where_a_drop_began(page):
    wb.history(traffic([0.9] * 5 + [0.3] * 2).assign(variant="<b>")).to_html("history.html")
    assert "Drop in <b> since 2027-01-06" in open_offline(page, "history.html")
    assert (page.locator(".wb-dot").count(), page.locator(".wb-marked").count()) == (7, 1)
