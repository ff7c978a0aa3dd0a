//! Reading text, CSV and JSON files: records go to a decoder, and its faults get a file and a line.

use std::{borrow::Cow, sync::Arc};

use arrow::{
    array::{ArrayRef, RecordBatch, StringBuilder, StructArray},
    datatypes::{DataType, Fields},
};
use wasmill_model::{Options, Result, Zone, refuse, types};
use wasmill_text::{Fault, Recovery, csv, excerpt, json};

use super::{
    InputFile, Kind, Piece, Request, codec,
    records::{Decoding, Framing, Records},
};
use crate::{BATCH_ROWS, Malformed, SplitOutput};

/// A batch also ends once this much text has gone into it.
const BATCH_BYTES: usize = 16 << 20;
/// The search for a CSV header gives up after this much text.
const PREAMBLE_BYTES: u64 = 1 << 20;

pub(crate) struct Textual {
    syntax: Syntax,
    framing: Framing,
    decoding: Decoding,
    skip_rows: u64,
}

enum Syntax {
    Text,
    Csv(csv::ReadOptions),
    Json(json::ReadOptions),
}

enum Decoder {
    Text { fields: Fields, lines: StringBuilder, count: usize },
    Csv(Box<csv::Decoder>),
    Json(Box<json::Decoder>),
}

impl Textual {
    pub fn option_names(kind: Kind) -> Vec<&'static [&'static str]> {
        const SHARED: &[&str] = &["encoding", "charset", "lineSep", "skipRows", "maxCompressionRatio"];
        // All of a sample is looked at, whatever the ratio.
        const STRUCTURED: &[&str] = &["multiLine", "inferColumnTypes", "samplingRatio"];
        match kind {
            Kind::Csv => [csv::ReadOptions::NAMES, &[SHARED, STRUCTURED]].concat(),
            Kind::Json => [json::ReadOptions::NAMES, &[SHARED, STRUCTURED]].concat(),
            _ => vec![SHARED, &["wholetext"]],
        }
    }

    pub fn parse(kind: Kind, options: &Options, zone: Zone, rescued: Option<String>) -> Result<Self> {
        let (syntax, spanning) = match kind {
            Kind::Csv => {
                let mut csv = csv::ReadOptions::parse(options, zone)?;
                csv.infer_types = options.flag("inferColumnTypes", csv.infer_types)?;
                csv.recovery.rescued_column = rescued;
                let framing = Framing::Csv(csv.dialect.clone());
                (Syntax::Csv(csv), framing)
            }
            Kind::Json => {
                let mut json = json::ReadOptions::parse(options, zone)?;
                json.primitives_as_string |= !options.flag("inferColumnTypes", true)?;
                json.recovery.rescued_column = rescued;
                (Syntax::Json(json), Framing::Json)
            }
            _ => (Syntax::Text, Framing::Whole),
        };
        let spans_lines = options.flag("multiLine", false)? || options.flag("wholetext", false)?;
        let framing = match (line_separator(options)?, spans_lines) {
            (Some(mark), true) if kind == Kind::Csv && !matches!(mark, "\n" | "\r" | "\r\n") => {
                refuse!(
                    "`lineSep` is {mark:?}, and with `multiLine` a record ends only at a line end; remove one of them"
                )
            }
            (_, true) => spanning,
            (Some(mark), _) => Framing::Separator(mark.into()),
            (None, _) => Framing::Lines,
        };
        let decoding = Decoding {
            format: kind.name(),
            encoding: codec::encoding_option(options)?,
            max_ratio: options.positive("maxCompressionRatio")?.unwrap_or(codec::DEFAULT_MAX_RATIO),
        };
        Ok(Self { syntax, framing, decoding, skip_rows: options.number("skipRows")?.unwrap_or(0) })
    }

    pub fn recovery(&self) -> Option<&Recovery> {
        match &self.syntax {
            Syntax::Text => None,
            Syntax::Csv(options) => Some(&options.recovery),
            Syntax::Json(options) => Some(&options.recovery),
        }
    }

    pub fn check(&self, schema: &Fields) -> Result<()> {
        match &self.syntax {
            Syntax::Text if schema.len() == 1 && schema[0].data_type() == &DataType::Utf8 => Ok(()),
            Syntax::Text => {
                refuse!("a text file has one STRING column, not `{}`; remove the schema", types::ddl(schema))
            }
            Syntax::Csv(options) => {
                csv::Decoder::new(schema, schema, &csv::Layout::by_position(schema, options), options)
                    .map(drop)
            }
            Syntax::Json(options) => json::Decoder::new(schema, options).map(drop),
        }
    }

    fn open<'a>(&self, piece: &'a Piece) -> Result<Option<Records<'a>>> {
        let Some(mut records) = Records::open(piece, self.framing.clone(), self.decoding)? else {
            return Ok(None);
        };
        if !matches!(self.framing, Framing::Separator(_)) {
            records.framing = Framing::Lines;
        }
        for _ in 0..self.skip_rows {
            if records.take()?.is_none() {
                break;
            }
        }
        records.framing = self.framing.clone();
        Ok(Some(records))
    }

    fn decoder(&self, records: &mut Records, piece: &Piece, request: &Request) -> Result<Decoder> {
        let here = |recovery: &Recovery| Recovery { file: Some(piece.file.to_string()), ..recovery.clone() };
        Ok(match &self.syntax {
            Syntax::Text => {
                Decoder::Text { fields: request.wanted.clone(), lines: StringBuilder::new(), count: 0 }
            }
            Syntax::Json(options) => {
                let mut options = options.clone();
                options.recovery = here(&options.recovery);
                Decoder::Json(json::Decoder::new(request.wanted, &options)?.into())
            }
            Syntax::Csv(options) => {
                let mut options = options.clone();
                options.recovery = here(&options.recovery);
                let preamble = take_preamble(records, &options, |first| {
                    csv::Preamble::find(first, request.schema, request.inferred, &options)
                        .map_err(|error| error.context(&piece.file))
                })?;
                preamble.warning.into_iter().for_each(request.warn);
                Decoder::Csv(
                    csv::Decoder::new(request.schema, request.wanted, &preamble.layout, &options)?.into(),
                )
            }
        })
    }

    pub fn read(&self, piece: &Piece, request: &Request, output: &mut dyn SplitOutput) -> Result<()> {
        let Some(mut records) = self.open(piece)? else { return Ok(()) };
        let mut decoder = self.decoder(&mut records, piece, request)?;
        let end = records.enter_piece()?;
        let fails_fast =
            self.recovery().is_some_and(|recovery| recovery.mode == wasmill_text::Mode::FailFast);
        let mut text_held = 0;
        while records.mark().position < end
            && let Some(raw) = records.take()?
        {
            text_held += raw.len();
            let outcome = match simdutf8::basic::from_utf8(raw) {
                Ok(text) => decoder.push(text),
                Err(_) => {
                    let text = String::from_utf8_lossy(raw);
                    let fault = not_utf8(&text);
                    if fails_fast {
                        Err(wasmill_model::Error::data(fault.error))
                    } else {
                        decoder.push(&text).map(|_| Some(fault))
                    }
                }
            };
            let fault = match outcome {
                Err(error) if request.has_dead_letters && !fails_fast => {
                    Some(Fault::new("a record is past a limit", error.message))
                }
                Err(error) => return Err(error.context(records.place()?)),
                Ok(fault) => fault,
            };
            if let Some(Fault { cause, error, .. }) = fault {
                let raw = raw.to_vec();
                output.malformed(Malformed { cause, error, raw, origin: records.place()? })?;
            }
            if decoder.rows_held() >= BATCH_ROWS || text_held >= BATCH_BYTES {
                text_held = 0;
                output.rows(decoder.finish()?)?;
            }
        }
        if decoder.rows_held() > 0 { output.rows(decoder.finish()?) } else { Ok(()) }
    }

    pub fn infer(&self, file: &InputFile, sample: u64) -> Result<Fields> {
        let piece = Piece { file: file.clone(), bytes: 0..file.size(), line_counts: Arc::default() };
        let Some(mut records) = self.open(&piece)? else { return Ok(Fields::empty()) };
        let each = |records: &mut Records, look: &mut dyn FnMut(Cow<str>) -> Result<()>| {
            let end = records.mark().position.saturating_add(sample);
            while records.mark().position < end
                && let Some(raw) = records.take()?
            {
                look(
                    simdutf8::basic::from_utf8(raw).map_or_else(|_| String::from_utf8_lossy(raw), Cow::from),
                )
                .map_err(|error| error.context(file))?;
            }
            Result::<()>::Ok(())
        };
        match &self.syntax {
            Syntax::Text => Ok([types::field("value", DataType::Utf8)].into()),
            Syntax::Json(options) => {
                let mut inference = json::Inference::new(options);
                each(&mut records, &mut |text| inference.push(&text))?;
                Ok(inference.fields())
            }
            Syntax::Csv(options) => {
                let layout =
                    take_preamble(&mut records, options, |first| Ok(csv::Preamble::guess(first, options)))?
                        .layout;
                let mut inference = csv::Inference::new(&layout, options);
                if options.infer_types {
                    each(&mut records, &mut |text| {
                        inference.push(&text);
                        Ok(())
                    })?;
                }
                Ok(inference.fields())
            }
        }
    }
}

pub(super) fn line_separator(options: &Options) -> Result<Option<&str>> {
    match options.get("lineSep") {
        Some("") => refuse!("option `lineSep` is empty; give the characters that end a record, or remove it"),
        given => Ok(given),
    }
}

/// Shows a CSV file's first records to `judge`, and moves past those that are no data.
fn take_preamble(
    records: &mut Records,
    options: &csv::ReadOptions,
    judge: impl FnOnce(&[&str]) -> Result<csv::Preamble>,
) -> Result<csv::Preamble> {
    let (mut marks, mut first) = (vec![records.mark()], Vec::new());
    records.hold();
    while first.len() < csv::Preamble::RECORDS
        && (first.is_empty() || records.mark().position - marks[0].position < PREAMBLE_BYTES)
        && let Some(raw) = records.take()?
    {
        let text = String::from_utf8_lossy(raw).into_owned();
        if !options.dialect.ignores(&text) {
            first.push(text);
            marks.push(records.mark());
        }
    }
    let preamble = judge(&first.iter().map(String::as_str).collect::<Vec<_>>())?;
    records.rewind(marks[preamble.length]);
    if let Framing::Csv(dialect) = &mut records.framing {
        dialect.clone_from(preamble.layout.dialect());
    }
    Ok(preamble)
}

#[cold]
fn not_utf8(text: &str) -> Fault {
    let error = format!(
        "`{}` is not UTF-8, and has \u{fffd} in place of some bytes; set `encoding` to the file's, such as windows-1252",
        excerpt(text)
    );
    Fault::new("a record is not UTF-8", error)
}

impl Decoder {
    #[inline]
    fn push(&mut self, text: &str) -> Result<Option<Fault>> {
        match self {
            Self::Json(decoder) => decoder.push(text),
            Self::Csv(decoder) if decoder.ignores(text) => Ok(None),
            Self::Csv(decoder) => decoder.push(text),
            Self::Text { lines, count, .. } => {
                lines.append_value(text);
                *count += 1;
                Ok(None)
            }
        }
    }

    #[inline]
    fn rows_held(&self) -> usize {
        match self {
            Self::Json(decoder) => decoder.rows_held(),
            Self::Csv(decoder) => decoder.rows_held(),
            Self::Text { count, .. } => *count,
        }
    }

    fn finish(&mut self) -> Result<RecordBatch> {
        match self {
            Self::Json(decoder) => decoder.finish(),
            Self::Csv(decoder) => decoder.finish(),
            Self::Text { fields, lines, count } => {
                let mut columns: Vec<ArrayRef> = vec![Arc::new(lines.finish())];
                columns.truncate(fields.len());
                Ok(StructArray::try_new_with_length(fields.clone(), columns, None, std::mem::take(count))?
                    .into())
            }
        }
    }
}
