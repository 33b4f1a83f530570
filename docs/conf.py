"""Sphinx settings. `make docs` builds the manual, and fails on any warning, such as a dead link."""

project = "sciglass-opt"
extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.napoleon"]
html_theme = "furo"
html_title = project

myst_heading_anchors = 4
default_role = "code"  # Docstrings put names in single backticks, as Markdown does.

autodoc_default_options = {"members": True, "member-order": "bysource", "exclude-members": "model_config"}
autodoc_typehints = "signature"
autodoc_preserve_defaults = True
autodoc_inherit_docstrings = False
napoleon_use_ivar = True
python_use_unqualified_type_names = True


def _declare_no_type(_app, kind, _name, _obj, _options, lines):
    """Start an attribute's docstring with a colon, because napoleon reads all text before the first one as a type."""
    if kind in ("attribute", "data", "property") and lines:
        lines[0] = f": {lines[0]}"


def setup(app):
    app.connect("autodoc-process-docstring", _declare_no_type, priority=0)
