from collections.abc import Iterator
from dataclasses import dataclass

import wasmill


@dataclass
class Payment:
    note: str | None


@dataclass
class Word:
    word: str


@wasmill.flat_map
def words(payment: Payment) -> Iterator[Word]:
    """A row for each word of the note."""
    for word in (payment.note or "").split():
        yield Word(word)
