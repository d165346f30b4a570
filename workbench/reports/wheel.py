"""This copy of the workbench as a wheel. Packing it needs no source, build tool or network."""

from base64 import urlsafe_b64encode
from hashlib import sha256
from pathlib import Path
from zipfile import ZIP_DEFLATED, ZipFile, ZipInfo

from workbench.formats.examples import EXAMPLES, PATTERNS
from workbench.formats.files import replacing
from workbench.records.errors import own_distribution

PACKAGE = Path(__file__).resolve().parent.parent
RELEASE = f"eval_workbench-{own_distribution().version}"
WHEEL_NAME = f"{RELEASE}-py3-none-any.whl"
ABOUT = "Wheel-Version: 1.0\nGenerator: workbench\nRoot-Is-Purelib: true\nTag: py3-none-any\n"


def write_wheel(path: Path) -> Path:
    """The same copy gives the same bytes, so git sees a change only after an upgrade."""
    sources = {file.relative_to(PACKAGE): file for file in PACKAGE.rglob("*")}
    for pattern in PATTERNS:
        sources |= {"examples" / f.relative_to(EXAMPLES): f for f in EXAMPLES.glob(pattern)}
    files = {
        f"workbench/{name.as_posix()}": file.read_bytes()
        for name, file in sorted(sources.items())
        if file.is_file() and file.suffix != ".pyc" and "results.db" not in str(name)
    }
    info = f"{RELEASE}.dist-info"
    for name in ("METADATA", "entry_points.txt"):
        files[f"{info}/{name}"] = (own_distribution().read_text(name) or "").encode()
    files[f"{info}/WHEEL"] = ABOUT.encode()
    record = [f'"{name}",sha256={_checksum(data)},{len(data)}' for name, data in files.items()]
    files[f"{info}/RECORD"] = "\n".join([*record, f"{info}/RECORD,,\n"]).encode()
    with replacing(path) as draft, ZipFile(draft, "w") as wheel:
        for name, data in files.items():
            wheel.writestr(ZipInfo(name), data, ZIP_DEFLATED)
    return path


def _checksum(data: bytes) -> str:
    return urlsafe_b64encode(sha256(data).digest()).decode().rstrip("=")
