"""Removing credentials from text before it is stored or displayed, such as an error message or the end of a log."""

import os
import re

_PLACEHOLDER = "***"
_MIN_SECRET_LENGTH = 6
_SECRET_KEYWORD = r"(?:token|secret|password|passwd|passphrase|credentials?|api[_-]?key|access[_-]?key|private[_-]?key)"
_SECRET_VARIABLE_PATTERN = re.compile(rf"{_SECRET_KEYWORD}(?![a-z])", re.IGNORECASE)
# In each pattern, group 1 is the context, which is kept. The remainder of the match is the secret.
_INLINE_SECRET_PATTERNS = [
    # https://user:SECRET@host
    re.compile(r"(://[^/\s:@]{0,200}:)[^/\s]{1,2000}(?=@)"),
    # Authorization: Bearer SECRET
    re.compile(r"(authorization['\"]?: *['\"]?\w+ )[^\s'\"]+", re.IGNORECASE),
    # A keyword, then an equals sign or a colon, then the secret with or without quotes
    re.compile(rf"({_SECRET_KEYWORD}['\"]?(?:=|: ))(?:'[^'\n]*'|\"[^\"\n]*\"|[^\s&]+)", re.IGNORECASE),
]


def redact_secrets(text: str) -> str:
    """Return `text` with `***` for each credential.

    Credentials are the values of environment variables with names such as `API_TOKEN`, passwords in URLs,
    authorization headers, and values after a key such as `password=`.
    """
    secrets = [value for name, value in os.environ.items() if _SECRET_VARIABLE_PATTERN.search(name)]
    # In order of decreasing length, because one secret may contain another.
    for secret in sorted(secrets, key=len, reverse=True):
        if len(secret) >= _MIN_SECRET_LENGTH:
            text = text.replace(secret, _PLACEHOLDER)
    for pattern in _INLINE_SECRET_PATTERNS:
        text = pattern.sub(rf"\1{_PLACEHOLDER}", text)
    return text
