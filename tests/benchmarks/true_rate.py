"""Coverage and width of the corrected pass rate. Takes the path of DevAI's labels.csv."""

import csv
import sys
from pathlib import Path

import numpy as np

from workbench.stats.agreement import Sample, corrected_rate, wilson

LABELS = 100
FAILURES_DRAWN = {"uniform": None, "failures first, 70 + 30": 70, "failures first, 90 + 10": 90}


def read_devai(path):
    rows = list(csv.DictReader(Path(path).read_text(encoding="utf-8").splitlines()))
    return (np.array([float(row[name]) for row in rows]) for name in ("human_label", "judge_label"))


def draw(judged, failures, random):
    """Each item's chance, or NaN where it was not drawn."""
    sizes = [(judged >= 0, LABELS)]
    if failures:
        sizes = [(judged == 0, failures), (judged == 1, LABELS - failures)]
    chances = np.full(judged.size, np.nan)
    for stratum, size in sizes:
        chances[random.choice(np.flatnonzero(stratum), size, replace=False)] = size / stratum.sum()
    return chances


def simulate(human, judged, failures, repeats):
    """The coverage, the mean width, and the width of Wilson's interval on as many labels alone."""
    random, covered, widths, alone = np.random.default_rng(0), [], [], []
    for _ in range(repeats):
        chances = draw(judged, failures, random)
        labels = np.where(np.isnan(chances), np.nan, human)
        _, (low, high) = corrected_rate(Sample(np.arange(human.size), judged, labels, chances))
        covered.append(low <= human.mean() <= high)
        widths.append(high - low)
        alone.append(np.ptp(wilson(random.choice(human, LABELS, replace=False).mean(), LABELS)))
    return np.mean(covered), np.mean(widths), np.mean(alone)


if __name__ == "__main__":
    human, judged = read_devai(sys.argv[1])
    for name, failures in FAILURES_DRAWN.items():
        coverage, width, alone = simulate(human, judged, failures, 4000)
        print(
            f"{name}: covers {coverage:.1%}, width {width:.3f}, {width / alone:.2f} of the labels'"
        )
