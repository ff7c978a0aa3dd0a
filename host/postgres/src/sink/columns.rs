//! How each of the sink's columns gets into the table's column of that name.
//!
//! Where we can write the column's own binary form, we do, and the server's refusal of a value then
//! names the column. Otherwise the value is sent in its [`Wire`] type, and the server casts it.

use arrow::datatypes::{DataType, Field};
use tokio_postgres::types::{Kind, Type};

use crate::{
    names::quote,
    numeric,
    types::{Wire, innermost},
};

pub(super) struct Column {
    /// In the sink's input.
    pub position: usize,
    /// Quoted.
    pub name: String,
    pub wire: Wire,
    /// It is nested, and is sent as JSON text.
    pub is_json: bool,
    /// As SQL, the type that it is copied in.
    pub sent_as: String,
    /// As SQL, the type that it ends up in, without any domain.
    pub stored_as: String,
    pub needs_cast: bool,
    pub is_text_in_query: bool,
    pub is_text_in_table: bool,
}

pub(super) fn list<T>(items: impl IntoIterator<Item = T>, show: impl FnMut(T) -> String) -> String {
    items.into_iter().map(show).collect::<Vec<_>>().join(", ")
}

fn is_text(element: &Type) -> bool {
    matches!(*element, Type::TEXT | Type::VARCHAR | Type::BPCHAR)
}

fn is_integer(element: &Type) -> bool {
    matches!(*element, Type::INT2 | Type::INT4 | Type::INT8)
}

impl Column {
    /// As it is in a table that we create.
    pub fn new(position: usize, field: &Field) -> Self {
        let native = Wire::of(field.data_type());
        let modifier = match innermost(field.data_type()) {
            DataType::Decimal128(precision, scale) if native.is_some() => format!("({precision},{scale})"),
            _ => String::new(),
        };
        let (is_json, wire) = (native.is_none(), native.unwrap_or(Wire::scalar(Type::JSONB)));
        Self {
            position,
            name: quote(field.name()),
            is_json,
            sent_as: wire.sql(&modifier),
            stored_as: wire.sql(&modifier),
            needs_cast: false,
            is_text_in_query: wire.element == Type::TEXT,
            is_text_in_table: wire.element == Type::TEXT,
            wire,
        }
    }

    pub fn bound(position: usize, field: &Field, found: &tokio_postgres::Column) -> Self {
        let stored = Wire::underlying(found.type_());
        let native = Wire::of(field.data_type()).filter(|wire| wire.dimensions == 0 || stored.dimensions > 0);
        let (is_json, own) = (native.is_none(), native.unwrap_or(Wire::scalar(Type::TEXT)));
        let takes_text = is_text(&stored.element)
            || matches!(stored.element, Type::JSON | Type::JSONB)
            || matches!(stored.element.kind(), Kind::Enum(_));
        let is_direct = match found.type_().kind() {
            _ if field.data_type().is_null() => true,
            // An array's bytes name its elements' type, which must match even if it is a domain.
            Kind::Array(element) => own.dimensions > 0 && *element == own.element,
            _ if own.dimensions > 0 || stored.dimensions > 0 => false,
            _ if own.element == Type::TEXT => takes_text,
            _ => own.element == stored.element || (is_integer(&own.element) && is_integer(&stored.element)),
        };
        // A cast would cut a long string without a word, where storing it fails.
        let modifier =
            if is_direct || !is_text(&stored.element) { modifier(&stored, found) } else { String::new() };
        let stored_as = stored.sql(&modifier);
        Self {
            position,
            name: quote(found.name()),
            is_json,
            sent_as: if is_direct { stored_as.clone() } else { own.sql("") },
            stored_as,
            needs_cast: !is_direct,
            is_text_in_query: own.element == Type::TEXT,
            is_text_in_table: is_text(&stored.element),
            wire: if is_direct { Wire { element: stored.element, ..own } } else { own },
        }
    }

    /// Its value in a row that was sent, as the table would store it.
    pub fn incoming(&self) -> String {
        match self.needs_cast {
            true => format!("CAST(incoming.{} AS {})", self.name, self.stored_as),
            false => format!("incoming.{}", self.name),
        }
    }
}

/// The limits that change or refuse a value. Keys and sequences are compared after they have applied.
fn modifier(stored: &Wire, found: &tokio_postgres::Column) -> String {
    match (&stored.element, found.type_modifier()) {
        (&Type::NUMERIC, modifier) if let Some((precision, scale)) = numeric::shape(modifier) => {
            format!("({precision},{scale})")
        }
        (&Type::VARCHAR | &Type::BPCHAR, length @ 4..) => format!("({})", length - 4),
        (&Type::TIMESTAMP | &Type::TIMESTAMPTZ, digits @ 0..) => format!("({digits})"),
        _ => String::new(),
    }
}
