"""Functions that a file names, as `agent.py:answer` or `package.module:answer`."""

import importlib
import sys
from pathlib import Path
from types import ModuleType
from typing import Any

from workbench.project import project_root
from workbench.records.errors import InputError, suggest
from workbench.user_code import describe_error, is_library

_imported: set[str] = set()
"""The user's own modules that earlier loading brought in."""


class FunctionLoader:
    """Loads each Python file once, so that tools from one file share its globals."""

    def __init__(self, folder: Path) -> None:
        while _imported:  # so that an edit to a helper counts, as one to the named file does
            sys.modules.pop(_imported.pop(), None)
        self._folder = folder
        self._modules: dict[str, ModuleType] = {}

    def __call__(self, reference: object) -> Any:
        source, _, name = str(reference).strip().rpartition(":")
        if not isinstance(reference, str) or not source or not name.isidentifier():
            raise InputError(f"{reference!r:.80} does not name a function. Write FILE.py:FUNCTION.")
        if source not in self._modules:
            self._modules[source] = self._load(source)
        members = vars(self._modules[source])
        if name not in members:
            public = [key for key, value in members.items() if callable(value) and key[0] != "_"]
            raise InputError(f"{source} has no {name!r}. {suggest(name, public)}")
        return members[name]

    def _load(self, source: str) -> ModuleType:
        file = (self._folder / source).resolve()
        is_file = source.endswith(".py")
        if is_file and not file.is_file():
            raise InputError(f"There is no file {file}. Paths start from {self._folder}.")
        # As when it is run as a script, the code can import its neighbours.
        for folder in (project_root(self._folder), file.parent if is_file else self._folder):
            if str(folder) not in sys.path:
                sys.path.insert(0, str(folder))
        before = set(sys.modules)
        try:
            return _run_file(file) if is_file else importlib.import_module(source)
        except (Exception, SystemExit) as error:
            cause = describe_error(error)
            raise InputError(f"Loading {source} failed: {cause}. Mend that code.") from error
        finally:
            files = {
                n: getattr(sys.modules.get(n), "__file__", None) for n in {*sys.modules} - before
            }
            _imported.update(name for name, path in files.items() if path and not is_library(path))


def _run_file(file: Path) -> ModuleType:
    module = ModuleType(f"{file.stem}_from_experiment")
    module.__file__ = str(file)
    sys.modules[module.__name__] = module
    # Compiled afresh: a cached .pyc can miss an edit made within the same second.
    exec(compile(file.read_bytes(), file, "exec", dont_inherit=True), vars(module))
    return module
