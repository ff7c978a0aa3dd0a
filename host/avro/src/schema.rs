//! Avro schemas as JSON.

use arrow::datatypes::DataType;
use arrow_avro::schema::AvroSchema;
use serde_json::{Value, json};
use wasmill_model::{Error, Result, refuse, types};

/// The logical types that Spark has a type for. It reads any other as the type that lies under it.
const LOGICAL_TYPES: [&str; 6] = [
    "date",
    "decimal",
    "timestamp-millis",
    "timestamp-micros",
    "local-timestamp-millis",
    "local-timestamp-micros",
];

#[derive(Clone, Debug)]
pub(crate) struct Schema(pub Value);

impl Schema {
    pub fn parse(text: &str) -> Result<Self> {
        serde_json::from_str(text).map(Self).map_err(|error| {
            Error::invalid(format!("the Avro schema is not valid JSON ({error}); correct it"))
        })
    }

    /// The schema that Spark derives for a type. Everything may be null, but for an outermost struct.
    pub fn of(data_type: &DataType) -> Result<Self> {
        let derive = if matches!(data_type, DataType::Struct(_)) { required } else { optional };
        derive(data_type, "topLevelRecord", "").map(Self)
    }

    /// arrow-avro takes only records, so the value becomes a record's first field. With `closed`, a
    /// boolean follows it.
    pub fn wrapped(&self, closed: bool) -> AvroSchema {
        let mut value = self.0.clone();
        visit(&mut value, &mut |node| {
            let logical = node["logicalType"].as_str();
            if logical.is_some_and(|name| !LOGICAL_TYPES.contains(&name))
                && let Some(object) = node.as_object_mut()
            {
                object.remove("logicalType");
            }
        });
        let mut fields = vec![json!({"name": "value", "type": value})];
        fields.extend(closed.then(|| json!({"name": "end", "type": "boolean"})));
        AvroSchema::new(json!({"type": "record", "name": "wasmill_datum", "fields": fields}).to_string())
    }

    /// Puts a named type's definition where the name is first used.
    pub fn define(&mut self, name: &str, definition: Self) {
        let short = name.rsplit('.').next();
        let mut definition = Some(definition.0);
        visit(&mut self.0, &mut |node| {
            if node.as_str().is_some_and(|used| used == name || Some(used) == short)
                && let Some(definition) = definition.take()
            {
                *node = definition;
            }
        });
    }
}

/// Visits each type in a schema, in the order of the text.
fn visit(node: &mut Value, visitor: &mut dyn FnMut(&mut Value)) {
    visitor(node);
    match node {
        Value::Array(members) => members.iter_mut().for_each(|member| visit(member, visitor)),
        Value::Object(object) => object
            .iter_mut()
            .filter(|(key, _)| matches!(key.as_str(), "type" | "fields" | "items" | "values"))
            .for_each(|(_, inner)| visit(inner, visitor)),
        _ => {}
    }
}

fn optional(data_type: &DataType, name: &str, namespace: &str) -> Result<Value> {
    let inner = required(data_type, name, namespace)?;
    Ok(if data_type.is_null() { inner } else { json!([inner, "null"]) })
}

fn required(data_type: &DataType, name: &str, namespace: &str) -> Result<Value> {
    use DataType::*;
    let logical = |base: &str, logical: &str| json!({"type": base, "logicalType": logical});
    let path = if namespace.is_empty() { name.to_owned() } else { format!("{namespace}.{name}") };
    Ok(match (data_type, types::map_parts(data_type)) {
        (Null, _) => json!("null"),
        (Boolean, _) => json!("boolean"),
        (Int8 | Int16 | Int32, _) => json!("int"),
        (Int64, _) => json!("long"),
        (Float32, _) => json!("float"),
        (Float64, _) => json!("double"),
        (Utf8, _) => json!("string"),
        (Binary, _) => json!("bytes"),
        (Date32, _) => logical("int", "date"),
        (Timestamp(_, Some(_)), _) => logical("long", "timestamp-micros"),
        (Timestamp(_, None), _) => logical("long", "local-timestamp-micros"),
        (Decimal128(precision, scale), _) => {
            let size = (1..16).find(|size| 1u128 << (8 * size - 1) >= 10u128.pow(u32::from(*precision)));
            json!({
                "type": "fixed", "name": "fixed", "namespace": path, "size": size.unwrap_or(16),
                "logicalType": "decimal", "precision": precision, "scale": scale,
            })
        }
        (List(item), _) => json!({"type": "array", "items": optional(item.data_type(), name, namespace)?}),
        (_, Some((Utf8, value))) => json!({"type": "map", "values": optional(value, name, namespace)?}),
        (Struct(fields), _) => {
            let mut members = Vec::new();
            for field in fields {
                let name = avro_name(field.name())?;
                members.push(json!({"name": name, "type": optional(field.data_type(), name, &path)?}));
            }
            let mut record = json!({"type": "record", "name": name, "fields": members});
            if !namespace.is_empty() {
                record["namespace"] = namespace.into();
            }
            record
        }
        _ => refuse!("Avro has no type for {}; cast it to one that Avro has", types::type_name(data_type)),
    })
}

fn avro_name(name: &str) -> Result<&str> {
    let is_word = name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
    if !is_word || !name.starts_with(|c: char| !c.is_ascii_digit()) {
        refuse!("`{name}` is not a name that Avro allows; rename it with AS, to letters, digits and `_`");
    }
    Ok(name)
}
