//! The attributes and derives of the `wasmill` crate.
//!
//! Every attribute takes `name = "…"`, for a name in queries other than the item's own. In a
//! function, an argument called `params` is a reference to a struct that derives `Params`, and the
//! return type may be wrapped in a `Result` (any type whose name ends so).

mod derive;
mod function;
mod options;
mod stateful;

use function::Kind;
use proc_macro::TokenStream;
use syn::parse_macro_input;

fn finish(expansion: syn::Result<proc_macro2::TokenStream>) -> TokenStream {
    expansion.unwrap_or_else(syn::Error::into_compile_error).into()
}

fn function(kind: Kind, options: TokenStream, item: TokenStream) -> TokenStream {
    finish(function::expand(kind, options.into(), parse_macro_input!(item)))
}

/// A function for SQL. If an argument is NULL and is not an `Option`, the result is NULL.
///
/// With `#[scalar(columns)]`, each argument is a slice and the result a `Vec` of the same length.
#[proc_macro_attribute]
pub fn scalar(options: TokenStream, item: TokenStream) -> TokenStream {
    function(Kind::Scalar, options, item)
}

/// One row from each row. It takes a struct, or else an argument for each column, by name.
///
/// With `#[map(columns)]`, each argument is a slice and the result a `Vec` of the same length.
#[proc_macro_attribute]
pub fn map(options: TokenStream, item: TokenStream) -> TokenStream {
    function(Kind::Map, options, item)
}

/// Any number of rows from each row, as a `Vec`, an `Option` or an iterator.
#[proc_macro_attribute]
pub fn flat_map(options: TokenStream, item: TokenStream) -> TokenStream {
    function(Kind::FlatMap, options, item)
}

/// A sink that gets a row at a time. With an `AnyRow`, it gets every column.
///
/// `open = f` names a `fn() -> Result<bool>`, and `close = g` a `fn(error: Option<&str>) -> Result<()>`,
/// to be called around a partition's rows in each batch. They take `params` too if the sink does.
#[proc_macro_attribute]
pub fn foreach(options: TokenStream, item: TokenStream) -> TokenStream {
    function(Kind::Foreach, options, item)
}

/// A sink that gets a `Vec` of rows, perhaps several times a batch. It has `foreach`'s options.
#[proc_macro_attribute]
pub fn foreach_batch(options: TokenStream, item: TokenStream) -> TokenStream {
    function(Kind::ForeachBatch, options, item)
}

/// A `transformWithState` function, on a struct that implements `Stateful`. Its name in queries is
/// the struct's in snake case.
///
/// Each field is a `ValueState`, a `ListState` or a `MapState`, stored under the field's name, except
/// for one called `params`. `#[ttl(…)]` on a field takes a `Duration` or an `Option` of one, and may
/// use `params`. `#[stateful(initial)]` says that the struct implements `InitialState` too.
#[proc_macro_attribute]
pub fn stateful(options: TokenStream, item: TokenStream) -> TokenStream {
    finish(stateful::expand(options.into(), parse_macro_input!(item)))
}

/// Makes a struct a row, or a STRUCT within one. `#[column(name = "…")]` renames a field.
#[proc_macro_derive(Row, attributes(column))]
pub fn row(item: TokenStream) -> TokenStream {
    finish(derive::row(&parse_macro_input!(item)))
}

/// Makes a struct a function's params. A field is required unless it is an `Option` or has
/// `#[param(default = …)]`, with the value as a query would give it. `#[param(name = "…")]` renames it.
#[proc_macro_derive(Params, attributes(param))]
pub fn params(item: TokenStream) -> TokenStream {
    finish(derive::params(&parse_macro_input!(item)))
}
