"""The HTML report of a campaign, and the figures in it.

`render_html` turns a `ReportData` record into the page. `region_plates` returns the figures of a feasible region alone.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
