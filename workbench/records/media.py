"""What the bytes of a PDF or an image say: its kind, its size, and a small picture of it."""

from __future__ import annotations

import io
import re
import threading
import warnings
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from typing import TYPE_CHECKING, Any, NamedTuple

if TYPE_CHECKING:
    from PIL.Image import Image

PDF = "application/pdf"
SIGNATURES = {
    "image/png": rb"\x89PNG\r\n\x1a\n",
    "image/jpeg": rb"\xff\xd8\xff",
    "image/gif": rb"GIF8[79]a",
    "image/webp": rb"RIFF....WEBP",
    PDF: rb".{0,1024}?%PDF-",
}
MOST_PAGES, LONGEST_SIDE = 600, 8000
FEWEST_BYTES_A_PAGE = 100
PREVIEW_SIDE = 720
# PDFium may not be called from two threads at once.
_pdfium = threading.Lock()


class PdfSize(NamedTuple):
    pages: int
    text_bytes: int


def media_type_of(data: bytes) -> str | None:
    return next((kind for kind, sign in SIGNATURES.items() if re.match(sign, data, re.S)), None)


def media_problem(data: bytes, media_type: str) -> str | None:
    """Why no model would take it. What merely cannot be opened here is left to the provider."""
    if media_type == PDF:
        with _pdf(data) as pdf:
            if pdf is None and b"/Encrypt" in data:
                return "is locked. Save it again with no password"
            if pdf is not None and len(pdf) > MOST_PAGES:
                return f"has {len(pdf):,} pages, and the limit is {MOST_PAGES}. Split it"
        return None
    from PIL.Image import DecompressionBombError

    try:
        with _image(data) as image:
            is_too_large = max(image.size) > LONGEST_SIDE
    except DecompressionBombError:
        is_too_large = True
    except (OSError, ValueError):
        return None
    return f"is over {LONGEST_SIDE:,} pixels on a side. Scale it down" if is_too_large else None


def pdf_size(data: bytes) -> PdfSize:
    """Of one that cannot be opened here, the most that a more forgiving reader might find."""
    with _pdf(data) as pdf:
        if pdf is None:
            return PdfSize(1 + len(data) // FEWEST_BYTES_A_PAGE, len(data))
        text_bytes = 0
        for number in range(min(len(pdf), MOST_PAGES)):
            with closing(pdf[number]) as page:
                text_bytes += len(page.get_textpage().get_text_range().encode(errors="replace"))
        return PdfSize(len(pdf), text_bytes)
    return PdfSize(MOST_PAGES, len(data))  # it opened, and then one of its pages did not


def preview(data: bytes, media_type: str) -> bytes | None:
    """The image, or a PDF's first page, as a small WebP; None where it cannot be drawn."""
    if media_type == PDF:
        with _pdf(data) as pdf:
            if pdf is not None:
                page = pdf[0]
                return _webp(page.render(scale=PREVIEW_SIDE / max(page.get_size())).to_pil())
        return None
    from PIL.ImageOps import exif_transpose

    try:
        with _image(data) as image:
            image.thumbnail((PREVIEW_SIDE, PREVIEW_SIDE))
            return _webp(exif_transpose(image))
    except (OSError, ValueError, SyntaxError):  # the last is how Pillow tells of a broken PNG
        return None


def _webp(image: Image) -> bytes:
    written = io.BytesIO()
    image.convert("RGBA").save(written, "WEBP", quality=50, method=1)
    return written.getvalue()


def _image(data: bytes) -> Image:
    import PIL.Image

    with warnings.catch_warnings(action="ignore"):  # of a size that is refused anyway
        return PIL.Image.open(io.BytesIO(data), formats=("PNG", "JPEG", "GIF", "WEBP"))


@contextmanager
def _pdf(data: bytes) -> Iterator[Any]:
    """The document, or None. A page that cannot be read ends the block."""
    from pypdfium2 import PdfDocument, PdfiumError

    with _pdfium:
        try:
            pdf = PdfDocument(data)
        except PdfiumError:
            yield None
            return
        with closing(pdf), suppress(PdfiumError):
            yield pdf
