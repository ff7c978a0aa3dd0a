//! How many rows go into a call, and how long to wait before trying one again.

use std::time::{Duration, Instant};

const MOST_ROWS: usize = 8192;
/// Few enough that a slow function's first call stays within the time limit.
const FIRST_ROWS: usize = 16;
const GROWTH: usize = 8;
/// The share of its time limits that a call should use.
const TARGET: f64 = 0.1;
const FIRST_PAUSE: Duration = Duration::from_millis(100);
const LONGEST_PAUSE: Duration = Duration::from_secs(30);

pub struct Pace {
    pub rows: usize,
}

impl Pace {
    pub fn cautious() -> Self {
        Self { rows: FIRST_ROWS }
    }

    pub fn full() -> Self {
        Self { rows: MOST_ROWS }
    }

    /// Learns from a call of `rows` rows that used the share `time_used` of its limits.
    pub fn observe(&mut self, rows: usize, time_used: f64) {
        let affordable = (rows as f64 * TARGET / time_used) as usize;
        // A small call that was quick says little, since most of its time is fixed.
        let wanted = match time_used > TARGET {
            true => affordable,
            false => affordable.min(rows * GROWTH).max(self.rows),
        };
        self.rows = wanted.clamp(1, MOST_ROWS);
    }

    /// After a call failed as a whole. Growing again from one row closes in on the culprit.
    pub fn start_over(&mut self) {
        self.rows = 1;
    }
}

#[derive(Default)]
pub struct Backoff {
    /// When the failures began, and the last pause.
    outage: Option<(Instant, Duration)>,
}

impl Backoff {
    /// The next pause, unless the failures have gone on for `patience`.
    pub fn next(&mut self, patience: Duration) -> Option<Duration> {
        let (since, pause) = self.outage.get_or_insert_with(|| (Instant::now(), FIRST_PAUSE / 2));
        *pause = (*pause * 2).min(LONGEST_PAUSE);
        (since.elapsed() < patience).then_some(*pause)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn calls_grow_while_they_are_quick_and_shrink_when_slow() {
        let mut pace = Pace::cautious();
        let mut after = |rows, time_used| {
            pace.observe(rows, time_used);
            pace.rows
        };
        assert_eq!([after(16, 0.0), after(128, 0.001), after(1024, 0.001)], [128, 1024, 8192]);
        assert_eq!([after(1, 0.01), after(8192, 0.8), after(1, 0.9)], [8192, 1024, 1]);
    }

    #[test]
    fn pauses_double_up_to_a_limit() {
        let mut backoff = Backoff::default();
        let pauses: Vec<_> = (0..11).map(|_| backoff.next(Duration::MAX).unwrap().as_millis()).collect();
        assert_eq!(pauses, [100, 200, 400, 800, 1600, 3200, 6400, 12800, 25600, 30000, 30000]);
        assert_eq!(backoff.next(Duration::ZERO), None);
    }
}
