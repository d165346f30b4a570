"""A review as one page that needs no network, and no program but a browser."""

import hashlib
from base64 import b64encode
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from markupsafe import Markup

from workbench.formats.files import write_text
from workbench.judging.blind_answers import BlindReview
from workbench.project import StrPath
from workbench.records.files import MB, TEXT, File
from workbench.records.hashing import digest
from workbench.views.templating import asset, macros
from workbench.views.trials import picture_of
from workbench.views.wording import visible

PAGE_SUFFIXES = (".html", ".htm")
ROOM_FOR_FILES = 12 * MB
"""In base 64 this is 16 MB, which mail still carries. Later files get only a small picture."""


class Attachment(NamedTuple):
    file: File
    picture: str | None
    is_whole: bool


def write_page(review: BlindReview, path: StrPath) -> None:
    """Each question and file is in the page once, however many answers it has."""
    questions = {id(answer.question): answer.question for answer in review.answers}
    places = {key: place for place, key in enumerate(questions)}
    files = dict.fromkeys(file for question in questions.values() for file in question.files)
    script = asset("review.js")
    html = macros("review").page(
        key=digest([answer.id for answer in review.answers]),
        instructions=review.instructions,
        questions=list(questions.values()),
        answers=[(answer, places[id(answer.question)]) for answer in review.answers],
        attachments=_attachments(files),
        styles=Markup(asset("review.css")),
        script=Markup(script),
        script_hash=b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )
    write_text(path, visible(str(html)))


def _attachments(files: Iterable[File]) -> Iterator[Attachment]:
    room = ROOM_FOR_FILES
    for file in files:
        size = len(file.read_bytes())
        is_whole = size <= room
        room -= size * is_whole
        if is_whole and file.media_type.startswith("image/"):
            yield Attachment(file, file.data_url, is_whole)
        else:
            yield Attachment(file, None if file.media_type == TEXT else picture_of(file), is_whole)
