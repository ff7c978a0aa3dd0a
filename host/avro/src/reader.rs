//! From a column of bytes to a column of values.

use std::{
    collections::{BTreeMap, HashMap},
    sync::Arc,
};

use arrow::{
    array::{Array, ArrayRef, BinaryArray, new_empty_array, new_null_array},
    compute::interleave,
    datatypes::DataType,
};
use parking_lot::Mutex;
use wasmill_model::{ErrorKind, Options, Result, refuse};

use crate::{MAGIC, datum::Datums, registry::Registry, schema::Schema, to_spark::conform};

pub struct Reader {
    data_type: DataType,
    writers: Writers,
}

/// How the schema that a value was written with is found.
enum Writers {
    Bare(Arc<Datums>),
    /// The id in front of each value is skipped.
    Framed(Arc<Datums>),
    Registered {
        registry: Box<Registry>,
        reader: Option<Schema>,
        known: Mutex<HashMap<u32, Arc<Datums>>>,
    },
}

pub struct Decoded {
    /// NULL for NULL and for each failure.
    pub values: ArrayRef,
    /// Ascending rows, each with what is wrong and the way out.
    pub failures: Vec<(usize, String)>,
}

impl Reader {
    /// For [`Options::allow_only`].
    pub const OPTIONS: &[&[&str]] = &[Registry::OPTIONS, &["avroSchema", "confluentFormat"]];

    /// `written` is the schema that the values were written with, and the option `avroSchema` one to
    /// resolve that against. Either stands in for the other, and `wanted` for both. `subject` is the
    /// registry's subject if the options name none; it is asked only if nothing else gives a type.
    pub fn new(
        written: Option<&str>,
        wanted: Option<DataType>,
        options: &Options,
        subject: Option<String>,
    ) -> Result<Self> {
        let written = written.map(Schema::parse).transpose()?;
        let evolved = options.get("avroSchema").map(Schema::parse).transpose()?;
        let (found, writers) = match Registry::parse(options, subject)? {
            Some(registry) => {
                let reader = match (evolved.or(written), &wanted) {
                    (None, None) => Some(registry.latest()?.1),
                    (given, _) => given,
                };
                let own = reader.clone().map(|schema| Datums::new(schema, None)).transpose()?;
                let writers =
                    Writers::Registered { registry: registry.into(), reader, known: Mutex::default() };
                (own.map_or(DataType::Null, |datums| datums.data_type), writers)
            }
            None => {
                let datums = Arc::new(match (written, evolved, &wanted) {
                    (Some(written), evolved, _) => Datums::new(written, evolved)?,
                    (None, Some(only), _) => Datums::new(only, None)?,
                    (None, None, Some(wanted)) => Datums::new(Schema::of(wanted)?, None)?,
                    (None, None, None) => refuse!("Avro needs a schema; give one, or a `schemaRegistryUrl`"),
                });
                let framing =
                    if options.flag("confluentFormat", false)? { Writers::Framed } else { Writers::Bare };
                (datums.data_type.clone(), framing(datums))
            }
        };
        let data_type = wanted.unwrap_or_else(|| found.clone());
        conform(&new_empty_array(&found), &data_type, "")?;
        Ok(Self { data_type, writers })
    }

    pub fn data_type(&self) -> &DataType {
        &self.data_type
    }

    /// Fails only if the registry does.
    pub fn decode(&self, values: &BinaryArray) -> Result<Decoded> {
        let mut failures = Vec::new();
        let mut by_id: BTreeMap<u32, (Vec<usize>, Vec<&[u8]>)> = BTreeMap::new();
        for (row, value) in values.iter().enumerate().filter_map(|(row, value)| Some((row, value?))) {
            let (id, body) = match (&self.writers, value) {
                (Writers::Bare(_), _) => (0, value),
                (_, [MAGIC, a, b, c, d, body @ ..]) => (u32::from_be_bytes([*a, *b, *c, *d]), body),
                _ => {
                    failures.push((row, NOT_FRAMED.into()));
                    continue;
                }
            };
            let (rows, bodies) = by_id.entry(id).or_default();
            rows.push(row);
            bodies.push(body);
        }

        let mut arrays = vec![new_null_array(&self.data_type, 1)];
        let mut places = vec![(0, 0); values.len()];
        for (id, (rows, bodies)) in by_id {
            let datums = match self.datums(id) {
                Err(error) if error.kind != ErrorKind::Unavailable => {
                    failures.extend(rows.iter().map(|row| (*row, format!("schema {id}: {error}"))));
                    continue;
                }
                found => found?,
            };
            let pieces = datums.decode(&bodies)?;
            let has_failed = |at: &usize| pieces.failures.binary_search_by_key(at, |(at, _)| *at).is_ok();
            let mut decoded = (0..rows.len()).filter(|at| !has_failed(at)).map(|at| rows[at]);
            for piece in pieces.arrays.iter().flat_map(|piece| self.conform(piece)) {
                match piece {
                    Ok(piece) => {
                        (0..piece.len())
                            .zip(&mut decoded)
                            .for_each(|(at, row)| places[row] = (arrays.len(), at));
                        arrays.push(piece);
                    }
                    Err(error) => failures.extend(decoded.next().map(|row| (row, error.message))),
                }
            }
            failures.extend(
                pieces.failures.iter().map(|(at, error)| (rows[*at], self.explain(bodies[*at], error))),
            );
        }
        failures.sort();
        let values = match &arrays[1..] {
            [only] if only.len() == values.len() => only.clone(),
            _ => interleave(&arrays.iter().map(AsRef::as_ref).collect::<Vec<&dyn Array>>(), &places)?,
        };
        Ok(Decoded { values, failures })
    }

    /// The whole piece, or if a value is out of its type's range, each value alone.
    fn conform(&self, piece: &ArrayRef) -> Vec<Result<ArrayRef>> {
        match conform(piece, &self.data_type, "") {
            Err(_) => (0..piece.len()).map(|at| conform(&piece.slice(at, 1), &self.data_type, "")).collect(),
            whole => vec![whole],
        }
    }

    fn datums(&self, id: u32) -> Result<Arc<Datums>> {
        match &self.writers {
            Writers::Bare(datums) | Writers::Framed(datums) => Ok(datums.clone()),
            Writers::Registered { registry, reader, known } => {
                let mut known = known.lock();
                if let Some(datums) = known.get(&id) {
                    return Ok(datums.clone());
                }
                let datums = Arc::new(Datums::new(registry.by_id(id)?, reader.clone())?);
                Ok(known.entry(id).or_insert(datums).clone())
            }
        }
    }

    fn explain(&self, value: &[u8], error: &str) -> String {
        let advice = match (&self.writers, value) {
            (Writers::Bare(_), [MAGIC, 0, _, _, _, ..]) => {
                "it looks like Confluent's wire format, so set `schemaRegistryUrl` or `confluentFormat`"
            }
            (Writers::Registered { .. }, _) => "check its producer",
            _ => "give the schema that it was written with",
        };
        format!("the value does not fit its Avro schema: {error}; {advice}")
    }
}

const NOT_FRAMED: &str = "the value does not start with a zero byte and a schema's id, as Confluent's wire format \
                          does; for bare Avro, remove `schemaRegistryUrl` and `confluentFormat`";
