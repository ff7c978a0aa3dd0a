//! Rows as a binary COPY.

use std::{pin::Pin, sync::Arc};

use arrow::{
    array::{ArrayRef, RecordBatch},
    datatypes::{DataType, IntervalUnit},
};
use bytes::{BufMut, Bytes};
use futures::SinkExt;
use tokio_postgres::{CopyInSink, types::Type};
use wasmill_expr::Reader;
use wasmill_model::{Error, Result, Zone};
use wasmill_text::json::{WriteOptions, format_column};

use super::columns::{Column, list};
use crate::{
    connection::Connection,
    names::TableName,
    numeric,
    types::{DAY_MICROS, EPOCH_DAYS, EPOCH_MICROS, Wire},
};

/// The signature, no flags and no extension.
const HEADER: &[u8] = b"PGCOPY\n\xff\r\n\0\0\0\0\0\0\0\0\0";
const MESSAGE_BYTES: usize = 256 << 10;
const NULL: i32 = -1;

pub(super) struct Copier<'a> {
    connection: &'a Connection,
    columns: &'a [Column],
    json: WriteOptions,
    sink: Pin<Box<CopyInSink<Bytes>>>,
    buffer: Vec<u8>,
}

impl<'a> Copier<'a> {
    pub fn start(
        connection: &'a Connection,
        table: &TableName,
        columns: &'a [Column],
        zone: Zone,
    ) -> Result<Self> {
        let names = list(columns, |column| column.name.clone());
        let sql = format!("COPY {table} ({names}) FROM STDIN (FORMAT binary)");
        let sink = Box::pin(connection.wait(connection.client.copy_in(&sql))?);
        Ok(Self { connection, columns, json: WriteOptions::new(zone), sink, buffer: HEADER.into() })
    }

    pub fn send(&mut self, rows: &RecordBatch) -> Result<()> {
        let array = |column: &Column| -> ArrayRef {
            let array = rows.column(column.position);
            if column.is_json { Arc::new(format_column(array, &self.json)) } else { array.clone() }
        };
        let arrays: Vec<ArrayRef> = self.columns.iter().map(array).collect();
        let readers: Vec<Reader> = arrays.iter().map(Reader::new).collect();
        for row in 0..rows.num_rows() {
            self.buffer.put_i16(readers.len() as i16);
            for (column, values) in self.columns.iter().zip(&readers) {
                field(&column.wire, values, row, &mut self.buffer).map_err(|why| {
                    Error::data(format!(
                        "column {} holds {:.200}, {why}",
                        column.name,
                        values.show(row).escape_debug().to_string()
                    ))
                })?;
            }
            if self.buffer.len() >= MESSAGE_BYTES {
                self.flush()?;
            }
        }
        Ok(())
    }

    fn flush(&mut self) -> Result<()> {
        let message = std::mem::replace(&mut self.buffer, Vec::with_capacity(MESSAGE_BYTES));
        self.connection.wait(self.sink.send(message.into()))
    }

    pub fn finish(mut self) -> Result<()> {
        self.buffer.put_i16(-1);
        self.flush()?;
        self.connection.wait(self.sink.as_mut().finish()).map(drop)
    }
}

/// The error goes on from "the column holds this value, …".
type Encoded<T = ()> = Result<T, &'static str>;

const OUT_OF_RANGE: &str = "which is out of range for its type in PostgreSQL";

/// A length, then the value.
fn field(wire: &Wire, values: &Reader, row: usize, out: &mut Vec<u8>) -> Encoded {
    out.put_i32(NULL);
    if values.is_null(row) {
        return Ok(());
    }
    let start = out.len();
    match values.array.data_type() {
        DataType::List(_) => array(wire, values, row, out)?,
        _ => scalar(&wire.element, values, row, out)?,
    }
    let length = i32::try_from(out.len() - start).map_err(|_| "which is too long")?;
    out[start - 4..start].copy_from_slice(&length.to_be_bytes());
    Ok(())
}

fn scalar(element: &Type, values: &Reader, row: usize, out: &mut Vec<u8>) -> Encoded {
    // The smallest value would be read as `-infinity`.
    let since_2000 = |epoch: i64, smallest: i64| {
        values.int(row).checked_sub(epoch).filter(|value| *value > smallest).ok_or(OUT_OF_RANGE)
    };
    match *element {
        Type::BOOL => out.put_u8(values.bool(row).into()),
        Type::INT2 => out.put_i16(values.int(row).try_into().map_err(|_| OUT_OF_RANGE)?),
        Type::INT4 => out.put_i32(values.int(row).try_into().map_err(|_| OUT_OF_RANGE)?),
        Type::INT8 => out.put_i64(values.int(row)),
        Type::FLOAT4 => out.put_f32(values.float(row) as f32),
        Type::FLOAT8 => out.put_f64(values.float(row)),
        Type::NUMERIC => numeric::write(values.decimal(row), values.scale(), out),
        Type::BYTEA => out.put_slice(values.bytes(row)),
        Type::DATE => out.put_i32(since_2000(EPOCH_DAYS, i32::MIN.into())? as i32),
        Type::TIMESTAMP | Type::TIMESTAMPTZ => out.put_i64(since_2000(EPOCH_MICROS, i64::MIN)?),
        Type::INTERVAL => interval(values, row, out),
        _ => {
            let text = values.bytes(row);
            if text.contains(&0) {
                return Err("and PostgreSQL's text cannot hold NUL (remove it with replace(…, chr(0), ''))");
            }
            if *element == Type::JSONB {
                out.put_u8(1);
            }
            out.put_slice(text);
        }
    }
    Ok(())
}

fn interval(values: &Reader, row: usize, out: &mut Vec<u8>) {
    let (micros, days, months) = match values.array.data_type() {
        DataType::Duration(_) => (values.int(row) % DAY_MICROS, (values.int(row) / DAY_MICROS) as i32, 0),
        DataType::Interval(IntervalUnit::YearMonth) => (0, 0, values.int(row) as i32),
        _ => {
            let mixed = values.calendar(row);
            (mixed.nanoseconds / 1000, mixed.days, mixed.months)
        }
    };
    out.put_i64(micros);
    out.put_i32(days);
    out.put_i32(months);
}

fn array(wire: &Wire, values: &Reader, row: usize, out: &mut Vec<u8>) -> Encoded {
    let (mut items, mut inner) = (values.items(row), &values.children[0]);
    out.put_i32(if items.is_empty() { 0 } else { wire.dimensions as i32 });
    // The flag for NULLs, which the server works out for itself.
    out.put_i32(0);
    out.put_u32(wire.element.oid());
    if items.is_empty() {
        return Ok(());
    }
    let mut dimension = |length: usize| {
        out.put_i32(length as i32);
        out.put_i32(1);
    };
    dimension(items.len());
    for _ in 1..wire.dimensions {
        let length = inner.items(items.start).len();
        if length == 0 || items.clone().any(|item| inner.is_null(item) || inner.items(item).len() != length) {
            return Err(
                "and PostgreSQL's inner arrays must be of one length above 0 (store it with to_json())",
            );
        }
        dimension(length);
        (items, inner) = (inner.items(items.start).start..inner.items(items.end - 1).end, &inner.children[0]);
    }
    items.try_for_each(|item| field(wire, inner, item, out))
}
