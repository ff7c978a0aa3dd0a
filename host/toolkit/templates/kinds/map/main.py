from dataclasses import dataclass

import wasmill


@dataclass
class Payment:
    card: str
    amount: float


@dataclass
class Classified:
    card: str
    amount: float
    size: str


@wasmill.map
def classify(payment: Payment, *, large: float = 100) -> Classified:
    """Calls a payment small or large."""
    if payment.amount < 0:
        raise ValueError("the amount is negative")
    size = "large" if payment.amount >= large else "small"
    return Classified(payment.card, payment.amount, size)
