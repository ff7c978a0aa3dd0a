//! Arrays as sets. Elements keep the order in which they first appear, and NULL is an element.

use std::collections::HashSet;

use arrow::{array::ArrayRef, datatypes::DataType, row::Rows};
use wasmill_expr::{
    kernel::{Args, ok},
    order::KeyEncoder,
};
use wasmill_model::Result;

use super::{arrays::reshaped, elements, gather};
use crate::function::{Function, Type::*, custom};

pub(crate) const FUNCTIONS: &[Function] = &[
    custom("array_distinct", &[Array], |s| reshaped(s.ordered()?, |args| distinct(args, None))),
    custom("array_union", &[Array, Array], |s| reshaped(s.unify()?.ordered()?, |args| distinct(args, None))),
    custom("array_intersect", &[Array, Array], |s| {
        reshaped(s.unify()?.ordered()?, |args| distinct(args, Some(true)))
    }),
    custom("array_except", &[Array, Array], |s| {
        reshaped(s.unify()?.ordered()?, |args| distinct(args, Some(false)))
    }),
    custom("arrays_overlap", &[Array, Array], |s| s.unify()?.ordered()?.columns(DataType::Boolean, overlap)),
];

/// The keys of the elements of the first `count` arguments.
pub(super) fn keys_of(args: &Args, count: usize) -> Result<Vec<Rows>> {
    let encoder = KeyEncoder::new(elements(args, 0).data_type())?;
    (0..count).map(|argument| encoder.encode(elements(args, argument))).collect()
}

/// The distinct elements of all the arrays, or those of the first that are or are not in the second.
fn distinct(args: &Args, in_second: Option<bool>) -> Result<ArrayRef> {
    let keys = keys_of(args, args.columns.len())?;
    let kept = if in_second.is_some() { 1 } else { keys.len() };
    let sources: Vec<_> = (0..kept).map(|argument| elements(args, argument)).collect();
    let (mut seen, mut second) = (HashSet::new(), HashSet::new());
    gather(args, args.nulls(), &sources, &mut |r, picks| {
        seen.clear();
        second.clear();
        if in_second.is_some() {
            second.extend(r.items(1).map(|item| keys[1].row(item)));
        }
        for (argument, keys) in keys.iter().enumerate().take(kept) {
            let is_wanted =
                |item: &usize| in_second.is_none_or(|wanted| second.contains(&keys.row(*item)) == wanted);
            picks.add(
                argument,
                r.items(argument).filter(is_wanted).filter(|item| seen.insert(keys.row(*item))),
            );
        }
        Ok(())
    })
}

/// NULL if only a NULL element could make the arrays overlap.
fn overlap(args: &Args) -> Result<ArrayRef> {
    let (keys, mut first) = (keys_of(args, 2)?, HashSet::new());
    args.map(&mut |r| {
        first.clear();
        first.extend(r.items(0).filter(|item| !r.elements(0).is_null(*item)).map(|item| keys[0].row(item)));

        let found = r.items(1).any(|item| first.contains(&keys[1].row(item)));
        let is_certain = found
            || r.items(0).is_empty()
            || r.items(1).is_empty()
            || !(r.has_null_element(0) || r.has_null_element(1));
        ok(is_certain.then_some(found))
    })
}
