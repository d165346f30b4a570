"""What a header means when it is written for people, as "Answer should mention" is.

A header is read by its meaning only if all of it is understood: one more word ("any", "unless")
could turn it round. One that merely sounds like an expectation is asked about.
"""

from __future__ import annotations

import re
from collections.abc import Sequence
from functools import lru_cache

from workbench.formats.cells import plain_name

SUBJECT = (
    r"(?:(?:what |things |words |phrases )?(?:the )?"
    r"(?:answer|response|reply|output|bot|agent|assistant|model|it) )?"
)
DOES = rf"{SUBJECT}(?:must|should|shall|has to|needs to|expected to)"
NEVER = rf"{SUBJECT}(?:(?:must|should|shall|may|do|does) ?(?:not|n ?t|never)|never|cannot)"
WANTED = r"(?:expected|required|mandatory)"
BANNED = r"(?:forbidden|banned|prohibited|disallowed)"
SAY = r"(?:contain|include|mention|say)"
WORDS = r"(?:key ?words?|words?|phrases?|terms?|substrings?)"
CALL = r"(?:(?:call|invoke)(?: tools?)?|use tools?)"
TOOLS = r"(?:tools?|tool calls?|function calls?)"
ANSWER = r"(?:answer|response|reply|output)"
ASKER = r"(?:customer|user|client|caller|patient|student|employee|guest)"
ZH_SUBJECT = "(?:回答|回复|答案|输出)?中?"
ZH_DOES = f"{ZH_SUBJECT}(?:必须|必須|应该?|应当|需要?)"
ZH_NEVER = f"{ZH_SUBJECT}(?:不能|不得|不应该?|不可以?|禁止)"
ZH_SAY = "(?:包含|包括|提到|提及|出现)的?(?:关键词|内容|词)?"

MEANINGS = {
    "must_include": rf"{DOES} {SAY}(?: all)?(?: {WORDS})?|{WANTED} {WORDS}|{WORDS} {WANTED}"
    rf"|{WORDS} to {SAY}|must have {WORDS}|{ZH_DOES}{ZH_SAY}",
    "must_not_include": rf"{NEVER} {SAY}(?: any)?(?: {WORDS})?|{BANNED} {WORDS}"
    rf"|{WORDS} (?:{BANNED}|to avoid)|{ZH_NEVER}{ZH_SAY}|禁用词|违禁词",
    "must_call": rf"{DOES} {CALL}|{WANTED} {TOOLS}|{TOOLS} (?:{WANTED}|to call)"
    rf"|(?:{ZH_DOES}调用|(?:期望|预期)(?:调用)?)的?工具|{ZH_DOES}调用",
    "must_not_call": rf"{NEVER} {CALL}|{BANNED} {TOOLS}|{TOOLS} (?:{BANNED}|to avoid)"
    rf"|{ZH_NEVER}调用(?:的?工具)?",
    "max_tool_calls": r"max(?:imum)? (?:number of )?tool calls|tool call limit",
    "rubric": r"(?:grading|judge|judging|scoring) (?:rubric|criteria)|评分标准",
    "expected": rf"(?:expected|correct|right|ideal|golden) (?:bot |agent )?{ANSWER}"
    rf"|{ANSWER} (?:expected|key)|(?:期望|预期|正确|参考)(?:答案|回答|回复|结果)",
}
AN_INPUT = re.compile(
    rf"(?:{ASKER}(?: s)?|test|sample|the) (?:question|query|message|prompt|input|request|utterance)"
    rf"|(?:what )?(?:the )?{ASKER} (?:says|asks|writes|types)|(?:question|message) (?:text|asked)"
    r"|utterance|(?:用户|客户|测试)的?(?:问题|提问|输入|消息)|提问"
)
AN_EXPECTATION = re.compile(
    rf"\b(?:(?:must|should|shall)(?:n|nt|not)?|expect\w*|{BANNED}|never|avoid|cannot|do not|don t"
    rf"|correct|ideal|desired|criteria|rubric|key (?:points|facts)|key ?words|{SAY}$|contains$"
    rf"|(?:required|good|model|right|sample|reference|gold|golden|acceptable|target) {ANSWER}s?"
    r"|required (?:facts|content|info\w*)|muss|soll\w*|darf|erwartet\w*|doit|attendue?s?|debe"
    r"|tools?|excludes?|not allowed|red flags?|checks? for|(?:bad|wrong) answers?"
    r"|esperad[oa]s?)\b|^required$|工具|必须|必須|应该|不能|不得|不应|禁止|期望|预期|期待|关键词"
)
FOR_A_READER = re.compile(r"expected (?:behaviou?r|outcome)|(?:acceptance|pass|success) criteria")
AN_ANSWER = re.compile(
    r"\b(?:answers?|solutions?)$|antwo+r|lösung|réponse|respuesta|r[ei]sposta|ответ|答|回复|正解|답"
)
AN_OUTCOME = re.compile(
    rf"(?:.* )?(?:{ANSWER}|resolution|label|result|outcome|verdict|assistant|bot|completion)s?"
)
A_REMARK = re.compile(r"(?:.* )?(?:notes?|comments?|remarks?|explanation|rationale)|备注")
A_TEXT = re.compile(
    r"(?:.* )?(?:text|ticket|review|sentence|message|question|email|utterance|tweet|article"
    r"|document|body|source)|q|文本|句子|评论"
)
A_LABEL = re.compile(
    r"(?:.* )?(?:category|class|intent|sentiment|translation|summary)|a|类别|分类|意图|标签"
)
A_ROW_NUMBER = re.compile(
    r"(?:test |case |test case |tc ?|s[./] ?)?(?:#|no\.?|nr\.?)|序号", re.IGNORECASE
)
CODE_NAME = re.compile(r"[a-z][a-zA-Z0-9_]*")


def _words(header: str) -> str:
    return plain_name(re.sub(r"[(（][sS][)）]", "", header)).replace("_", " ")


@lru_cache(maxsize=4096)
def meaning(header: str) -> str | None:
    """The expectation that a header plainly names. "Should call?" holds yes or no instead."""
    words = "" if header.endswith(("?", "？")) else _words(header)
    return next((field for field, said in MEANINGS.items() if re.fullmatch(said, words)), None)


def means_the_input(header: str) -> bool:
    """As "Customer question" does. `customer_question` is one of a template's variables."""
    return not CODE_NAME.fullmatch(header) and bool(AN_INPUT.fullmatch(_words(header)))


def sounds_like_an_expectation(header: str) -> bool:
    """A name made for code, such as `expected_total`, is there for the user's own checks."""
    if CODE_NAME.fullmatch(header):
        return bool(FOR_A_READER.fullmatch(_words(header)))
    return _expects(header)


def numbers_the_rows(header: str) -> bool:
    return bool(A_ROW_NUMBER.fullmatch(header))


def may_hold_the_answer(headers: Sequence[str], *, checked: bool) -> list[str]:
    """The columns to ask about before the agent sees all of these.

    Where nothing is known to be `checked`, a label beside a text is likely the text's answer.
    """
    labelled = not checked and any(A_TEXT.fullmatch(_words(header)) for header in headers)
    return [h for h in headers if _gives_away(h) or (labelled and A_LABEL.fullmatch(_words(h)))]


def _gives_away(header: str) -> bool:
    words = _words(header)
    if not header.isidentifier():  # no template could name it, so it was written for people
        return True
    if re.fullmatch(rf"{ASKER} \w+|keywords|tools?(?: \w+)?", words):
        return False
    if _expects(header) or AN_ANSWER.search(words):
        return True
    if CODE_NAME.fullmatch(header):
        return " " not in words and bool(AN_OUTCOME.fullmatch(words))
    return bool(AN_OUTCOME.fullmatch(words) or A_REMARK.fullmatch(words))


def _expects(header: str) -> bool:
    return bool(meaning(header) or AN_EXPECTATION.search(_words(header)))
