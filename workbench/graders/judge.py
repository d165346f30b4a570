"""A model that answers one question about each trial."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from workbench.formats.files import write_text
from workbench.formats.yaml_text import to_yaml
from workbench.graders import trust
from workbench.graders.asking import ask, request_for, tagged
from workbench.graders.base import Grader, Setting
from workbench.graders.judge_prompt import (
    JudgeSettings,
    Ruling,
    find,
    question_and_files,
    read_ruling,
    require_evidence,
    system_prompt,
    task_sections,
    verdict_schema,
    work_sections,
)
from workbench.models.calls import ANSWER_TOKENS, Json, Meter, Request
from workbench.models.providers import default_model, destination, routing
from workbench.models.recording.evidence import as_seen_in, may_be_seen
from workbench.project import StrPath
from workbench.records.case import Case
from workbench.records.endpoint import ROUTING, Endpoint
from workbench.records.errors import CallError, InputError, LateInputError
from workbench.records.hashing import digest
from workbench.records.labels import answer_key, is_held_out
from workbench.records.run import JudgeInfo, VariantInfo
from workbench.records.trial import PASS_MARK, Grade, Trial, label_at
from workbench.store.labels import checked_by_people

if TYPE_CHECKING:
    from workbench.store.database import Store

SURE = 0.8
"""A cheap judge's pass stands only at this confidence or more."""

OF_THE_AGENT = {"instructions", "available_tools"}
"""What a judge may need, and the calls of the user's own agent may show."""


class Judge(Grader):
    """A grader that asks a model whether a trial meets one criterion.

    Args:
        criterion: What a good answer does, in words. A trial that meets it passes.
        model: The model that judges. By default a cheap model decides the clear passes, and a
            strong one all the rest.
        settings: Any of the keywords below.
        cheap: A cheaper model to ask first. Only its confident passes stand; `model` decides the
            rest.
        name: What the card and the gate call this check; by default "judge".
        labels: Verdicts in place of pass and fail, each with a score from 0 to 1, as in `{"full":
            1, "partial": 0.4, "none": 0}`. A score of 0.5 or more passes.
        scale: The worst and best whole number, such as `(1, 5)`, for a rating in place of a
            verdict. Ratings are compared by their mean.
        passes_at: The lowest rating that passes. Without it, no rating fails a trial.
        examples: Graded answers to show the judge. Each is a mapping with `output` and `verdict`,
            and optionally `input`, `context` and `explanation`.
        sees: What it is shown beside the question and the answer, where there is any. By default
            "reference", "context" and "tool_results". It may also name "tool_calls",
            "available_tools", "instructions" or a key of the case's metadata.
        needs: Like `sees`, but a case that lacks one of these is refused.
        needs_calls: Whether a trial whose tool calls are unknown is a grader error. By default it
            is if you list them in `sees` yourself, unless there is a context to go by.
        base_url: The gateway or server for the judge's calls. By default, the one that the agents
            use.
        headers: HTTP headers for those calls.
        api_key_env: The name of the environment variable that holds the key for those calls.
        max_tokens: The longest reply. By default 16,000 tokens for a model that thinks, 4,096 for
            one that may, and otherwise 1,024.
        effort: How hard `model` works: "low", "medium", "high", "xhigh" or "max".
    """

    def __init__(self, criterion: str, model: str | None = None, **settings: Any) -> None:
        self.settings = JudgeSettings.of({"criterion": criterion, "model": model, **settings})
        self.name, self.scale = self.settings.name, self.settings.scale
        self.can_fail = not self.scale or self.settings.passes_at is not None
        self._own_endpoint = Endpoint.of(dict(self.settings))
        self._shown = self.settings.chosen() | self._own_endpoint.shown()
        self._cases: Sequence[Case] = ()
        self._variants: Sequence[VariantInfo] = ()

    def replace(self, **changes: Any) -> Self:
        """A copy with some settings changed. A new prompt or model must earn trust again.

        Args:
            changes: The new value of each setting that changes.
        """
        changed = type(self)(**(self.settings.chosen() | changes))
        changed._variants = self._variants
        return changed

    def save(self, path: StrPath) -> Path:
        """Write the judge's settings as YAML, for `wb.judges.load` or an experiment file.

        Args:
            path: The file to write.
        """
        if Endpoint.of(self._shown).headers != self._own_endpoint.headers:
            raise InputError(
                f"judge {self.name!r}: a header may hold a key, which no file should. Put its "
                "value into an environment variable, and write '${NAME}' in its place."
            )
        return write_text(path, to_yaml(self.settings.chosen()))

    def __repr__(self) -> str:
        return f"Judge({', '.join(f'{k}={v!r:.200}' for k, v in self._shown.items())})"

    @property
    def models(self) -> Sequence[str]:
        """Cheapest first."""
        model, cheap = self.settings.model, self.settings.cheap
        ladder = [cheap, model] if model else [cheap or trust.CHEAP_MODEL, trust.STRICT_MODEL]
        return list(dict.fromkeys(filter(None, ladder)))

    @cached_property
    def fingerprint(self) -> str:
        """Covers the whole prompt, what is shown, the scores and the models; not the name."""
        shown = [self.settings.sees, self.settings.needs, self.settings.verdicts, SURE]
        shown += [] if self.settings.passes_at is None else [self.settings.passes_at]
        return digest([shown, list(map(self._identity, self.models))])

    def _identity(self, model: str) -> Request:
        """Labels are stored by the fingerprint, so another server or default limit must keep it."""
        request = {k: v for k, v in self._request(model, "").items() if k not in ROUTING}
        limit = self.settings.max_tokens or min(request["max_tokens"], ANSWER_TOKENS)
        return request | {"max_tokens": limit}

    def key(self, case: Case) -> str:
        is_rubric = "rubric" in self.settings.needs
        return digest([self.fingerprint, case.rubric]) if is_rubric else self.fingerprint

    @cached_property
    def endpoint(self) -> str:
        """A digest of where its calls go."""
        return digest([destination({"model": m, **self._routing(m)}) for m in self.models])

    def holds(self, grade: Grade) -> bool:
        return (grade.details or {}).get("endpoint") in (None, self.endpoint)

    def for_suite(self, cases: Sequence[Case], variants: Sequence[VariantInfo]) -> Self:
        """This judge with its models settled, for these cases and agents."""
        strict = default_model(trust.strict_model_for(variants), variants)
        cheap = self.settings.cheap or default_model(trust.CHEAP_MODEL, variants)
        settled = self.replace(**({} if self.settings.model else {"cheap": cheap, "model": strict}))
        settled._cases, settled._variants = cases, variants
        return settled

    def for_case(self, case: Case) -> Self | None:
        return self if "rubric" not in self.settings.needs or (case.rubric or "").strip() else None

    def require(self, case: Case, variants: Sequence[VariantInfo]) -> None:
        """Refuse a case that lacks something without which the verdict would be a guess."""
        for name in self.settings.needs:
            known = [v for v in variants if not (name in OF_THE_AGENT and may_be_seen(v))]
            if any(find(name, case, variant) is None for variant in known):
                field = "expected" if name == "reference" else name
                raise InputError(f"the judge {self.name!r} needs {field!r}. Add it to the case.")

    def material(self, case: Case, trial: Trial, variant: VariantInfo | None) -> str:
        task = task_sections(self.settings, case, variant and as_seen_in(trial, variant))
        return tagged([*task, *work_sections(self.settings, case, trial)])

    def requests(self, case: Case) -> Sequence[Request]:
        material = self.material(case, Trial("", case.id, 0), None)
        return [self._request(model, material, case) for model in self.models]

    def request_with(
        self, model: str, system: str, material: str, schema: Json, case: Case | None = None
    ) -> Request:
        """A request under this judge's limits, to its endpoint, with any files of the case."""
        files = question_and_files(case)[1] if case else []
        request = request_for(model, system, material, schema, files)
        request |= self._routing(model)
        if self.settings.effort and model == self.models[-1]:
            request["output_config"]["effort"] = self.settings.effort
        return request | {"max_tokens": self.settings.max_tokens or request["max_tokens"]}

    async def grade(self, case: Case, trial: Trial, setting: Setting) -> Grade:
        try:
            require_evidence(self.settings, case, trial)
        except CallError as lacking:
            return Grade("error", None, str(lacking))
        for name in OF_THE_AGENT.intersection(self.settings.needs):
            if find(name, case, as_seen_in(trial, setting.variant)) is None:
                raise LateInputError(
                    f"{case.label}: the judge {self.name!r} needs {name!r}, and no call of the "
                    "agent showed that. Add it to the case."
                )
        material = self.material(case, trial, setting.variant)
        read = partial(read_ruling, self.settings.verdicts, material)
        meter = Meter(setting.key, setting.timeout_s, is_grade=True)
        details: Json = {"judge": self.key(case), "endpoint": self.endpoint}
        for model in self.models:
            spent_before, meter.working_s = meter.known_cost_usd, 0.0
            try:
                request = self._request(model, material, case)
                ruling = await ask(setting.gateway, request, meter, read)
            except CallError as error:
                ruling = Ruling("error", str(error), None)
            if model == self.models[-1] or self._is_clear_pass(ruling):
                break
            details["escalated"] = {"model": model, **ruling._asdict()}
        details |= {"confidence": ruling.confidence, **meter.savings}
        if "escalated" in details:
            details["strict_cost_usd"] = meter.known_cost_usd - spent_before
        label, score = ruling.label, self.settings.verdicts.get(ruling.label)
        if self.scale and score is not None:
            label = label_at(int(label), self.scale, self.settings.passes_at)
        return Grade(
            label,
            score,
            ruling.explanation,
            graded_by=model,
            cost_usd=meter.cost_usd,
            details=details,
            scale=self.scale,
        )

    def was_tuned_on(self, case_id: str, answer: str) -> bool:
        """Whether a label may have shaped this judge. `answer` is the output's `answer_key`."""
        return not is_held_out(case_id) or answer in self._example_answers

    def standing(self, store: Store, variants: Sequence[VariantInfo]) -> JudgeInfo:
        checked = checked_by_people(store, {self.key(case) for case in self._cases})
        trusted, words = trust.standing_on(
            (row.human, row.judge)
            for row in checked
            if not self.was_tuned_on(row.case_id, row.answer)
        )
        cautions = tuple(trust.cautions(self.models, variants))
        return JudgeInfo(
            self.name, self.fingerprint, tuple(self.models), trusted, words, cautions, self._shown
        )

    @cached_property
    def _example_answers(self) -> set[str]:
        return {answer_key(example.output) for example in self.settings.examples}

    @cached_property
    def _system(self) -> str:
        return system_prompt(self.settings)

    def _routing(self, model: str) -> Request:
        return routing(model, self._variants, self._own_endpoint)

    def _request(self, model: str, material: str, case: Case | None = None) -> Request:
        schema = verdict_schema(self.settings.verdicts)
        return self.request_with(model, self._system, material, schema, case)

    def _is_clear_pass(self, ruling: Ruling) -> bool:
        # On a scale every step counts, so a cheap model may give only the top one.
        passed = self.settings.verdicts.get(ruling.label, 0.0) >= (1 if self.scale else PASS_MARK)
        return passed and (ruling.confidence or 0.0) >= SURE
