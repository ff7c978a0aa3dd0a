//! Writing batches to one file.

use std::{io::Write, sync::Arc};

use arrow::{
    array::{AsArray, RecordBatch},
    datatypes::{DataType, Fields, SchemaRef},
};
use encoding_rs::{Encoding, UTF_8};
use orc_rust::compression::CompressionType;
use parquet::{basic::Compression, file::properties::WriterProperties};
use wasmill_model::{Error, Options, Result, Zone, refuse, types};
use wasmill_text::{csv, json};

use super::{
    Kind, OutputFile,
    codec::{self, Codec, Compressor},
    conform::map_leaves,
    orc,
    textual::line_separator,
};

/// A row group or a stripe is held in memory until it is this large.
pub const GROUP_BYTES: usize = 32 << 20;

pub(crate) struct WriteFormat {
    kind: Kind,
    style: Style,
    /// The end of a file's name, such as `.snappy.parquet`.
    pub extension: String,
}

enum Style {
    Lines(Arc<LineStyle>),
    Parquet(Compression),
    Orc(Option<CompressionType>),
}

struct LineStyle {
    syntax: Syntax,
    codec: Codec,
    line_end: String,
    encoding: &'static Encoding,
    byte_order_mark: bool,
}

enum Syntax {
    Text,
    Csv(csv::WriteOptions),
    Json(json::WriteOptions),
}

impl WriteFormat {
    pub fn option_names(kind: Kind) -> Vec<&'static [&'static str]> {
        const LINES: &[&str] = &["compression", "lineSep", "encoding", "charset"];
        match kind {
            Kind::Text => vec![LINES],
            Kind::Csv => [csv::WriteOptions::NAMES, &[LINES]].concat(),
            Kind::Json => [json::WriteOptions::NAMES, &[LINES]].concat(),
            Kind::Parquet | Kind::Orc => vec![&["compression"]],
        }
    }

    pub fn parse(kind: Kind, options: &Options, zone: Zone) -> Result<Self> {
        let (syntax, extension) = match kind {
            Kind::Text => (Syntax::Text, "txt"),
            Kind::Csv => (Syntax::Csv(csv::WriteOptions::parse(options, zone)?), "csv"),
            Kind::Json => (Syntax::Json(json::WriteOptions::parse(options, zone)?), "json"),
            Kind::Parquet => {
                let (codec, mark) = parquet_codec(options)?;
                return Ok(Self { kind, style: Style::Parquet(codec), extension: format!("{mark}.parquet") });
            }
            Kind::Orc => {
                let codecs = [
                    ("zstd", (Some(CompressionType::Zstd), ".zstd")),
                    ("none", (None, "")),
                    ("uncompressed", (None, "")),
                    ("snappy", (Some(CompressionType::Snappy), ".snappy")),
                    ("zlib", (Some(CompressionType::Zlib), ".zlib")),
                    ("lz4", (Some(CompressionType::Lz4), ".lz4")),
                ];
                let (codec, mark) = options.choice("compression", &codecs)?.unwrap_or(codecs[0].1);
                return Ok(Self { kind, style: Style::Orc(codec), extension: format!("{mark}.orc") });
            }
        };
        let codec = options.choice("compression", Codec::NAMES)?.unwrap_or(Codec::None);
        let label = options.get("encoding").or(options.get("charset")).unwrap_or_default();
        let style = LineStyle {
            syntax,
            codec,
            line_end: line_separator(options)?.unwrap_or("\n").into(),
            encoding: codec::encoding_option(options)?,
            // Unless its name gives the byte order, UTF-16 must start by showing it.
            byte_order_mark: label.ends_with("16"),
        };
        Ok(Self {
            kind,
            style: Style::Lines(style.into()),
            extension: format!(".{extension}{}", codec.extension()),
        })
    }

    /// Refuses columns that this format cannot hold.
    pub fn check(&self, fields: &Fields) -> Result<()> {
        if self.kind == Kind::Text && (fields.len() != 1 || fields[0].data_type() != &DataType::Utf8) {
            refuse!(
                "a text file holds one STRING column, not `{}`; select one, or use csv or json",
                types::ddl(fields)
            );
        }
        for field in fields {
            let (mut leaves, mut unstorable) = (0, false);
            map_leaves(field, &mut |leaf| {
                leaves += 1;
                unstorable |= matches!(leaf, DataType::Null | DataType::Duration(_) | DataType::Interval(_));
                leaf.clone()
            });
            let advice = match (self.kind, field.data_type()) {
                (Kind::Csv, nested) if nested.is_nested() => "turn it into text with to_json",
                (Kind::Orc, nested) if nested.is_nested() => "use parquet, or turn it into text with to_json",
                (Kind::Orc, DataType::Decimal128(..)) => "use parquet, or cast it to STRING or DOUBLE",
                _ if self.kind.is_columnar() && (unstorable || leaves == 0) => {
                    "cast it to another type, such as STRING"
                }
                _ => continue,
            };
            let (name, type_name) = (field.name(), types::type_name(field.data_type()));
            refuse!(
                "the {} sink cannot write column `{name}` of type {type_name}; {advice}",
                self.kind.name()
            );
        }
        Ok(())
    }

    pub fn encoder(&self, schema: &SchemaRef, file: OutputFile) -> Result<Encoder> {
        let writer = match &self.style {
            Style::Parquet(codec) => {
                let properties = WriterProperties::builder()
                    .set_compression(*codec)
                    .set_max_row_group_bytes(Some(GROUP_BYTES))
                    .set_coerce_types(true);
                let writer = parquet::arrow::ArrowWriter::try_new(
                    file.clone(),
                    schema.clone(),
                    Some(properties.build()),
                );
                Writer::Parquet(writer.map_err(|error| file.explain(error))?.into())
            }
            Style::Orc(codec) => Writer::Orc(orc::Writer::new(schema, *codec, GROUP_BYTES, file.clone())?),
            Style::Lines(style) => {
                let mut text = String::from(if style.byte_order_mark { "\u{feff}" } else { "" });
                if let Syntax::Csv(options @ csv::WriteOptions { header: true, .. }) = &style.syntax {
                    options.write_header(schema.fields(), &mut text);
                    text += &style.line_end;
                }
                let out = style.codec.writer(file.clone()).map_err(|error| file.explain(error))?;
                Writer::Lines { style: style.clone(), out, text }
            }
        };
        Ok(Encoder { writer, file })
    }
}

/// The option `compression`, and its mark in a file's name.
pub fn parquet_codec(options: &Options) -> Result<(Compression, &'static str)> {
    let codecs = [
        ("snappy", (Compression::SNAPPY, ".snappy")),
        ("none", (Compression::UNCOMPRESSED, "")),
        ("uncompressed", (Compression::UNCOMPRESSED, "")),
        ("gzip", (Compression::GZIP(Default::default()), ".gz")),
        ("zstd", (Compression::ZSTD(Default::default()), ".zstd")),
        // Readers disagree about the framing of Parquet's older LZ4.
        ("lz4", (Compression::LZ4_RAW, ".lz4raw")),
        ("lz4_raw", (Compression::LZ4_RAW, ".lz4raw")),
    ];
    Ok(options.choice("compression", &codecs)?.unwrap_or(codecs[0].1))
}

pub(crate) struct Encoder {
    writer: Writer,
    file: OutputFile,
}

enum Writer {
    Lines { style: Arc<LineStyle>, out: Box<dyn Compressor>, text: String },
    Parquet(Box<parquet::arrow::ArrowWriter<OutputFile>>),
    Orc(orc::Writer),
}

impl Encoder {
    pub fn write(&mut self, rows: &RecordBatch) -> Result<()> {
        let file = &self.file;
        match &mut self.writer {
            Writer::Parquet(writer) => writer.write(rows).map_err(|error| file.explain(error)),
            Writer::Orc(writer) => writer.write(rows),
            Writer::Lines { style, out, text } => {
                style.append(rows, text);
                let bytes = if style.encoding == UTF_8 {
                    text.as_bytes().into()
                } else {
                    codec::from_utf8(text, style.encoding)?
                };
                out.write_all(&bytes).map_err(|error| file.explain(error))?;
                text.clear();
                Ok(())
            }
        }
    }

    /// About how large the file would be if it ended here.
    pub fn size(&self) -> u64 {
        let held = if let Writer::Parquet(writer) = &self.writer { writer.in_progress_size() } else { 0 };
        self.file.written() + held as u64
    }

    /// Makes the file durable, and returns its size.
    pub fn finish(self) -> Result<u64> {
        let ended: Result<(), Error> = match self.writer {
            Writer::Parquet(writer) => writer.close().map(drop).map_err(Error::data),
            Writer::Orc(mut writer) => Ok(writer.close()?),
            Writer::Lines { mut out, .. } => out.end().map_err(Error::data),
        };
        ended.map_err(|error| self.file.explain(error))?;
        self.file.finish().map(|()| self.file.written())
    }
}

impl LineStyle {
    fn append(&self, rows: &RecordBatch, text: &mut String) {
        let mut each = |write: &mut dyn FnMut(usize, &mut String)| {
            for row in 0..rows.num_rows() {
                write(row, text);
                text.push_str(&self.line_end);
            }
        };
        match &self.syntax {
            Syntax::Text => {
                let mut lines = rows.column(0).as_string::<i32>().iter();
                each(&mut |_, text| text.extend(lines.next().flatten()));
            }
            Syntax::Json(options) => {
                let writer = json::Writer::new(rows, options);
                each(&mut |row, text| writer.write_row(row, text));
            }
            Syntax::Csv(options) => {
                let mut writer = csv::Writer::new(rows, options);
                each(&mut |row, text| {
                    let before = text.len();
                    writer.write_row(row, text);
                    if text.len() == before {
                        text.push_str(options.empty_record());
                    }
                });
            }
        }
    }
}
