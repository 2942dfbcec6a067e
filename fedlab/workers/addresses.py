"""Where a worker is, and the token that lets a driver in. It imports nothing slow."""

import codecs
import ipaddress
import os
import re
import secrets
from pathlib import Path

TOKEN_VARIABLE = "FEDLAB_TOKEN"


def is_loopback(host: str) -> bool:
    """Any other name counts as far away, whatever it resolves to today."""
    try:
        return ipaddress.ip_address(host.strip("[]")).is_loopback
    except ValueError:
        return host.lower() == "localhost"


def split(address: str) -> tuple[str, int]:
    found = re.fullmatch(r"(\[[0-9A-Fa-f:.]+\]|[\w.-]+):([0-9]{1,5})", address)
    if not found or not 0 < int(found[2]) < 2**16:
        raise ValueError(f"An address must be HOST:PORT, like '127.0.0.1:8000'; got {address!r}.")
    return found[1].strip("[]"), int(found[2])


def join(host: str, port: int) -> str:
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"


def new_token() -> str:
    return secrets.token_urlsafe(32)


def checked_token(token: object, origin: str = "A token") -> str:
    """It travels in a header. The refusal does not quote it."""
    if not isinstance(token, str) or not re.fullmatch(r"[!-~]{1,1024}", token):
        raise ValueError(f"{origin} must be one word of 1 to 1,024 ASCII characters.")
    return token


def find_token(file: str | os.PathLike[str] | None = None) -> str | None:
    """The token in `file`, or else in the environment, if there is one."""
    if file is not None:
        content = Path(file).expanduser().read_bytes()
        # Windows PowerShell's `>` writes UTF-16, and Notepad may write a byte order mark.
        encoding = "utf-16" if content.startswith(codecs.BOM_UTF16_LE) else "utf-8-sig"
        text = content.decode(encoding, "replace")
        return checked_token(text.strip(), f"The token in {os.fspath(file)!r}")
    token = os.environ.get(TOKEN_VARIABLE, "").strip()
    return checked_token(token, f"The token in {TOKEN_VARIABLE}") if token else None
