"""Each probe flags a scripted judge that has its bias, and only that judge."""

import itertools
from collections import defaultdict

import pytest

import workbench as wb
from tests.helpers import HAIKU
from tests.scripted_api import last_user_text
from tests.scripted_judge import JUDGE, QUIET, fair, open_cases, ruling, section

OTHER = "openai:gpt-5.1"
PROBES = ("length", "position", "self-preference", "stability", "empty answers")


def biased(bias):
    asked = defaultdict(itertools.count)

    def play(request):
        answer = section(request, "answer")
        if answer is None:
            return ruling("first") if bias == "position" else fair(request)
        is_claude = request["model"].startswith("claude")
        passes = {
            "length": len(answer) > 200,
            "self-preference": is_claude and "by claude" in answer,
            "stability": "good" in answer and next(asked[request["model"], answer]) == 2,
            "empty answers": " by " not in answer,
            "leniency": is_claude and " by " in answer,
        }
        if passes.get(bias):
            return ruling(bias != "stability")
        return fair(request)

    return play


def answers_of_two_families(api, count=20):
    def agent(request):
        case = last_user_text(request)
        return f"{'poor' if int(case[1:]) % 2 else 'good'} {case} by {request['model']}"

    api.reply = agent
    variants = wb.Variant("claude", model=HAIKU), wb.Variant("gpt", model=OTHER)
    options = {"graders": [wb.checks.starts_with("good")], "trials": 1, **QUIET}
    return wb.compare(open_cases(count), *variants, **options)


@pytest.mark.parametrize("bias", [*PROBES, "none", "leniency"])
def test_a_probe_flags_its_own_bias_alone(api, bias):
    result = answers_of_two_families(api)
    api.reply = biased(bias)
    found = wb.probe(result, JUDGE, other_model=OTHER, **QUIET)
    assert (found.flagged, api.rejections) == ([bias] if bias in PROBES else [], [])
    if bias == "none":
        assert {probe.state for probe in found.probes.values()} == {"clear"}


def test_a_probe_with_too_little_to_go_on_clears_nothing(api):
    few, many = answers_of_two_families(api, 2), answers_of_two_families(api)
    api.reply = fair
    for found in (wb.probe(few, JUDGE, **QUIET), wb.probe(many, JUDGE, budget_usd=0, **QUIET)):
        assert {probe.state for probe in found.probes.values()} == {"unclear", "not run"}
        assert repr(found).startswith("UNCLEAR")
