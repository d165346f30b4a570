"""The one reader of numbers in an answer. It takes `plain` text, and never reads part of one."""

import re
from collections import deque
from decimal import Context, Decimal

LETTER = r"[^\W\d_\u0e00-\u0e7f\u2e80-\ud7ff]"  # of a script that puts spaces between words
CURRENCY = r"(?:\\?[$€£¥₹₩]|\b(?:usd|eur|gbp|jpy|cny|rmb|inr|chf|rs))"
# After a word or a figure, as in A-18, 3-4, 5%-9% and 5元-9元, a dash is no minus.
MINUS = (
    rf"(?:(?<!{LETTER})(?<![\d%°)\]/—-])(?<!\d[元年月日天岁度个点米])-"
    r"|(?<!\S)—|(?:(?<=[={])|(?<==[ ]))-[ ])"
)
GROUPED = (
    r"[1-9]\d{0,2}(?:,\d\d){0,6}(?:,\d{3}(?!\d))++(?:\.\d++)?"
    r"|[1-9]\d{0,2}(?:[ '_]\d{3}(?![\d/]))++(?:[.,]\d++)?"
)
POINTS_AS_GROUPS = r"[1-9]\d{0,2}\.\d{3}(?:(?:\.\d{3}){1,6}(?:,\d++)?|,\d\d?)(?!\.?\d)"
# Not in a list, such as 1,2,3 or (3,4).
DECIMAL_COMMA = r"(?<![,(\[])(?:\d,\d++|\d++,\d\d?+)(?![.,]?\d)"
DIGITS = rf"(?>{GROUPED}|{DECIMAL_COMMA}|\d++(?:\.\d++)?|(?<![\w.)])\.\d++)"
SCALES = {"thousand": 3, "million": 6, "billion": 9, "trillion": 12}
SCALES |= {"百万": 6, "千万": 7, "万亿": 12, "千": 3, "万": 4, "亿": 8}
NUMBER = re.compile(
    rf"""
    # Digits that are no number: in a name (CO2, x_1), a unit's power (m^2) or a version (1.2.3).
    (?P<name>
        (?<={LETTER})(?<!\dx)\d++(?:\.\d++)*+ | (?:(?<={LETTER})|(?<=\}}))_\{{?\d++
        | \^[{{(]?[-+]?\d++(?:[./]\d++)? | (?!{POINTS_AS_GROUPS})\d++(?:\.\d++){{2,}}+
    )
    | (?P<minus_word>(?<!\d[ ])\b(?:minus|negative)[ ]|[负負]|零下)?
    {CURRENCY}?
    (?P<figure>
        (?:(?P<minus>{MINUS}){CURRENCY}?)?
        (?:
            (?:(?P<whole>\d++)[ ]?)? \\[dtc]?frac[ ]?
            (?:\{{(?P<above>-?{DIGITS})\}}|(?P<above_bare>\d)) [ ]?
            (?:\{{(?P<below>-?{DIGITS})\}}|(?P<below_bare>\d))
          | # With a leading zero or a second slash, it is a date.
            (?:(?P<mixed>\d++)[ ](?=\d\d?/\d))? (?<!/)(?!0\d)(?P<top>{DIGITS})
            (?:/|[ ]/[ ]) (?!0\d)(?P<bottom>-?{DIGITS})(?!/\d)
          | (?P<digits>(?P<european>{POINTS_AS_GROUPS})|{DIGITS})
            (?:
                (?:e|[ ]?(?:[x×*·⋅]|\\times|\\cdot)[ ]?10(?:\^|\*\*)[{{(]?)(?P<tens>[-+]?\d++)
              | \^[{{(]?(?P<power>[-+]?\d++)(?![./]\d)
            )?
        )
    )
    (?:[ ]?(?P<scale>(?:{"|".join(SCALES)})(?!{LETTER}|(?<=千)[克米瓦卡])))?
    """,
    re.VERBOSE | re.IGNORECASE,
)
# Beside these, a number is only a term of something that is not worked out here, such as 2√3.
TERM_AFTER = re.compile(r"(?:\\sqrt(?:\[\d\])? ?\{?|sqrt\(|√\(?|\}\{|(?:π|\\pi|\})/|\d[千万亿])\Z")
TERM_BEFORE = re.compile(r" ?(?:\\pi|π|\\sqrt|√)|\^[{(]?-?\d|\}\{")
IDLE_ZEROS = re.compile(r"[^.]*\.\d*0")
# An overflow, or a division by zero, gives a value that is not finite.
ARITHMETIC = Context(prec=5000, traps=[])


def last_number(text: str) -> Decimal | None:
    """None if there is no number, or the last one has no value that can be read."""
    last = deque((found for found in NUMBER.finditer(text) if found["figure"]), maxlen=1)
    if not last:
        return None
    start, end = last[0].span()
    is_a_term = TERM_AFTER.search(text, max(0, start - 12), start) or TERM_BEFORE.match(text, end)
    return None if is_a_term else _value(last[0])


def only_number(text: str) -> Decimal | None:
    """The number that is all of the text, if it is one."""
    found = NUMBER.match(text := text.removeprefix("+"))
    return _value(found) if found and found["figure"] and found.end() == len(text) else None


def places_inside_numbers(text: str) -> bytearray:
    """For each place between two characters, 1 if a cut there would change a number."""
    inside = bytearray(len(text) + 1)
    for run in re.finditer(r"\d{2,}", text):
        inside[run.start() + 1 : run.end()] = b"\1" * (len(run[0]) - 1)
    for found in NUMBER.finditer(text):
        if figure := found["figure"]:
            start, end = found.span("figure")
            inside[start + 1 : end] = b"\1" * (end - start - 1)
            if found.end("digits") == end and IDLE_ZEROS.fullmatch(figure):  # $5 is in $5.00
                kept = start + len(figure.rstrip("0").removesuffix("."))
                inside[kept:end] = bytes(end - kept)
    return inside


def _value(found: re.Match[str]) -> Decimal | None:
    def part(*names: str) -> Decimal:
        digits = next(filter(None, map(found.group, names)), "0")
        has_groups = re.fullmatch(r"-?[1-9]\d{0,2}(?:,\d\d)*(?:,\d{3})+(?:\.\d+)?", digits)
        if found["european"] == digits:
            digits = digits.replace(".", "")
        elif has_groups:
            digits = digits.replace(",", "")
        return ARITHMETIC.create_decimal(re.sub("[ '_]", "", digits).replace(",", "."))

    if found["digits"]:
        value = part("digits")
    else:
        top, bottom = part("above", "above_bare", "top"), part("below", "below_bare", "bottom")
        value = ARITHMETIC.add(part("whole", "mixed"), ARITHMETIC.divide(top, bottom))
    if found["power"]:
        value = ARITHMETIC.power(value, part("power"))
    tens = ARITHMETIC.add(part("tens"), SCALES.get((found["scale"] or "").lower(), 0))
    value = ARITHMETIC.scaleb(value, tens)
    if not value.is_finite():
        return None
    return value.copy_negate() if found["minus"] or found["minus_word"] else value
