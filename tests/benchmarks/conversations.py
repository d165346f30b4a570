"""Whether redrawing keeps a pass rate true, and whether rewordings leave `beyond` honest.

    python -m tests.benchmarks.conversations

The agents and users are seeded scripts with known rates. No model is called.
"""

import random
import time

import numpy as np

import workbench as wb

OPTIONS = {"store": ":memory:", "progress": False, "concurrency": 1}
STRAY = "Actually, make it the other order."


def measured_rate(true_rate, reviewer, *, cases=100, trials=3, seed=0):
    """A user strays in 20% of trials, and the agent then fails. Returns the rate and the redraws.

    `reviewer(strayed, shown, chance)` says whether to keep a trial. It is handed all that the
    workbench shows it, and may be wrong.
    """
    chance = random.Random(seed)

    async def user(case, messages):
        if len(messages) > 2:
            return None
        return STRAY if chance.random() < 0.2 else "Order 12, please."

    async def agent(case):
        if len(case.input) == 1:
            # Its first reply already shows how it will do.
            return "Which order?" if chance.random() < true_rate else "No idea. Which order?"
        is_lost = "No idea" in case.input[1]["content"] or case.input[-1]["content"] == STRAY
        return "I failed." if is_lost else "Refunded."

    async def review(case, messages):
        return reviewer(messages[-1]["content"] == STRAY, f"{case!r} {messages}", chance)

    brief = "You want a refund for order 12."
    suite = [wb.Case(id=n, input="Hi", user=brief, expected="Refunded.") for n in range(cases)]
    mine = wb.Variant("mine", task=agent, max_cost_usd=0)
    run = wb.run(
        suite, mine, simulator=user, reviewer=reviewer and review, trials=trials, **OPTIONS
    )
    return run.pass_rate, run.summary().redrawn


def sometimes_wrong(strayed, shown, chance):
    return strayed if chance.random() < 0.1 else not strayed


def blames_the_user(strayed, shown, chance):
    """It would raise any rate to nearly 100%, were it shown a sign of the outcome."""
    return not strayed and not any(sign in shown for sign in ("No idea", "failed", "Refunded"))


REVIEWERS = {
    "no review": False,
    "always right": lambda strayed, shown, chance: not strayed,
    "wrong 10% of the time": sometimes_wrong,
    "blames the user for any failure that it can see": blames_the_user,
}


def beyond(seed, families, rewordings, *, is_marked=True):
    """The interval for a gain that is 0 over all families, and large either way on each."""
    chance = np.random.default_rng(seed)
    rates = dict(zip("ab", chance.beta(0.5, 0.5, (2, families)), strict=True))
    cases = [
        wb.Case(
            id=f"{family}-{n}",
            input=str(family),
            expected="yes",
            rewording_of=f"{family}-0" if n and is_marked else None,
        )
        for family in range(families)
        for n in range(1 + rewordings)
    ]

    def variant(name):
        async def task(case):
            return "yes" if chance.random() < rates[name][int(case.input)] else "no"

        return wb.Variant(name, task=task, max_cost_usd=0)

    options = OPTIONS | {"trials": 1, "retest": False}
    return wb.compare(cases, variant("a"), variant("b"), **options).beyond.interval


def main():
    print("Measured pass rate, 3,000 trials each; true rates of 30%, 60% and 90%")
    for name, reviewer in REVIEWERS.items():
        started = time.process_time()
        found = [measured_rate(rate, reviewer, cases=1000) for rate in (0.3, 0.6, 0.9)]
        each_ms = (time.process_time() - started) / 9
        rates = "  ".join(f"{rate:.1%}" for rate, _ in found)
        print(f"  {name:<48}{rates}  {found[1][1]:>5,} redrawn  {each_ms:.1f} ms of CPU a trial")
    print("Coverage and mean width of beyond, 20 cases, 400 seeds")
    for name, rewordings, is_marked in (
        ("no rewordings", 0, True),
        ("ten of each, as families", 10, True),
        ("ten of each, taken for new cases", 10, False),
    ):
        ends = np.array([beyond(s, 20, rewordings, is_marked=is_marked) for s in range(400)])
        covered = np.mean((ends[:, 0] <= 0) & (ends[:, 1] >= 0))
        print(f"  {name:<48}{covered:.1%}  {np.ptp(ends, axis=1).mean() * 100:.0f} points")


if __name__ == "__main__":
    main()
