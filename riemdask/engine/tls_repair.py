"""Keep one broken TLS connection from taking a process's other connections with it.

After a broken pipe, Python leaves the error in OpenSSL's queue, which a thread's sockets share, and
then reports it for healthy ones (https://github.com/python/cpython/issues/148594). So a worker that
joins or leaves can cut a scheduler off from its client and from its other workers.
"""

import ssl
from collections.abc import Callable
from functools import cache
from typing import Any

from tornado.iostream import SSLIOStream


@cache
def repair_tls() -> None:
    """Have Dask's streams in this process try again, with an empty queue, before they give up."""
    for name in "read_from_fd", "write_to_fd":
        setattr(SSLIOStream, name, _tried_again(getattr(SSLIOStream, name)))


def dask_setup(server: Any) -> None:
    """For ``dask scheduler --preload riemdask.engine.tls_repair``."""
    repair_tls()


def _tried_again(transfer: Callable[[Any, Any], Any]) -> Callable[[Any, Any], Any]:
    def attempt(stream: Any, buffer: Any) -> Any:
        try:
            return transfer(stream, buffer)
        except ConnectionError:
            # Python empties the queue whenever it sets up a connection, even this idle one.
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.wrap_bio(ssl.MemoryBIO(), ssl.MemoryBIO(), server_side=True)
            return transfer(stream, buffer)

    return attempt
