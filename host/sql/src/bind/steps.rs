//! The steps of a query file.

use arrow::{compute::SortOptions, datatypes::Fields};
use wasmill_expr::{Expr, order};
use wasmill_model::{
    OutputMode, Result,
    function::FunctionKind,
    query::{Action, Keep, MapSpec, Params, StatefulSpec, Step, TimeMode, WatermarkSpec},
    refuse,
    types::{self, same_name, type_name},
};

use super::{Binder, rel::Rel};
use crate::{
    Call, Dedup, Function, NodeId, Op, Stateful,
    graph::{Origin, Part},
};

impl Binder<'_> {
    pub(super) fn step(&mut self, index: usize, step: &Step, previous: Rel) -> Result<Rel> {
        let (place, kind) = (format!("steps[{index}]"), step.action.kind());
        self.origin = Origin::new(Part {
            label: step.name.clone().unwrap_or_else(|| place.clone()),
            field: format!("{place}.{kind}"),
            stem: step.name.clone().unwrap_or_else(|| kind.into()),
            stem_is_id: step.name.is_some() && !matches!(step.action, Action::Sql(_)),
        });
        let input =
            self.view_or(&step.from, &previous).map_err(|error| error.in_field(format!("{place}.from")))?;
        let rel = match &step.action {
            Action::Sql(sql) => self.sql(sql),
            Action::WithWatermark(spec) => {
                let column = input.require(&spec.column).map(|column| column.index);
                let rel = column.and_then(|column| self.watermark(input, column, spec.clone()));
                self.field("column", rel)
            }
            Action::DropDuplicates(keys) => self.dedup(input, keys, false),
            Action::DropDuplicatesWithinWatermark(keys) => self.dedup(input, keys, true),
            Action::Map(spec) => self.map(input, spec, FunctionKind::Map),
            Action::FlatMap(spec) => self.map(input, spec, FunctionKind::FlatMap),
            Action::TransformWithState(spec) => self.stateful(input, spec),
        };
        let rel = rel.map_err(|error| error.in_field(&self.origin.part.field))?;
        self.views.extend(step.name.clone().map(|name| (name, rel.clone())));
        Ok(rel)
    }

    /// Blames a field of the step in hand.
    fn field<T>(&self, name: &str, result: Result<T>) -> Result<T> {
        result.map_err(|error| error.in_field(format!("{}.{name}", self.origin.part.field)))
    }

    pub(super) fn watermark(&mut self, mut rel: Rel, column: usize, spec: WatermarkSpec) -> Result<Rel> {
        let data_type = self.graph.fields(rel.node)[column].data_type();
        if *data_type != types::timestamp() {
            refuse!(
                "watermark column `{}` has type {}; cast it to a TIMESTAMP",
                spec.column,
                type_name(data_type)
            );
        }
        // As in Spark, a static table has no watermark.
        if self.graph[rel.node].streaming {
            rel.node = self.graph.add_over(Op::Watermark { column, spec }, rel.node, &self.here())?;
        }
        Ok(rel)
    }

    fn dedup(&mut self, mut rel: Rel, names: &[String], within_watermark: bool) -> Result<Rel> {
        let keys = if names.is_empty() {
            rel.shown().map(|column| column.index).collect()
        } else {
            key_columns(&rel, names)?
        };
        keys.iter().try_for_each(|key| {
            order::require_order("a key", self.graph.fields(rel.node)[*key].data_type())
        })?;
        // The streaming analysis fills in the column and the delay.
        let expiry = within_watermark.then_some((0, 0));
        rel.node =
            self.graph.add_over(Op::Dedup(Dedup { keys, late: None, expiry }), rel.node, &self.here())?;
        Ok(rel)
    }

    fn step_call(&self, rel: &Rel, name: &str, params: &Params, kind: FunctionKind) -> Result<Call> {
        let function = match name.split_once('.') {
            Some((module, name)) => self.guest(module, name, params, kind)?,
            None => {
                refuse!("`{name}` names no module; write it as `alias.{name}`, with an alias from `modules`")
            }
        };
        let arguments = self.by_name(rel, &function, function.signature.input.fields())?;
        Ok(Call { function, arguments })
    }

    /// The columns that a function declares, widened.
    fn by_name(&self, rel: &Rel, function: &Function, wanted: &Fields) -> Result<Vec<Expr>> {
        let name = format!("`{}.{}`", function.module, function.signature.name);
        let mut columns = Vec::new();
        for field in wanted {
            let column = rel
                .require(field.name())
                .map_err(|error| error.context(format!("{name} takes ({})", types::ddl(wanted))))?;
            columns.push(self.widen(
                &format!("column `{}` of {name}", field.name()),
                column.expr(),
                field.data_type(),
            )?);
        }
        Ok(columns)
    }

    fn map(&mut self, rel: Rel, spec: &MapSpec, kind: FunctionKind) -> Result<Rel> {
        let call = self.field("function", self.step_call(&rel, &spec.function, &spec.params, kind))?;
        let output = call.function.signature.output.fields().clone();
        let is_output = |name: &str| output.iter().any(|field| same_name(field.name(), name));
        let keep = match &spec.keep {
            Keep::Nothing => Vec::new(),
            Keep::All => {
                rel.shown().filter(|column| !is_output(&column.name)).map(|column| column.index).collect()
            }
            Keep::Columns(names) => match names.iter().find(|name| is_output(name)) {
                Some(name) => refuse!(
                    "`keep` lists `{name}`, which `{}` returns too; rename the input's",
                    spec.function
                ),
                None => self.field("keep", key_columns(&rel, names))?,
            },
        };
        let fields =
            keep.iter().map(|column| &self.graph.fields(rel.node)[*column]).chain(&output).cloned().collect();
        let node = self.graph.add(Op::Map { call, keep }, vec![rel.node], fields, &self.here())?;
        Ok(Rel::of(&self.graph, node))
    }

    fn stateful(&mut self, rel: Rel, spec: &StatefulSpec) -> Result<Rel> {
        if !self.graph[rel.node].streaming {
            refuse!("transformWithState reads static tables alone; make it read a source");
        }
        if spec.output_mode == Some(OutputMode::Complete) {
            refuse!("a function's `outputMode` cannot be complete; choose append or update");
        }
        let call = self.step_call(&rel, &spec.function, &spec.params, FunctionKind::TransformWithState);
        let call = self.field("function", call)?;
        let keys = self.field("key", key_columns(&rel, &spec.key))?;
        let order_by = self.field(
            "orderBy",
            spec.order_by.iter().map(|text| sort_key(&rel, text)).collect::<Result<Vec<_>>>(),
        )?;
        for column in keys.iter().chain(order_by.iter().map(|(column, _)| column)) {
            order::require_order("transformWithState", self.graph.fields(rel.node)[*column].data_type())?;
        }
        let fields = call.function.signature.output.fields().clone();
        let output_time =
            spec.event_time_column.as_ref().map(|name| output_time(&fields, name, spec.time_mode));
        let output_time = self.field("eventTimeColumn", output_time.transpose())?;
        let initial = spec
            .initial_state
            .as_ref()
            .map(|table| self.initial_state(table, rel.node, &keys, &call.function));
        let inputs = [rel.node].into_iter().chain(self.field("initialState", initial.transpose())?).collect();
        let op = Op::Stateful(Stateful {
            call,
            keys,
            order_by,
            time_mode: spec.time_mode,
            late: None,
            output_time,
        });
        let node = self.graph.add(op, inputs, fields.to_vec(), &self.here())?;
        Ok(Rel::of(&self.graph, node))
    }

    fn initial_state(
        &mut self,
        name: &str,
        input: NodeId,
        keys: &[usize],
        function: &Function,
    ) -> Result<NodeId> {
        let table = self.view(name)?;
        if self.graph[table.node].streaming {
            refuse!("`{name}` is a stream, and initial state is read once; list it under `tables`");
        }
        let Some(initial) = &function.signature.initial else {
            refuse!(
                "`{}.{}` takes no initial state; remove `initialState`",
                function.module,
                function.signature.name
            );
        };
        let keys = keys.iter().map(|key| &self.graph.fields(input)[*key]);
        let wanted: Fields = keys.chain(initial.fields()).cloned().collect();
        let columns =
            wanted.iter().map(|field| field.name().clone()).zip(self.by_name(&table, function, &wanted)?);
        Ok(self.project(&table, columns.collect())?.node)
    }
}

/// The named columns, each once.
fn key_columns(rel: &Rel, names: &[String]) -> Result<Vec<usize>> {
    let mut keys = Vec::new();
    for name in names {
        let index = rel.require(name)?.index;
        if !keys.contains(&index) {
            keys.push(index);
        }
    }
    Ok(keys)
}

/// `ts` or `ts DESC`.
fn sort_key(rel: &Rel, text: &str) -> Result<(usize, SortOptions)> {
    let (name, descending) = match text.trim().rsplit_once(char::is_whitespace) {
        Some((name, direction)) if direction.eq_ignore_ascii_case("desc") => (name, true),
        Some((name, direction)) if direction.eq_ignore_ascii_case("asc") => (name, false),
        _ => (text, false),
    };
    Ok((rel.require(name.trim())?.index, SortOptions { descending, nulls_first: !descending }))
}

fn output_time(fields: &Fields, name: &str, time_mode: TimeMode) -> Result<usize> {
    if time_mode != TimeMode::EventTime {
        refuse!("`eventTimeColumn` needs `timeMode: eventTime`, not {time_mode}");
    }
    let column = types::find_column(fields, name)?;
    if *fields[column].data_type() != types::timestamp() {
        refuse!(
            "`{name}` has type {}; name a TIMESTAMP that the function returns",
            type_name(fields[column].data_type())
        );
    }
    Ok(column)
}
