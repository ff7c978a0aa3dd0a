//! From a request's body to the lines that a stream stores.

use serde_json::value::RawValue;
use wasmill_model::{Error, Result, refuse, types::MAX_NESTING};

/// JSON objects, each on one line and otherwise as they were sent.
#[derive(Debug, Default)]
pub struct Lines {
    pub text: Vec<u8>,
    pub rows: u64,
}

impl Lines {
    /// Takes objects or arrays of objects, one after another. One bad row refuses them all.
    pub fn parse(body: &[u8]) -> Result<Self> {
        let malformed = |error| {
            Error::invalid(format!(
                "the body is not JSON ({error}); send JSON lines or an array of objects in UTF-8"
            ))
        };
        let body = body.strip_prefix("\u{feff}".as_bytes()).unwrap_or(body);
        let mut lines = Self::default();
        for value in serde_json::Deserializer::from_slice(body).into_iter::<&RawValue>() {
            let value = value.map_err(malformed)?.get();
            if value.starts_with('[') {
                let rows: Vec<&RawValue> = serde_json::from_str(value).map_err(malformed)?;
                rows.into_iter().try_for_each(|row| lines.push(row.get()))?;
            } else {
                lines.push(value)?;
            }
        }
        Ok(lines)
    }

    fn push(&mut self, row: &str) -> Result<()> {
        self.rows += 1;
        if !row.starts_with('{') {
            let start: String = row.chars().take(40).collect();
            refuse!("row {} is `{start}`; each row must be a JSON object", self.rows);
        }
        if depth(row) > MAX_NESTING {
            refuse!("row {} is nested deeper than the limit of {MAX_NESTING}; flatten it", self.rows);
        }
        // In valid JSON a line break can only be white space.
        self.text.extend(row.bytes().map(|byte| if matches!(byte, b'\n' | b'\r') { b' ' } else { byte }));
        self.text.push(b'\n');
        Ok(())
    }
}

fn depth(json: &str) -> usize {
    let (mut depth, mut deepest, mut in_string) = (0, 0, false);
    let mut bytes = json.bytes();
    while let Some(byte) = bytes.next() {
        match (byte, in_string) {
            (b'\\', true) => drop(bytes.next()),
            (b'"', _) => in_string = !in_string,
            (b'{' | b'[', false) => (depth, deepest) = (depth + 1, deepest.max(depth + 1)),
            (b'}' | b']', false) => depth -= 1,
            _ => {}
        }
    }
    deepest
}
