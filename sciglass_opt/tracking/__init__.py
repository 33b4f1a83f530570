"""MLflow as a view of a campaign's journal, and of a model's training.

The journal is the record of a campaign, and MLflow's runs can be rebuilt from it at any time. `RunWriter` writes them
to a `LocalStore` in the campaign's directory or to a `RemoteStore` on a shared server. `serve_ui` shows a local store
in a browser.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
