//! Writing data files: [`Shape`] makes rows fit a table, and [`Stage`] puts them into files.

mod files;
mod shape;
mod stats;

pub use files::{FileSettings, Origin, Stage};
pub use shape::Shape;

/// Where change files lie.
pub const CHANGE_FOLDER: &str = "_change_data/";
