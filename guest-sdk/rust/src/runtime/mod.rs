//! What the macros expand to, and the component's exports. Not for authors.

mod exports;
mod keyed;
mod rowwise;

use std::cell::RefCell;

pub use keyed::{Keyed, KeyedHandler, Turn, keyed_signature, on_initial, variable};
pub use rowwise::{Call, Probe};

use crate::{
    Error, Result, Timestamp,
    abi::{self, host},
    column::Owned,
    json,
};
pub use crate::{
    abi::{FunctionKind, Param, StateVariable},
    column::Column,
    params::{declare_param, parse_param},
    schema::{DataType, Field},
    state::Variable,
};

/// Where and when a function is running.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Batch {
    /// The same across restarts.
    pub query_id: &'static str,
    pub partition: u32,
    pub id: u64,
    /// Processing time. A batch that is run again has the same time.
    pub time: Timestamp,
    pub watermark: Option<Timestamp>,
}

thread_local! {
    static BATCH: RefCell<Batch> = RefCell::default();
    static FUNCTIONS: RefCell<Vec<&'static Function>> = RefCell::default();
}

/// The batch in hand.
pub fn batch() -> Batch {
    BATCH.with_borrow(Batch::clone)
}

/// One of the module's functions, which its attribute registers.
pub struct Function {
    pub name: &'static str,
    pub doc: &'static str,
    pub params: fn() -> Vec<Param>,
    pub signature: fn() -> Signature,
    /// Parses the params, and may adjust the signature to them.
    pub configure: fn(&json::Value, &mut Signature) -> Result<Box<dyn Handler>>,
}

impl Function {
    /// Called by a static constructor, which a linker may arrange to run twice.
    pub fn register(&'static self) {
        FUNCTIONS.with_borrow_mut(|functions| {
            if !functions.iter().any(|known| std::ptr::eq(*known, self)) {
                functions.push(self);
            }
        });
    }
}

pub struct Signature {
    pub(crate) kind: FunctionKind,
    pub(crate) input: Vec<Field>,
    /// For each input column of a function that takes columns: whether its type can hold a NULL.
    pub(crate) nullable: Vec<bool>,
    pub(crate) output: Vec<Field>,
    pub state: Vec<StateVariable>,
    pub(crate) initial: Option<Vec<Field>>,
}

/// A configured function. It implements the calls of its own kind.
pub trait Handler {
    fn transform(&mut self, _call: &mut Call) -> Result<()> {
        Err(Error::new("this function is stateful"))
    }

    fn process(&mut self, _call: &mut Call, _groups: abi::Groups) -> Result<Vec<abi::Writes>> {
        Err(Error::new("this function is not stateful"))
    }

    fn open(&mut self) -> Result<bool> {
        Ok(true)
    }

    fn close(&mut self, _error: Option<&str>) -> Result<()> {
        Ok(())
    }
}

/// Stands for a value in code that is type-checked and never run.
pub fn never<T>() -> T {
    unreachable!("a signature is inferred without calling the function")
}

pub(crate) fn flush(output: &mut Owned, writes: Vec<abi::Writes>) {
    host::flush(&abi::Effects { output: output.take(), writes });
}
