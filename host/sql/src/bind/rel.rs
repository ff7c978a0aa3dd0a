//! A node together with the names by which SQL can reach its columns.

use arrow::datatypes::DataType;
use wasmill_expr::{Expr, ops};
use wasmill_model::{
    Error, Result, refuse, suggest,
    types::{self, same_name},
};

use crate::{
    NodeId,
    graph::{Graph, Named},
    syntax::{Term, naming::Namer},
};

#[derive(Clone, Default)]
pub struct Rel {
    pub node: NodeId,
    /// In the order of `*`. The node may have further columns, which have no name.
    pub columns: Vec<Column>,
}

#[derive(Clone)]
pub struct Column {
    pub qualifier: Option<String>,
    pub name: String,
    pub index: usize,
    pub data_type: DataType,
    /// Left out of `*`, and found only if no other column has the name.
    pub hidden: bool,
    /// Hidden by USING, and so still part of its own relation's `t.*`.
    pub join_key: bool,
}

impl Column {
    pub fn new(name: String, index: usize, data_type: DataType) -> Self {
        Self { qualifier: None, name, index, data_type, hidden: false, join_key: false }
    }

    pub fn expr(&self) -> Expr {
        Expr::column(self.index, self.data_type.clone())
    }

    fn belongs_to(&self, relation: &str) -> bool {
        self.qualifier.as_ref().is_some_and(|qualifier| same_name(qualifier, relation))
    }

    fn full_name(&self) -> String {
        self.qualifier
            .as_ref()
            .map_or_else(|| self.name.clone(), |qualifier| format!("{qualifier}.{}", self.name))
    }
}

impl Rel {
    /// All of a node's columns, by their own names.
    pub fn of(graph: &Graph, node: NodeId) -> Self {
        let fields = graph.fields(node).iter().enumerate();
        let columns =
            fields.map(|(index, field)| Column::new(field.name().clone(), index, field.data_type().clone()));
        Self { node, columns: columns.collect() }
    }

    pub fn shown(&self) -> impl Iterator<Item = &Column> {
        self.columns.iter().filter(|column| !column.hidden)
    }

    /// What `*` stands for.
    pub fn named(&self) -> Vec<Named> {
        self.shown().map(|column| (column.name.clone(), column.expr())).collect()
    }

    pub fn qualified(mut self, qualifier: &str) -> Self {
        self.columns.retain(|column| !column.join_key);
        self.columns.iter_mut().for_each(|column| column.qualifier = Some(qualifier.into()));
        self
    }

    pub fn renamed(mut self, names: Vec<String>) -> Result<Self> {
        let count = self.shown().count();
        if !names.is_empty() && names.len() != count {
            refuse!("{} names are given for {count} columns; give one for each", names.len());
        }
        self.columns
            .iter_mut()
            .filter(|column| !column.hidden)
            .zip(names)
            .for_each(|(column, name)| column.name = name);
        Ok(self)
    }

    /// The column that a path starts with, and the fields that follow it.
    pub fn find<'p>(&self, path: &'p [String]) -> Result<Option<(&Column, &'p [String])>> {
        for (hidden, qualified) in [(false, true), (false, false), (true, true), (true, false)] {
            let Some((name, fields)) = path[usize::from(qualified)..].split_first() else { continue };
            let matches = |column: &&Column| {
                column.hidden == hidden
                    && same_name(&column.name, name)
                    && (!qualified || column.belongs_to(&path[0]))
            };
            let mut found = self.columns.iter().filter(matches);
            let Some(first) = found.next() else { continue };
            if let Some(second) = found.find(|other| other.index != first.index) {
                let (first, second) = (first.full_name(), second.full_name());
                refuse!(
                    "`{name}` is ambiguous: it could be `{first}` or `{second}`; qualify it, or rename one with AS"
                );
            }
            return Ok(Some((first, fields)));
        }
        Ok(None)
    }

    pub fn resolve(&self, path: &[String]) -> Result<Option<Expr>> {
        self.find(path)?.map(|(column, fields)| descend(column.expr(), fields)).transpose()
    }

    /// A column by the exact text that a field of the query file gives.
    pub fn require(&self, name: &str) -> Result<&Column> {
        let path = [name.to_string()];
        self.find(&path)?.map(|(column, _)| column).ok_or_else(|| self.unknown(&path))
    }

    pub fn unknown(&self, path: &[String]) -> Error {
        let name = path.join(".");
        let names: Vec<String> = match path {
            [_] => self.shown().map(|column| column.name.clone()).collect(),
            _ => self.columns.iter().map(Column::full_name).collect(),
        };
        let structs =
            self.shown().filter(|column| column.data_type.is_nested()).map(|column| column.name.as_str());
        let hint = match suggest::closest(&path[0], structs).filter(|_| path.len() > 1) {
            Some(parent) => format!("did you mean `{parent}.{}`?", path[1..].join(".")),
            None => suggest::hint(&name, names.iter().map(String::as_str)),
        };
        Error::invalid(format!("there is no column `{name}`; {hint}"))
    }

    /// What `relation.*` stands for, if there is such a relation.
    pub fn star(&self, relation: &str) -> Option<Vec<Named>> {
        let members = self
            .columns
            .iter()
            .filter(|column| column.belongs_to(relation) && (column.join_key || !column.hidden));
        Some(members.map(|column| (column.name.clone(), column.expr())).collect::<Vec<_>>())
            .filter(|all| !all.is_empty())
    }

    /// The name of a select item that has no alias.
    pub fn name_of(&self, term: &Term) -> String {
        let is_qualified = |path: &[String]| matches!(self.find(path), Ok(Some((_, fields))) if path.len() - fields.len() == 2);
        Namer { is_qualified: &is_qualified }.column(term)
    }
}

pub fn descend(parent: Expr, fields: &[String]) -> Result<Expr> {
    fields.iter().try_fold(parent, |parent, name| ops::field(parent, name))
}

/// Each field of a struct as a column.
pub fn spread(parent: &Expr) -> Result<Vec<Named>> {
    let DataType::Struct(fields) = parent.data_type() else {
        refuse!("only a struct has fields to list, and this is {}", types::type_name(parent.data_type()));
    };
    let column =
        |(position, name): (usize, &String)| Ok((name.clone(), ops::field_at(parent.clone(), position)?));
    fields.iter().map(|field| field.name()).enumerate().map(column).collect()
}
