"""The `[tracking]` table of a campaign file, which selects the MLflow store that a running campaign writes to."""

import re
from typing import Self

from pydantic import Field, model_validator

from sciglass_opt.core.settings import Settings


class TrackingSettings(Settings):
    """Where a running campaign is logged to MLflow. `sciglass-opt ui` works with any of these settings."""

    enabled: bool = True
    """Whether the driver keeps MLflow up to date."""
    uri: str | None = Field(default=None, repr=False)
    """The address of a shared MLflow server, such as `"https://mlflow.example.org"`. Default: a store in the \
campaign's directory."""

    @model_validator(mode="after")
    def _check_uri_scheme(self) -> Self:
        if self.uri is not None and not re.fullmatch(r"https?://[^\s/]+\S*", self.uri):
            # The message omits the value, which may contain a password.
            raise ValueError("uri should be an MLflow server's address, starting with https:// or http://")
        return self
