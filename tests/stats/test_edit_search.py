"""The race and the screen, on cases whose true pass rates are known."""

import numpy as np
import pytest

from workbench.stats.edit_search import EditRace, Screen

RUNS = 60


def played(make, before, after, entered, seed):
    """The incumbent has had two trials of each case."""
    luck = np.random.default_rng(seed)
    passes = luck.binomial(2, before)
    duel = make(np.column_stack([passes, 2 - passes]), np.array(entered))
    while (wanted := duel.wanted()).any():
        for place, side in np.argwhere(wanted):
            for _ in range(wanted[place, side]):
                duel.record(place, side, luck.random() < (before, after)[side][entered[place]])
    return duel


@pytest.mark.parametrize(("mended", "wins"), [(0.1, (0, 0.05)), (0.9, (0.85, 1))])
def test_a_race_is_won_by_a_mend_and_only_against_fresh_trials(mended, wins):
    before, after = ([rate] * 6 + [0.9] * 20 for rate in (0.1, mended))
    races = [played(EditRace, before, after, range(6), seed) for seed in range(RUNS)]
    won = [race for race in races if race.outcome == "won"]
    assert wins[0] <= len(won) / RUNS <= wins[1]
    assert all(race.fresh[:, 0].sum() >= 2 for race in won)
    assert np.mean([race.fresh.sum() for race in races]) < (4 if mended == 0.1 else 9)


@pytest.mark.parametrize(
    ("rate", "broken", "caught"),
    [(0.9, 0, (0, 0.1)), (0.9, 5, (0.9, 1)), (1, 0, (0, 0)), (1, 1, (1, 1))],
)
def test_a_screen_catches_a_break_and_lets_noise_through(rate, broken, caught):
    before = [rate] * 24 + [0.1] * 10
    after = [*before[: 24 - broken], *[1 - rate] * broken, *before[24:]]
    screens = [played(Screen, before, after, range(24), seed) for seed in range(RUNS // 2)]
    assert caught[0] <= np.mean([bool(screen.broken.size) for screen in screens]) <= caught[1]
    assert all(screen.fresh[:, 1].any(axis=1).all() for screen in screens if not screen.broken.size)
