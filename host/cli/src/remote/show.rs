//! A server's replies, for a terminal.

use serde_json::Value;

use crate::live::plain;

/// A value as text.
pub fn text(value: &Value) -> String {
    match value {
        Value::Null => "-".into(),
        Value::String(text) => plain(text),
        other => other.to_string(),
    }
}

fn state(query: &Value) -> String {
    text(&query["state"]) + if query["stalled"] == true { " (stalled)" } else { "" }
}

fn rate(value: &Value) -> String {
    value.as_f64().map_or("-".into(), |rate| format!("{rate:.1}"))
}

pub fn list(queries: &Value) -> String {
    let mut rows = vec![["NAME", "STATE", "BATCH", "ROWS/S", "LAST BATCH", "ERROR"].map(String::from)];
    for query in queries.as_array().into_iter().flatten() {
        let last = &query["lastProgress"];
        let error = text(&query["error"]).lines().next().unwrap_or_default().chars().take(80).collect();
        let (batch, time) = (text(&last["batchId"]), text(&last["timestamp"]));
        rows.push([
            text(&query["name"]),
            state(query),
            batch,
            rate(&last["inputRowsPerSecond"]),
            time,
            error,
        ]);
    }
    let width = |column: usize| rows.iter().map(|row| row[column].len()).max().unwrap_or(0) + 2;
    let widths: [usize; 6] = std::array::from_fn(width);
    let line = |row: &[String; 6]| {
        let cells: String = row.iter().zip(widths).map(|(cell, width)| format!("{cell:width$}")).collect();
        format!("{}\n", cells.trim_end())
    };
    rows.iter().map(line).collect()
}

pub fn status(query: &Value) -> String {
    let last = &query["lastProgress"];
    let modules = query["modules"].as_object().into_iter().flatten().map(|(_, pin)| text(pin));
    let batch = last.is_object().then(|| {
        let [id, time, rows, duration] =
            ["batchId", "timestamp", "numInputRows", "batchDuration"].map(|key| text(&last[key]));
        format!("{id} at {time}: {rows} rows in {duration} ms")
    });
    let facts = [
        ("name", text(&query["name"])),
        ("state", state(query)),
        ("id", text(&query["id"])),
        ("revision", text(&query["revision"])),
        ("modules", modules.collect::<Vec<_>>().join(", ")),
        ("checkpoint", text(&query["checkpointLocation"])),
        ("last batch", batch.unwrap_or_default()),
        ("watermark", text(&last["eventTime"]["watermark"])),
        ("retry at", text(&query["retryAt"])),
        ("error", text(&query["error"])),
    ];
    let known = facts.iter().filter(|(_, fact)| !matches!(&**fact, "" | "-"));
    known.map(|(label, fact)| format!("{label:12}{fact}\n")).collect()
}

pub fn log_line(entry: &Value) -> String {
    let [time, level, source, message] = ["time", "level", "source", "message"].map(|key| text(&entry[key]));
    format!("{time} {:5} {source}: {}\n", level.to_uppercase(), message.replace('\n', "\n    "))
}
