"""Text as a reader sees it, whichever look-alike characters it was typed with."""

import re
import unicodedata

INVISIBLE = re.compile(
    "[\xad\u034f\u061c\u180e\u200b-\u200f\u202a-\u202e\u2060-\u206f\ufe00-\ufe0f\ufeff"
    "\U000e0000-\U000e01ef]"
)
LOOKALIKES = str.maketrans(
    {
        **dict.fromkeys("‘’‚‛′ʼʻʹ´‹›", "'"),
        **dict.fromkeys("“”„‟″«»「」", '"'),
        **dict.fromkeys("‐‑‒–−⁃˗⁻₋➖", "-"),
        **{"―": "—", "⁄": "/", "∕": "/", "٫": ".", "٬": ","},
    }
)
RAISED = "⁰¹²³⁴⁵⁶⁷⁸⁹"
# Unicode's own folding would join these to the number before: 10² as 102, and 1½ as 11/2.
KEPT_APART = (
    (re.compile(f"(?<![a-zA-Z⁺⁻{RAISED}])(?=[{RAISED}])|(?=[⁺⁻][{RAISED}])"), "^"),
    (re.compile(r"(?<=\d)(?=[¼-¾⅐-⅞])|(?<=\d，)(?=\d)(?!\d{3})"), " "),
)
# Normalising takes quadratic time on a long run of accents, so such runs go in pieces.
LONG_RUN_OF_MARKS = re.compile(r"([^\w\x00-\x7f]{32})")
CHINESE_OR_JAPANESE = "\u3001-\u9fff"
SPACING = (
    (re.compile(r"\s{2,}|[^\S ]"), "\n"),
    (re.compile(rf"(?<=[{CHINESE_OR_JAPANESE}])\s|\s(?=[{CHINESE_OR_JAPANESE}])"), ""),
    # LaTeX's ways to group digits: 12{,}400, 12,\!400 and 12\,400.
    (re.compile(r"(?<=\d)(?:\{([,.])\}|(,)\\! ?)(?=\d)"), r"\1\2"),
    (re.compile(r"(?<=\d)(?:\\[,;: ]|\{\\,\}|\\thinspace) ?(?=\d)"), " "),
)


def plain(text: str) -> str:
    """One spelling for each kind of quote, hyphen and width, without invisible characters.

    Each gap is one character: a space, or a line break for anything wider. That, and the long
    dash, are kept because they tell two numbers from one, and a pause from a minus.
    """
    if not text.isascii():
        text = INVISIBLE.sub("", text)
        for place, mark in KEPT_APART:
            text = place.sub(mark, text)
        pieces = LONG_RUN_OF_MARKS.split(text.translate(LOOKALIKES))
        text = "".join(unicodedata.normalize("NFKC", piece) for piece in pieces).replace("⁄", "/")
    elif text.isprintable() and not any(mark in text for mark in ("  ", "{", "\\")):
        return text
    for pattern, replacement in SPACING:
        text = pattern.sub(replacement, text)
    return text


def on_one_line(plain_text: str) -> str:
    """Plain text with one kind of gap and one kind of dash. Every character keeps its place."""
    return plain_text.replace("\n", " ").replace("—", "-")
