"""The example notebooks and suites, and a new project made from them."""

from pathlib import Path

from workbench.formats.files import replacing

_PACKAGE = Path(__file__).parent.parent
# A wheel carries the examples inside the package; a checkout has them beside it.
EXAMPLES = _PACKAGE / "examples" if (_PACKAGE / "examples").is_dir() else _PACKAGE.parent
PATTERNS = ("notebooks/*.ipynb", "data/*/*.*", "data/*/*/*.txt")
PROJECT_FILES = {
    "pyproject.toml": "# This file marks the project's root: the store is data/results.db.\n",
    ".gitignore": "results.db*\n__pycache__/\n.ipynb_checkpoints/\n.venv/\n",
    # Reports hold customers' words, and the project may have a .gitignore of its own already.
    "reports/.gitignore": "*\n!.gitignore\n",
}


def lay_out_project(folder: Path) -> tuple[list[Path], list[Path]]:
    """Returns the files that it wrote, and those that were there and that it left alone."""
    sources = [file for pattern in PATTERNS for file in sorted(EXAMPLES.glob(pattern))]
    files = {
        str(file.relative_to(EXAMPLES)): file.read_bytes()
        for file in sources
        if "results.db" not in str(file.relative_to(EXAMPLES))
    }
    files |= {name: text.encode() for name, text in PROJECT_FILES.items()}
    written, kept = [], []
    for name, content in files.items():
        if (folder / name).exists():
            kept.append(folder / name)
        else:
            with replacing(folder / name) as draft:
                draft.write_bytes(content)
            written.append(folder / name)
    return written, kept
