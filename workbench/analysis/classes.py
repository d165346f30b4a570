"""Classification: which class each answer named, against the class that its case expects."""

from collections import Counter
from collections.abc import Callable, Hashable, Mapping
from decimal import Decimal
from functools import cache
from statistics import fmean

from workbench.analysis.tally import Side
from workbench.graders.values import answer_value, spelled_value, spelling_of
from workbench.records.case import Case
from workbench.records.findings import ClassFigures, Confusion
from workbench.records.trial import Trial

OTHER = "(no class)"
MOST_CLASSES, LONGEST_CLASS = 200, 100

Reader = Callable[[Trial], str]


def confusions(
    cases: Mapping[str, Case], sides: Mapping[str, Side], answer_of: Reader
) -> dict[str, Confusion]:
    """By variant. Empty unless the cases expect a few short values, and some answer is one."""
    expected = {case.id: case.expected for case in cases.values() if _is_a_class(case.expected)}
    if not 2 <= len(set(expected.values())) <= MOST_CLASSES:
        return {}
    names: dict[Hashable, str] = {}
    truth = {case: names.setdefault(spelling_of(v), str(v).strip()) for case, v in expected.items()}

    @cache
    def class_of(answer: str) -> str:
        if len(answer) > 2 * LONGEST_CLASS:
            return OTHER
        if (name := names.get(spelling_of(answer))) is not None:
            return name
        value = answer_value(answer)
        return names.get(spelling_of(value), OTHER) if isinstance(value, int | Decimal) else OTHER

    pairs = {
        name: Counter(
            (truth[trial.case_id], class_of(answer_of(trial)) if trial.status == "ok" else OTHER)
            for case_id in side.measured.keys() & truth.keys()
            for trial in side.measured[case_id]
            if trial.status != "error"
        )
        for name, side in sides.items()
    }
    if all(answer == OTHER for own in pairs.values() for _, answer in own):
        return {}
    classes = sorted(names.values())
    return {name: _confusion(classes, own, len(truth)) for name, own in pairs.items() if own}


def _is_a_class(expected: object) -> bool:
    if isinstance(expected, str):
        text = expected.strip()
        return 0 < len(text) <= LONGEST_CLASS and not isinstance(spelled_value(text), dict | list)
    return isinstance(expected, int) or (isinstance(expected, float) and expected.is_integer())


def _confusion(classes: list[str], pairs: Counter[tuple[str, str]], cases: int) -> Confusion:
    matrix = {
        truth: {answer: n for answer in (*classes, OTHER) if (n := pairs[truth, answer])}
        for truth in classes
    }
    figures = {}
    for name in classes:
        right, trials = pairs[name, name], sum(matrix[name].values())
        answered = sum(row.get(name, 0) for row in matrix.values())
        if trials or answered:
            precision, recall = right / (answered or 1), right / (trials or 1)
            figures[name] = ClassFigures(precision, recall, 2 * right / (trials + answered), trials)
    accuracy = sum(pairs[name, name] for name in classes) / pairs.total()
    return Confusion(cases, matrix, figures, accuracy, fmean(f.f1 for f in figures.values()))
