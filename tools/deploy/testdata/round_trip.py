"""Sends a message with the stock stomp.py client, receives it, and prints its body."""

import argparse
import queue
import sys
from typing import Any

import stomp  # type: ignore[import-not-found,import-untyped,unused-ignore]

PATIENCE = 60


class Inbox:
    """Keeps each frame, and None for the end of the connection."""

    def __init__(self) -> None:
        self.frames: queue.Queue[Any] = queue.Queue()

    def on_message(self, frame: Any) -> None:
        self.frames.put(frame)

    on_connected = on_receipt = on_error = on_message

    def on_disconnected(self) -> None:
        self.frames.put(None)

    def expect(self, command: str) -> Any:
        frame = self.frames.get(timeout=PATIENCE)
        if frame is None or frame.cmd != command:
            sys.exit(f"expected {command}, got {frame or 'a closed connection'}")
        return frame


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("address", metavar="HOST:PORT")
    parser.add_argument("body")
    parser.add_argument("--ca", help="connect over TLS, and trust this authority")
    parser.add_argument("--identity", help="a client certificate with its key")
    args = parser.parse_args()

    host, port = args.address.split(":")
    servers = [(host, int(port))]
    connection = stomp.Connection12(servers, reconnect_attempts_max=1)
    if args.ca:
        connection.set_ssl(servers, ca_certs=args.ca, cert_file=args.identity)
    inbox = Inbox()
    connection.set_listener("inbox", inbox)
    connection.connect("app", "secret")
    inbox.expect("CONNECTED")

    connection.send("/queue/orders", args.body, persistent="true", receipt="sent")
    inbox.expect("RECEIPT")
    connection.subscribe("/queue/orders", id="0", ack="client-individual")
    message = inbox.expect("MESSAGE")
    connection.ack(message.headers["ack"], receipt="acknowledged")
    inbox.expect("RECEIPT")
    connection.disconnect()
    print(message.body)


if __name__ == "__main__":
    main()
