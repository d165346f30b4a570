"""`draft_cases`: from traces, or written by a model to be like the cases that there are."""

from collections.abc import Iterable, Sequence
from functools import partial
from itertools import zip_longest
from typing import Unpack

from workbench.engine.session import Session
from workbench.formats.cases.dataset import Cases, Dataset
from workbench.graders.judges import recipients
from workbench.judging.consulting import (
    ConsultOptions,
    checked_options,
    consult,
    left_undone,
    spending,
)
from workbench.judging.themes import DEFAULT_MODEL, Theme
from workbench.models.providers import default_model, routing
from workbench.records.case import Case
from workbench.records.errors import InputError, refuse
from workbench.store.database import Store
from workbench.studies.results import Result
from workbench.traces.drafts import Drafts, add_waiting, from_traces, read_drafts
from workbench.traces.masking import Patterns
from workbench.traces.records import Draft, Trace
from workbench.traces.written import Writer, can_be_reworded
from workbench.views.wording import count

USUAL_COUNT, MOST_NEW, MOST_REWORDINGS = 10, 500, 20
MOST_FAILURES_TOLD = 10


def draft_cases(
    source: Result | Iterable[Trace] | None = None,
    *,
    patterns: Patterns = (),
    like: "Cases | None" = None,
    n: int | None = None,
    rewordings: int | None = None,
    theme: Theme | str | None = None,
    tag: str | None = None,
    model: str | None = None,
    **options: Unpack[ConsultOptions],
) -> Drafts:
    """Draft cases from traces, or have a model write some like the cases that you have.

    Drafts wait in the store until you accept or dismiss them, and none is drafted twice.

    Args:
        source: Traces, each of which gives a draft; or the result of `traces.grade(...)`, for a
            draft of each trace that failed.
        patterns: With traces, regular expressions for what to mask beside personal data, as in
            `{"plan": "PL-[0-9]+"}`.
        like: In place of `source`, the cases that a model is to take as examples.
        n: How many new cases to write; by default 10, and at most 500.
        rewordings: In place of `n`, how many times to ask each case in other words; at most 20.
        theme: A kind of failure to aim at: one of `wb.themes(result)`, or a sentence.
        tag: A tag to aim at. New cases get it, and only cases that have it are reworded.
        model: The model that writes the cases. By default Claude Sonnet, or the nearest to it on
            your endpoint.
        options: `store` and, where a model writes, `budget_usd`, `batch`, `concurrency`, `timeout`,
            `prices` and `progress`.
    """
    for_a_model = {"n": n, "rewordings": rewordings, "theme": theme, "tag": tag, "model": model}
    if (source is None) == (like is None):
        raise InputError("Give traces to draft from, or else like=cases for a model to go by.")
    if source is not None:
        given = [name for name, value in for_a_model.items() if value is not None]
        given += options.keys() - {"store"}
        refuse(f"{name}= goes with like=, and not with traces. Leave it out." for name in given)
        return from_traces(source, patterns, options.get("store"))
    refuse(["patterns= goes with traces. Leave it out."] if patterns else [])
    refuse(["Give n= for new cases, or rewordings=, but not both."] if n and rewordings else [])
    _require_count("n", n, MOST_NEW)
    _require_count("rewordings", rewordings, MOST_REWORDINGS)
    if not isinstance(theme, Theme | str | None):
        raise InputError(f"theme is {theme!r:.80}. Give one of wb.themes(result), or a sentence.")
    if isinstance(like, str | Case) or not isinstance(like, Iterable):
        raise InputError(f"like is {like!r:.80}. Give a list of cases, or wb.load_cases(path).")
    cases = like if isinstance(like, Dataset) else Dataset(like)
    agents = recipients(theme.record) if isinstance(theme, Theme) else []
    model = model or default_model(DEFAULT_MODEL, agents)
    own_store: ConsultOptions = {"store": theme.record.store} if isinstance(theme, Theme) else {}
    chosen = checked_options(own_store | options)
    aimed = _aimed_at(cases, theme, tag)

    async def work(session: Session) -> Drafts:
        known = [*cases.whole, *cases, *cases.passing, *_drafted(session.store)]
        writer = Writer(model, routing(model, agents), {case.id: case for case in known}.values())
        if rewordings:
            write = partial(writer.rewordings, originals, rewordings)
        else:
            aim = "\n".join(_aim(theme, tag))
            write = partial(writer.new_cases, examples, wanted, aim, [tag] if tag else [])
        drafts = [Draft(case, None, (), {}, model) for case in await write(session)]
        add_waiting(session.store, drafts)
        notes = [f"Left out: {number:,} {why}." for why, number in writer.left_out.items()]
        if len(drafts) < wanted:
            notes.append(f"That is {len(drafts):,} of the {count(wanted, 'case')} asked for.")
        notes += [*left_undone(session), spending([model], session.spent_usd)]
        return Drafts(drafts, chosen.store, notes)

    originals = (
        _to_reword(aimed if tag or isinstance(theme, Theme) else cases) if rewordings else []
    )
    examples = [] if rewordings else _examples(cases, aimed)
    wanted = rewordings * len(originals) if rewordings else n or USUAL_COUNT
    return consult("(drafts)", work, chosen, [model])


def _require_count(name: str, value: object, most: int) -> None:
    if value is not None and (type(value) is not int or not 1 <= value <= most):
        raise InputError(f"{name} is {value!r:.40}. Give a whole number from 1 to {most}.")


def _drafted(store: Store) -> list[Case]:
    both = (read_drafts(store, waiting=waiting) for waiting in (False, True))
    return [draft.case for drafts in both for draft in drafts.values()]


def _aimed_at(cases: Dataset, theme: Theme | str | None, tag: str | None) -> list[Case]:
    failed = set(theme.case_ids if isinstance(theme, Theme) else ())
    return [case for case in cases if case.id in failed or tag in case.tags]


def _aim(theme: Theme | str | None, tag: str | None) -> Iterable[str]:
    if tag:
        yield f"Cases that belong under the tag {tag!r}. Any examples of it come first."
    if theme:
        about = theme if isinstance(theme, str) else f"{theme.name}: {theme.description}"
        yield f"Cases that would draw out this failure: {about}"
    if isinstance(theme, Theme):
        yield from (f"- {failure}" for failure in theme.examples[:MOST_FAILURES_TOLD])


def _to_reword(cases: Sequence[Case]) -> list[Case]:
    """One case of each family, so that a second call does not reword the rewordings."""
    firsts: dict[str, Case] = {}
    for case in sorted(filter(can_be_reworded, cases), key=lambda case: bool(case.rewording_of)):
        firsts.setdefault(case.family, case)
    refuse([] if firsts else ["None of those cases has words to reword. Check like= and tag=."])
    return list(firsts.values())


def _examples(cases: Dataset, aimed: Sequence[Case]) -> list[Case]:
    """Those aimed at, then one of each tag in turn, so that the first few show the whole suite."""
    by_tag: dict[tuple[str, ...], list[Case]] = {}
    for case in cases:
        by_tag.setdefault(case.tags[:1], []).append(case)
    spread = [case for turn in zip_longest(*by_tag.values()) for case in turn if case]
    usable = [case for case in dict.fromkeys([*aimed, *spread]) if not case.files]
    if not usable:
        raise InputError(
            "A model cannot make up documents, so like= needs a case that has no files. For "
            "cases with files, use rewordings=."
            if cases
            else "like= has no cases. Give one or more for the model to go by."
        )
    return usable
