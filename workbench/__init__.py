"""Should I ship this change to my agent? Controlled comparisons with repeated trials."""

import pkgutil

import lazy_loader

# The public names stand in __init__.pyi. Each is imported when first used.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)

# The core imports no feature. It asks for a job, and this table says who does it.
_HOOKS = {
    "exporter": "workbench.traces.phoenix.exporter:Exporter",
    "publisher": "workbench.traces.services:Phoenix",
    "repair": "workbench.lab.search.repairing:Repair",
}


def hook(job: str) -> type:
    doer: type = pkgutil.resolve_name(_HOOKS[job])
    return doer
