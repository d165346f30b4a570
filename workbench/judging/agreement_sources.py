"""`wb.agreement`, on labels from lists, from files or from the store."""

from collections.abc import Iterable, Mapping
from os import PathLike
from typing import Any

from workbench.judging.agreement import Agreement, agreement_by, agreement_of
from workbench.judging.label_files import read_label_pairs
from workbench.judging.labels import running_agreement
from workbench.project import StrPath
from workbench.records.errors import InputError
from workbench.studies.results import Result


def agreement(
    human: Iterable[Any] | StrPath | Result,
    judge: Iterable[Any] | StrPath | None = None,
    *,
    cases: Iterable[object] | None = None,
    where: Mapping[str, object] | None = None,
    columns: Mapping[str, str] | None = None,
    check: str | None = None,
) -> Agreement:
    """Measure how well a grader's verdicts match people's labels. It calls no model.

    Labels are booleans, 0 and 1, words such as "pass" and "fail", or any other categories. A blank
    from the judge counts as a disagreement. A pair whose human label is blank or "unsure" is left
    out.

    Args:
        human: A result whose outputs have been labelled; or people's labels, as a list or a file.
        judge: The judge's labels, as a list in the same order or as a file that is joined by id.
            Leave it out with a result, or with a file that holds both.
        cases: For lists, each pair's case. Labels that share a case count for less in the
            intervals. By default each pair has a case of its own.
        where: For files, keep only the rows that have these values, as in {"subset": "dev"}.
        columns: For files, which header is `human`, `judge` or `id`, where its name does not say.
        check: For a result, the check that the labels are about. By default, the whole trial.
    """
    if isinstance(human, Result):
        if any(given is not None for given in (judge, cases, where, columns)):
            raise InputError(
                "A result has its own verdicts and cases. Give it alone, or with check=."
            )
        if (found := running_agreement(human, check=check)) is None:
            raise InputError(
                "No output of this result is labelled pass or fail. Label some with "
                "wb.Labeler(result), or load labels with wb.import_labels(result, path)."
            )
        return found
    if check is not None:
        raise InputError("check= is for a result. Leave it out with lists or files of labels.")
    if isinstance(human, str | PathLike) and isinstance(judge, str | PathLike | None):
        groups = agreement_by(read_label_pairs(human, judge, columns or {}).where(where or {}))
        if len(groups) > 1:
            raise InputError(
                f"{human} holds the labels of {len(groups)} judges. Choose one, as in "
                f"where={{'judge': {next(iter(groups))!r}}}."
            )
        return next(iter(groups.values()))
    if where or columns:
        raise InputError("where= and columns= are for files. Leave them out with lists of labels.")
    return agreement_of(human, judge, None if cases is None else list(cases))
