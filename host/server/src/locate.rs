//! Finds a field, such as `steps[1].sql`, in the text of a query file.

use std::ops::Range;

use serde_saphyr::granit_parser::{Event, Parser, ScalarStyle, Span};
use wasmill_model::Error;

/// The closest thing to a field that the text has.
struct Place {
    /// Its key, or the start of a list's item.
    label: Span,
    /// Its value and that value's text, if it is the field itself and a scalar.
    scalar: Option<(Span, ScalarStyle, String)>,
}

struct Level {
    path: String,
    /// For a list, the next item's index.
    index: Option<usize>,
    key: Option<(String, Span)>,
}

fn find(text: &str, field: &str) -> Option<Place> {
    let mut levels: Vec<Level> = Vec::new();
    let mut best: Option<(usize, Place)> = None;
    for (event, span) in Parser::new_from_str(text).map_while(Result::ok) {
        let scalar = match &event {
            Event::Scalar { value, style, .. } => Some((span, *style, value.to_string())),
            Event::MappingStart { .. } | Event::SequenceStart { .. } | Event::Alias { .. } => None,
            Event::MappingEnd { .. } | Event::SequenceEnd { .. } => {
                levels.pop();
                continue;
            }
            _ => continue,
        };
        let (path, label) = match levels.last_mut() {
            None => (String::new(), span),
            Some(Level { path, index: Some(index), .. }) => {
                *index += 1;
                (format!("{path}[{}]", *index - 1), span)
            }
            Some(Level { path, key, .. }) => match key.take() {
                Some((name, label)) if path.is_empty() => (name, label),
                Some((name, label)) => (format!("{path}.{name}"), label),
                None => {
                    *key = Some((scalar?.2, span));
                    continue;
                }
            },
        };
        let rest = field.strip_prefix(&path).filter(|rest| rest.is_empty() || rest.starts_with(['.', '[']));
        if rest.is_some() && !path.is_empty() && best.as_ref().is_none_or(|(length, _)| path.len() > *length)
        {
            best = Some((path.len(), Place { label, scalar: scalar.filter(|_| rest == Some("")) }));
        }
        match event {
            Event::MappingStart { .. } => levels.push(Level { path, index: None, key: None }),
            Event::SequenceStart { .. } => levels.push(Level { path, index: Some(0), key: None }),
            _ => {}
        }
    }
    best.map(|(_, place)| place)
}

fn byte_range(text: &str, span: Span) -> Range<usize> {
    let byte = |index| text.char_indices().nth(index).map_or(text.len(), |(at, _)| at);
    byte(span.start.index())..byte(span.end.index())
}

/// The byte of `source` that stands for a position in `value`, the scalar that it spells.
///
/// Folding, indentation and quotes change only white space and add characters, so the value's other
/// characters can be matched in order.
fn within(source: &str, style: ScalarStyle, value: &str, (line, column): (u64, u64)) -> Option<usize> {
    let lines_before: usize =
        value.split('\n').take(line.checked_sub(1)? as usize).map(|line| line.len() + 1).sum();
    let (before, rest) = value.split_at_checked(lines_before)?;
    let wanted = before.chars().chain(rest.chars().take(column as usize));
    let mut source = source.char_indices();
    let mut last = None;
    if matches!(style, ScalarStyle::SingleQuoted { .. } | ScalarStyle::DoubleQuoted { .. }) {
        source.next();
    }
    for wanted in wanted.filter(|c| !c.is_whitespace()) {
        last = loop {
            let (at, mut found) = source.next()?;
            if found == '\\' && matches!(style, ScalarStyle::DoubleQuoted { .. }) {
                found = match source.next()?.1 {
                    'n' | 't' | 'r' => continue,
                    'u' | 'U' | 'x' => wanted,
                    escaped => escaped,
                };
            }
            if found == wanted {
                break Some(at);
            }
        };
    }
    last
}

/// Gives the error a position in the whole text in place of one within its field.
pub fn in_text(text: &str, mut error: Error) -> Error {
    let text = text.trim_start_matches('\u{feff}');
    let Some(field) = &error.field else { return error };
    // An error about one option names it in its message, and its field is the connector.
    let option = error.message.split_once("option `").and_then(|(_, rest)| rest.split_once('`'));
    let exact = option.and_then(|(name, _)| find(text, &format!("{field}.options.{name}")));
    let place = exact.filter(|place| place.scalar.is_some()).or_else(|| find(text, field));
    error.position = place.map(|place| {
        let inner = place.scalar.zip(error.position).and_then(|((span, style, value), position)| {
            let range = byte_range(text, span);
            Some(range.start + within(&text[range], style, &value, position)?)
        });
        let before = &text[..inner.unwrap_or_else(|| byte_range(text, place.label).start)];
        let column = before.chars().rev().take_while(|c| *c != '\n').count();
        (before.matches('\n').count() as u64 + 1, column as u64 + 1)
    });
    error
}

/// The text with a scalar field set to `value`, and its comments and lines kept.
pub fn replace(text: &str, field: &str, value: &str) -> Option<String> {
    let text = text.trim_start_matches('\u{feff}');
    let (span, style, _) = find(text, field)?.scalar?;
    if matches!(style, ScalarStyle::Literal { .. } | ScalarStyle::Folded { .. }) {
        return None;
    }
    let range = byte_range(text, span);
    Some(format!("{}{}{}", &text[..range.start], serde_json::Value::from(value), &text[range.end..]))
}

#[cfg(test)]
mod tests {
    use super::*;

    const YAML: &str = "# é\nsources:\n  s:\n    format: rate\n    options: {a: 1, pth: 2}\nsteps:\n  - sql: SELECT nope FROM s\n  - name: x\n    sql: |\n      SELECT 1,\n        oops\n  - sql: >\n      SELECT a,\n      bad\n";

    fn position(text: &str, field: &str, inner: Option<(u64, u64)>) -> Option<(u64, u64)> {
        in_text(text, Error { position: inner, ..Error::invalid("wrong").in_field(field) }).position
    }

    #[test]
    fn a_field_is_found_or_else_its_closest_parent() {
        assert_eq!(position(YAML, "sources.s.format", None), Some((4, 5)));
        assert_eq!(position(YAML, "sources.s.schema", None), Some((3, 3)));
        assert_eq!(position(YAML, "steps[1]", None), Some((8, 5)));
        assert_eq!(position(YAML, "sink", Some((1, 1))), None);
        let option = Error::invalid("unknown option `pth`").in_field("sources.s");
        assert_eq!(in_text(YAML, option).position, Some((5, 21)));
    }

    #[test]
    fn a_position_in_sql_is_found_in_every_style_of_scalar() {
        assert_eq!(position(YAML, "steps[0].sql", Some((1, 8))), Some((7, 17)));
        assert_eq!(position(YAML, "steps[1].sql", Some((2, 3))), Some((11, 9)));
        assert_eq!(position(YAML, "steps[2].sql", Some((1, 11))), Some((14, 7)));
        let json = r#"{"steps": [{"sql": "SELECT \"a\",\n nope"}]}"#;
        assert_eq!(position(json, "steps[0].sql", Some((2, 2))), Some((1, 37)));
    }

    #[test]
    fn replacing_a_value_keeps_the_rest() {
        let replaced = |text| replace(text, "modules.m", "m@2").unwrap();
        assert_eq!(replaced("modules:\n  m: é.wasm # ours\n"), "modules:\n  m: \"m@2\" # ours\n");
        assert_eq!(replaced(r#"{"modules": {"m": "m.wasm"}}"#), r#"{"modules": {"m": "m@2"}}"#);
    }
}
