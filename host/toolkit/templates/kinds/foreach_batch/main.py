from dataclasses import dataclass

import wasmill


@dataclass
class Payment:
    amount: float


@wasmill.foreach_batch
def report(payments: list[Payment], *, url: str | None = None) -> None:
    """Posts one message about many payments, or without a URL prints it."""
    total = sum(payment.amount for payment in payments)
    message = f"{len(payments)} payments came to {total:.2f}"
    if url:
        wasmill.http.post(url, body=message).raise_for_status()
    else:
        print(message)
