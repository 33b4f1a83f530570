import errno
import os

import pytest

from sciglass_opt.core.disk import DiskFullRetryPolicy
from sciglass_opt.core.errors import InfrastructureError

DISK_FULL_ERROR = OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))


@pytest.mark.parametrize(
    ("error", "expected"),
    [
        (DISK_FULL_ERROR, True),
        (InfrastructureError(f"ddsim exited with status 1: {os.strerror(errno.EDQUOT)}"), True),
        (PermissionError(errno.EACCES, os.strerror(errno.EACCES)), False),
    ],
)
def test_should_retry_accepts_only_a_full_disk_or_an_exceeded_quota(error, expected):
    assert DiskFullRetryPolicy().should_retry(error) is expected


def test_should_retry_is_false_after_the_timeout(wait_until):
    policy = DiskFullRetryPolicy(timeout_s=0.01)
    wait_until(lambda: not policy.should_retry(DISK_FULL_ERROR), timeout_s=10)
