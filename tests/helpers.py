"""Small builders that many tests share."""

import sqlite3
from contextlib import closing

import pandas as pd

import workbench as wb

HAIKU, SONNET = "claude-haiku-4-5-20251001", "claude-sonnet-5-6"


def yes_cases(count, **fields):
    """Cases c0, c1 ... whose input is their id and whose right answer is "yes"."""
    return [wb.Case(id=f"c{n}", input=f"c{n}", expected="yes", **fields) for n in range(count)]


def answering(name, answer, **settings):
    """A variant that answers by case id from a mapping, or "yes"; an exception is raised."""

    async def task(case):
        reply = answer.get(case.id, "yes") if isinstance(answer, dict) else answer
        if isinstance(reply, Exception):
            raise reply
        return reply

    return wb.Variant(name, task=task, **settings)


def sql(query, *parameters, store="data/results.db"):
    with closing(sqlite3.connect(store)) as connection:
        return connection.execute(query, parameters).fetchall()


def figures(result, variant=None):
    """One variant's entry in `to_dict()`; by default the last."""
    variants = result.to_dict()["variants"]
    return variants[variant or list(variants)[-1]]


def saved(cases, path="cases.jsonl"):
    """The cases as they load from a file, which gives their suite a name."""
    return wb.load_cases(wb.Dataset(cases).save(path))


def recorded(passes, trials=3, **columns):
    """Results in which, by variant, so many of each case's trials pass."""
    rows = [
        {"variant": variant, "case_id": f"c{case}", "trial": trial + 1, "passed": trial < passed}
        for variant, cases in passes.items()
        for case, passed in enumerate(cases)
        for trial in range(trials)
    ]
    return wb.load_trials(pd.DataFrame(rows).assign(**columns))


def words(result):
    """What it prints, on one line."""
    return " ".join(repr(result).split())


def failing_on(name, wrong, cost_usd=None, **settings):
    """A variant that fails these of the `yes_cases`, by number, and reports a cost if given one."""

    async def task(case):
        output = "no" if int(case.id[1:]) in wrong else "yes"
        return {"output": output, "cost_usd": cost_usd} if cost_usd else output

    return wb.Variant(name, task=task, **settings)
