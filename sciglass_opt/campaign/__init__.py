"""Campaigns: searches for the best designs of an evaluator, which can be resumed, extended and verified.

`config` loads and validates a campaign's settings, `results` presents the contents of its journal, and `driver` runs
it. Each of these subpackages imports only those named before it. `single_design` evaluates one design without a search.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
