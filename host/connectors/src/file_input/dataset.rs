//! What a file stream and a file table share: a location, a format and a schema.

use std::{path::PathBuf, sync::Arc};

use arrow::datatypes::{DataType, Fields, SchemaRef};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use wasmill_model::{ErrorKind, Result, Zone, query::InputSpec, refuse, types};
use wasmill_storage::in_parallel;
use wasmill_text::infer;

use super::{
    Warnings,
    location::Location,
    scanner::{self, File},
    schema::{self, Evolution, METADATA},
};
use crate::{
    BuildContext,
    format::{InputFile, Kind, ReadFormat},
    stored,
};

/// A stream's first schema comes from the start of its oldest files. Later columns count as new.
const SAMPLE_FILES: usize = 1000;
const SAMPLE_BYTES: u64 = 64 << 20;
const SAMPLE_BYTES_OF_A_FILE: u64 = 8 << 20;

/// What a stream has learnt from its files, as DDL. It keeps this in the checkpoint.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Learnt {
    pub columns: Option<String>,
    pub partitions: String,
}

pub(super) enum Use {
    Table,
    Stream(Option<Learnt>),
}

#[derive(Clone)]
pub(super) struct Dataset {
    pub location: Arc<Location>,
    pub format: Arc<ReadFormat>,
    pub zone: Zone,
    pub schema: SchemaRef,
    pub hidden_columns: usize,
    /// The columns that files hold, and those that folders name.
    pub columns: Fields,
    pub partitions: Fields,
    pub rescued: Option<String>,
    pub inferred: bool,
    pub evolution: Evolution,
    pub has_dead_letters: bool,
    pub ignore_missing: bool,
    pub ignore_corrupt: bool,
    hints: Fields,
}

impl Dataset {
    /// `own_options` are those of the stream or the table.
    pub fn new(
        kind: Kind,
        spec: &InputSpec,
        own_options: &[&str],
        usage: Use,
        context: &BuildContext,
    ) -> Result<Self> {
        let options = &spec.options;
        let mut names = ReadFormat::option_names(kind);
        names.extend([Location::OPTIONS, own_options, &["ignoreMissingFiles", "ignoreCorruptFiles"]]);
        if kind != Kind::Text {
            names.push(&["rescuedDataColumn", "schemaHints"]);
        }
        options.allow_only(&names)?;

        let parse = |ddl: &str| types::parse_schema(ddl).map(|schema| schema.fields().clone());
        let ddl = spec.schema.as_deref().or((kind == Kind::Text).then_some("value STRING"));
        let given = ddl.map(parse).transpose().map_err(|error| error.context("schema"))?;
        let is_stream = matches!(usage, Use::Stream(_));
        let evolution = Evolution::parse(options, given.is_none() && is_stream)?;
        if given.is_some()
            && evolution.looks_for_columns()
            && kind == Kind::Csv
            && !options.flag("header", false)?
        {
            refuse!(
                "without `header`, a CSV file cannot name a new column; remove `schemaEvolutionMode`, or set it to `rescue`"
            );
        }
        if given.is_some() && options.get("schemaHints").is_some() {
            refuse!(
                "`schemaHints` is for an inferred schema; put its columns in `schema`, or remove `schema`"
            );
        }
        let rescues = evolution == Evolution::Rescue || (given.is_none() && evolution != Evolution::None);
        let rescued =
            options.get("rescuedDataColumn").or(rescues.then_some("_rescued_data")).map(String::from);
        let format = ReadFormat::parse(kind, options, context.zone, rescued.clone())?;
        let location = Arc::new(Location::new(options, &context.storage)?);
        let hints = parse(options.get("schemaHints").unwrap_or_default())
            .map_err(|error| error.context("option `schemaHints`"))?;

        // A worker must not infer anew, since it could see other files than the driver saw.
        let outline = context.outline.as_ref().map(stored::decode).transpose()?;
        let learnt = outline.or(if let Use::Stream(learnt) = usage { learnt } else { None });
        let partitions = match &learnt {
            Some(learnt) => parse(&learnt.partitions)?,
            None => schema::partition_columns(&location)?,
        };
        let mut dataset = Self {
            partitions: schema::overrule(&partitions, given.as_ref().unwrap_or(&hints)),
            ignore_missing: options.flag("ignoreMissingFiles", false)?,
            ignore_corrupt: options.flag("ignoreCorruptFiles", false)? && !format.fails_fast(),
            format: Arc::new(format),
            zone: options.get("timeZone").map_or(Ok(context.zone), str::parse)?,
            schema: types::schema([]),
            hidden_columns: 0,
            columns: Fields::empty(),
            inferred: given.is_none() || evolution == Evolution::AddNewColumns,
            has_dead_letters: context.has_dead_letters,
            location,
            rescued,
            evolution,
            hints,
        };
        let columns = match (given, learnt.and_then(|learnt| learnt.columns)) {
            (Some(given), Some(learnt)) if dataset.inferred => {
                infer::unite(&given, &parse(&learnt)?, infer::with_new_fields)
            }
            (Some(given), _) => given,
            (None, Some(learnt)) => dataset.with_hints(&parse(&learnt)?),
            (None, None) => dataset.with_hints(&dataset.infer(is_stream)?),
        };
        dataset.adopt(&columns).map(|()| dataset)
    }

    fn with_hints(&self, columns: &Fields) -> Fields {
        infer::unite(&schema::overrule(columns, &self.hints), &self.hints, |own, _| own.clone())
    }

    fn is_added_column(&self, name: &str) -> bool {
        schema::find(&self.partitions, name).is_some()
            || self.rescued.as_ref().is_some_and(|own| types::same_name(own, name))
    }

    /// As in Spark, partition columns come after the files' own.
    fn adopt(&mut self, columns: &Fields) -> Result<()> {
        self.columns = schema::without(columns, |name| self.is_added_column(name));
        let rescued = self.rescued.iter().map(|name| types::field(name, DataType::Utf8));
        let visible: Fields = self.columns.iter().chain(&self.partitions).cloned().chain(rescued).collect();
        let metadata = types::field(METADATA, DataType::Struct(schema::metadata_fields()));
        let hidden = schema::find(&visible, METADATA).is_none().then_some(metadata);
        self.hidden_columns = hidden.iter().count();
        self.schema = types::schema(visible.iter().cloned().chain(hidden));
        self.format.check(&self.columns)
    }

    pub fn learnt(&self) -> Learnt {
        Learnt {
            columns: self.inferred.then(|| types::ddl(&self.columns)),
            partitions: types::ddl(&self.partitions),
        }
    }

    pub fn outline(&self) -> Option<Value> {
        stored::encode(&self.learnt()).ok()
    }

    /// The path with its links resolved and allowed.
    pub fn resolve(&self, name: &str) -> Result<PathBuf> {
        self.location.storage.resolve(&self.location.path(name))
    }

    /// The columns of one file, going by about `sample` bytes. None for one that reading will skip.
    fn columns_of(&self, file: &File, sample: u64) -> Result<Fields> {
        let path = self.resolve(&file.name)?;
        let opened = self.location.storage.store.open(&path);
        match opened.and_then(|reader| self.format.infer(&InputFile::new(&path, reader, u64::MAX), sample)) {
            Err(error) if error.is_missing() => Ok(Fields::empty()),
            Err(error) if error.kind == ErrorKind::Data && self.ignore_corrupt => Ok(Fields::empty()),
            found => Ok(schema::without(&found?, |name| self.is_added_column(name))),
        }
    }

    fn infer(&self, sampled: bool) -> Result<Fields> {
        if self.location.is_missing()? {
            return Err(self.location.missing());
        }
        let (mut columns, mut bytes) = (Fields::empty(), 0);
        let sample = if sampled { SAMPLE_BYTES_OF_A_FILE } else { u64::MAX };
        let (files, threads) =
            (scanner::list_files(&self.location, Warnings::silent())?, self.location.threads(1));
        for (round, files) in files.chunks(threads).enumerate() {
            if sampled && !columns.is_empty() && (round * threads >= SAMPLE_FILES || bytes >= SAMPLE_BYTES) {
                break;
            }
            for found in in_parallel(files, threads, &|file| self.columns_of(file, sample))? {
                columns = infer::unite(&columns, &found, infer::common_type);
            }
            bytes += files.iter().map(|file| file.size.min(sample)).sum::<u64>();
        }
        if columns.is_empty() && self.hints.is_empty() {
            refuse!(
                "no file at `{}` has a record to infer the columns from; give a `schema`, or add a file",
                self.location.given
            );
        }
        // SQL could not tell apart names that differ only in case.
        types::parse_schema(&types::ddl(&columns)).map_err(|error| error.context(&self.location.given))?;
        Ok(schema::settle(&columns))
    }

    /// If the files have columns that the schema lacks: the wider columns, and the first such file.
    pub fn widen<'a>(&self, files: &'a [File], threads: usize) -> Result<Option<(Fields, &'a File)>> {
        let wider = |found: &Fields| {
            let columns = infer::unite(&self.columns, &schema::settle(found), infer::with_new_fields);
            // A hinted column keeps exactly its type, even a struct.
            schema::overrule(&columns, &self.hints)
        };
        let news = in_parallel(files, self.location.threads(threads), &|file| {
            self.columns_of(file, u64::MAX).map(|found| (wider(&found) != self.columns).then_some(found))
        })?;
        let first = files.iter().zip(&news).find(|(_, found)| found.is_some());
        let all = news
            .iter()
            .flatten()
            .fold(Fields::empty(), |all, found| infer::unite(&all, found, infer::common_type));
        Ok(first.map(|(file, _)| (wider(&all), file)))
    }
}
