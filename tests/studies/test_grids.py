"""`variant.grid` and `grid:` make one named variant for each combination."""

from pathlib import Path

import pytest

import workbench as wb
from tests.helpers import HAIKU, SONNET

BASE = wb.Variant("base", model=HAIKU, system="Be kind.", max_tokens=50)


def test_each_combination_is_named_after_its_values():
    variants = BASE.grid(model=[HAIKU, SONNET], system={"terse": "Be brief.", "none": None})
    assert [(v.name, v.model, v.system, v.max_tokens) for v in variants] == [
        (f"base/{HAIKU}/terse", HAIKU, "Be brief.", 50),
        (f"base/{HAIKU}/none", HAIKU, None, 50),
        (f"base/{SONNET}/terse", SONNET, "Be brief.", 50),
        (f"base/{SONNET}/none", SONNET, None, 50),
    ]


@pytest.mark.parametrize(
    ("settings", "names"),
    [
        ({"temperature": [0, 0.5]}, ["temperature=0", "temperature=0.5"]),
        ({"system": ["Be brief.", "Be long."]}, ["system-1", "system-2"]),
        ({"base_url": ["http://k@a", "http://k@b"]}, ["base_url-1", "base_url-2"]),
    ],
)
def test_long_or_secret_values_are_numbered(settings, names):
    assert [v.name.removeprefix("base/") for v in BASE.grid(**settings)] == names


@pytest.mark.parametrize(
    ("settings", "said"),
    [
        ({}, "takes the settings to vary"),
        ({"model": HAIKU}, "Give a list of values"),
        ({"model": []}, "Give a list of values"),
        ({"model": [HAIKU, HAIKU]}, "one value twice"),
        ({"modle": [HAIKU]}, "Did you mean 'model'"),
        ({"max_tokens": range(1, 100), "max_turns": range(1, 100)}, "9,801 combinations"),
    ],
)
def test_a_wrong_grid_is_refused(settings, said):
    with pytest.raises(wb.InputError, match=said):
        BASE.grid(**settings)


@pytest.mark.parametrize(
    "grid",
    [
        "grid: {model: [a, b], system_file: {short: short.txt}}",
        "  other:\n    like: base\n    grid: {model: [a, b], system_file: {short: short.txt}}",
    ],
)
def test_an_experiment_file_takes_a_grid(grid):
    Path("short.txt").write_text("Be brief.")
    Path("sweep.yaml").write_text(
        "cases: [{input: go, expected: 'yes'}]\n"
        f"variants:\n  base: {{model: {HAIKU}, system: Be kind.}}\n{grid}\n"
    )
    base, *others = wb.load_experiment("sweep.yaml").variants
    assert base.system == "Be kind."
    assert [(v.name.partition("/")[2], v.model, v.system) for v in others] == [
        ("a/short", "a", "Be brief."),
        ("b/short", "b", "Be brief."),
    ]
