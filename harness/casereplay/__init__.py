"""Replay closed cases against an agent, with only what was known at the time.

The public names are listed in `__init__.pyi`. Each is imported when it is first used, so that `casereplay --help` and
the worker processes start quickly.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
