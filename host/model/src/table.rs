//! Named tables in the query file: `table: NAME` in place of a format and a path.

use crate::{Error, Options, QuerySpec, Result, refuse};

/// The format of every named table.
pub const FORMAT: &str = "delta";
const MAX_LENGTH: usize = 128;

/// The name in lower case, which is its folder's too. As in Spark, names ignore case.
pub fn canonical_name(name: &str) -> Result<String> {
    let is_plain = name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_-".contains(&byte));
    if !is_plain || !(1..=MAX_LENGTH).contains(&name.len()) || name.starts_with(['_', '-']) {
        let shown: String = name.chars().take(MAX_LENGTH + 1).collect();
        let hint = if name.contains('.') { " (the warehouse has no databases)" } else { "" };
        refuse!(
            "{shown:?} cannot name a table{hint}; use 1 to {MAX_LENGTH} ASCII letters, digits, `_` and `-`, \
             and start with a letter or a digit"
        );
    }
    Ok(name.to_ascii_lowercase())
}

/// What a source, a static table and a sink have in common.
pub struct Connector<'a> {
    /// Its place in the query file, such as `sources.orders`.
    pub field: String,
    pub is_sink: bool,
    pub format: &'a mut String,
    pub table: &'a mut Option<String>,
    pub options: &'a mut Options,
}

impl QuerySpec {
    pub fn connectors(&mut self) -> Vec<Connector<'_>> {
        let names = self.sinks.keys().map(String::as_str).chain([crate::query::DEAD_LETTERS]);
        let fields: Vec<_> = names.map(|name| self.sink_field(name)).collect();
        let inputs = [("sources", &mut self.sources), ("tables", &mut self.tables)];
        let inputs = inputs.into_iter().flat_map(|(group, inputs)| {
            inputs.iter_mut().map(move |(name, input)| Connector {
                field: format!("{group}.{name}"),
                is_sink: false,
                format: &mut input.format,
                table: &mut input.table,
                options: &mut input.options,
            })
        });
        let sinks = self.sinks.values_mut().chain(&mut self.dead_letters).zip(fields);
        let sinks = sinks.map(|(sink, field)| Connector {
            field,
            is_sink: true,
            format: &mut sink.format,
            table: &mut sink.table,
            options: &mut sink.options,
        });
        inputs.chain(sinks).collect()
    }
}

impl Connector<'_> {
    /// Requires a format or a table, and gives a table its format.
    pub(crate) fn settle(self) -> Result<()> {
        let blame =
            |part: &str, error: Error| error.context(&self.field).in_field(format!("{}{part}", self.field));
        let refusal = |part: &str, message: String| Err(blame(part, Error::invalid(message)));
        let Some(table) = self.table else {
            return match self.format.is_empty() {
                true => refusal("", "missing field `format`; add it, or name a table with `table`".into()),
                false => Ok(()),
            };
        };
        *table = canonical_name(table).map_err(|error| blame(".table", error))?;
        if !self.format.is_empty() && !self.format.eq_ignore_ascii_case(FORMAT) {
            let format = &self.format;
            return refusal(
                ".format",
                format!("a named table is a Delta table, not `{format}`; remove `format` or `table`"),
            );
        }
        if self.options.get("path").is_some() {
            return refusal(
                "",
                format!("table `{table}` is in the warehouse; remove the option `path`, or `table`"),
            );
        }
        *self.format = FORMAT.into();
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use crate::document::parse;

    #[test]
    fn a_name_stands_for_the_format_in_any_case() {
        let spec = parse("sources: {s: {table: Orders}}\nsink: {table: t-2, format: DELTA}", &[]).unwrap();
        let (source, sink) = (&spec.sources["s"], &spec.sinks["sink"]);
        assert_eq!((source.table.as_deref(), &*source.format), (Some("orders"), "delta"));
        assert_eq!((sink.table.as_deref(), &*sink.format), (Some("t-2"), "delta"));
    }

    #[test]
    fn a_name_that_is_not_one_folder_is_refused_and_so_is_a_second_location() {
        let long = format!("{{table: {}}}", "x".repeat(129));
        for (sink, field, words) in [
            ("{table: ../up}", "sink.table", "cannot name a table"),
            ("{table: a/b}", "sink.table", "cannot name a table"),
            ("{table: _delta_log}", "sink.table", "start with a letter"),
            ("{table: ''}", "sink.table", "cannot name a table"),
            ("{table: é}", "sink.table", "ASCII"),
            (&long, "sink.table", "1 to 128"),
            ("{table: db.t}", "sink.table", "no databases"),
            ("{table: t, format: json}", "sink.format", "not `json`"),
            ("{table: t, options: {PATH: x}}", "sink", "remove the option `path`"),
            ("{outputMode: append}", "sink", "missing field `format`"),
        ] {
            let error = parse(&format!("sources: {{s: {{format: rate}}}}\nsink: {sink}"), &[]).unwrap_err();
            assert!(
                error.field.as_deref() == Some(field) && error.message.contains(words),
                "{sink}: {error:?}"
            );
        }
    }
}
