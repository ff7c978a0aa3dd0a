//! A plan in the making: its nodes, and where in the query file each came from.

use std::{
    fmt::Display,
    ops::{Index, Range},
    rc::Rc,
};

use arrow::{
    array::{ArrayRef, RecordBatch, RecordBatchOptions},
    datatypes::{FieldRef, Fields},
};
use sqlparser::tokenizer::Location;
use wasmill_expr::{Context, Expr, ops};
use wasmill_model::{Error, OutputMode, Result, refuse, types};

use crate::{Function, Join, JoinKind, Node, NodeId, Op, Plan, SinkPlan, StreamJoin, syntax};

/// A CTE or step that is read twice can double the plan, and so can the next.
const MAX_NODES: usize = 5000;
/// The engine recurses from a source to its sinks.
const MAX_PATH: usize = 500;
const MAX_WIDTH: usize = 10_000;
/// The columns of all nodes together.
const MAX_AREA: usize = 1_000_000;

/// A source, table, step or sink of the query file.
pub struct Part {
    /// Its name, or else `steps[2]`.
    pub label: String,
    /// The field that errors blame.
    pub field: String,
    /// What the ids of its nodes start with.
    pub stem: String,
    /// Whether the stem alone names its one stateful node.
    pub stem_is_id: bool,
}

impl Part {
    pub fn named(name: &str, field: String) -> Self {
        Self { label: name.into(), field, stem: name.into(), stem_is_id: true }
    }
}

#[derive(Clone)]
pub struct Origin {
    pub part: Rc<Part>,
    pub at: Location,
    /// Nodes count in the order in which they were written, whatever the optimiser does.
    pub serial: usize,
}

impl Origin {
    pub fn new(part: Part) -> Self {
        Self { part: Rc::new(part), at: Location::empty(), serial: 0 }
    }

    pub fn blame(&self, error: Error) -> Error {
        syntax::locate(error, self.at).in_field(&self.part.field)
    }

    pub fn refuse<T>(&self, message: impl Display) -> Result<T> {
        Err(self.blame(Error::invalid(message)))
    }
}

#[derive(Default)]
pub struct Graph {
    pub nodes: Vec<Node>,
    pub origins: Vec<Origin>,
    /// Each with the field of the query file that holds it.
    pub sinks: Vec<(SinkPlan, String)>,
    pub scalars: Vec<Function>,
    pub warnings: Vec<String>,
    /// The inputs' columns that are read only when they are named, such as `_metadata`.
    pub hidden: Vec<FieldRef>,
    area: usize,
}

impl Index<NodeId> for Graph {
    type Output = Node;

    fn index(&self, id: NodeId) -> &Node {
        &self.nodes[id]
    }
}

/// An expression and the name of its column.
pub type Named = (String, Expr);

impl Graph {
    /// An empty graph for a pass to build into. It takes over all but the nodes.
    pub fn successor(&mut self) -> Self {
        let rest = std::mem::take(self);
        (self.nodes, self.origins) = (rest.nodes, rest.origins);
        Self { nodes: Vec::new(), origins: Vec::new(), area: 0, ..rest }
    }

    pub fn into_plan(self) -> Result<Plan> {
        let mut lengths: Vec<usize> = Vec::new();
        for (node, origin) in self.nodes.iter().zip(&self.origins) {
            let length = node.inputs.iter().map(|input| lengths[*input]).max().unwrap_or(0) + 1;
            if length > MAX_PATH {
                return origin.refuse(format!(
                    "a row would pass through more than {MAX_PATH} operators; split the query"
                ));
            }
            lengths.push(length);
        }
        let sinks = self.sinks.into_iter().map(|(sink, _)| sink).collect();
        Ok(Plan { nodes: self.nodes, sinks, scalars: self.scalars, warnings: self.warnings })
    }

    pub fn fields(&self, id: NodeId) -> &Fields {
        self[id].schema.fields()
    }

    pub fn width(&self, id: NodeId) -> usize {
        self.fields(id).len()
    }

    pub fn column(&self, id: NodeId, index: usize) -> Named {
        let field = &self.fields(id)[index];
        (field.name().clone(), Expr::column(index, field.data_type().clone()))
    }

    pub fn columns(&self, id: NodeId) -> Vec<Named> {
        self.all(id).map(|index| self.column(id, index)).collect()
    }

    pub fn all(&self, id: NodeId) -> Range<usize> {
        0..self.width(id)
    }

    pub fn push(&mut self, node: Node, origin: &Origin) -> Result<NodeId> {
        let width = node.schema.fields().len();
        self.area += width;
        check_width(width).map_err(|error| origin.blame(error))?;
        if self.nodes.len() >= MAX_NODES || self.area > MAX_AREA {
            return origin.refuse(format!(
                "the query is too large: its plan passes {MAX_NODES} operators or {MAX_AREA} columns in all; split it"
            ));
        }
        self.nodes.push(node);
        self.origins.push(origin.clone());
        Ok(self.nodes.len() - 1)
    }

    pub fn add(
        &mut self,
        op: Op,
        inputs: Vec<NodeId>,
        fields: Vec<FieldRef>,
        origin: &Origin,
    ) -> Result<NodeId> {
        let streaming = matches!(op, Op::Source(_)) || inputs.iter().any(|input| self[*input].streaming);
        let mode =
            inputs.first().filter(|_| streaming).map_or(OutputMode::Complete, |input| self[*input].mode);
        let (schema, step) = (types::schema(fields), origin.part.label.clone());
        self.push(Node { op, inputs, schema, step, streaming, mode, id: None }, origin)
    }

    /// Adds a node whose columns are its input's.
    pub fn add_over(&mut self, op: Op, input: NodeId, origin: &Origin) -> Result<NodeId> {
        self.add(op, vec![input], self.fields(input).to_vec(), origin)
    }

    pub fn filter(&mut self, input: NodeId, conditions: Vec<Expr>, origin: &Origin) -> Result<NodeId> {
        match balance(conditions, &ops::and)? {
            Some(condition) if condition != Expr::boolean(true) => {
                self.add_over(Op::Filter(condition), input, origin)
            }
            _ => Ok(input),
        }
    }

    /// Adds nothing if the columns are the input's as they are.
    pub fn project(&mut self, input: NodeId, columns: Vec<Named>, origin: &Origin) -> Result<NodeId> {
        let unchanged = |(index, (name, expr)): (usize, &Named)| {
            expr.as_column() == Some(index) && name == self.fields(input)[index].name()
        };
        if columns.len() == self.width(input) && columns.iter().enumerate().all(unchanged) {
            return Ok(input);
        }
        let fields =
            columns.iter().map(|(name, expr)| types::field(name, expr.data_type().clone())).collect();
        self.add(
            Op::Project(columns.into_iter().map(|(_, expr)| expr).collect()),
            vec![input],
            fields,
            origin,
        )
    }

    pub fn select(
        &mut self,
        input: NodeId,
        columns: impl IntoIterator<Item = usize>,
        origin: &Origin,
    ) -> Result<NodeId> {
        self.project(input, columns.into_iter().map(|index| self.column(input, index)).collect(), origin)
    }

    /// Puts more columns after the input's.
    pub fn append(&mut self, input: NodeId, more: Vec<Named>, origin: &Origin) -> Result<NodeId> {
        self.project(input, [self.columns(input), more].concat(), origin)
    }

    /// The sides must be in an order that the engine can run.
    pub fn join(&mut self, join: Join, [left, right]: [NodeId; 2], origin: &Origin) -> Result<NodeId> {
        let mut fields = self.fields(left).to_vec();
        if join.kind.keeps_right() {
            fields.extend(self.fields(right).iter().cloned());
        }
        let op = match self[right].streaming {
            true => Op::StreamJoin(StreamJoin { join, sides: Default::default(), output_lag: 0 }),
            false => Op::Lookup(join),
        };
        self.add(op, vec![left, right], fields, origin)
    }

    /// For each node, whether it is one of these or lies upstream of one.
    pub fn upstream(&self, of: impl IntoIterator<Item = NodeId>) -> Vec<bool> {
        let mut found = vec![false; self.nodes.len()];
        of.into_iter().for_each(|id| found[id] = true);
        for (id, node) in self.nodes.iter().enumerate().rev() {
            if found[id] {
                node.inputs.iter().for_each(|input| found[*input] = true);
            }
        }
        found
    }

    /// How many nodes and sinks read each node.
    pub fn readers(&self) -> Vec<usize> {
        let mut readers = vec![0; self.nodes.len()];
        let sinks = self.sinks.iter().map(|(sink, _)| &sink.input);
        self.nodes.iter().flat_map(|node| &node.inputs).chain(sinks).for_each(|input| readers[*input] += 1);
        readers
    }
}

impl JoinKind {
    /// Whether the right side's columns are in the output.
    pub(crate) fn keeps_right(self) -> bool {
        !matches!(self, Self::Semi | Self::Anti)
    }

    pub(crate) fn sql(self) -> &'static str {
        match self {
            Self::Inner => "inner",
            Self::Left => "left outer",
            Self::Right => "right outer",
            Self::Full => "full outer",
            Self::Semi => "left semi",
            Self::Anti => "left anti",
        }
    }
}

pub fn check_width(width: usize) -> Result<()> {
    if width > MAX_WIDTH {
        refuse!("a result has more than {MAX_WIDTH} columns; select fewer");
    }
    Ok(())
}

/// Joins operands in order into a tree that stays shallow however many they are.
pub fn balance(mut operands: Vec<Expr>, join: &dyn Fn(Expr, Expr) -> Result<Expr>) -> Result<Option<Expr>> {
    if operands.len() <= 1 {
        return Ok(operands.pop());
    }
    let right = balance(operands.split_off(operands.len().div_ceil(2)), join)?;
    balance(operands, join)?.zip(right).map(|(left, right)| join(left, right)).transpose()
}

/// Replaces each column by the expression that computes it.
pub fn substitute(expr: Expr, columns: &[Expr]) -> Expr {
    expr.rewrite(&mut |part| Some(columns[part.as_column()?].clone()))
}

/// The value, in one row, of an expression that reads no column.
pub fn evaluate_constant(expr: &Expr) -> Result<ArrayRef> {
    expr.evaluate(&batch_of(Vec::new(), 1)?, &mut Context::new(0))
}

/// Rows whose columns are named as those of VALUES are.
pub fn batch_of(columns: Vec<ArrayRef>, rows: usize) -> Result<RecordBatch> {
    let fields =
        (1..).zip(&columns).map(|(n, column)| types::field(format!("col{n}"), column.data_type().clone()));
    let (schema, options) = (types::schema(fields), RecordBatchOptions::new().with_row_count(Some(rows)));
    Ok(RecordBatch::try_new_with_options(schema, columns, &options)?)
}

/// The number of nodes in an expression, and its depth.
pub fn measure(expr: &Expr) -> (usize, usize) {
    let parts = expr.children().into_iter().map(measure);
    parts.fold((1, 1), |(size, depth), (more, below)| (size + more, depth.max(below + 1)))
}
