from dataclasses import dataclass

import wasmill


@dataclass
class Payment:
    card: str
    amount: float


@wasmill.foreach
def notify(payment: Payment, *, url: str | None = None) -> None:
    """Posts a message about each payment, or without a URL prints it."""
    message = f"{payment.card} paid {payment.amount:.2f}"
    if url:
        wasmill.http.post(url, body=message).raise_for_status()
    else:
        print(message)
