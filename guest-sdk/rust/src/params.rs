//! A function's `params` from the query file.

use std::{collections::BTreeMap, time::Duration};

use crate::{Error, Result, abi, json};

/// Implemented by `#[derive(Params)]`.
#[diagnostic::on_unimplemented(note = "put `#[derive(wasmill::Params)]` on the struct")]
pub trait Params: Sized {
    #[doc(hidden)]
    fn declare() -> Vec<abi::Param>;

    #[doc(hidden)]
    fn parse(given: &json::Value) -> Result<Self>;
}

impl Params for () {
    fn declare() -> Vec<abi::Param> {
        Vec::new()
    }

    fn parse(_: &json::Value) -> Result<Self> {
        Ok(())
    }
}

/// The type of one param. Implement it to check or prepare a value once, such as a pattern.
pub trait Param: Sized {
    /// `string`, `integer`, `number`, `boolean` or `json`.
    const TYPE: &str = "json";

    /// An error refuses the query.
    fn parse(value: &json::Value) -> Result<Self>;

    /// The value when the query gives none. `None` makes the param required.
    fn absent() -> Option<Self> {
        None
    }
}

pub fn declare_param<T: Param>(name: &str, has_default: bool) -> abi::Param {
    abi::Param {
        name: name.into(),
        type_name: T::TYPE.into(),
        required: !has_default && T::absent().is_none(),
    }
}

pub fn parse_param<T: Param>(given: &json::Value, name: &str, default: Option<json::Value>) -> Result<T> {
    match given.get(name).or(default.as_ref()) {
        Some(value) => T::parse(value).map_err(|error| Error::new(format!("param `{name}`: {error}"))),
        None => T::absent().ok_or_else(|| Error::new(format!("param `{name}` is missing"))),
    }
}

macro_rules! plain {
    ($($name:literal: $($type:ty),*;)*) => {$($(
        impl Param for $type {
            const TYPE: &str = $name;

            fn parse(value: &json::Value) -> Result<Self> {
                Ok(json::from_value(value.clone())?)
            }
        }
    )*)*};
}

plain! {
    "string": String;
    "integer": i32, i64, u32, u64, usize;
    "number": f32, f64;
    "boolean": bool;
    "json": json::Value;
}

impl<T: Param> Param for Option<T> {
    const TYPE: &str = T::TYPE;

    fn parse(value: &json::Value) -> Result<Self> {
        T::parse(value).map(Some)
    }

    fn absent() -> Option<Self> {
        Some(None)
    }
}

impl<T: Param> Param for Vec<T> {
    fn parse(value: &json::Value) -> Result<Self> {
        value.as_array().ok_or("expected a list")?.iter().map(T::parse).collect()
    }
}

impl<T: Param> Param for BTreeMap<String, T> {
    fn parse(value: &json::Value) -> Result<Self> {
        let entries = value.as_object().ok_or("expected a mapping")?;
        entries.iter().map(|(key, value)| Ok((key.clone(), T::parse(value)?))).collect()
    }
}

/// Whole numbers with units: `10 minutes`, `1 hour 30 minutes`.
impl Param for Duration {
    const TYPE: &str = "string";

    fn parse(value: &json::Value) -> Result<Self> {
        let words: Vec<&str> = value.as_str().unwrap_or_default().split_whitespace().collect();
        let millis = words.chunks(2).try_fold(0_u64, |total, part| {
            let unit = match part.get(1)?.to_lowercase().trim_end_matches('s') {
                "millisecond" => 1,
                "second" => 1000,
                "minute" => 60_000,
                "hour" => 3_600_000,
                "day" => 86_400_000,
                "week" => 604_800_000,
                _ => return None,
            };
            total.checked_add(part[0].parse::<u64>().ok()?.checked_mul(unit)?)
        });
        match millis {
            Some(millis) if !words.is_empty() => Ok(Self::from_millis(millis)),
            _ => Err(Error::new(format!("{value} is not a length of time such as `10 minutes`"))),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn durations_need_units() {
        let parse = |text: &str| <Duration as Param>::parse(&text.into()).ok();
        assert_eq!(parse("1 hour 30 Seconds"), Some(Duration::from_secs(3630)));
        assert_eq!([parse(""), parse("5"), parse("-1 day"), parse("2 months")], [None; 4]);
    }
}
