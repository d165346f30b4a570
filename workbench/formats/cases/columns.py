"""Which field of a case each column of a file fills."""

import re
from collections.abc import Iterable, Mapping
from functools import lru_cache
from itertools import product
from typing import NamedTuple

from workbench.formats.cells import name_key, plain_name
from workbench.formats.columns import (
    Stated,
    how_to_state,
    match_columns,
    mentioned_in,
    names_in,
    stated_columns,
)
from workbench.formats.tables import Table
from workbench.records.case import FIELDS
from workbench.records.errors import InputError
from workbench.records.files import names_a_document
from workbench.records.near_miss import EXPECTED_NAMES, near_miss

JSON_MARK = " (json)"
PHRASE_FIELDS = ("must_include", "must_not_include", "later_turns")
LIST_FIELDS = (*PHRASE_FIELDS, "must_call", "must_not_call", "tags", "files")

RIGHT_ANSWERS = product(
    ("expected", "correct", "right", "ideal", "gold", "golden", "desired"),
    ("", "bot_", "agent_", "assistant_", "model_"),
    ("answer", "response", "reply", "output"),
)
# These fill a field that has no column under its own name.
OTHER_NAMES = {
    "id": (
        *("case_id", "test_id test_case_id", "sample_id example_id task_id", "question_id 编号"),
        "case_name test_name",
    ),
    "input": (
        "inputs question prompt query user_input user_message messages user_prompt user_query "
        "instruction problem input_text 输入 问题",
        "customer_question customer_message customers_question customers_message customer_query "
        "customer_says user_question user_says user_asks test_question test_input test_prompt "
        "question_text utterance 用户问题 客户问题 测试问题 用户输入 用户提问 提问",
    ),
    "expected": (
        " ".join(EXPECTED_NAMES) + " ideal 期望输出 预期输出 标准答案",
        *("target gold", "answer 答案"),
        " ".join(f"{right}_{whose}{answer}" for right, whose, answer in RIGHT_ANSWERS)
        + " answer_expected answer_key response_key 参考回答 参考回复 "
        "参考答案 正确答案 期望答案 预期答案 期望回答 预期结果",
    ),
    "metadata": ("additional_metadata",),
    "split": ("splits",),
}
# These always fill their field, so that a second column for one is refused and not passed over.
CHECK_NAMES = {
    "must_include": (
        "must_contain must_mention must_say should_include should_contain should_mention "
        "should_say answer_should_mention answer_should_include answer_should_contain "
        "answer_must_include answer_must_contain required_phrases required_words "
        "required_keywords expected_keywords words_to_include words_to_mention "
        "必须包含 应包含 必须提到",
    ),
    "must_not_include": (
        "must_not_contain must_not_mention must_not_say should_not_include should_not_contain "
        "should_not_mention should_not_say shouldnt_mention shouldnt_say never_say "
        "forbidden_words forbidden_phrases banned_words banned_phrases words_to_avoid "
        "不能包含 不得包含 不应包含 禁止包含 禁用词 违禁词",
    ),
    "must_call": (
        "should_call expected_tool expected_tools tool_expected tools_expected required_tool "
        "required_tools expected_tool_calls tools_to_call 必须调用 应调用的工具 期望工具",
    ),
    "must_not_call": (
        "should_not_call forbidden_tools banned_tools tools_to_avoid 不能调用 禁止调用",
    ),
    "max_tool_calls": ("maximum_tool_calls max_number_of_tool_calls tool_call_limit",),
    "rubric": (
        "grading_criteria grading_rubric judge_criteria scoring_criteria scoring_rubric 评分标准",
    ),
}
CHECKING_FIELDS = {*CHECK_NAMES, "expected", "checks"}
# These are the expectation only where nothing else checks the case.
LAST_RESORT = {"expected": ("output outputs", "reference")}
KNOWN_HEADERS = (*FIELDS, *names_in(OTHER_NAMES), *names_in(CHECK_NAMES))

# The words by which `_may_be_a_check` refuses a header. They never decide what one means.
DEMAND = re.compile(
    r"\b(?:must\w?|mustno?t|should\w*|shall\w?|shallno?t|expect\w*|required|mandatory|forbidden|banned|prohibited"
    r"|disallowed|not allowed|never|avoid|cannot|(?:do|does|may) ?(?:n[o ]?t|never)"
    r"|(?:must|shall)(?:never|n t)|has to|needs to|correct"
    r"|ideal|desired|criteria|key (?:points|facts)|red flags?|checks? for|answer key"
    r"|(?:good|bad|right|wrong|model|sample|reference|gold|golden|acceptable|target)"
    r"(?: bot| agent)? (?:answer|response|reply|output)s?"
    r"|muss|soll\w*|darf|erwartet\w*|doit|attendue?s?|debe|esperad[oa]s?)\b"
    r"|必须|必須|应该|应当|不能|不得|不应|不可|禁止|期望|预期|期待|正确|参考(?:答案|回)"
    r"|[应需]要?(?:包|提|出现)"
)
CHECKED = re.compile(
    r"(?:\b(?:say|mentions?|contains?|includes?|excludes?|calls?|invoke|tools?(?: names?| used)?"
    r"|words|keywords?|phrases?|substrings?|criteria|rubric|behaviou?r)"
    r"|(?:required|mandatory|forbidden|prohibited|disallowed|banned|expected|key|say|mention"
    r"|contain|include|all|any) (?:word|terms?|outcome)|工具|关键词|包含|提到|提及|出现|调用)"
    r"(?: all| any)?$"
)
# What other tools call their checks, and what an answer is compared with.
OTHER_TOOLS_CHECKS = re.compile(
    r"evaluators|graders|scorers?|validators|assert(?:s|ions)?|expectations|instruction id list"
    r"|test (?:list|code)|(?:grading|eval|evaluation|testing) (?:notes|criteria|config)|criteria"
    r"|(?:expected|reference) (?:facts|trajectory|tool \w+|regex|pattern|(?:json )?schema)"
    r"|(?:(?:key ?)?words?|phrases?|terms?|substrings?|tools?|(?:tool|function) calls?) (?:expected"
    r"|required|mandatory|forbidden|banned|prohibited|disallowed|to (?:say|mention|contain|include"
    r"|avoid|call))|max(?:imum)? number of tool calls"
    r"|(?:reply|response|output) (?:expected|key)|(?:judging|scoring) rubric"
)
# A case with nothing but these cannot run without graders=, which are then there to read them.
FOR_OWN_GRADERS = ("expectations", "instruction_id_list", "test_list", "test_code")
TRUE_ANSWER = re.compile(
    r"(?:ground ?)?truths?|gt|golden|targets|refs?|references?|(?:gt|true|(?:ground )?truth|gold"
    r"|golden|correct|right|ref|reference|expected|ideal|desired|target|human|accepted|acceptable)"
    r"(?: \w+)? (?:answers?|responses?|reply|outputs?|completion)|(?:gt|true|gold|correct) label"
    r"|(?:参考|正确|标准|期望|预期)(?:答案|回答|回复|结果)"
)
MADE_FOR_CODE = re.compile(r"[a-z][a-zA-Z0-9_]*")
NESTED = re.compile(r"(input|expected|output|metadata)\.(.+)", re.IGNORECASE | re.DOTALL)
PHOENIX_NESTED = re.compile(r"(input|output|metadata)[._](.+)", re.DOTALL)
SPELLINGS = {name_key(field): field for field in FIELDS}


class Place(NamedTuple):
    """A field, or one key inside it. The field "" stands for a column of the user's own."""

    field: str
    key: str | None = None

    def __str__(self) -> str:
        return f"{self.field or 'metadata'}.{self.key}" if self.key else self.field


class Doubt(NamedTuple):
    problem: str
    field: str
    """What the remedy proposes for the column."""


def check_header(table: Table, columns: Mapping[str, str]) -> Stated:
    """What the user's `columns` say of this file. Refuses a header that leaves any doubt."""
    parts = filter(NESTED.fullmatch, mentioned_in(columns)[1::2])  # such as "input.city"
    stated = stated_columns(columns, table.columns, [*FIELDS, *parts])
    plan = _plan(tuple(filter(None, table.columns)), stated)
    doubts = _doubts(plan, stated)
    fields = {place.field for place in plan.values()} | {doubt.field for doubt in doubts.values()}
    # Files or a brief need no input beside them, but a column left over may be meant as one.
    if "input" not in fields and (_own(plan) or fields.isdisjoint(("files", "user"))):
        doubts |= _ask_for_the_input(table, _own(plan))
    elif not table.has_cells:
        return stated  # each record has keys of its own, and is checked by itself
    _refuse(doubts, stated)
    return stated


@lru_cache(maxsize=256)
def plan_columns(columns: tuple[str, ...], stated: Stated = ()) -> dict[str, Place]:
    """A place for each of the `columns`, or one refusal for all that are in doubt."""
    plan = _plan(columns, stated)
    _refuse(_doubts(plan, stated), stated)
    return plan


def is_own_column(name: str) -> bool:
    """Whether a column of this name is always read as the user's own data."""
    plan = _plan((name,), ())
    return not ("." in name or plan[name].field or _doubts(plan) or names_a_check(name))


def names_an_input(columns: Iterable[str]) -> bool:
    """Whether one of the columns is the input, under any of its names."""
    names = {"input": ("input", *OTHER_NAMES["input"])}
    return bool(match_columns((column.removesuffix(JSON_MARK) for column in columns), names))


def names_an_id(columns: Iterable[str]) -> bool:
    """Whether one of the columns is the id, under any of its names."""
    return Place("id") in _plan(tuple(columns), ()).values()


def names_an_answer(name: str) -> bool:
    """Whether a key of this name holds what an answer is graded against."""
    words = _words(name)
    is_plainly = words in ("answer", "answers", "solution") or TRUE_ANSWER.fullmatch(words)
    return words != "target" and bool(is_plainly or names_a_check(name) or _fills(name, "expected"))


def names_a_check(name: str) -> bool:
    """Whether this is a name, ours or another tool's, for something that checks an answer."""
    return bool(OTHER_TOOLS_CHECKS.fullmatch(_words(name))) or _fills(name, "checks", *CHECK_NAMES)


def _fills(name: str, *fields: str) -> bool:
    # Beside an empty `checks`, a name of last resort fills nothing.
    return _plan((name, "checks"), ())[name].field in fields


@lru_cache(maxsize=4096)
def _plan(columns: tuple[str, ...], stated: Stated) -> dict[str, Place]:
    is_phoenix = "example_id" in columns and not names_an_input([*columns, *dict(stated).values()])
    plan = {c: _by_own_name(c, PHOENIX_NESTED if is_phoenix else NESTED) for c in columns}
    several_inputs = [field for _, field in stated].count("input") > 1
    for column, field in stated:
        if column in plan:
            is_part = field == "metadata" or (field == "input" and several_inputs)
            name = column.removesuffix(JSON_MARK)
            plan[column] = Place(field, name) if is_part else _by_own_name(field, NESTED)

    def fill(table: Mapping[str, tuple[str, ...]], headers: Iterable[str]) -> None:
        column_of = {header.removesuffix(JSON_MARK): header for header in headers}
        for field, names in match_columns(column_of, table).items():
            is_part = field == "input" and len(names) > 1
            plan.update({column_of[n]: Place(field, n if is_part else None) for n in names})

    filled = {place.field for place in plan.values()}
    fill({field: names for field, names in OTHER_NAMES.items() if field not in filled}, _own(plan))
    # "Should call?" holds yes or no, and not the tools.
    fill(CHECK_NAMES, [column for column in _own(plan) if not column.endswith(("?", "？"))])
    if CHECKING_FIELDS.isdisjoint(place.field for place in plan.values()):
        fill(LAST_RESORT, _own(plan))
    return plan


def _by_own_name(column: str, nested: re.Pattern[str]) -> Place:
    name = column.removesuffix(JSON_MARK)
    if parts := nested.fullmatch(name):
        return Place(parts[1].lower().replace("output", "expected"), parts[2])
    field = SPELLINGS.get(name_key(name))
    return Place(field) if field else Place("", name)


def _own(plan: Mapping[str, Place]) -> list[str]:
    return [column for column, place in plan.items() if not place.field]


def _words(name: str) -> str:
    return plain_name(re.sub(r"\([sS]\)", "", name)).replace("_", " ")


def _may_be_a_check(name: str) -> bool:
    """A header may be a check if it makes a demand, or ends in something that is checked.

    A name made for code must have both: `expected_total` is there for the user's own checks.
    """
    signs = DEMAND.search(_words(name)), CHECKED.search(_words(name))
    sounds_so = all(signs) if MADE_FOR_CODE.fullmatch(name) else any(signs)
    return sounds_so or bool(OTHER_TOOLS_CHECKS.fullmatch(_words(name)))


def _rival_answers(plan: Mapping[str, Place], stated: Stated) -> list[str]:
    """Columns such as `truth`, unless the expectation is certain: `answer` may be a model's."""
    taken = [column for column, place in plan.items() if place.field == "expected"]
    if any(c in dict(stated) or _words(c) not in ("answer", "output", "答案") for c in taken):
        return []
    rivals = [c for c in _own(plan) if TRUE_ANSWER.fullmatch(_words(c))]
    # By itself, `reference` is as likely to cite a source.
    return [
        column for column in rivals if taken or not re.fullmatch("ref(erence)?s?", _words(column))
    ]


def _doubts(plan: Mapping[str, Place], stated: Stated = ()) -> dict[str, Doubt]:
    doubts: dict[str, Doubt] = {}
    first: dict[Place, str] = {}
    rivals = _rival_answers(plan, stated)
    is_checked = any(place.field in CHECKING_FIELDS for place in plan.values())
    for column, place in plan.items():
        name = column.removesuffix(JSON_MARK)
        slip = None if place.field else near_miss(name, FIELDS)
        if first.setdefault(place, name) != name:
            problem = f"{first[place]!r} and {name!r} could each be {str(place)!r}."
            doubts[column] = Doubt(problem, "metadata")
        elif name in FOR_OWN_GRADERS and not is_checked:
            continue
        elif column in rivals:
            problem = f"{name!r} may be the right answer, which nothing would check."
            doubts[column] = Doubt(problem, "expected" if column == rivals[0] else "metadata")
        # Spelling says little about what a sentence such as "Must fix by" means.
        elif slip and len(name.split()) < 3 and Place(slip) not in plan.values():
            doubts[column] = Doubt(f"{name!r} is not a field. Did you mean {slip!r}?", slip)
        elif slip or (not place.field and _may_be_a_check(name)):
            problem = (
                f"{name!r} may be an expectation, which nothing would check. If it is, give it "
                f"one of these in place of 'metadata' below: {', '.join(CHECK_NAMES)}, expected."
            )
            doubts[column] = Doubt(problem, "metadata")
    return doubts


def _ask_for_the_input(table: Table, left_over: list[str]) -> dict[str, Doubt]:
    """No input is made from left-over columns, since one of them may hold the answer."""
    if not table.rows:
        return {}
    if not left_over:
        raise InputError("no column is named as the input. Add one that is called 'input'.")
    for column in left_over:
        if names_a_document(table.column(column)[0]):
            return {column: Doubt(f"{column!r} names files, which no agent would get.", "files")}
    # Row numbers and demands are not proposed.
    likely = [
        column
        for column in left_over
        if any(map(str.isalpha, str(table.column(column)[0]))) and not DEMAND.search(_words(column))
    ]
    proposed = (likely or left_over)[0]
    problem = (
        f"no column is named as the input. Is it {proposed!r}? The agent sees only what is given "
        f"as 'input', and several such columns form a mapping. The columns are: "
        f"{', '.join(filter(None, table.columns)):.400}."
    )
    return {proposed: Doubt(problem, "input")}


def _refuse(doubts: Mapping[str, Doubt], stated: Stated) -> None:
    if not doubts:
        return
    columns = dict(stated) | {column: doubt.field for column, doubt in doubts.items()}
    remedy = f"Rename {'them' if len(doubts) > 1 else 'it'}, or pass "
    remedy += f"{how_to_state(columns, in_experiment=True)}."
    remedy += " The field 'metadata' keeps a column as your own data."
    problems = [*(doubt.problem for doubt in doubts.values()), remedy]
    if len(doubts) > 1:
        raise InputError("\n  ".join([f"{len(doubts)} names are unclear.", *problems]))
    raise InputError(" ".join(problems))
