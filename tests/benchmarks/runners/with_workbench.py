"""python with_workbench.py TRIALS CONCURRENCY (0 for the default): prints how many passed."""

import sys

import workbench as wb

count, concurrency = map(int, sys.argv[1:])
cases = [wb.Case(id=n, input=f"Question {n}", must_include=f"Question {n}") for n in range(count)]
variant = wb.Variant("agent", model="claude-haiku-4-5")
run = wb.run(cases, variant, trials=1, name="bench", concurrency=concurrency or None)
print(run.summary().passed)
