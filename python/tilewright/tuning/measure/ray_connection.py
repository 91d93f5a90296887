"""Joins a Ray cluster that is already running."""

import logging
import os
import socket
from collections.abc import Callable
from typing import Any
from urllib.parse import urlsplit

from tilewright.errors import Error

_ANSWER_SECONDS = 5


def connect(address: str) -> tuple[Any, Callable[[], None]]:
    """The `ray` module, and a function that undoes this. A connection that the program has made is used."""
    if not isinstance(address, str) or not address:
        raise Error(f'a Ray address is "HOST:PORT" or "auto", not {address!r}')
    os.environ.setdefault("RAY_USAGE_STATS_ENABLED", "0")
    try:
        import ray
        import ray.util.scheduling_strategies
    except ImportError:
        raise Error("a cluster needs ray, from the ray extra: pip install 'tilewright[ray]'") from None
    if ray.is_initialized():
        return ray, lambda: None
    if address != "auto":
        _expect_listener(address)
    try:
        ray.init(address, logging_level=logging.ERROR, log_to_driver=False)
    except (ConnectionError, ImportError, RuntimeError, ValueError) as error:
        raise Error(f"can't join the Ray cluster at {address}: {str(error).splitlines()[0]}") from None
    return ray, ray.shutdown


def _expect_listener(address: str) -> None:
    """Ray itself would try again for minutes."""
    try:
        parts = urlsplit(address if "://" in address else f"//{address}")
        if parts.hostname is None or parts.port is None:
            raise ValueError
        socket.create_connection((parts.hostname, parts.port), _ANSWER_SECONDS).close()
    except ValueError:
        raise Error(f'a Ray address is "HOST:PORT" or "auto", not "{address}"') from None
    except OSError as error:
        reason = error.strerror or "it doesn't answer"
        raise Error(
            f"can't reach a Ray cluster at {address}: {reason}; `ray start --head` starts one"
        ) from None
