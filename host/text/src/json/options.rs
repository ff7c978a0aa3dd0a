//! Spark's JSON options, apart from those about files and lines.

use wasmill_model::{Options, Result, Zone};

use crate::{Recovery, Spelling};

/// What is accepted beyond the standard.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Syntax {
    pub comments: bool,
    pub bare_keys: bool,
    pub single_quotes: bool,
    pub leading_zeros: bool,
    pub non_numbers: bool,
    pub any_escape: bool,
    pub control_characters: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub struct ReadOptions {
    pub spelling: Spelling,
    pub recovery: Recovery,
    /// For inference: numbers and booleans are STRING.
    pub primitives_as_string: bool,
    pub(super) prefers_decimal: bool,
    pub(super) infer_timestamp: bool,
    pub(super) drop_null_fields: bool,
    pub(super) syntax: Syntax,
}

impl ReadOptions {
    /// For [`Options::allow_only`].
    pub const NAMES: &[&[&str]] = &[
        Spelling::WRITE_OPTIONS,
        Spelling::READ_OPTIONS,
        Recovery::OPTIONS,
        &[
            "allowComments",
            "allowUnquotedFieldNames",
            "allowSingleQuotes",
            "allowNumericLeadingZeros",
            "allowNonNumericNumbers",
            "allowBackslashEscapingAnyCharacter",
            "allowUnquotedControlChars",
            "primitivesAsString",
            "prefersDecimal",
            "inferTimestamp",
            "dropFieldIfAllNull",
        ],
    ];

    /// Options with other names are the caller's to read or refuse.
    pub fn parse(options: &Options, zone: Zone) -> Result<Self> {
        Ok(Self {
            spelling: Spelling::parse(options, zone)?,
            recovery: Recovery::parse(options)?,
            primitives_as_string: options.flag("primitivesAsString", false)?,
            prefers_decimal: options.flag("prefersDecimal", false)?,
            infer_timestamp: options.flag("inferTimestamp", false)?,
            drop_null_fields: options.flag("dropFieldIfAllNull", false)?,
            syntax: Syntax {
                comments: options.flag("allowComments", false)?,
                bare_keys: options.flag("allowUnquotedFieldNames", false)?,
                single_quotes: options.flag("allowSingleQuotes", true)?,
                leading_zeros: options.flag("allowNumericLeadingZeros", false)?,
                non_numbers: options.flag("allowNonNumericNumbers", true)?,
                any_escape: options.flag("allowBackslashEscapingAnyCharacter", false)?,
                control_characters: options.flag("allowUnquotedControlChars", false)?,
            },
        })
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct WriteOptions {
    pub spelling: Spelling,
    /// Leaves NULL fields out of objects. NULLs in arrays and maps always stay.
    pub ignore_null_fields: bool,
}

impl WriteOptions {
    pub const NAMES: &[&[&str]] = &[Spelling::WRITE_OPTIONS, &["ignoreNullFields"]];

    pub fn new(zone: Zone) -> Self {
        Self { spelling: Spelling::new(zone), ignore_null_fields: true }
    }

    pub fn parse(options: &Options, zone: Zone) -> Result<Self> {
        Ok(Self {
            spelling: Spelling::parse(options, zone)?,
            ignore_null_fields: options.flag("ignoreNullFields", true)?,
        })
    }
}
