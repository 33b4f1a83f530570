"""Verification: the statistical test that decides whether a campaign has found a design that beats its reference.

The best of many noisy trials is optimistically biased. So a few of the best designs (the finalists) and the reference
design are measured again on events that the search did not use, and only those measurements select a winner.
`select_finalists` chooses the designs, `FinalistSampler` measures them, and `verify_finalists` runs the test.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
