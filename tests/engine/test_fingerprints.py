"""A stored trial is replayed exactly while the code and text behind it stand."""

import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

import workbench as wb
from tests.helpers import yes_cases

NOTEBOOK = """
import re, functools, pandas, random, workbench as wb
PROMPTS = {"main": "Be brief."}
PATTERN = re.compile("a+")
LOG, COUNTS, total, client = [], {}, 0, None
MIXED = {"greeting": "Hello", "calls": 0}
STOCK = pandas.DataFrame({"lamps": [3]})
SHORT = wb.checks.length(max=10)

class Agent:
    def __init__(self, tone):
        self.tone, self.calls = tone, 0
    def set_tone(self, tone):
        self.tone = tone
    def say(self):
        self.calls += 1
        return self.tone

agent = Agent("kind")

@functools.cache
def helper():
    return PROMPTS["main"]

def task(case, suffix="."):
    global total, client
    client = client or random.Random()
    MIXED["calls"] += len(MIXED["greeting"]) + len(STOCK) + len(SHORT.key(case))
    total += 1
    LOG.append(case.id)
    COUNTS[case.id] = COUNTS.get(case.id, 0) + 1
    return [PATTERN.sub("", helper()) + agent.say() + suffix for _ in "x"][0]
"""


@pytest.mark.parametrize(
    ("old", "new", "is_replayed"),
    [
        ("\ndef task", "\n\n# a comment\ndef task", True),
        ("Be brief.", "Be thorough.", False),
        ("Hello", "Howdy", False),
        ("[3]", "[4]", False),
        ("max=10", "max=11", False),
        ('"a+"', '"b+"', False),
        ('"kind"', '"curt"', False),
        ("return self.tone", "return self.tone * 2", False),
        ('return PROMPTS["main"]', 'return PROMPTS["main"].upper()', False),
        ('suffix="."', 'suffix="!"', False),
    ],
)
def test_a_fingerprint_follows_code_and_text_but_not_counters(old, new, is_replayed):
    def replayed(namespace):
        variant = wb.Variant("own", task=namespace["task"], version=1)
        return wb.run(yes_cases(1), variant, trials=1, name="n").trials[0].replayed

    first, second = {"__name__": "notebook"}, {"__name__": "notebook"}
    exec(NOTEBOOK, first)
    exec(NOTEBOOK.replace(old, new), second)
    assert [replayed(first), replayed(first), replayed(second)] == [False, True, is_replayed]


def test_fingerprints_are_the_same_in_a_new_process(tmp_path):
    (tmp_path / "prompts.py").write_text("WORDS = {'a', 'b', 'c', 'd'}\nSYSTEM = 'one'\n")
    script = textwrap.dedent("""
        import prompts, workbench as wb
        def task(case):
            return prompts.SYSTEM if case.id in {"x", "y", "z"} | prompts.WORDS else ""
        cases = [wb.Case(id="x", input="x", expected="one")]
        run = wb.run(cases, wb.Variant("own", task=task, version=1), trials=1, name="n")
        print(run.trials[0].replayed)
    """)

    def replayed():
        return subprocess.check_output([sys.executable, "-B", "-c", script], text=True).strip()

    assert [replayed(), replayed()] == ["False", "True"]
    (tmp_path / "prompts.py").write_text("WORDS = {'a', 'b', 'c', 'd'}\nSYSTEM = 'two'\n")
    assert replayed() == "False"


def is_replayed(source, namespace=None):
    namespace = {"__name__": "notebook"} if namespace is None else namespace
    if source:
        exec(textwrap.dedent(source), namespace)
    variant = wb.Variant("own", task=namespace["task"], version=1)
    (trial,) = wb.run(yes_cases(1), variant, trials=1, name="n").trials
    assert trial.error is None
    return trial.replayed


@pytest.mark.parametrize(
    "holder",
    [
        "import jinja2; say = jinja2.Template('TEXT {{ 1 }}').render",
        "say = 'TEXT'.format",
        "import argparse; A = argparse.Namespace(p='TEXT'); say = lambda: A.p",
        "import collections; D = collections.deque(['TEXT']); say = lambda: D[0]",
        "import pydantic\nclass S(pydantic.BaseModel):\n p: str = 'TEXT'\nsay = lambda: S().p",
        "class P:\n 'TEXT'\nsay = lambda: P.__doc__",
        "class P:\n def __str__(self): return 'TEXT'\nsay = lambda: str(P())",
        "DB = {'o': {'policy': 'TEXT'}}\ndef say():\n DB['last'] = 1\n return DB['o']['policy']",
        "class N:\n def set(s, n): s.n = n\nn = N(); n.set(len('TEXT')); say = lambda: n.n",
        "import pathlib as p; p.Path('p.md').write_text('TEXT'); say = lambda: open('p.md').read()",
    ],
)
def test_a_prompt_is_followed_wherever_it_is_held(holder):
    sources = [
        f"{holder.replace('TEXT', text)}\ntask = lambda c: say()" for text in ("a", "a", "bb")
    ]
    assert list(map(is_replayed, sources)) == [False, True, False]


@pytest.mark.parametrize(
    "doing",
    [
        "order = DB['o']; order['n'] += 1",
        "note(LOG, case.id)",
        "DB['status'] = f'refunded {len(LOG)}'; LOG.append('x')",
        "global LAST; LAST = LAST + 'x'",
        "open('calls.txt', 'a').write('x'); open('calls.txt').read()",
    ],
)
def test_what_a_run_does_to_its_own_state_is_no_change(doing):
    source = f"""
        DB, LOG, LAST = {{"o": {{"n": 0}}}}, [], ""
        def note(log, entry):
            log.append(entry)
        def task(case):
            {doing}
            return "yes"
    """
    kernel = {"__name__": "notebook"}
    runs = [is_replayed(source, kernel), is_replayed("", kernel), is_replayed(source)]
    assert runs == [False, True, True]


def test_a_helper_that_is_imported_inside_the_function_is_followed():
    script = textwrap.dedent("""
        import workbench as wb
        def task(case):
            from helper import answer
            return answer()
        cases = [wb.Case(id="x", input="x", expected="one")]
        print(wb.run(cases, wb.Variant("own", task=task, version=1), name="n").trials[0].replayed)
    """)
    replayed = []
    for word in ("one", "one", "two"):
        Path("helper.py").write_text(f"def answer(): return {word!r}")
        replayed.append(
            subprocess.check_output([sys.executable, "-B", "-c", script], text=True).strip()
        )
    assert replayed == ["False", "True", "False"]
