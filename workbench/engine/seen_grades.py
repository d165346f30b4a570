"""A function grader's own model calls: held to the budget, priced and replayed like a judge's."""

from dataclasses import replace

from workbench.graders.base import Grader, Setting
from workbench.models.calls import Meter
from workbench.models.recording.recorder import Recorder
from workbench.records.case import Case
from workbench.records.errors import CallError
from workbench.records.trial import Grade, Trial
from workbench.user_code import Returned


async def grade_in_view(
    grader: Grader, case: Case, trial: Trial, setting: Setting, recorder: Recorder
) -> Grade:
    if grader.models:
        return await grader.grade(case, trial, setting)
    async with recorder.watch(Meter(setting.key, is_grade=True)) as seen:
        grade = await grader.grade(case, trial, setting)
        timed_out = grade.explanation == Returned.late(setting.timeout_s or 0).error
        try:
            await recorder.settle(seen, Returned(timed_out=timed_out))
        except CallError as fault:  # a grader that caught it would have failed the answer
            grade = Grade("error", None, str(fault))
    if grade.passed is None:
        seen.forget()
    if not seen.calls:
        return grade
    cost = seen.cost_usd and max(seen.cost_usd, grade.cost_usd or 0.0)
    parts = grade.parts and (replace(grade.parts[0], cost_usd=cost), *grade.parts[1:])
    return replace(grade, cost_usd=cost, parts=parts)
