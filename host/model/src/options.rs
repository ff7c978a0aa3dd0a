//! A connector's options. Names ignore case, and values are text until someone asks for a type.

use std::{str::FromStr, time::Duration};

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{Error, Result, duration, refuse, suggest};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "IndexMap<String, Value>")]
pub struct Options(IndexMap<String, String>);

impl TryFrom<IndexMap<String, Value>> for Options {
    type Error = Error;

    fn try_from(given: IndexMap<String, Value>) -> Result<Self> {
        let mut options = Self::default();
        for (name, value) in given {
            if options.get(&name).is_some() {
                refuse!("option `{name}` is given twice (names ignore case); remove one");
            }
            match value {
                Value::String(text) => options.set(name, text),
                Value::Number(_) | Value::Bool(_) => options.set(name, value.to_string()),
                _ => refuse!("option `{name}` is {value}; give a string, a number or a boolean"),
            }
        }
        Ok(options)
    }
}

impl<K: Into<String>, V: Into<String>> FromIterator<(K, V)> for Options {
    fn from_iter<I: IntoIterator<Item = (K, V)>>(pairs: I) -> Self {
        let mut options = Self::default();
        pairs.into_iter().for_each(|(name, value)| options.set(name, value));
        options
    }
}

impl Options {
    pub fn set(&mut self, name: impl Into<String>, value: impl Into<String>) {
        let name = name.into();
        self.remove(&name);
        self.0.insert(name, value.into());
    }

    pub fn remove(&mut self, name: &str) {
        self.0.retain(|known, _| !known.eq_ignore_ascii_case(name));
    }

    pub fn iter(&self) -> impl Iterator<Item = (&str, &str)> {
        self.0.iter().map(|(name, value)| (name.as_str(), value.as_str()))
    }

    pub fn values_mut(&mut self) -> impl Iterator<Item = &mut String> {
        self.0.values_mut()
    }

    pub fn get(&self, name: &str) -> Option<&str> {
        self.iter().find(|(known, _)| known.eq_ignore_ascii_case(name)).map(|(_, value)| value)
    }

    pub fn require(&self, name: &str) -> Result<&str> {
        self.get(name)
            .ok_or_else(|| Error::invalid(format!("option `{name}` is missing; add it to `options`")))
    }

    /// Refuses any option that is in none of the lists. A name that ends in `.` allows a prefix.
    pub fn allow_only(&self, known: &[&[&str]]) -> Result<()> {
        let known = || known.iter().flat_map(|names| names.iter().copied());
        let matches = |name: &str, known: &str| match known.ends_with('.') {
            true => name.get(..known.len()).is_some_and(|head| head.eq_ignore_ascii_case(known)),
            false => name.eq_ignore_ascii_case(known),
        };
        match self.0.keys().find(|name| !known().any(|known| matches(name, known))) {
            Some(name) if name.eq_ignore_ascii_case("checkpointLocation") => {
                refuse!("`{name}` is not an option as in Spark; move it to the top level of the query file")
            }
            Some(name) => refuse!("unknown option `{name}`; {}", suggest::hint(name, known())),
            None => Ok(()),
        }
    }

    /// Reads an option with `parse`; `expected` completes "give …" when that fails.
    pub fn parsed<T>(
        &self,
        name: &str,
        expected: &str,
        parse: impl Fn(&str) -> Option<T>,
    ) -> Result<Option<T>> {
        let read = |value: &str| {
            parse(value.trim())
                .ok_or_else(|| Error::invalid(format!("option `{name}` is `{value}`; give {expected}")))
        };
        self.get(name).map(read).transpose()
    }

    pub fn flag(&self, name: &str, default: bool) -> Result<bool> {
        Ok(self.parsed(name, "true or false", |value| value.to_lowercase().parse().ok())?.unwrap_or(default))
    }

    pub fn number<T: FromStr>(&self, name: &str) -> Result<Option<T>> {
        self.parsed(name, "a number in range", |value| value.parse().ok())
    }

    pub fn positive(&self, name: &str) -> Result<Option<u64>> {
        self.parsed(name, "a whole number above 0", |value| value.parse().ok().filter(|n| *n > 0))
    }

    pub fn duration(&self, name: &str) -> Result<Option<Duration>> {
        self.parsed(name, "a length of time such as `10 seconds`", |value| duration::parse(value).ok())
    }

    pub fn bytes(&self, name: &str) -> Result<Option<u64>> {
        self.parsed(name, "a size above 0 such as `64m` or `1g`", parse_bytes)
    }

    pub fn choice<T: Copy>(&self, name: &str, choices: &[(&str, T)]) -> Result<Option<T>> {
        let names: Vec<&str> = choices.iter().map(|(name, _)| *name).collect();
        self.parsed(name, &format!("one of {}", names.join(", ")), |value| {
            choices.iter().find(|(name, _)| name.eq_ignore_ascii_case(value)).map(|(_, choice)| *choice)
        })
    }
}

/// A size above zero with an optional binary unit: `512`, `64k`, `10mb`, `1GiB`.
pub fn parse_bytes(text: &str) -> Option<u64> {
    let lower = text.to_lowercase();
    let (number, unit) = lower.split_at(lower.find(|c: char| !c.is_ascii_digit()).unwrap_or(lower.len()));
    let power = ["", "k", "m", "g", "t"]
        .iter()
        .position(|prefix| matches!(unit.trim().strip_prefix(prefix), Some("" | "b" | "ib")))?;
    number.parse::<u64>().ok()?.checked_mul(1 << (10 * power)).filter(|size| *size > 0)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_ignore_case_and_a_misspelt_one_gets_a_hint() {
        let options = Options::from_iter([("HEADER", "True"), ("maxBytes", "2 MiB"), ("pth", "x")]);
        assert!(options.flag("header", false).unwrap());
        assert_eq!(options.bytes("maxbytes").unwrap(), Some(2 << 20));
        let error = options.allow_only(&[&["header", "maxBytes"], &["path"]]).unwrap_err();
        assert_eq!(error.message, "unknown option `pth`; did you mean `path`?");
        let error = Options::from_iter([("checkpointLocation", "x")]).allow_only(&[&["path"]]).unwrap_err();
        assert!(error.message.contains("top level"), "{error}");
    }
}
