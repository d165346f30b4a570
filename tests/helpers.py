"""Small builders that many tests share."""

import sqlite3
from contextlib import closing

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
