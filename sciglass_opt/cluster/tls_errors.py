"""A workaround for CPython issue 148594, by which one lost TLS peer closes every other connection of the thread.

A read or write that fails with a system error, such as EPIPE, leaves that error in OpenSSL's per-thread queue. The next
read that would block, on any socket, then raises it again. All of a Dask process's connections share one thread.
"""

import ssl
from contextlib import suppress

from tornado.iostream import IOStream, SSLIOStream

_CONTEXT = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)


def isolate_tls_errors() -> None:
    """Make Tornado clear OpenSSL's error queue whenever it closes a TLS stream, as it does after any error."""
    SSLIOStream.close_fd = _close_and_clear_errors  # type: ignore[method-assign,assignment]


def dask_setup(_server: object) -> None:
    """Apply `isolate_tls_errors` in a Dask process that is started with `--preload` and this module's name."""
    isolate_tls_errors()


def _close_and_clear_errors(stream: SSLIOStream) -> None:
    # Python does not expose ERR_clear_error(), but set_ciphers() calls it when it fails.
    with suppress(ssl.SSLError):
        _CONTEXT.set_ciphers("no such cipher")
    IOStream.close_fd(stream)
