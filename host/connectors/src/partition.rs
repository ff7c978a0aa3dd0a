//! The names of partition folders, `key=value`, spelt as Hive and Spark spell them.

use std::fmt::Write;

use percent_encoding::percent_decode_str;

/// Stands for NULL, and for the empty string.
pub const DEFAULT: &str = "__HIVE_DEFAULT_PARTITION__";

pub fn escape(text: &str, out: &mut String) {
    for c in text.chars() {
        if c.is_ascii_control() || "\"#%'*/:=?\\{[]^".contains(c) {
            // Writing to memory cannot fail.
            let _ = write!(out, "%{:02X}", u32::from(c));
        } else {
            out.push(c);
        }
    }
}

/// The key and the value in a folder's name.
pub(crate) fn parse(folder: &str) -> Option<(String, Option<String>)> {
    let unescape =
        |text: &str| percent_decode_str(text).decode_utf8().map_or_else(|_| text.into(), String::from);
    let (key, value) = folder.split_once('=').filter(|(key, _)| !key.is_empty())?;
    Some((unescape(key), (!value.is_empty() && value != DEFAULT).then(|| unescape(value))))
}
