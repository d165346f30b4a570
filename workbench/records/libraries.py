"""Whose code is whose: the user's own, or an installed library's."""

from __future__ import annotations

import os
import sys
import sysconfig
from pathlib import Path
from types import ModuleType

LIBRARY_FOLDERS = (
    sysconfig.get_path("stdlib"),
    f"{Path(__file__).parent.parent}{os.sep}",
    "<frozen",
)


def is_library(path: str) -> bool:
    return path.startswith(LIBRARY_FOLDERS) or "site-packages" in path or "dist-packages" in path


def is_users_module(module: ModuleType) -> bool:
    if module.__name__ in sys.builtin_module_names:
        return False
    path = vars(module).get("__file__")
    return module.__name__ == "__main__" or not path or not is_library(path)


def is_users_class(cls: type) -> bool:
    module = sys.modules.get(cls.__module__)
    return module is None or is_users_module(module)
