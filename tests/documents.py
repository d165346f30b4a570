"""Small documents made on the spot, and a script that reads them as a model would."""

import base64
import io
import json
import re
from pathlib import Path

from PIL import Image

from tests.api_rules import blocks


def pdf_bytes(*pages):
    """A PDF with a page for each text."""
    kids = " ".join(f"{4 + 2 * n} 0 R" for n in range(len(pages)))
    objects = [
        "<< /Type /Catalog /Pages 2 0 R >>",
        f"<< /Type /Pages /Kids [{kids}] /Count {len(pages)} >>",
        "<< /Type /Font /Subtype /Type1 /BaseFont /Helvetica >>",
    ]
    for number, page in enumerate(pages):
        lines = " ".join(f"({line}) Tj T*" for line in page.split("\n"))
        stream = f"BT /F1 11 Tf 16 TL 30 560 Td {lines} ET"
        objects += [
            "<< /Type /Page /Parent 2 0 R /MediaBox [0 0 420 595] /Resources << /Font << /F1 3 0 R"
            f" >> >> /Contents {5 + 2 * number} 0 R >>",
            f"<< /Length {len(stream)} >>\nstream\n{stream}\nendstream",
        ]
    body = "".join(f"{n} 0 obj\n{text}\nendobj\n" for n, text in enumerate(objects, 1))
    return f"%PDF-1.4\n{body}trailer\n<< /Root 1 0 R >>\n%%EOF\n".encode()


def png_bytes(size=(8, 8), colour="red"):
    written = io.BytesIO()
    Image.new("RGB", size, colour).save(written, "PNG")
    return written.getvalue()


def put(name, content):
    path = Path(name)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path


def attached(request):
    """The images and documents in a request to Anthropic, without any marker for the cache."""
    parts = [block for turn in request["messages"] for block in blocks(turn["content"])]
    return [{"type": p["type"], "source": p["source"]} for p in parts if "source" in p]


def text_in(block):
    """An image is read by the text that was saved in it."""
    source = block["source"]
    if source["type"] == "text":
        return source["data"]
    data = base64.b64decode(source["data"])
    if block["type"] == "image":
        return Image.open(io.BytesIO(data)).info["Description"]
    return "\n".join(re.findall(r"\((.*?)\) Tj", data.decode("latin-1")))


def play_clerk(request):
    """Reads the invoices in data/invoices. Untold, it takes the first sum for the total."""
    text = "\n".join(map(text_in, attached(request)))
    sums = re.findall(r"(?:Subtotal|Total due)\s+\S+ ([\d,]+\.\d\d)", text)
    is_told = "after tax" in str(request.get("system"))
    fields = {
        "vendor": text.strip().splitlines()[0].strip(),
        "number": re.search(r"Invoice no\.\s+(\S+)", text)[1],
        "date": re.search(r"Issued\s+(\S+)", text)[1],
        "total": float(sums[-1 if is_told else 0].replace(",", "")),
        "currency": re.search(r"Total due\s+(\S+)", text)[1],
    }
    return json.dumps(fields)
