"""Templates: commented campaign files that a user copies and edits.

A package offers templates by naming a module in the entry-point group `sciglass_opt.templates`. Each `NAME.toml` in
that module's directory is a template. An optional directory `NAME/` beside it holds the files that it refers to.
"""

from importlib import resources
from importlib.metadata import entry_points
from importlib.resources.abc import Traversable
from pathlib import Path

from sciglass_opt.core.errors import UserError
from sciglass_opt.core.settings import format_unknown_name


def list_templates() -> dict[str, str]:
    """Return the description of each installed template, which is its first comment line, by name in sorted order."""
    descriptions = {}
    for name, directory in sorted(_find_template_directories().items()):
        first_line = (directory / f"{name}.toml").read_text("utf-8").splitlines()[0]
        descriptions[name] = first_line.lstrip("# ")
    return descriptions


def init(template: str, file: Path | str) -> list[Path]:
    """Copy a template to a new campaign file, and the files that it refers to into the same directory.

    Args:
        template: A name from `list_templates`.
        file: The path of the new campaign file. Missing parent directories are created.

    Returns:
        The path of the campaign file, followed by those of the other files.

    Raises:
        UserError: `template` is unknown, `file` exists, or one of the other files exists with different contents.
    """
    directories = _find_template_directories()
    name = template.lower()
    if name not in directories:
        raise UserError(format_unknown_name("template", template, directories))
    campaign_path = Path(file)
    # `resolve` also follows `missing/../FILE`, which leads to FILE once the directory is created.
    if campaign_path.resolve().exists():
        raise UserError(f"{campaign_path} exists already; specify a new file")

    contents_by_path = {campaign_path: (directories[name] / f"{name}.toml").read_bytes()}
    for relative_path, content in _read_files(directories[name] / name).items():
        path = campaign_path.parent / relative_path
        has_other_content = path.resolve().exists() and path.resolve().read_bytes() != content
        if path == campaign_path or has_other_content:
            raise UserError(
                f"the template {name!r} also writes {path}, and that name is taken; specify a file in another directory"
            )
        contents_by_path[path] = content

    for path, content in contents_by_path.items():
        path.parent.mkdir(parents=True, exist_ok=True)
        if not path.exists():
            path.write_bytes(content)
    return list(contents_by_path)


def _find_template_directories() -> dict[str, Traversable]:
    """Return the directory that contains each installed template, by template name."""
    directories = {}
    for entry_point in entry_points(group="sciglass_opt.templates"):
        directory = resources.files(entry_point.module)
        for file in directory.iterdir():
            if file.name.endswith(".toml"):
                directories[file.name.removesuffix(".toml")] = directory
    return directories


def _read_files(directory: Traversable) -> dict[Path, bytes]:
    """Return the content of each file below `directory`, if that exists, by relative path. Bytecode is omitted."""
    contents = {}
    for entry in directory.iterdir() if directory.is_dir() else ():
        if entry.is_file():
            contents[Path(entry.name)] = entry.read_bytes()
        elif entry.name != "__pycache__":
            contents |= {entry.name / path: content for path, content in _read_files(entry).items()}
    return contents
