//! Spark's CSV options, apart from those about files and lines.

use wasmill_model::{Options, Result, Zone, refuse};

use super::{Dialect, dialect::StrayQuote};
use crate::{Recovery, Spelling};

const SHARED: &[&str] = &[
    "sep",
    "delimiter",
    "quote",
    "escape",
    "charToEscapeQuoteEscaping",
    "comment",
    "header",
    "nullValue",
    "emptyValue",
    "ignoreLeadingWhiteSpace",
    "ignoreTrailingWhiteSpace",
];

#[derive(Clone, Debug, PartialEq)]
pub struct ReadOptions {
    pub dialect: Dialect,
    pub spelling: Spelling,
    pub recovery: Recovery,
    pub header: bool,
    /// For inference: otherwise every column is a STRING.
    pub infer_types: bool,
    /// The user named the separator, so the header is not asked.
    pub(super) separator_given: bool,
    pub(super) header_given: bool,
    pub(super) enforce_schema: Option<bool>,
    pub(super) skip_empty_rows: Option<bool>,
    pub(super) null: String,
    pub(super) empty: String,
    /// How NaN and the two infinities are spelt.
    pub(super) specials: [(String, f64); 3],
}

impl ReadOptions {
    /// For [`Options::allow_only`].
    pub const NAMES: &[&[&str]] = &[
        Spelling::WRITE_OPTIONS,
        Spelling::READ_OPTIONS,
        Recovery::OPTIONS,
        SHARED,
        &[
            "inferSchema",
            "enforceSchema",
            "skipEmptyRows",
            "unescapedQuoteHandling",
            "nanValue",
            "positiveInf",
            "negativeInf",
        ],
        // Spark's own limits, which are far below the limit on a record here, and so need no raising.
        &["maxColumns", "maxCharsPerColumn"],
    ];

    /// Options with other names are the caller's to read or refuse.
    pub fn parse(options: &Options, zone: Zone) -> Result<Self> {
        let text = |name, default: &str| options.get(name).unwrap_or(default).to_owned();
        let given = |name| options.get(name).map(|_| options.flag(name, false)).transpose();
        Ok(Self {
            dialect: dialect(options, false)?,
            spelling: Spelling::parse(options, zone)?,
            recovery: Recovery::parse(options)?,
            header: options.flag("header", false)?,
            infer_types: options.flag("inferSchema", false)?,
            separator_given: options.get("sep").or(options.get("delimiter")).is_some(),
            header_given: options.get("header").is_some(),
            enforce_schema: given("enforceSchema")?,
            skip_empty_rows: given("skipEmptyRows")?,
            null: text("nullValue", ""),
            empty: text("emptyValue", ""),
            specials: [
                (text("nanValue", "NaN"), f64::NAN),
                (text("positiveInf", "Inf"), f64::INFINITY),
                (text("negativeInf", "-Inf"), f64::NEG_INFINITY),
            ],
        })
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct WriteOptions {
    pub header: bool,
    pub(super) dialect: Dialect,
    pub(super) spelling: Spelling,
    pub(super) quote_all: bool,
    pub(super) escape_quotes: bool,
    pub(super) null: String,
    pub(super) empty: String,
}

impl WriteOptions {
    pub const NAMES: &[&[&str]] = &[Spelling::WRITE_OPTIONS, SHARED, &["quoteAll", "escapeQuotes"]];

    pub fn parse(options: &Options, zone: Zone) -> Result<Self> {
        let dialect = dialect(options, true)?;
        let quotes = dialect.quote.map_or(String::new(), |quote| char::from(quote).to_string().repeat(2));
        Ok(Self {
            header: options.flag("header", false)?,
            spelling: Spelling::parse(options, zone)?,
            quote_all: options.flag("quoteAll", false)?,
            escape_quotes: options.flag("escapeQuotes", true)?,
            null: options.get("nullValue").unwrap_or_default().into(),
            empty: options.get("emptyValue").map_or(quotes, Into::into),
            dialect,
        })
    }
}

fn dialect(options: &Options, trim: bool) -> Result<Dialect> {
    let character = |name: &str, default: Option<u8>| match options.get(name).map(str::as_bytes) {
        None => Ok(default),
        Some([] | [0]) => Ok(None),
        Some([byte]) => Ok(Some(*byte)),
        Some(_) => refuse!(
            "option `{name}` is `{}`; give one ASCII character, or nothing to turn it off",
            options.require(name)?
        ),
    };
    let separator = options.get("sep").or(options.get("delimiter")).unwrap_or(",");
    let separator = separator
        .replace("\\t", "\t")
        .replace("\\u0001", "\u{1}")
        .replace("\\u0000", "\0")
        .replace("\\\\", "\\");
    let (quote, escape) = (character("quote", Some(b'"'))?, character("escape", Some(b'\\'))?);
    if separator.is_empty()
        || separator.bytes().any(|byte| byte == b'\n' || byte == b'\r' || Some(byte) == quote)
    {
        refuse!(
            "option `sep` is {separator:?}; give characters other than line ends and the quote, such as `;` or `\\t`"
        );
    }
    let handlings = [
        ("STOP_AT_DELIMITER", StrayQuote::StopAtDelimiter),
        ("STOP_AT_CLOSING_QUOTE", StrayQuote::StopAtClosingQuote),
        ("BACK_TO_DELIMITER", StrayQuote::BackToDelimiter),
        ("SKIP_VALUE", StrayQuote::SkipValue),
        ("RAISE_ERROR", StrayQuote::RaiseError),
    ];
    Ok(Dialect {
        separator,
        quote,
        escape: escape.filter(|_| escape != quote),
        escape_given: options.get("escape").is_some(),
        escape_escape: character("charToEscapeQuoteEscaping", escape)?,
        comment: character("comment", None)?,
        trim_start: options.flag("ignoreLeadingWhiteSpace", trim)?,
        trim_end: options.flag("ignoreTrailingWhiteSpace", trim)?,
        stray_quote: options
            .choice("unescapedQuoteHandling", &handlings)?
            .unwrap_or(StrayQuote::StopAtDelimiter),
    })
}
