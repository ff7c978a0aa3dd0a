//! The Spark type of each column, and the SQL that selects it in that type's [`Wire`] form.

use arrow::datatypes::DataType;
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use tokio_postgres::types::Type;
use wasmill_model::{
    Result,
    query::InputSpec,
    refuse,
    types::{self, same_name, type_name},
};

use crate::{
    connection::{Connection, get},
    names::{find_column, quote},
    numeric,
    types::{MOST_DIMENSIONS, Wire, innermost},
};

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Column {
    pub name: String,
    /// Its name on the server, quoted.
    pub source: String,
    #[serde(serialize_with = "write_type", deserialize_with = "read_type")]
    pub data_type: DataType,
    /// It ends in a cast, so that a later ALTER TABLE cannot change what the bytes mean.
    pub sql: String,
    /// It is a TIMESTAMP that the server has as a time on the clock of the query's zone.
    pub is_local: bool,
}

fn write_type<S: Serializer>(data_type: &DataType, to: S) -> Result<S::Ok, S::Error> {
    type_name(data_type).serialize(to)
}

fn read_type<'de, D: Deserializer<'de>>(from: D) -> Result<DataType, D::Error> {
    types::parse_type(&String::deserialize(from)?).map_err(serde::de::Error::custom)
}

pub(super) fn describe(connection: &Connection, relation: &str, spec: &InputSpec) -> Result<Vec<Column>> {
    let statement = connection.wait(connection.client.prepare(&format!("SELECT * FROM {relation}")))?;
    let found = statement.columns();
    let names: Vec<&str> = found.iter().map(|column| column.name()).collect();
    let prefers_local = spec.options.flag("preferTimestampNTZ", false)?;
    let mut columns = Vec::new();
    match (&spec.schema, spec.options.get("customSchema")) {
        (Some(_), Some(_)) => refuse!("`schema` and option `customSchema` are both given; keep one"),
        (Some(schema), None) => {
            for field in types::parse_schema(schema)?.fields() {
                let source = &found[find_column(&names, field.name())?];
                columns.push(Column::new(field.name(), source, field.data_type().clone())?);
            }
        }
        (None, custom) => {
            for source in found {
                if columns.iter().any(|column: &Column| same_name(&column.name, source.name())) {
                    refuse!(
                        "two columns are named `{}`; rename one with AS in option `query`",
                        source.name()
                    );
                }
                let element = default_type(source, prefers_local);
                let data_type =
                    (0..dimensions(connection, source)?).fold(element, |inner, _| types::list(inner));
                columns.push(Column::new(source.name(), source, data_type)?);
            }
            for field in types::parse_schema(custom.unwrap_or_default())?.fields() {
                let at =
                    find_column(&names, field.name()).map_err(|error| error.context("`customSchema`"))?;
                columns[at] = Column::new(names[at], &found[at], field.data_type().clone())?;
            }
        }
    }
    Ok(columns)
}

/// As the column was declared. PostgreSQL does not hold its values to that.
fn dimensions(connection: &Connection, column: &tokio_postgres::Column) -> Result<usize> {
    let least = Wire::underlying(column.type_()).dimensions;
    let Some((table, number)) = column.table_oid().zip(column.column_id()).filter(|_| least > 0) else {
        return Ok(least);
    };
    let sql = "SELECT coalesce(max(attndims), 1)::int4 FROM pg_attribute \
               WHERE attrelid = $1::oid AND attnum = $2::int2";
    let declared: i32 = get(&connection.query_one(sql, &[&table.to_string(), &number.to_string()])?, 0)?;
    Ok((declared as usize).clamp(1, MOST_DIMENSIONS))
}

/// Of the column, or of an array's elements.
fn default_type(column: &tokio_postgres::Column, prefers_local: bool) -> DataType {
    let Wire { element, dimensions } = Wire::underlying(column.type_());
    let local = if prefers_local { types::TIMESTAMP_NTZ } else { types::timestamp() };
    match element {
        Type::BOOL => DataType::Boolean,
        Type::BIT if dimensions == 0 && column.type_modifier() == 1 => DataType::Boolean,
        Type::INT2 => DataType::Int16,
        Type::INT4 => DataType::Int32,
        Type::INT8 | Type::OID => DataType::Int64,
        Type::FLOAT4 => DataType::Float32,
        Type::FLOAT8 => DataType::Float64,
        Type::NUMERIC => decimal(column.type_modifier()),
        Type::BYTEA => DataType::Binary,
        Type::DATE => DataType::Date32,
        Type::TIMESTAMPTZ => types::timestamp(),
        Type::TIMESTAMP => local,
        Type::TIMETZ if dimensions == 0 => types::timestamp(),
        Type::TIME if dimensions == 0 => local,
        _ => DataType::Utf8,
    }
}

/// Past 38 digits, those before the point are kept first.
fn decimal(modifier: i32) -> DataType {
    let (precision, scale) = numeric::shape(modifier).unwrap_or((38, 18));
    let whole = (precision - scale).clamp(0, 38);
    let scale = scale.clamp(0, 38 - whole);
    DataType::Decimal128((whole + scale) as u8, scale as i8)
}

impl Column {
    fn new(name: &str, found: &tokio_postgres::Column, data_type: DataType) -> Result<Self> {
        let Some(mut wire) = Wire::of(&data_type).filter(|_| !innermost(&data_type).is_null()) else {
            refuse!(
                "column `{name}` cannot be read as {}; read it as a STRING, and use from_json()",
                type_name(&data_type)
            );
        };
        let (source, stored) = (quote(found.name()), Wire::underlying(found.type_()));
        let is_local =
            wire.element == Type::TIMESTAMPTZ && matches!(stored.element, Type::TIMESTAMP | Type::TIME);
        if is_local {
            wire.element = Type::TIMESTAMP;
        }
        let value = match (&stored.element, &wire.element) {
            _ if wire.dimensions > 0 => source.clone(),
            (&Type::TIME | &Type::TIMETZ, &Type::TIMESTAMP | &Type::TIMESTAMPTZ) => {
                format!("DATE '1970-01-01' + {source}")
            }
            (&Type::BIT, &Type::BOOL) => format!("{source} = B'1'"),
            (&Type::TEXT | &Type::VARCHAR, _) => source.clone(),
            // The text that a client would be sent. A cast would trim `char`, and add a mask to `inet`.
            (_, &Type::TEXT) => format!("CASE WHEN num_nulls({source}) = 0 THEN format('%s', {source}) END"),
            _ => source.clone(),
        };
        let sql = format!("CAST({value} AS {})", wire.sql(""));
        Ok(Self { name: name.into(), source, data_type, sql, is_local })
    }
}
