"""Whether a gRPC channel goes through the HTTP proxy that the environment names.

gRPC makes no exception for loopback, and a proxy can read the token on a channel without TLS.
"""

import contextlib
import gc
import ipaddress
import os
from typing import Any

from fedlab.remote.stubs import PROXY_OPTION


def variable_for(host: str) -> str | None:
    """The environment variable that sends gRPC's connections to `host` through a proxy."""
    exempt = os.environ.get("no_grpc_proxy", os.environ.get("no_proxy", ""))  # noqa: SIM112
    if any(_matches(host, entry.strip()) for entry in exempt.split(",")):
        return None
    names = ("grpc_proxy", "https_proxy", "http_proxy")
    return next((name for name in names if os.environ.get(name)), None)


def _matches(host: str, entry: str) -> bool:
    with contextlib.suppress(ValueError):
        if "/" in entry:
            return ipaddress.ip_address(host) in ipaddress.ip_network(entry, strict=False)
    return f".{host.lower()}".endswith(f".{entry.lower().lstrip('.')}")


def is_turned_off(channel: Any) -> bool:
    """Whether the channel was made with an option that turns the proxy off.

    gRPC has no way to ask, but its native channel holds the options in a tuple. If a release
    changes that, the answer is False, which is the safe one.
    """
    held = gc.get_referents(getattr(channel, "_channel", None))
    options = (option for item in held if isinstance(item, tuple) for option in item)
    # Of two options with one name, gRPC uses the first.
    first = next((o for o in options if isinstance(o, tuple | list) and o[0] == PROXY_OPTION), None)
    return first is not None and first[1] == 0
