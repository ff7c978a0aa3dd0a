//! A function's log: its `log` calls and standard streams, within a budget.

use std::{sync::Arc, time::Instant};

use parking_lot::Mutex;
use tracing::Level;

use crate::Log;

const LONGEST_TEXT: usize = 8 << 10;
/// What a line costs besides its text, so that empty lines are not free.
const LINE_COST: usize = 64;

/// A guest's text, cut short and without the control characters that would drive a terminal.
pub fn printable(text: &str) -> String {
    let end = text.floor_char_boundary(LONGEST_TEXT);
    let shown = text[..end].replace(|c: char| c.is_control() && !matches!(c, '\n' | '\t'), "\u{fffd}");
    if end < text.len() { shown + "…" } else { shown }
}

#[derive(Clone, Copy)]
pub enum Stream {
    Output,
    Error,
}

/// It outlives instances, so that a trap does not renew the budget.
pub struct Console {
    log: Log,
    bytes_per_second: f64,
    allowance: f64,
    refilled: Instant,
    dropping: bool,
    /// The unfinished line of each stream.
    lines: [Vec<u8>; 2],
    /// The end of this call's standard error and logged errors, where runtimes explain a trap.
    last_words: Vec<u8>,
}

impl Console {
    pub fn new(log: Log, bytes_per_second: usize) -> Arc<Mutex<Self>> {
        Arc::new(Mutex::new(Self {
            log,
            bytes_per_second: bytes_per_second as f64,
            allowance: bytes_per_second as f64,
            refilled: Instant::now(),
            dropping: false,
            lines: Default::default(),
            last_words: Vec::new(),
        }))
    }

    pub fn log(&mut self, level: Level, message: &str) {
        if level == Level::ERROR {
            self.remember(message.as_bytes());
            self.remember(b"\n");
        }
        let now = Instant::now();
        let earned = (now - self.refilled).as_secs_f64() * self.bytes_per_second;
        (self.allowance, self.refilled) = ((self.allowance + earned).min(self.bytes_per_second), now);
        // Waiting for a full allowance keeps the notice below to one a second.
        self.dropping &= self.allowance < self.bytes_per_second;
        if self.dropping {
            return;
        }
        if self.allowance > 0.0 {
            self.allowance -= (message.len().min(LONGEST_TEXT) + LINE_COST) as f64;
            (self.log)(level, &printable(message));
        } else if self.bytes_per_second > 0.0 {
            self.dropping = true;
            (self.log)(Level::WARN, "the function logs more than its limit, so lines are being dropped");
        }
    }

    pub fn write(&mut self, stream: Stream, bytes: &[u8]) {
        if let Stream::Error = stream {
            self.remember(bytes);
        }
        for part in bytes.split_inclusive(|byte| *byte == b'\n') {
            let line = &mut self.lines[stream as usize];
            line.extend_from_slice(&part[..part.len().min(LONGEST_TEXT)]);
            if part.ends_with(b"\n") || line.len() >= LONGEST_TEXT {
                self.end_line(stream);
            }
        }
    }

    fn remember(&mut self, bytes: &[u8]) {
        self.last_words.extend_from_slice(&bytes[bytes.len().saturating_sub(LONGEST_TEXT)..]);
        self.last_words.drain(..self.last_words.len().saturating_sub(LONGEST_TEXT));
    }

    fn end_line(&mut self, stream: Stream) {
        let line = std::mem::take(&mut self.lines[stream as usize]);
        if !line.trim_ascii().is_empty() {
            let level = if let Stream::Error = stream { Level::WARN } else { Level::INFO };
            self.log(level, &String::from_utf8_lossy(line.trim_ascii_end()));
        }
    }

    /// Logs unfinished lines, and returns the call's last words.
    pub fn end_call(&mut self) -> Vec<u8> {
        self.end_line(Stream::Output);
        self.end_line(Stream::Error);
        std::mem::take(&mut self.last_words)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn streams_become_lines_until_the_budget_is_spent() {
        let lines = Arc::new(Mutex::new(Vec::<String>::new()));
        let seen = lines.clone();
        let console = Console::new(Arc::new(move |_, line| seen.lock().push(line.into())), 400);
        let mut console = console.lock();
        console.write(Stream::Output, b"one\r\ntw");
        console.write(Stream::Error, b"oops \x1b[2J");
        console.write(Stream::Output, b"o\n");
        assert_eq!(console.end_call(), b"oops \x1b[2J");
        assert_eq!(*lines.lock(), ["one", "two", "oops \u{fffd}[2J"]);

        console.log(Level::INFO, &"x".repeat(100_000));
        console.log(Level::INFO, "dropped");
        console.log(Level::INFO, "dropped");
        let lines = lines.lock();
        assert_eq!((lines.len(), lines[3].len()), (5, LONGEST_TEXT + "…".len()));
        assert!(lines[4].contains("more than its limit"));
    }
}
