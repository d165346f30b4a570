"""Grade one trial."""

import lazy_loader

# `wb.checks` and `wb.judges` are looked up here.
__getattr__, _, _ = lazy_loader.attach(__name__, submodules=["checks", "judges"])
