//! Finding a file's header, and matching its names with the schema's.

use arrow::datatypes::Fields;
use wasmill_model::{Error, Result, types};

use super::{Dialect, ReadOptions};
use crate::excerpt;

pub(super) const SEPARATORS: [&str; 4] = [",", ";", "\t", "|"];

/// Which field of a record is which column.
#[derive(Clone, Debug)]
pub struct Layout {
    /// For each field, the name of its column or, if it has none, the header's name for it.
    pub(super) names: Vec<String>,
    pub(super) dialect: Dialect,
}

impl Layout {
    /// The fields are the schema's columns, in order.
    pub fn by_position(schema: &Fields, options: &ReadOptions) -> Self {
        let names =
            schema.iter().map(|field| field.name().clone()).filter(|name| !options.recovery.owns(name));
        Self { names: names.collect(), dialect: options.dialect.clone() }
    }

    pub fn dialect(&self) -> &Dialect {
        &self.dialect
    }
}

/// What the first records of a file say about the rest.
pub struct Preamble {
    pub layout: Layout,
    /// How many of those records are no data: the header, and any title above it.
    pub length: usize,
    /// Something that the user should know, although no value is lost for certain.
    pub warning: Option<String>,
}

/// A name without its case, spaces and punctuation, so that `Unit Price` finds `unit_price`.
fn skeleton(name: &str) -> String {
    name.chars().filter(|c| c.is_alphanumeric()).flat_map(char::to_lowercase).collect()
}

/// For each column, the position of the header's name for it.
fn find_names(columns: &[String], header: &[String], loosely: bool) -> Vec<Option<usize>> {
    let mut found: Vec<_> =
        columns.iter().map(|column| header.iter().position(|name| types::same_name(name, column))).collect();
    if loosely && found.contains(&None) {
        let skeletons: Vec<String> = header.iter().map(|name| skeleton(name)).collect();
        for (index, column) in columns.iter().enumerate() {
            let wanted = skeleton(column);
            let fits =
                |at: &usize| !wanted.is_empty() && skeletons[*at] == wanted && !found.contains(&Some(*at));
            found[index] = found[index].or_else(|| (0..header.len()).find(fits));
        }
    }
    found
}

/// The header's names, made fit for columns as Spark does it: blank ones are `_c3`, repeated ones get their position.
fn header_names(dialect: &Dialect, record: &str) -> Vec<String> {
    let given: Vec<String> = dialect.split(record).iter().map(|name| name.trim().to_owned()).collect();
    let mut counts = std::collections::HashMap::new();
    given.iter().for_each(|name| *counts.entry(name.to_lowercase()).or_insert(0) += 1);
    let unique = |(at, name): (usize, &String)| {
        if !name.is_empty() && counts[&name.to_lowercase()] == 1 {
            return name.clone();
        }
        let mut made = format!("{}{at}", if name.is_empty() { "_c" } else { name });
        while counts.contains_key(&made.to_lowercase()) {
            made.push('_');
        }
        counts.insert(made.to_lowercase(), 1);
        made
    };
    given.iter().enumerate().map(unique).collect()
}

/// The dialects that a file may be in, the likeliest first.
fn dialects(options: &ReadOptions) -> Vec<Dialect> {
    let with = |separator: &&str| Dialect { separator: (*separator).into(), ..options.dialect.clone() };
    if options.separator_given {
        vec![options.dialect.clone()]
    } else {
        SEPARATORS.iter().map(with).collect()
    }
}

impl Preamble {
    /// How many records at the start of a file are looked at.
    pub const RECORDS: usize = 20;

    /// `records` are the first that the dialect does not ignore. The header is the one that has the
    /// most of the schema's names, which also tells the separator. With `inferred`, the schema came
    /// from headers, so a column that this one lacks is simply NULL.
    pub fn find(records: &[&str], schema: &Fields, inferred: bool, options: &ReadOptions) -> Result<Self> {
        let layout = Layout::by_position(schema, options);
        let Some(first) = records.first() else { return Ok(Self { layout, length: 0, warning: None }) };
        let columns = layout.names.clone();
        if !options.header {
            let names = find_names(&columns, &header_names(&layout.dialect, first), true);
            let warning = (!options.header_given && !names.is_empty() && !names.contains(&None)).then(|| {
                format!(
                    "the first line, `{}`, looks like a header and is read as a row; set `header: true`",
                    excerpt(first)
                )
            });
            return Ok(Self { layout, length: 0, warning });
        }
        let (line, dialect) = Self::locate(records, &columns, options);
        let header = header_names(&dialect, records[line]);
        let found = find_names(&columns, &header, true);
        let in_place = found.iter().enumerate().all(|(index, at)| at.is_none_or(|at| at == index));
        let missing: Vec<&str> =
            columns.iter().zip(&found).filter(|(_, at)| at.is_none()).map(|(name, _)| &**name).collect();
        let mismatch =
            format!("the header `{}` has no `{}`", excerpt(records[line]), excerpt(&missing.join("`, `")));
        if options.enforce_schema == Some(false) && !missing.is_empty() && !inferred {
            return Err(Error::data(format!(
                "{mismatch}, and `enforceSchema` is false; correct the schema or the file"
            )));
        }
        let by_name = inferred || (options.enforce_schema != Some(true) && (missing.is_empty() || !in_place));
        let warning = match (missing.is_empty() || inferred || options.enforce_schema.is_some(), by_name) {
            (true, _) => (line > 0)
                .then(|| "the lines above the header are skipped; set `skipRows` if that is right".into()),
            (_, true) => Some(format!(
                "{mismatch}, so columns are matched by name where they can be; set `enforceSchema: true` to match them all by position"
            )),
            (_, false) => Some(format!(
                "{mismatch}, so columns are matched by position; set `enforceSchema: true` if that is right, \
                 or check `sep`, `header` and `skipRows`"
            )),
        };
        let mut names = if by_name { header } else { columns.clone() };
        for (index, column) in columns.iter().enumerate().filter(|_| by_name) {
            let renamed = !inferred && names.len() == columns.len() && !found.contains(&Some(index));
            if let Some(at) = found[index].or(renamed.then_some(index)) {
                names[at].clone_from(column);
            }
        }
        Ok(Self { layout: Layout { names, dialect }, length: line + 1, warning })
    }

    fn locate(records: &[&str], columns: &[String], options: &ReadOptions) -> (usize, Dialect) {
        let mut best = (0, 0, options.dialect.clone());
        for (line, record) in records.iter().enumerate() {
            for dialect in dialects(options) {
                let score =
                    find_names(columns, &header_names(&dialect, record), true).iter().flatten().count();
                // A value that happens to equal one name must not make its row the header.
                let convincing =
                    line == 0 || score == columns.len().max(2) || (score > 1 && 2 * score > columns.len());
                if score > best.0 && convincing {
                    best = (score, line, dialect);
                }
                if best.0 == columns.len() {
                    return (best.1, best.2);
                }
            }
        }
        (best.1, best.2)
    }

    /// With no schema to go by: the separator is the one that gives most records one width, and the
    /// header is the first record that, unlike a title, fills most of that width.
    pub fn guess(records: &[&str], options: &ReadOptions) -> Self {
        let usual_width = |dialect: &Dialect| {
            let widths: Vec<usize> = records.iter().map(|record| dialect.fields(record).count()).collect();
            let count = |width: usize| widths.iter().filter(|other| **other == width).count();
            widths
                .iter()
                .filter(|width| **width > 1)
                .map(|width| (count(*width), *width))
                .max()
                .unwrap_or((0, 1))
        };
        let fitting = dialects(options).into_iter().rev().map(|dialect| (usual_width(&dialect), dialect));
        let ((_, width), dialect) = fitting
            .filter(|((count, _), _)| options.header && 2 * count > records.len())
            .max_by_key(|(fit, _)| *fit)
            .unwrap_or(((0, 1), options.dialect.clone()));
        let is_header = |record: &&str| {
            let filled: Vec<bool> =
                dialect.split(record).iter().map(|text| !text.trim().is_empty()).collect();
            // The index column of a data frame has no name.
            filled == [false, true] || 2 * filled.iter().filter(|filled| **filled).count() > width
        };
        let line = records.iter().position(is_header).filter(|_| width > 1).unwrap_or(0);
        let mut names = records.get(line).map_or(Vec::new(), |record| header_names(&dialect, record));
        if !options.header {
            names = (0..names.len()).map(|at| format!("_c{at}")).collect();
        }
        let length = if options.header { records.len().min(line + 1) } else { 0 };
        Self { layout: Layout { names, dialect }, length, warning: None }
    }
}
