"""The same job in Inspect. `eval_set` is its way to resume."""

import sys

from inspect_ai import Task, eval_set, task
from inspect_ai.dataset import Sample
from inspect_ai.log import read_eval_log_sample_summaries
from inspect_ai.scorer import includes
from inspect_ai.solver import generate

count, concurrency = map(int, sys.argv[1:])


@task
def questions():
    samples = [
        Sample(id=n + 1, input=f"Question {n}", target=f"Question {n}") for n in range(count)
    ]
    return Task(dataset=samples, solver=generate(), scorer=includes())


limit = {"max_connections": concurrency} if concurrency else {}
_, (log,) = eval_set(
    questions(), "logs", model="anthropic/claude-haiku-4-5", display="none", **limit
)
summaries = read_eval_log_sample_summaries(log.location)
print(sum(bool(sample.scores) and sample.scores["includes"].value == "C" for sample in summaries))
