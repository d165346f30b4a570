"""Bytes in and out: bounded reads and atomic writes, with errors that name the remedy."""

import gzip
import os
import shutil
import sys
import uuid
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from workbench.project import StrPath
from workbench.records.errors import InputError, suggest
from workbench.records.limits import MAX_FILE_BYTES

# Inspect packs its logs with Zstandard.
if sys.version_info >= (3, 14):
    import zipfile

    from compression.zstd import ZstdError
else:
    from backports.zstd import ZstdError, zipfile

CHUNK_BYTES = 1 << 20
MAX_LINES = 10_000_000
DAMAGED_ARCHIVE = (
    zipfile.BadZipFile,
    gzip.BadGzipFile,
    zlib.error,
    ZstdError,
    EOFError,
    RuntimeError,
)


def suffix_of(path: Path) -> str:
    """The suffix that gives the format: ".csv" for "Trials.CSV.gz"."""
    return Path(path.name.lower().removesuffix(".gz")).suffix


def read_text(path: Path) -> str:
    """The text of a UTF-8 file, unpacked if it ends in .gz, with its line endings as they are."""
    with _reading(path), (gzip.open if is_packed(path) else open)(path, "rb") as stream:
        # Measured first, so that a small file that unpacks without end takes no memory.
        size = 0
        while is_packed(path) and (chunk := stream.read(CHUNK_BYTES)):
            size += len(chunk)
            _refuse_past_limit(path, size)
        if size:
            stream.seek(0)
        data = stream.read(MAX_FILE_BYTES + 1)
    _refuse_past_limit(path, len(data))
    if data.count(b"\n") > MAX_LINES:  # a short row takes a hundred times its size in memory
        raise InputError(f"{path} has more than {MAX_LINES:,} lines. Split it into smaller files.")
    try:
        return data.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise InputError(
            f"{path}, line {line}: this is not UTF-8 text. Save the file again as UTF-8 "
            '(in Excel, as "CSV UTF-8" or as a workbook).'
        ) from None


def is_packed(path: Path) -> bool:
    return path.suffix.lower() == ".gz"


@contextmanager
def open_archive(path: Path) -> Iterator[zipfile.ZipFile]:
    """A zip file whose members, unpacked, are within the size limit."""
    with _reading(path), zipfile.ZipFile(path) as archive:
        _refuse_past_limit(path, sum(member.file_size for member in archive.infolist()))
        yield archive


def write_text(path: StrPath, text: str) -> Path:
    """Write a whole file or nothing, making its folders. A lone surrogate becomes `\\ud83d`."""
    with replacing(path) as draft:
        draft.write_bytes(text.encode("utf-8", "backslashreplace"))
    return Path(path).expanduser()


@contextmanager
def replacing(path: StrPath) -> Iterator[Path]:
    """A draft to write, which takes the place of `path` only if the block ends well."""
    target = Path(path).expanduser().resolve()
    draft = target.with_name(f".draft-{uuid.uuid4().hex[:12]}{target.suffix}")
    try:
        if target.exists() and not target.is_file():
            raise InputError(f"{path} is a folder or a device. Give the name of a file.")
        if target.exists() and not os.access(target, os.W_OK):
            raise InputError(f"{path} is read-only. Make it writable, or choose another name.")
        target.parent.mkdir(parents=True, exist_ok=True)
        yield draft
        if target.exists():
            shutil.copymode(target, draft)
        draft.replace(target)
    except OSError as error:
        raise InputError(
            f"Cannot write {path}: {error.strerror or error}. Nothing was changed. Choose a "
            "folder that you can write to, on a disk with free space."
        ) from None
    finally:
        with suppress(OSError):
            draft.unlink()


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    try:
        _refuse_past_limit(path, path.stat().st_size)
        yield
    except DAMAGED_ARCHIVE as error:
        raise InputError(
            f"{path} is damaged, or is not a {path.suffix} file ({error}). Save or copy it again, "
            "with no password."
        ) from None
    except FileNotFoundError:
        beside = sorted(other.name for other in path.parent.glob(f"*{path.suffix}"))
        remedy = suggest(path.name, beside) if beside else "Check the path."
        raise InputError(f"There is no file {path}. {remedy}") from None
    except OSError as error:
        raise InputError(
            f"Cannot read {path}: {error.strerror or error}. Name a file that you can read."
        ) from None


def _refuse_past_limit(path: Path, size: int) -> None:
    if size > MAX_FILE_BYTES:
        raise InputError(
            f"{path} holds more than {MAX_FILE_BYTES >> 20} MB, which is the limit. "
            "Split it into smaller files."
        )
