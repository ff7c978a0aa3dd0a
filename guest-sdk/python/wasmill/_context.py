"""What a function can know about where and when it runs."""

from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
MILLISECOND = timedelta(milliseconds=1)


class Retryable(Exception):
    """A failure that may pass. The host backs off and sends the row, or the key, again."""


@dataclass
class Context:
    """The query and the batch in hand."""

    #: The same across restarts.
    query_id: str = ""
    partition: int = 0
    batch_id: int = 0
    #: Processing time. A batch that is run again has the same time.
    time: datetime = EPOCH
    #: None until the query has a watermark.
    watermark: datetime | None = None


context = Context()


def from_millis(millis: int) -> datetime:
    return EPOCH + millis * MILLISECOND


def to_millis(time: datetime) -> int:
    return (time - EPOCH) // MILLISECOND
