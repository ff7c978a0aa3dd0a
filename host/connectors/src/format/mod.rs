//! File formats: from the bytes of one file to batches, and back.
//!
//! Nothing here knows about folders, batches of files or commits.

mod codec;
mod conform;
mod encode;
mod file;
mod orc;
mod parquet;
mod records;
mod textual;

use arrow::datatypes::Fields;
pub use conform::{conform, conform_struct};
pub(crate) use encode::{Encoder, WriteFormat};
pub use encode::{GROUP_BYTES, parquet_codec};
pub(crate) use file::Piece;
pub use file::{InputFile, OutputFile};
pub use parquet::metadata as parquet_metadata;
use textual::Textual;
use wasmill_model::{Options, Result, Zone};

use crate::SplitOutput;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Kind {
    Text,
    Csv,
    Json,
    Parquet,
    Orc,
}

impl Kind {
    pub const NAMES: [(&str, Self); 5] = [
        ("text", Self::Text),
        ("csv", Self::Csv),
        ("json", Self::Json),
        ("parquet", Self::Parquet),
        ("orc", Self::Orc),
    ];

    pub fn named(name: &str) -> Option<Self> {
        Self::NAMES.iter().find(|(known, _)| *known == name).map(|(_, kind)| *kind)
    }

    pub fn name(self) -> &'static str {
        Self::NAMES[self as usize].0
    }

    pub fn is_columnar(self) -> bool {
        matches!(self, Self::Parquet | Self::Orc)
    }
}

/// What is asked of a file.
pub(crate) struct Request<'a> {
    /// All the columns that the file should have.
    pub schema: &'a Fields,
    /// Those of them that the batches get.
    pub wanted: &'a Fields,
    /// The schema came from files, so one file may well lack some columns.
    pub inferred: bool,
    /// Malformed records become dead letters, so one that is past a limit need not fail the query.
    pub has_dead_letters: bool,
    pub warn: &'a dyn Fn(String),
}

pub(crate) enum ReadFormat {
    Textual(Box<Textual>),
    Parquet { rescued: Option<String> },
    Orc { rescued: Option<String> },
}

impl ReadFormat {
    pub fn option_names(kind: Kind) -> Vec<&'static [&'static str]> {
        // Every file is matched with the schema by name, which is all that `mergeSchema` asks for.
        if kind.is_columnar() { vec![&["mergeSchema"]] } else { Textual::option_names(kind) }
    }

    /// `rescued` names the column for values that fit no other.
    pub fn parse(kind: Kind, options: &Options, zone: Zone, rescued: Option<String>) -> Result<Self> {
        Ok(match kind {
            Kind::Parquet => Self::Parquet { rescued },
            Kind::Orc => Self::Orc { rescued },
            _ => Self::Textual(Box::new(Textual::parse(kind, options, zone, rescued)?)),
        })
    }

    /// Refuses a schema that no file of this format can have.
    pub fn check(&self, schema: &Fields) -> Result<()> {
        if let Self::Textual(textual) = self { textual.check(schema) } else { Ok(()) }
    }

    /// Whether a column holds the text of malformed records.
    pub fn is_corrupt_column(&self, name: &str) -> bool {
        self.recovery().is_some_and(|recovery| recovery.corrupt_column == name)
    }

    pub fn fails_fast(&self) -> bool {
        self.recovery().is_some_and(|recovery| recovery.mode == wasmill_text::Mode::FailFast)
    }

    fn recovery(&self) -> Option<&wasmill_text::Recovery> {
        if let Self::Textual(textual) = self { textual.recovery() } else { None }
    }

    pub fn read(&self, piece: &Piece, request: &Request, output: &mut dyn SplitOutput) -> Result<()> {
        let (rescued, open): (_, conform::Open) = match self {
            Self::Textual(textual) => return textual.read(piece, request, output),
            Self::Parquet { rescued } => (rescued, parquet::batches),
            Self::Orc { rescued } => (rescued, orc::batches),
        };
        conform::read(open, piece, request.wanted, rescued.as_deref(), output)
    }

    /// The file's columns, going by about `sample` bytes of a text format.
    pub fn infer(&self, file: &InputFile, sample: u64) -> Result<Fields> {
        let own = match self {
            Self::Textual(textual) => return textual.infer(file, sample),
            _ if file.size() == 0 => return Ok(Fields::empty()),
            Self::Parquet { .. } => parquet::fields(file)?,
            Self::Orc { .. } => orc::fields(file)?,
        };
        conform::spark_fields(&own).map_err(|error| error.context(file))
    }
}
