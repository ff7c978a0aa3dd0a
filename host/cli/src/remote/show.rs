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

pub fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

/// Columns that line up.
pub fn grid<Row: AsRef<[String]>>(heading: &[&str], rows: impl Iterator<Item = Row>) -> String {
    let heading: Vec<_> = heading.iter().map(|title| plain(title)).collect();
    let rows: Vec<_> = rows.collect();
    let all = || std::iter::once(&heading[..]).chain(rows.iter().map(Row::as_ref));
    let width =
        |column: usize| all().filter_map(|row| Some(row.get(column)?.chars().count())).max().unwrap_or(0);
    let widths: Vec<_> = (0..heading.len()).map(width).collect();
    let line = |row: &[String]| {
        let padded =
            |(cell, width): (&String, &usize)| cell.clone() + &" ".repeat(width + 2 - cell.chars().count());
        format!("{}\n", row.iter().zip(&widths).map(padded).collect::<String>().trim_end())
    };
    all().map(line).collect()
}

/// A line for each fact that is known.
pub fn facts(facts: &[(&str, String)]) -> String {
    let known = facts.iter().filter(|(_, fact)| !matches!(&**fact, "" | "-"));
    known.map(|(label, fact)| format!("{label:12}{fact}\n")).collect()
}

/// The start of an error, for one cell.
pub fn brief(error: &Value) -> String {
    text(error).lines().next().unwrap_or_default().chars().take(80).collect()
}

pub fn list(queries: &Value) -> String {
    let rows = items(queries).map(|query| {
        let last = &query["lastProgress"];
        let (batch, time) = (text(&last["batchId"]), text(&last["timestamp"]));
        [
            text(&query["name"]),
            state(query),
            batch,
            rate(&last["inputRowsPerSecond"]),
            time,
            brief(&query["error"]),
        ]
    });
    grid(&["NAME", "STATE", "BATCH", "ROWS/S", "LAST BATCH", "ERROR"], rows)
}

pub fn workers(workers: &Value) -> String {
    let rows = items(workers).map(|worker| {
        let [address, state, cores] = ["address", "state", "cores"].map(|key| text(&worker[key]));
        let load = format!("{:.0}%", worker["load"].as_f64().unwrap_or(0.0) * 100.0);
        let shares = items(&worker["queries"])
            .map(|share| format!("{} ({})", text(&share["name"]), share["keyGroups"]));
        [address, state, cores, load, shares.collect::<Vec<_>>().join(", "), brief(&worker["error"])]
    });
    grid(&["ADDRESS", "STATE", "CORES", "LOAD", "QUERIES (KEY GROUPS)", "ERROR"], rows)
}

pub fn status(query: &Value) -> String {
    let last = &query["lastProgress"];
    let modules = query["modules"].as_object().into_iter().flatten().map(|(_, pin)| text(pin));
    let batch = last.is_object().then(|| {
        let [id, time, rows, duration] =
            ["batchId", "timestamp", "numInputRows", "batchDuration"].map(|key| text(&last[key]));
        format!("{id} at {time}: {rows} rows in {duration} ms")
    });
    facts(&[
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
    ])
}

pub fn log_line(entry: &Value) -> String {
    let [time, level, source, message] = ["time", "level", "source", "message"].map(|key| text(&entry[key]));
    format!("{time} {:5} {source}: {}\n", level.to_uppercase(), message.replace('\n', "\n    "))
}
