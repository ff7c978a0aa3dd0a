//! The passes that rebuild the graph. Each keeps the order in which a row meets its conditions.

mod filters;
mod joins;
mod prune;
mod tidy;

pub use self::{
    filters::push_filters,
    prune::{needed_columns, prune_columns},
    tidy::tidy,
};
