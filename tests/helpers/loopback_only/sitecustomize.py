"""Exit on any socket call with a non-loopback host, when this directory is on PYTHONPATH."""

import os
import sys

ADDRESS_EVENTS = ("socket.bind", "socket.connect", "socket.sendto")
HOST_EVENTS = ("socket.getaddrinfo", "socket.gethostbyname", "socket.gethostbyaddr")


def _check_socket_event(event, arguments):
    if event in ADDRESS_EVENTS and isinstance(arguments[1], tuple):
        host = arguments[1][0]
    elif event in HOST_EVENTS:
        host = arguments[0]
    else:
        return
    if host not in ("127.0.0.1", "::1"):  # urllib3 binds the latter to learn whether IPv6 works
        os.write(2, f"{event} names {host!r}\n".encode())
        os._exit(70)  # an exception could be caught


sys.addaudithook(_check_socket_event)
