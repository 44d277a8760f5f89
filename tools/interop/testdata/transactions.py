"""Moves messages from one queue to another in AMQP transactions, rolling the first back. Prints what it sees."""

import sys
from typing import Any

from proton import Message
from proton.handlers import MessagingHandler, TransactionHandler
from proton.reactor import Container


class Forwarder(MessagingHandler, TransactionHandler):  # type: ignore[misc]
    """Uses Proton's own transaction API, which settles a delivery only after the discharge."""

    def __init__(self, address: str) -> None:
        super().__init__(prefetch=0, auto_accept=False)
        self.address = address
        self.discharges = 0

    def on_start(self, event: Any) -> None:
        self.container = event.container
        self.connection = self.container.connect(self.address, reconnect=False)
        self.input = self.container.create_receiver(self.connection, "in")
        self.output = self.container.create_sender(self.connection, "out")
        source = self.container.create_sender(self.connection, "in")
        for body in ("a", "b"):
            source.send(Message(body=body, durable=True))
        self.container.declare_transaction(self.connection, handler=self)

    def on_transaction_declared(self, event: Any) -> None:
        self.transaction = event.transaction
        self.input.flow(1)

    def on_message(self, event: Any) -> None:
        print(event.link.source.address, event.message.body)
        if event.link != self.input:
            self.accept(event.delivery)
            if event.message.body == "B":
                self.connection.close()
            return
        self.transaction.accept(event.delivery)
        self.transaction.send(self.output, Message(body=event.message.body.upper(), durable=True))
        if self.discharges == 0:
            self.transaction.abort()
        else:
            self.transaction.commit()

    def on_transaction_aborted(self, event: Any) -> None:
        self.go_on()

    def on_transaction_committed(self, event: Any) -> None:
        self.go_on()

    def go_on(self) -> None:
        self.discharges += 1
        if self.discharges < 3:
            self.container.declare_transaction(self.connection, handler=self)
        else:
            self.container.create_receiver(self.connection, "out").flow(10)


Container(Forwarder(sys.argv[1])).run()
