"""The same job in pydantic-evals, with a Pydantic AI agent as its documentation has it."""

import sys

from pydantic_ai import Agent
from pydantic_evals import Case, Dataset
from pydantic_evals.evaluators import Contains

count, concurrency = map(int, sys.argv[1:])
agent = Agent("anthropic:claude-haiku-4-5")


async def answer(question):
    return (await agent.run(question)).output


cases = [
    Case(inputs=f"Question {n}", evaluators=(Contains(f"Question {n}"),)) for n in range(count)
]
dataset = Dataset(name="questions", cases=cases)
report = dataset.evaluate_sync(answer, max_concurrency=concurrency or None, progress=False)
print(sum(all(check.value for check in case.assertions.values()) for case in report.cases))
