//! Write wasmill functions in Rust.
//!
//! Put one attribute on a plain function, and build the crate as a `cdylib` for `wasm32-wasip2`:
//!
//! ```
//! #[wasmill::scalar]
//! fn domain_of(email: &str) -> Option<&str> {
//!     Some(email.rsplit_once('@')?.1)
//! }
//! ```
//!
//! The attributes are [`scalar`], [`map`], [`flat_map`], [`foreach`], [`foreach_batch`] and
//! [`stateful`]. They leave the function as it is, so ordinary unit tests can call it.

// The exports exist only in a component, and much is reached only from them.
#![cfg_attr(not(target_family = "wasm"), allow(dead_code))]

mod any_row;
mod column;
mod error;
pub mod http;
pub mod log;
mod params;
#[doc(hidden)]
pub mod runtime;
mod schema;
mod state;
mod stateful;
mod time;
mod value;

pub use any_row::AnyRow;
pub use error::{Error, Result};
pub use params::{Param, Params};
pub use runtime::{Batch, batch};
pub use serde_json as json;
pub use state::{ListState, MapState, Pages, Timers, ValueState};
pub use stateful::{Context, InitialState, NoOutput, Rows, Stateful};
pub use time::{Date, Timestamp, TimestampNtz};
pub use value::{Decimal, Value};
pub use wasmill_macros::{Params, Row, flat_map, foreach, foreach_batch, map, scalar, stateful};

mod abi {
    wit_bindgen::generate!({ path: "wit", world: "guest", default_bindings_module: "crate::abi" });

    pub use self::{
        exports::wasmill::abi::functions::Guest,
        wasmill::abi::{host, types::*},
    };
}
