//! The sink that prints each batch on standard output, once the whole batch has been computed.

use std::io::Write;

use arrow::{array::RecordBatch, datatypes::SchemaRef};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use wasmill_model::{Error, Options, Result, Zone};
use wasmill_text::{display::Formatter, json};

use crate::{Batch, Durable, Sink, SinkWriter, stored};

const TRUNCATED_WIDTH: usize = 20;

#[derive(Clone)]
pub(crate) struct Console {
    schema: SchemaRef,
    zone: Zone,
    json_lines: bool,
    max_rows: usize,
    truncate: bool,
}

/// JSON lines, or the cells of the first rows.
#[derive(Default, Serialize, Deserialize)]
struct Shown {
    lines: String,
    cells: Vec<Vec<String>>,
    rows: usize,
}

impl Console {
    pub fn new(options: &Options, schema: SchemaRef, zone: Zone) -> Result<Self> {
        options.allow_only(&[&["jsonLines", "numRows", "truncate"]])?;
        Ok(Self {
            schema,
            zone,
            json_lines: options.flag("jsonLines", false)?,
            max_rows: options.number("numRows")?.unwrap_or(20),
            truncate: options.flag("truncate", true)?,
        })
    }

    /// Control characters are spelt out, so that a value cannot break the table or drive the terminal.
    fn cell(&self, text: &str) -> String {
        let mut cell = String::new();
        text.chars()
            .for_each(|c| if c.is_control() { cell.extend(c.escape_default()) } else { cell.push(c) });
        match self.truncate && cell.chars().count() > TRUNCATED_WIDTH {
            true => cell.chars().take(TRUNCATED_WIDTH - 3).chain("...".chars()).collect(),
            false => cell,
        }
    }

    fn table(&self, batch: u64, shown: Vec<Shown>) -> String {
        let total: usize = shown.iter().map(|shown| shown.rows).sum();
        let header: Vec<String> = self.schema.fields().iter().map(|field| self.cell(field.name())).collect();
        let rows: Vec<_> = shown.into_iter().flat_map(|shown| shown.cells).take(self.max_rows).collect();
        let widths: Vec<usize> = (0..header.len())
            .map(|column| {
                rows.iter().chain([&header]).map(|row| row[column].chars().count()).fold(3, usize::max)
            })
            .collect();
        let rule: String =
            widths.iter().map(|width| format!("+{}", "-".repeat(*width))).chain(["+\n".into()]).collect();
        let line = |row: &Vec<String>| {
            let padded = row.iter().zip(&widths).map(|(cell, width)| {
                let gap = " ".repeat(width - cell.chars().count());
                if self.truncate { format!("|{gap}{cell}") } else { format!("|{cell}{gap}") }
            });
            padded.chain(["|\n".into()]).collect::<String>()
        };
        let (banner, header, body) =
            ("-".repeat(43), line(&header), rows.iter().map(line).collect::<String>());
        let note = if total > rows.len() {
            format!("only showing top {} of {total} rows\n", rows.len())
        } else {
            String::new()
        };
        format!("{banner}\nBatch: {batch}\n{banner}\n{rule}{header}{rule}{body}{rule}{note}\n")
    }
}

impl Sink for Console {
    fn description(&self) -> String {
        "ConsoleSink".into()
    }

    fn ordered(&self) -> bool {
        true
    }

    fn writer(&self, _batch: Batch, _partition: usize) -> Result<Box<dyn SinkWriter>> {
        Ok(Box::new(Writer { console: self.clone(), shown: Shown::default() }))
    }

    fn seal(&mut self, batch: Batch, reports: Vec<Value>, _flush: bool) -> Result<Durable> {
        let shown: Vec<Shown> = reports.iter().map(stored::decode).collect::<Result<_>>()?;
        let text = if self.json_lines {
            shown.into_iter().map(|shown| shown.lines).collect()
        } else {
            self.table(batch.id, shown)
        };
        print(&text).map(|()| Durable::default())
    }
}

fn print(text: &str) -> Result<()> {
    let mut out = std::io::stdout().lock();
    let printed = out.write_all(text.as_bytes()).and_then(|()| out.flush());
    printed.map_err(|error| Error::unavailable(format!("cannot write to standard output: {error}")))
}

struct Writer {
    console: Console,
    shown: Shown,
}

impl SinkWriter for Writer {
    fn write(&mut self, rows: RecordBatch) -> Result<()> {
        let Self { console, shown } = self;
        shown.rows += rows.num_rows();
        if console.json_lines {
            let rows = crate::relabel(&rows, &console.schema)?;
            let writer = json::Writer::new(&rows, &json::WriteOptions::new(console.zone));
            for row in 0..rows.num_rows() {
                writer.write_row(row, &mut shown.lines);
                shown.lines.push('\n');
            }
            return Ok(());
        }
        let columns: Vec<_> = rows
            .columns()
            .iter()
            .map(|column| (column.logical_nulls(), Formatter::new(column, console.zone)))
            .collect();
        for row in 0..rows.num_rows().min(console.max_rows - shown.cells.len()) {
            let cells = columns.iter().map(|(nulls, formatter)| match nulls {
                Some(nulls) if nulls.is_null(row) => "NULL".into(),
                _ => console.cell(&formatter.text(row)),
            });
            shown.cells.push(cells.collect());
        }
        Ok(())
    }

    /// JSON lines leave at once. A table waits for the commit, since its columns must line up.
    fn end_step(&mut self) -> Result<()> {
        print(&std::mem::take(&mut self.shown.lines))
    }

    fn finish(self: Box<Self>) -> Result<Value> {
        stored::encode(&self.shown)
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use arrow::array::{ArrayRef, StringArray};

    use super::*;

    #[test]
    fn the_table_is_cut_in_both_directions_and_says_so() {
        let values = StringArray::from(vec![Some("a\u{1b}very long value indeed"), None, Some("unseen")]);
        let rows = RecordBatch::try_from_iter([("s", Arc::new(values) as ArrayRef)]).unwrap();
        let console =
            Console::new(&Options::from_iter([("numRows", "2")]), rows.schema(), Zone::UTC).unwrap();
        let mut writer = Writer { console: console.clone(), shown: Shown::default() };
        writer.write(rows).unwrap();
        let table = console.table(7, vec![writer.shown]);
        let lines: Vec<&str> = table.lines().collect();
        assert_eq!(lines[1], "Batch: 7");
        assert_eq!(lines[6..8], ["|a\\u{1b}very long ...|", "|                NULL|"]);
        assert_eq!(lines[9], "only showing top 2 of 3 rows");
    }
}
