//! Bringing rows to a table's columns, and holding them to its rules.

use std::sync::Arc;

use arrow::{
    array::{Array, ArrayRef, AsArray, BooleanArray, RecordBatch},
    compute::{filter, is_not_null},
    datatypes::{DataType, Fields},
};
use serde_json::Value;
use wasmill_connectors::files::conform_struct;
use wasmill_expr::{CastMode, Context, Expr, nested};
use wasmill_model::{
    Error, Result, Zone, refuse,
    types::{self, quote, same_name},
};

use crate::{
    layout::{Layout, empty_to_null},
    log::{Metadata, now_millis},
    schema::{Column, Type},
};

const GENERATED: &str = "delta.generationExpression";
const DEFAULT: &str = "CURRENT_DEFAULT";

pub struct Shape {
    pub metadata: Metadata,
    pub layout: Arc<Layout>,
    pub zone: Zone,
    /// The values of columns that rows lack. Defaults come first, as a generated column may use them.
    fills: Vec<(usize, Expr)>,
    /// Conditions that must be true, each with its name for messages.
    checks: Vec<(String, Expr)>,
}

impl Shape {
    pub fn new(metadata: Metadata, zone: Zone) -> Result<Self> {
        let layout = Layout::new(&metadata)?;
        let bind = |rule: &str, sql: &str, data_type: &DataType| {
            let bound = wasmill_sql::row_expression(sql, &layout.schema, zone)
                .and_then(|value| wasmill_expr::cast(value, data_type, CastMode::Ansi, zone));
            bound.map_err(|error| Error::invalid(format!("wasmill cannot evaluate {rule}, `{sql}`: {error}")))
        };
        let mut fills = Vec::new();
        for (note, what) in [(DEFAULT, "default"), (GENERATED, "generated value")] {
            for (index, column) in layout.columns.iter().enumerate() {
                if let Some(sql) = column.note(note) {
                    let rule = format!("the {what} of column `{}`", column.name);
                    fills.push((index, bind(&rule, sql, layout.schema.field(index).data_type())?));
                }
            }
        }
        let mut conditions: Vec<_> = metadata
            .constraints()
            .map(|(name, sql)| (format!("the constraint `{name}`"), sql.to_owned()))
            .collect();
        column_conditions(&layout.columns, "", &mut conditions)?;
        let check = |(rule, sql): (String, String)| {
            Ok((format!("{rule} ({sql})"), bind(&rule, &sql, &DataType::Boolean)?))
        };
        let checks = conditions.into_iter().map(check).collect::<Result<_>>()?;
        Ok(Self { metadata, layout: Arc::new(layout), zone, fills, checks })
    }

    /// Refuses rows with these columns if one that they lack must have a value.
    pub fn require_enough(&self, given: &[Column]) -> Result<()> {
        for (index, column) in self.layout.columns.iter().enumerate() {
            let is_filled = self.fills.iter().any(|(own, _)| *own == index);
            if !column.nullable && !is_filled && crate::schema::find(given, &column.name).is_none() {
                refuse!(
                    "column `{}` is NOT NULL in the table and the query lacks it; select it",
                    column.name
                );
            }
        }
        Ok(())
    }

    pub fn is_generated(&self, column: usize) -> bool {
        self.layout.columns[column].note(GENERATED).is_some()
    }

    /// The rows' columns with these names, in these types, and as the table would store them.
    pub fn conform(&self, rows: &RecordBatch, fields: &Fields) -> Result<Vec<ArrayRef>> {
        let conformed = conform_struct(&rows.clone().into(), fields)?;
        fields
            .iter()
            .zip(conformed.columns())
            .map(|(field, values)| self.as_stored(field.name(), values))
            .collect()
    }

    fn as_stored(&self, name: &str, values: &ArrayRef) -> Result<ArrayRef> {
        let is_partition = self.metadata.partition_columns.iter().any(|own| same_name(own, name));
        if is_partition { empty_to_null(values) } else { Ok(values.clone()) }
    }

    /// The rows with all the table's columns, unless one of them breaks a rule.
    pub fn complete(&self, given: &RecordBatch) -> Result<RecordBatch> {
        let schema = &self.layout.schema;
        let mut rows = RecordBatch::try_new(schema.clone(), self.conform(given, schema.fields())?)?;
        let context = &mut Context::new(now_millis() * 1000);
        for (index, value) in &self.fills {
            if types::find_column(given.schema_ref().fields(), schema.field(*index).name()).is_err() {
                let mut columns = rows.columns().to_vec();
                columns[*index] =
                    self.as_stored(schema.field(*index).name(), &value.evaluate(&rows, context)?)?;
                rows = RecordBatch::try_new(schema.clone(), columns)?;
            }
        }
        let broken = |rule: &str, row: Option<usize>| {
            let text =
                row.map(|row| format!(" {:.1000}", wasmill_text::json::row_text(&rows, row, self.zone)));
            Error::data(format!(
                "a row{} breaks {rule} of the table; drop such rows with WHERE, or correct them",
                text.unwrap_or_default()
            ))
        };
        for (column, values) in self.layout.columns.iter().zip(rows.columns()) {
            let rule = || format!("NOT NULL in column `{}`", column.name);
            if !column.nullable && values.logical_null_count() > 0 {
                return Err(broken(&rule(), first_not_true(&is_not_null(values)?)));
            }
            if holds_forbidden_null(values, &column.data_type)? {
                return Err(broken(&format!("a nested {}", rule()), None));
            }
        }
        // Unlike in SQL, a condition that is NULL has failed.
        for (rule, condition) in &self.checks {
            if let Some(row) = first_not_true(condition.evaluate(&rows, context)?.as_boolean()) {
                return Err(broken(rule, Some(row)));
            }
        }
        Ok(rows)
    }
}

fn first_not_true(verdicts: &BooleanArray) -> Option<usize> {
    (verdicts.true_count() < verdicts.len())
        .then(|| verdicts.iter().position(|verdict| verdict != Some(true)))?
}

/// The rules that columns carry in their metadata, as SQL.
fn column_conditions(columns: &[Column], parent: &str, found: &mut Vec<(String, String)>) -> Result<()> {
    for column in columns {
        let name = format!("{parent}`{}`", column.name.replace('`', "``"));
        if column.metadata.keys().any(|key| key.starts_with("delta.identity.")) {
            refuse!("wasmill cannot write a table with an identity column (`identityColumns`), as {name} is");
        }
        if let Some(invariant) = column.note("delta.invariants") {
            let parsed: Value = serde_json::from_str(invariant).unwrap_or_default();
            let sql = parsed["expression"]["expression"].as_str().unwrap_or(invariant);
            found.push((format!("the invariant of column {name}"), sql.into()));
        }
        if let Some(sql) = column.note(GENERATED) {
            let data_type = column.data_type.name();
            found.push((
                format!("the generated column {name}"),
                format!("{name} <=> CAST(({sql}) AS {data_type})"),
            ));
        }
        if let Some(declared) = column.note("__CHAR_VARCHAR_TYPE_STRING") {
            let Some(length) = declared.strip_prefix("varchar(").and_then(|rest| rest.strip_suffix(')'))
            else {
                refuse!(
                    "wasmill cannot write column {}, which is {declared}; make it STRING",
                    quote(&column.name)
                );
            };
            found.push((
                format!("the length of column {name}"),
                format!("{name} IS NULL OR length({name}) <= {length}"),
            ));
        }
        if let Type::Struct { fields } = &column.data_type {
            column_conditions(fields, &format!("{name}."), found)?;
        }
    }
    Ok(())
}

/// The fields, elements, or keys and values of a type, each with whether it may be NULL.
fn parts(data_type: &Type) -> Vec<(&Type, bool)> {
    match data_type {
        Type::Struct { fields } => fields.iter().map(|field| (&field.data_type, field.nullable)).collect(),
        Type::Array { element_type, contains_null } => vec![(element_type, *contains_null)],
        Type::Map { key_type, value_type, value_contains_null } => {
            vec![(key_type, true), (value_type, *value_contains_null)]
        }
        Type::Simple(_) => Vec::new(),
    }
}

fn forbids_null(data_type: &Type) -> bool {
    parts(data_type).into_iter().any(|(inner, nullable)| !nullable || forbids_null(inner))
}

fn holds_forbidden_null(values: &ArrayRef, data_type: &Type) -> Result<bool> {
    let children = match data_type {
        _ if !forbids_null(data_type) => return Ok(false),
        Type::Struct { .. } => filter(values, &is_not_null(values)?)?.as_struct().columns().to_vec(),
        _ => nested::unpack(values)?.1,
    };
    for (child, (inner, nullable)) in children.iter().zip(parts(data_type)) {
        if (!nullable && child.logical_null_count() > 0) || holds_forbidden_null(child, inner)? {
            return Ok(true);
        }
    }
    Ok(false)
}
