//! What becomes of a record that does not fit its schema, and how that is put into words.

use arrow::datatypes::{DataType, Fields};
use wasmill_model::{Error, Options, Result, refuse, types};

use crate::{column::Record, json::write_string};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Mode {
    /// What cannot be read is NULL.
    #[default]
    Permissive,
    DropMalformed,
    FailFast,
}

/// Something that was lost in reading a record.
#[derive(Clone, Debug, PartialEq)]
pub struct Fault {
    /// The same for every record with this kind of fault.
    pub cause: String,
    /// The value, the cause and the way out.
    pub error: String,
    /// Spark sees nothing wrong, so the row stays whatever the mode.
    pub tolerated: bool,
}

impl Fault {
    pub fn new(cause: impl Into<String>, error: impl Into<String>) -> Self {
        Self { cause: cause.into(), error: error.into(), tolerated: false }
    }

    pub fn tolerated(self) -> Self {
        Self { tolerated: true, ..self }
    }

    pub(crate) fn wrong_type(column: &str, data_type: &DataType, value: &str, advice: Option<&str>) -> Self {
        let advice = advice.unwrap_or(match data_type {
            DataType::Date32 => "set `dateFormat` to its spelling, such as `dd/MM/yyyy`",
            DataType::Timestamp(_, Some(_)) => {
                "set `timestampFormat` to its spelling, such as `dd/MM/yyyy HH:mm`"
            }
            DataType::Timestamp(_, None) => {
                "set `timestampNTZFormat` to its spelling, or make the column a TIMESTAMP"
            }
            _ => "change the column's type in the schema, or read it as STRING and use try_cast",
        });
        let type_name = types::type_name(data_type);
        Self::new(
            format!("a value in column `{column}` is not {type_name}"),
            format!("`{}` in column `{column}` is not {type_name}; {advice}", excerpt(value)),
        )
    }
}

/// The start of a text, fit for one line of a message.
pub fn excerpt(text: &str) -> String {
    const SHOWN: usize = 80;
    let mut shown = String::new();
    for (count, c) in text.chars().take(SHOWN + 1).enumerate() {
        match c {
            _ if count == SHOWN => shown.push('…'),
            _ if c.is_control() => shown.extend(c.escape_default()),
            _ => shown.push(c),
        }
    }
    shown
}

#[derive(Clone, Debug, PartialEq)]
pub struct Recovery {
    pub mode: Mode,
    /// If the schema has this column, it gets the text of each malformed record.
    pub corrupt_column: String,
    /// If the schema has this column, it gets what fits no other, which is then no fault.
    pub rescued_column: Option<String>,
    /// Named among rescued values, as `_file_path`.
    pub file: Option<String>,
}

impl Default for Recovery {
    fn default() -> Self {
        Self {
            mode: Mode::default(),
            corrupt_column: "_corrupt_record".into(),
            rescued_column: None,
            file: None,
        }
    }
}

impl Recovery {
    pub const OPTIONS: &[&str] = &["mode", "columnNameOfCorruptRecord"];

    pub fn parse(options: &Options) -> Result<Self> {
        let modes = [
            ("PERMISSIVE", Mode::Permissive),
            ("DROPMALFORMED", Mode::DropMalformed),
            ("FAILFAST", Mode::FailFast),
        ];
        let mut recovery =
            Self { mode: options.choice("mode", &modes)?.unwrap_or_default(), ..Self::default() };
        if let Some(name) = options.get("columnNameOfCorruptRecord") {
            recovery.corrupt_column = name.into();
        }
        Ok(recovery)
    }

    /// Whether the decoder fills this column itself, rather than from a field of the record.
    pub fn owns(&self, column: &str) -> bool {
        column == self.corrupt_column || Some(column) == self.rescued_column.as_deref()
    }

    pub(crate) fn require_a_row_for_each_value(&self) -> Result<()> {
        if self.mode == Mode::DropMalformed {
            refuse!(
                "a function cannot drop rows, so `mode` cannot be DROPMALFORMED; use PERMISSIVE or FAILFAST"
            );
        }
        Ok(())
    }
}

/// A [`Recovery`] bound to a schema.
pub(crate) struct Salvage {
    mode: Mode,
    corrupt: Option<usize>,
    rescued: Option<usize>,
    file: Option<String>,
    /// The current row's rescued values: a JSON object without its closing brace.
    pending: String,
}

impl Salvage {
    pub fn new(recovery: &Recovery, fields: &Fields) -> Result<Self> {
        let find = |name: Option<&str>| match name.and_then(|name| fields.find(name)) {
            Some((_, field)) if field.data_type() != &DataType::Utf8 => {
                refuse!("column `{}` holds the text of what cannot be read; make it a STRING", field.name())
            }
            found => Ok(found.map(|(index, _)| index)),
        };
        Ok(Self {
            mode: recovery.mode,
            corrupt: find(Some(&recovery.corrupt_column))?,
            rescued: find(recovery.rescued_column.as_deref())?,
            file: recovery.file.clone(),
            pending: String::new(),
        })
    }

    pub fn owns(&self, column: usize) -> bool {
        [self.corrupt, self.rescued].contains(&Some(column))
    }

    #[inline]
    pub fn rescues(&self) -> bool {
        self.rescued.is_some()
    }

    /// Adds a key to the current row's rescued values. The caller writes the value, as JSON.
    pub fn rescue(&mut self, key: &str) -> &mut String {
        self.pending.push(if self.pending.is_empty() { '{' } else { ',' });
        write_string(key, &mut self.pending);
        self.pending.push(':');
        &mut self.pending
    }

    /// Drops what was rescued for a row that was never ended.
    pub fn forget(&mut self) {
        self.pending.clear();
    }

    /// Puts the rescued values into the row that has just ended.
    #[inline]
    pub fn end_row(&mut self, record: &mut Record) {
        if let Some(column) = self.rescued.filter(|_| !self.pending.is_empty()) {
            if let Some(file) = self.file.clone() {
                write_string(&file, self.rescue("_file_path"));
            }
            self.pending.push('}');
            record.columns[column].overwrite(record.len - 1, &self.pending);
            self.pending.clear();
        }
    }

    /// Applies the mode to the rows from `start` on, which came from `text`.
    #[cold]
    pub fn settle(
        &self,
        record: Option<&mut Record>,
        start: usize,
        text: &str,
        fault: Fault,
    ) -> Result<Fault> {
        match (self.mode, record, self.corrupt) {
            _ if fault.tolerated => {}
            (Mode::FailFast, ..) => return Err(Error::data(format!("{} (`mode` is FAILFAST)", fault.error))),
            (Mode::DropMalformed, Some(record), _) => record.truncate(start),
            (Mode::Permissive, Some(record), Some(column)) => record.columns[column].overwrite(start, text),
            _ => {}
        }
        Ok(fault)
    }
}
