"""The server's socket. Opening it needs no torch, so a wrong address is found at once."""

import ipaddress
import re
import socket

from askfirst.errors import InputError


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def names_loopback(host_header: str) -> bool:
    """Whether a Host header is well formed and names this machine."""
    parts = re.fullmatch(r"(?:\[([0-9a-f:.]+)\]|([^:]+))(?::[0-9]*)?", host_header.lower())
    return parts is not None and is_loopback(parts[1] or parts[2])


def listen(host: str, port: int, key: str | None) -> socket.socket:
    if not key and not is_loopback(host):
        raise InputError(
            f"Other machines could reach {host or 'every address'}, and there is no API key. "
            "Set ASKFIRST_API_KEY, or leave --host out."
        )
    try:
        listening = socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        cause = str(error.strerror).partition(" (")[0]
        raise InputError(f"Cannot listen on {host}, port {port}: {cause}. Give another --host or --port.") from None
    # Connections inherit this. Without it, a reply's body waits 40 ms for its headers to be acknowledged.
    listening.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listening


def url_of(listening: socket.socket) -> str:
    host, port = listening.getsockname()[:2]
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"
