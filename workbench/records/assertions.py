"""Who is told when a result's `assert_passed()` is called.

A notebook can swallow the exception, as `%%capture` does, yet its report must keep to the gate.
"""

from collections.abc import Callable
from typing import Any

listeners: list[Callable[[Any], None]] = []
