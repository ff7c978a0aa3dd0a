//! Compression and character encodings of the text formats.

use std::{
    borrow::Cow,
    cell::Cell,
    io::{self, Read, Write},
    rc::Rc,
};

use encoding_rs::{Encoding, UTF_8, UTF_16BE, UTF_16LE};
use encoding_rs_io::DecodeReaderBytesBuilder;
use wasmill_model::{Error, Options, Result};

use super::{InputFile, OutputFile};

/// Up to this size, a file may expand by any ratio.
const FREE_EXPANSION: u64 = 64 << 20;
pub(super) const DEFAULT_MAX_RATIO: u64 = 250;
/// Enough of a file's start to tell its compression and its encoding.
pub(super) const HEAD: u64 = 10;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Codec {
    None,
    Gzip,
    Bzip2,
    Zstd,
    Deflate,
}

impl Codec {
    pub const NAMES: &[(&str, Self)] = &[
        ("none", Self::None),
        ("uncompressed", Self::None),
        ("gzip", Self::Gzip),
        ("bzip2", Self::Bzip2),
        ("zstd", Self::Zstd),
        ("deflate", Self::Deflate),
    ];

    pub fn extension(self) -> &'static str {
        match self {
            Self::None => "",
            Self::Gzip => ".gz",
            Self::Bzip2 => ".bz2",
            Self::Zstd => ".zst",
            Self::Deflate => ".deflate",
        }
    }

    /// Goes by a file's first bytes where the codec has a signature. The error says what the file is instead.
    pub fn detect(file: &InputFile, head: &[u8]) -> Result<Self, &'static str> {
        match (head, file.path().extension().and_then(|extension| extension.to_str())) {
            ([], _) => Ok(Self::None),
            ([0x1f, 0x8b, ..], _) => Ok(Self::Gzip),
            ([0x28, 0xb5, 0x2f, 0xfd, ..], _) | ([0x50..=0x5f, 0x2a, 0x4d, 0x18, ..], _) => Ok(Self::Zstd),
            (
                [b'B', b'Z', b'h', _, b'1', b'A', b'Y', ..] | [b'B', b'Z', b'h', _, 0x17, b'r', b'E', ..],
                _,
            ) => Ok(Self::Bzip2),
            (_, Some("deflate")) => Ok(Self::Deflate),
            (_, Some("snappy" | "lz4" | "xz" | "lzo" | "br")) => {
                Err("its compression is not gzip, bzip2, zstd or deflate")
            }
            ([b'P', b'K', 3, 4, ..] | [0xd0, 0xcf, 0x11, 0xe0, ..], _) => {
                Err("it is a zip archive or a spreadsheet")
            }
            ([b'P', b'A', b'R', b'1', 0x15, ..], _) => Err("it is Parquet"),
            ([0xff, 0xfe, 0, 0, ..] | [0, 0, 0xfe, 0xff, ..], _) => {
                Err("it is in UTF-32, not UTF-8 or UTF-16")
            }
            _ => Ok(Self::None),
        }
    }

    pub fn reader(self, file: &InputFile, max_ratio: u64) -> io::Result<Box<dyn Read>> {
        let taken = Rc::new(Cell::new(0));
        let packed = Counted { inner: file.stream(0), count: taken.clone() };
        let inner: Box<dyn Read> = match self {
            Self::None => return Ok(Box::new(file.stream(0))),
            Self::Gzip => Box::new(flate2::read::MultiGzDecoder::new(packed)),
            Self::Bzip2 => Box::new(bzip2::read::MultiBzDecoder::new(packed)),
            Self::Zstd => Box::new(zstd::Decoder::new(packed)?),
            Self::Deflate => Box::new(flate2::read::ZlibDecoder::new(packed)),
        };
        Ok(Box::new(Expansion { inner, taken, given: 0, max_ratio }))
    }

    pub fn writer(self, file: OutputFile) -> io::Result<Box<dyn Compressor>> {
        Ok(match self {
            Self::None => Box::new(file),
            Self::Gzip => Box::new(flate2::write::GzEncoder::new(file, Default::default())),
            Self::Bzip2 => Box::new(bzip2::write::BzEncoder::new(file, Default::default())),
            Self::Zstd => Box::new(zstd::Encoder::new(file, 0)?),
            Self::Deflate => Box::new(flate2::write::ZlibEncoder::new(file, Default::default())),
        })
    }
}

pub(crate) trait Compressor: Write + Send {
    fn end(&mut self) -> io::Result<()>;
}

macro_rules! compressors {
    ($($encoder:ty => $end:ident),*) => {$(
        impl Compressor for $encoder {
            fn end(&mut self) -> io::Result<()> {
                self.$end()
            }
        }
    )*};
}

compressors!(
    OutputFile => flush,
    flate2::write::GzEncoder<OutputFile> => try_finish,
    flate2::write::ZlibEncoder<OutputFile> => try_finish,
    bzip2::write::BzEncoder<OutputFile> => try_finish,
    zstd::Encoder<'static, OutputFile> => do_finish
);

struct Counted<R> {
    inner: R,
    count: Rc<Cell<u64>>,
}

impl<R: Read> Read for Counted<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.inner.read(buffer).inspect(|length| self.count.set(self.count.get() + *length as u64))
    }
}

/// Stops a decompression bomb.
struct Expansion {
    inner: Box<dyn Read>,
    taken: Rc<Cell<u64>>,
    given: u64,
    max_ratio: u64,
}

impl Read for Expansion {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.given > FREE_EXPANSION.max(self.taken.get().saturating_mul(self.max_ratio)) {
            return Err(io::Error::other(format!(
                "it expands more than {} times, like a decompression bomb (the limit is `maxCompressionRatio`)",
                self.max_ratio
            )));
        }
        self.inner.read(buffer).inspect(|length| self.given += *length as u64)
    }
}

pub(super) fn encoding_option(options: &Options) -> Result<&'static Encoding> {
    let name = if options.get("encoding").is_some() { "encoding" } else { "charset" };
    let find = |label: &str| {
        let spellings = [label.to_owned(), label.replace('_', "-"), label.replace('-', "")];
        spellings.iter().find_map(|label| Encoding::for_label_no_replacement(label.as_bytes()))
    };
    Ok(options
        .parsed(name, "a name such as UTF-8, UTF-16LE, ISO-8859-1 or windows-1252", find)?
        .unwrap_or(UTF_8))
}

/// The encoding of text that starts with `head`. A byte order mark overrules the option.
pub(super) fn detect_encoding(head: &[u8], given: &'static Encoding) -> &'static Encoding {
    match (Encoding::for_bom(head), head) {
        (Some((marked, _)), _) => marked,
        (_, [1..=127, 0, 1..=127, 0, ..]) => UTF_16LE,
        (_, [0, 1..=127, 0, 1..=127, ..]) => UTF_16BE,
        _ => given,
    }
}

/// UTF-8 is passed on unchecked, so that a bad byte can be reported with its line.
pub(super) fn to_utf8(mut bytes: Box<dyn Read>, given: &'static Encoding) -> io::Result<Box<dyn Read>> {
    let mut head = Vec::new();
    bytes.by_ref().take(HEAD).read_to_end(&mut head)?;
    let encoding = detect_encoding(&head, given);
    let whole = io::Cursor::new(head).chain(bytes);
    Ok(match encoding == UTF_8 {
        true => Box::new(whole),
        false => Box::new(DecodeReaderBytesBuilder::new().encoding(Some(encoding)).build(whole)),
    })
}

pub(super) fn from_utf8<'a>(text: &'a str, encoding: &'static Encoding) -> Result<Cow<'a, [u8]>> {
    if encoding == UTF_16LE || encoding == UTF_16BE {
        let bytes = if encoding == UTF_16LE { u16::to_le_bytes } else { u16::to_be_bytes };
        return Ok(text.encode_utf16().flat_map(bytes).collect());
    }
    let (bytes, _, lossy) = encoding.encode(text);
    match lossy.then(|| text.chars().find(|c| encoding.encode(&c.to_string()).2)).flatten() {
        Some(c) => Err(Error::data(format!(
            "`{c}` cannot be written in {}; set `encoding` to UTF-8",
            encoding.name()
        ))),
        None => Ok(bytes),
    }
}
