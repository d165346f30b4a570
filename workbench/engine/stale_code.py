"""Notice a file of the project that was edited after a notebook's kernel imported it.

The kernel goes on running the old code, so a result would be taken for that of the new.
"""

import sys
import threading
from pathlib import Path

from workbench.project import project_root
from workbench.records.errors import refuse
from workbench.user_code import is_library

_first_seen: dict[str, tuple[object, bytes]] = {}
"""By module: its spec, which a reload replaces, and what its file held."""


def refuse_stale_code() -> None:
    """Only a cell is stopped: work in the background goes on with the code that it began with."""
    ipython = sys.modules.get("IPython")
    if ipython and ipython.get_ipython() and threading.current_thread() is threading.main_thread():
        refuse(
            f"{file.name} has changed since it was imported, so the old code would run. Restart "
            f"the kernel, or call importlib.reload(sys.modules[{name!r}]) and import from it again."
            for name, (spec, file) in _modules_of_the_project().items()
            if _has_changed(name, spec, file.read_bytes())
        )


def _has_changed(name: str, spec: object, source: bytes) -> bool:
    if name not in _first_seen or _first_seen[name][0] is not spec:
        _first_seen[name] = spec, source
    return _first_seen[name][1] != source


def _modules_of_the_project() -> dict[str, tuple[object, Path]]:
    root, found = str(project_root()), {}
    for name, module in list(sys.modules.items()):
        spec = getattr(module, "__dict__", {}).get("__spec__")  # a lazy module stays unloaded
        origin = str(getattr(spec, "origin", ""))
        is_own = origin.startswith(root) and origin.endswith(".py") and not is_library(origin)
        if is_own and Path(origin).is_file():
            found[name] = spec, Path(origin)
    return found
