//! The passes that rebuild the graph. Each keeps the order in which a row meets its conditions.

mod filters;
mod joins;
mod prune;
mod tidy;
mod usage;

pub use self::{filters::push_filters, prune::prune_columns, tidy::tidy, usage::needed_columns};
