//! Names on their way into SQL. Every one is quoted, and values travel as parameters or in COPY.

use std::fmt;

use serde::{Deserialize, Serialize};
use twox_hash::XxHash3_64;
use wasmill_model::{Error, Result, refuse, suggest, types::same_name};

/// PostgreSQL cuts a longer name without a word.
const MOST_BYTES: usize = 63;

pub(crate) fn quote(name: &str) -> String {
    format!("\"{}\"", name.replace('"', "\"\""))
}

pub(crate) fn check(name: &str) -> Result<()> {
    if name.is_empty() || name.len() > MOST_BYTES || name.contains('\0') {
        refuse!("{name:?} cannot be a name in PostgreSQL; give it 1 to {MOST_BYTES} bytes, none of them NUL");
    }
    Ok(())
}

/// The position of a column: by its exact name, or else ignoring case, as Spark does.
pub(crate) fn find_column(known: &[&str], name: &str) -> Result<usize> {
    let alike: Vec<usize> = (0..known.len()).filter(|at| same_name(known[*at], name)).collect();
    match (alike.iter().find(|at| known[**at] == name), &alike[..]) {
        (Some(at), _) | (None, [at]) => Ok(*at),
        (None, []) => refuse!("there is no column `{name}`; {}", suggest::hint(name, known.iter().copied())),
        (None, _) => refuse!("more than one column is named like `{name}`; spell it in its exact case"),
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct TableName {
    pub schema: Option<String>,
    pub name: String,
}

impl TableName {
    /// Reads `orders` or `sales."Order Lines"` as SQL does: what is not quoted is made lower case.
    pub fn parse(option: &str, text: &str) -> Result<Self> {
        let read = || {
            let (first, rest) = identifier(text.trim())?;
            let Some(rest) = rest.strip_prefix('.') else {
                return rest.is_empty().then_some(Self { schema: None, name: first });
            };
            let (name, rest) = identifier(rest)?;
            rest.is_empty().then_some(Self { schema: Some(first), name })
        };
        let table = read().ok_or_else(|| {
            Error::invalid(format!(
                "option `{option}` is `{text}`, which is not a table's name; write `table` or `schema.table`, \
                 with double quotes around a part that is not a plain word"
            ))
        })?;
        table.schema.iter().chain([&table.name]).try_for_each(|part| check(part))?;
        Ok(table)
    }

    pub fn beside(&self, name: String) -> Self {
        Self { schema: self.schema.clone(), name }
    }

    /// The table beside this one whose name has a suffix. A hash tells apart the names that must be cut.
    pub fn with_suffix(&self, suffix: &str) -> Self {
        if self.name.len() + suffix.len() <= MOST_BYTES {
            return self.beside(format!("{}{suffix}", self.name));
        }
        let tail = format!("_{:08x}{suffix}", XxHash3_64::oneshot(self.name.as_bytes()) as u32);
        self.beside(format!("{}{tail}", &self.name[..self.name.floor_char_boundary(MOST_BYTES - tail.len())]))
    }
}

/// As SQL, quoted.
impl fmt::Display for TableName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(schema) = &self.schema {
            write!(f, "{}.", quote(schema))?;
        }
        f.write_str(&quote(&self.name))
    }
}

/// The identifier that the text starts with, and the rest.
fn identifier(text: &str) -> Option<(String, &str)> {
    let Some(mut rest) = text.strip_prefix('"') else {
        let end = text.find(|c: char| !c.is_alphanumeric() && c != '_' && c != '$').unwrap_or(text.len());
        return (end > 0).then(|| (text[..end].to_ascii_lowercase(), &text[end..]));
    };
    let mut name = String::new();
    loop {
        let (part, after) = rest.split_once('"')?;
        name += part;
        let Some(after) = after.strip_prefix('"') else { return Some((name, after)) };
        name.push('"');
        rest = after;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_is_read_as_sql_reads_it_and_nothing_else_gets_through() {
        let sql = |text| TableName::parse("dbtable", text).map(|table| table.to_string());
        assert_eq!(sql(" Sales.\"A \"\"b\"\".c\" ").unwrap(), "\"sales\".\"A \"\"b\"\".c\"");
        for text in ["", "a.b.c", "a; DROP TABLE b", "a--", "\"a", "\"\"", "a.", "\"a\"b", &"x".repeat(64)] {
            assert!(sql(text).is_err(), "{text}");
        }
    }

    #[test]
    fn long_names_stay_distinct_with_a_suffix() {
        let [a, b] = ["a", "b"]
            .map(|last| TableName { schema: None, name: "é".repeat(31) + last }.with_suffix("_side").name);
        assert!(a != b && check(&a).is_ok() && a.ends_with("_side"), "{a} {b}");
    }
}
