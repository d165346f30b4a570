"""A file that goes with a case's input. It is read once, and from then on known by its bytes."""

import base64
import hashlib
import os
import re
import tempfile
from collections.abc import Callable, Sequence
from functools import cache, cached_property
from pathlib import Path
from typing import Any, Self

from workbench.records.errors import InputError, suggest
from workbench.records.media import PDF, media_problem, media_type_of
from workbench.records.paths import StrPath, locate

TEXT = "text/plain"
TEXT_SUFFIX = re.compile(
    r"\.(?:txt|text|md|markdown|rst|tex|[ct]sv|jsonl?|ndjson|ya?ml|toml|ini|xml|html?|eml|log|srt"
    r"|vtt|diff|patch|sql|py|[jt]sx?|java|go|rs|c|h|cpp|cs|rb|php|sh|css)",
    re.IGNORECASE,
)
MB = 1 << 20
# A request may hold 32 MB, and base64 adds a third.
MOST_BYTES, MOST_BYTES_BUT_FOR_A_PDF = 23 * MB, 5 * MB
MOST_FILES = 100
ATTACHED = "attached"
"""The type of a block's source in a stored transcript, where a case's file stood."""


class File:
    """An image, a PDF or a text file in a case. It serves as a path, so `open(file)` works.

    It has a `name`, a `media_type` and a `sha256`. Two files with the same bytes are equal.

    Args:
        path: Where to read it, under the current folder or else the project's root.
    """

    def __init__(self, path: StrPath) -> None:
        try:
            found = locate(path).absolute()
            data = _read(found)
        except (OSError, RuntimeError, UnicodeError) as error:
            why = getattr(error, "strerror", None) or error
            raise InputError(f"cannot read {path!s:.200}: {why}. Check the path.") from None
        self._hold(found, _checked_type(found, data), data)

    @classmethod
    def kept(cls, origin: StrPath, media_type: str, data: bytes) -> Self:
        """One that was read before, whatever has become of its path since."""
        file = cls.__new__(cls)
        file._hold(Path(origin), media_type, data)
        return file

    def _hold(self, origin: Path, media_type: str, data: bytes) -> None:
        self.origin, self.media_type, self._data = origin, media_type, data
        self.name, self.suffix = origin.name, origin.suffix
        self.sha256 = hashlib.sha256(data).hexdigest()

    def read_bytes(self) -> bytes:
        """The file as it was when the case was made."""
        return self._data

    def read_text(self, encoding: str = "utf-8-sig") -> str:
        """The text of a text file, as it was when the case was made.

        Args:
            encoding: How to decode it. By default UTF-8, with or without a byte-order mark.
        """
        return self._data.decode(encoding)

    @cached_property
    def base64(self) -> str:
        """The file's bytes in base64."""
        return base64.b64encode(self._data).decode()

    @property
    def data_url(self) -> str:
        """The file as OpenAI's APIs take an image or a PDF."""
        return f"data:{self.media_type};base64,{self.base64}"

    @property
    def block(self) -> dict[str, Any]:
        """The file as a content block of Anthropic's API, without its name, which may be a hint."""
        is_text = self.media_type == TEXT
        source = {"type": "text" if is_text else "base64", "media_type": self.media_type}
        return {"type": self._kind, "source": source | {"data": self._as_sent}}

    @property
    def mention(self) -> dict[str, Any]:
        """What stands for it in a trial's transcript."""
        source = {"type": ATTACHED, "media_type": self.media_type, "sha256": self.sha256}
        return {"type": self._kind, "source": source}

    @property
    def _kind(self) -> str:
        return "document" if self.media_type in (PDF, TEXT) else "image"

    @cached_property
    def _as_sent(self) -> str:
        return self.read_text() if self.media_type == TEXT else self.base64

    def masked(self, redact: Callable[[str], str]) -> Self:
        """Itself, unless it is text with a key in it."""
        if self.media_type != TEXT or (text := redact(self._as_sent)) == self._as_sent:
            return self
        return self.kept(self.origin, TEXT, text.encode())

    def is_at(self, path: Path) -> bool:
        """Whether the file there holds these very bytes."""
        try:
            return path.stat().st_size == len(self._data) and path.read_bytes() == self._data
        except OSError:
            return False

    def __fspath__(self) -> str:
        """Where it was read or, if that has since moved or changed, a temporary copy."""
        if self.is_at(self.origin):
            return str(self.origin)
        copy = Path(_scratch().name, self.sha256[:16], self.name)
        if not self.is_at(copy):
            copy.parent.mkdir(parents=True, exist_ok=True)
            with tempfile.NamedTemporaryFile(dir=copy.parent, delete=False) as draft:
                draft.write(self._data)
            Path(draft.name).replace(copy)  # another trial may be reading it
        return str(copy)

    __str__ = __fspath__

    def __repr__(self) -> str:
        return f"File({str(self.origin)!r})"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, File) and self.sha256 == other.sha256

    def __hash__(self) -> int:
        return hash(self.sha256)

    def __deepcopy__(self, _: object) -> Self:
        return self


@cache
def _scratch() -> tempfile.TemporaryDirectory[str]:
    return tempfile.TemporaryDirectory(prefix="workbench-files-", ignore_cleanup_errors=True)


def _read(path: Path) -> bytes:
    if not path.exists():
        beside = sorted(other.name for other in path.parent.glob("*.*"))
        remedy = suggest(path.name, beside[:1000]) if beside else "Check the path."
        raise InputError(f"there is no file {path}. {remedy}")
    if not path.is_file():
        raise InputError(f"{path} is a folder or a device. Name each file.")
    _refuse_size(path, path.stat().st_size, MOST_BYTES)
    return path.read_bytes()


def _checked_type(path: Path, data: bytes) -> str:
    """Text goes by its suffix. The rest goes by its bytes, as many a ".jpg" is a PNG."""
    media_type = TEXT if TEXT_SUFFIX.fullmatch(path.suffix) else media_type_of(data)
    if not data.removeprefix(b"\xef\xbb\xbf").strip():
        raise InputError(f"{path} is empty. Fill it, or take it out of the case.")
    if media_type is None:
        raise InputError(
            f"{path} is not a PDF, or a PNG, JPEG, GIF or WebP image. Convert it to one or, if it "
            "is plain text, end its name in .txt."
        )
    _refuse_size(path, len(data), MOST_BYTES if media_type == PDF else MOST_BYTES_BUT_FOR_A_PDF)
    if problem := _text_problem(data) if media_type == TEXT else media_problem(data, media_type):
        raise InputError(f"{path} {problem}.")
    return media_type


def _text_problem(data: bytes) -> str | None:
    try:
        is_text = "\0" not in data.decode()
    except UnicodeDecodeError:
        is_text = False
    return None if is_text else "is not UTF-8 text. Save it again as UTF-8"


def _refuse_size(path: Path, size: int, limit: int) -> None:
    if size > limit:
        raise InputError(
            f"{path} is too large: it holds {size / MB:,.1f} MB, and the limit is {limit // MB} "
            "MB. Split it, or make it smaller."
        )


def names_a_document(value: object) -> bool:
    """Whether this looks like the path of a PDF or an image."""
    suffixes = (".pdf", ".png", ".jpg", ".jpeg", ".gif", ".webp")
    return isinstance(value, str) and value[-9:].rstrip().lower().endswith(suffixes)


def as_files(entries: Sequence[Any], read: Callable[[Any], File] = File) -> tuple[File, ...]:
    """A case's files, from their paths."""
    if len(entries) > MOST_FILES:
        raise InputError(f"it has {len(entries):,} files, and the limit is {MOST_FILES}. Split it.")
    for entry in entries:
        if not isinstance(entry, str | os.PathLike) or entry == "":
            raise InputError(f"files holds {entry!r:.80}. Give the path of each file.")
        if isinstance(entry, str) and entry.startswith(("http://", "https://")):
            raise InputError(
                f"files holds the address {entry:.80}. Download it, and give its path."
            )
    files = tuple(entry if isinstance(entry, File) else read(entry) for entry in entries)
    if (size := sum(len(file.read_bytes()) for file in files)) > MOST_BYTES:
        raise InputError(
            f"its files are too large: they hold {size / MB:,.1f} MB, and the limit for one case "
            f"is {MOST_BYTES // MB} MB. Split it, or make them smaller."
        )
    return files


def files_in(folder: Path) -> Callable[[Any], tuple[File, ...]]:
    """A reader of the `files` in a case file. It reads each once, however many cases share it."""

    @cache
    def read(path: str) -> File:
        # A table that was made on Windows serves elsewhere too.
        return File(folder / os.path.expanduser(path.strip().replace("\\", "/")))  # noqa: PTH111

    folder = folder.absolute()
    return lambda given: as_files(given if isinstance(given, list) else [given], read)


def with_mentions(turns: list[dict[str, Any]], files: Sequence[File]) -> list[dict[str, Any]]:
    """A transcript that names the case's files in place of holding them: the store has those."""
    if not files:
        return turns

    def mentioned(block: Any) -> Any:
        return next((file.mention for file in files if _carries(block, file)), block)

    return [
        {**turn, "content": list(map(mentioned, turn["content"]))}
        if turn["role"] == "user" and isinstance(turn["content"], list)
        else turn
        for turn in turns
    ]


def _carries(block: Any, file: File) -> bool:
    """Whether this block, in Anthropic's shape or OpenAI's, is the file."""
    if isinstance(block, dict):
        holders = ("source", "data", "image_url", "url", "file", "file_data")
        return any(_carries(block.get(key), file) for key in holders)
    is_url = isinstance(block, str) and block.startswith("data:")
    return bool(block.endswith(file.base64) if is_url else block == file._as_sent)
