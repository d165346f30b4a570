"""Should I ship this change to my agent? Controlled comparisons with repeated trials."""

import lazy_loader

# The public names stand in __init__.pyi. Each is imported when first used.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
