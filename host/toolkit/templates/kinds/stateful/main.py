from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime, timedelta

import wasmill

QUIET = timedelta(minutes=10)


@dataclass
class Payment:
    ts: datetime
    amount: float


@dataclass
class Spree:
    total: float
    latest: datetime


@dataclass
class Spent:
    card: str
    total: float


@wasmill.stateful
class Spending:
    """Adds up a card's payments, and reports the total once the card has gone quiet."""

    spree = wasmill.ValueState(Spree)

    def on_rows(self, key: wasmill.Key, payments: Iterator[Payment]) -> None:
        for payment in payments:
            spree = self.spree.get(Spree(0, payment.ts))
            spree = Spree(spree.total + payment.amount, max(spree.latest, payment.ts))
            self.spree.set(spree)
        wasmill.timers.clear()
        wasmill.timers.register(spree.latest + QUIET)

    def on_timer(self, key: wasmill.Key, expiry: datetime) -> Iterator[Spent]:
        if spree := self.spree.get():
            yield Spent(card=key[0], total=spree.total)
        self.spree.clear()
