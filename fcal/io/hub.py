"""Downloading data files from the Hugging Face hub."""

import re
from pathlib import Path

from sciglass_opt.core.errors import UserError
from sciglass_opt.core.redaction import redact_secrets

_HUB_URL_PATTERN = re.compile(r"hf://datasets/(?P<repo_id>[^/@]+/[^/@]+)(?:@(?P<revision>[^/]+))?/(?P<filename>.+)")
_MAX_CAUSE_LENGTH = 300


def resolve_local_path(source: Path | str) -> Path:
    """Return `source` as a path, or the hub's cached download if it is `hf://datasets/OWNER/NAME[@REVISION]/PATH`.

    Raises:
        UserError: The URL has another form, or the download fails.
    """
    if not str(source).startswith("hf://"):
        return Path(source)
    match = _HUB_URL_PATTERN.fullmatch(str(source))
    if not match:
        raise UserError(f"{source} must have the form hf://datasets/OWNER/NAME/PATH")
    from huggingface_hub import hf_hub_download

    repo_id, revision, filename = match.groups()
    try:
        return Path(hf_hub_download(repo_id, filename, repo_type="dataset", revision=revision))
    except Exception as error:  # noqa: BLE001 - the hub's errors and its HTTP library's have no common base
        cause = redact_secrets(" ".join(str(error).split()))[:_MAX_CAUSE_LENGTH]
        raise UserError(f"cannot download {source}: {cause}") from None
