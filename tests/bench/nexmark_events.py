#!/usr/bin/env python3
"""Write Nexmark's input from a fixed seed: people, their auctions and bids, as Parquet.

Usage: nexmark_events.py FOLDER [--files N] [--rows-per-file N]

The proportions are the defaults of the Nexmark suite for Flink. Of every 50 events, 1 is a person
(about 200 bytes), 3 are auctions (500) and 46 are bids (100). There are 10,000 events a second, in
order. Half of the bids go to a hot auction, three in four come from a hot bidder, and three in four
auctions have a hot seller; which are hot changes with every hundred new ones. The rest are spread
over the newest 100 auctions and 1,000 people, and the 10 that are about to come.

Each kind has a folder, in which file N holds that kind's share of the Nth run of events. The last
run is a single round of 50, at CLOSING, so that watermarks pass all earlier windows.
"""

import argparse
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq
from generate import ROWS_PER_FILE, START, stamp, text

ROUND = 50
AUCTIONS_PER_ROUND = 3
EVENTS_PER_SECOND = 10_000
#: In seconds since 1970.
CLOSING = START + 1_000_000
FIRST_ID = 1000
HOT_FOR = 100
LEAD = 10
SIDE_INPUT_ROWS = 10_000
STATES = ["AZ", "CA", "ID", "OR", "WA", "WY"]


class Events:
    """A run of whole rounds. Round N has person N and the auctions 3N to 3N + 2."""

    def __init__(self, rng: np.random.Generator, rounds: range, start: int) -> None:
        self.rng, self.start = rng, start
        self.serials = np.arange(rounds.start * ROUND, rounds.stop * ROUND).reshape(-1, ROUND)

    def person(self) -> pa.Table:
        serials = self.serials[:, 0]
        n = len(serials)
        columns = {
            "id": FIRST_ID + serials // ROUND,
            "name": self._letters(n, 8, 16),
            "email": text(self._letters(n, 4, 8), "@example.com"),
            "card": text(self.rng.integers(10**15, 10**16, n)),
            "city": text("city-", self.rng.integers(0, 10, n)),
            "state": pa.array(STATES).take(self.rng.integers(0, len(STATES), n)),
            "ts": self._times(serials),
            "extra": self._letters(n, 110, 160),
        }
        return pa.table(columns)

    def auction(self) -> pa.Table:
        serials = self.serials[:, 1 : 1 + AUCTIONS_PER_ROUND].ravel()
        n, rounds = len(serials), serials // ROUND
        initial_bid = self._prices(n)
        columns = {
            "id": FIRST_ID + rounds * AUCTIONS_PER_ROUND + serials % ROUND - 1,
            "item": self._letters(n, 3, 20),
            "description": self._letters(n, 3, 100),
            "initial_bid": initial_bid,
            "reserve": initial_bid + self._prices(n),
            "ts": self._times(serials),
            "expires": self._times(serials + self.rng.integers(10, 3400, n)),
            "seller": self._pick(rounds, active=1000, hot_share=0.75),
            "category": self.rng.integers(10, 15, n),
            "extra": self._letters(n, 310, 470),
        }
        return pa.table(columns)

    def bid(self) -> pa.Table:
        serials = self.serials[:, 1 + AUCTIONS_PER_ROUND :].ravel()
        n, rounds = len(serials), serials // ROUND
        newest_auction = (rounds + 1) * AUCTIONS_PER_ROUND - 1
        columns = {
            "auction": self._pick(newest_auction, active=100, hot_share=0.5),
            # Hot bidders are not the hot sellers.
            "bidder": self._pick(rounds, active=1000, hot_share=0.75, hot_offset=1),
            "price": self._prices(n),
            "ts": self._times(serials),
            "extra": self._letters(n, 54, 82),
        }
        return pa.table(columns)

    def _pick(
        self, newest: np.ndarray, active: int, hot_share: float, hot_offset: int = 0
    ) -> np.ndarray:
        hot = newest // HOT_FOR * HOT_FOR + hot_offset
        other = self.rng.integers(np.maximum(newest + 1 - active, 0), newest + 1 + LEAD)
        return FIRST_ID + np.where(self.rng.random(len(newest)) < hot_share, hot, other)

    def _prices(self, n: int) -> np.ndarray:
        """In cents, spread evenly over the six powers of ten from one dollar up."""
        return np.round(10 ** self.rng.uniform(2, 8, n)).astype(np.int64)

    def _times(self, serials: np.ndarray) -> pa.Array:
        millis = self.start * 1000 + serials * 1000 // EVENTS_PER_SECOND
        return pa.array(millis * 1000, pa.timestamp("us", "UTC"))

    def _letters(self, n: int, shortest: int, longest: int) -> pa.Array:
        lengths = self.rng.integers(shortest, longest + 1, n)
        offsets = np.concatenate([[0], lengths.cumsum()]).astype(np.int32)
        letters = self.rng.integers(ord("a"), ord("z") + 1, offsets[-1], dtype=np.uint8)
        return pa.StringArray.from_buffers(n, pa.py_buffer(offsets), pa.py_buffer(letters))


def write(folder: Path, files: int, rows_per_file: int) -> None:
    rng = np.random.default_rng(7)
    rounds = rows_per_file // ROUND
    for index in range(files + 1):
        first = index * rounds
        if index < files:
            events = Events(rng, range(first, first + rounds), START)
        else:
            events = Events(rng, range(first, first + 1), CLOSING)
        for kind in (events.person, events.auction, events.bid):
            path = folder / kind.__name__ / f"{index:04}.parquet"
            path.parent.mkdir(parents=True, exist_ok=True)
            pq.write_table(kind(), path)
            stamp(path, index)
    keys = np.arange(SIDE_INPUT_ROWS)
    plain = pyarrow.csv.WriteOptions(include_header=False, quoting_style="none")
    labels = pa.table({"id": keys, "label": text("label-", keys)})
    pyarrow.csv.write_csv(labels, folder / "labels.csv", plain)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--files", type=int, default=24)
    parser.add_argument("--rows-per-file", type=int, default=ROWS_PER_FILE)
    args = parser.parse_args()
    write(args.folder, args.files, args.rows_per_file)


if __name__ == "__main__":
    main()
