//! A call that is being bound, and the ways to finish it.

use std::{
    borrow::Cow,
    collections::HashMap,
    sync::{Arc, Mutex, PoisonError},
};

use arrow::{array::ArrayRef, datatypes::DataType};
use wasmill_expr::{
    Call, CastMode, Expr, Op, Value, cast, coerce,
    kernel::{Args, Row},
    nested, ops, order,
};
use wasmill_model::{Result, Zone, refuse, types};

use crate::function::Type;

pub(crate) struct Site {
    pub name: &'static str,
    pub arguments: Vec<Expr>,
    pub zone: Zone,
    /// Called by a `try_` name.
    pub lenient: bool,
}

impl Site {
    pub fn data_type(&self, argument: usize) -> DataType {
        self.arguments[argument].data_type().clone()
    }

    /// The type of an array argument's elements.
    pub fn element_type(&self, argument: usize) -> DataType {
        nested::element_type(self.arguments[argument].data_type()).cloned().unwrap_or(DataType::Null)
    }

    pub fn argument(&self, argument: usize) -> Expr {
        self.arguments[argument].clone()
    }

    /// Fills in an optional argument.
    pub fn or_default(mut self, argument: usize, default: Expr) -> Self {
        if self.arguments.len() == argument {
            self.arguments.push(default);
        }
        self
    }

    pub fn coerce(mut self, argument: usize, to: Type) -> Result<Self> {
        let what = format!("argument {} of {}", argument + 1, self.name);
        self.arguments[argument] = to.coerce(&what, self.argument(argument), self.zone)?;
        Ok(self)
    }

    pub fn cast(mut self, argument: usize, to: &DataType) -> Result<Self> {
        self.arguments[argument] = cast(self.argument(argument), to, CastMode::Ansi, self.zone)?;
        Ok(self)
    }

    /// Casts the first argument, leniently for a `try_` name.
    pub fn into_cast(self, to: &DataType) -> Result<Expr> {
        cast(self.argument(0), to, if self.lenient { CastMode::Try } else { CastMode::Ansi }, self.zone)
    }

    /// Casts all the arguments to their common type.
    pub fn unify(self) -> Result<Self> {
        Ok(Self { arguments: coerce::unify(self.name, self.arguments, self.zone)?, ..self })
    }

    /// Gives the elements of the first argument, an array, and another argument one type.
    pub fn unify_element(self, value: usize) -> Result<Self> {
        let common = coerce::common_type_of(self.name, [&self.element_type(0), &self.data_type(value)])?;
        self.cast(0, &types::list(common.clone()))?.cast(value, &common)
    }

    /// Refuses a first argument that cannot be compared.
    pub fn ordered(self) -> Result<Self> {
        order::require_order(self.name, &self.data_type(0)).map(|()| self)
    }

    pub fn operator(self, op: Op) -> Result<Expr> {
        let build = if self.lenient { ops::try_binary } else { ops::binary };
        build(op, self.argument(0), self.argument(1), self.zone)
    }

    pub fn constant(&self, argument: usize) -> Result<Value<'_>> {
        match self.arguments[argument].constant() {
            Some(value) => Ok(value),
            None => refuse!("argument {} of {} must be a constant", argument + 1, self.name),
        }
    }

    pub fn constant_text(&self, argument: usize) -> Result<Cow<'_, str>> {
        match self.constant(argument)? {
            Value::Str(text) => Ok(text),
            _ => refuse!("argument {} of {} must be a string that is not NULL", argument + 1, self.name),
        }
    }

    /// Compiles a string argument such as a pattern: now if it is constant, else as rows need it.
    pub fn prepare<T>(&self, argument: usize, compile: fn(&str) -> Result<T>) -> Result<Prepared<T>> {
        let constant = match self.arguments[argument].constant() {
            Some(Value::Str(text)) => {
                Some(Arc::new(compile(&text).map_err(|error| error.context(self.name))?))
            }
            _ => None,
        };
        Ok(Prepared { argument, compile, constant, recent: Mutex::default() })
    }

    pub fn call(
        self,
        data_type: DataType,
        kernel: impl Fn(&Args) -> Result<ArrayRef> + Send + Sync + 'static,
    ) -> Call {
        Call::new(self.name, self.arguments, data_type, kernel).lenient(self.lenient)
    }

    /// Finishes with a kernel over whole columns.
    pub fn columns(
        self,
        data_type: DataType,
        kernel: impl Fn(&Args) -> Result<ArrayRef> + Send + Sync + 'static,
    ) -> Result<Expr> {
        Ok(self.call(data_type, kernel).fold())
    }

    /// Finishes with a value for each row. A NULL argument makes it NULL.
    pub fn rows(
        self,
        data_type: DataType,
        each: impl Fn(Row) -> Result<Value> + Send + Sync + 'static,
    ) -> Result<Expr> {
        self.columns(data_type, move |args| args.map(&mut &each))
    }

    /// Finishes with a string for each row. A NULL argument makes it NULL.
    pub fn text(self, each: impl Fn(Row, &mut String) -> Result<()> + Send + Sync + 'static) -> Result<Expr> {
        self.columns(DataType::Utf8, move |args| args.write(&mut &each))
    }
}

pub(crate) struct Prepared<T> {
    argument: usize,
    compile: fn(&str) -> Result<T>,
    constant: Option<Arc<T>>,
    recent: Mutex<HashMap<String, Arc<T>>>,
}

impl<T> Prepared<T> {
    const MOST_RECENT: usize = 256;

    pub fn get(&self, row: Row) -> Result<Cow<'_, Arc<T>>> {
        if let Some(constant) = &self.constant {
            return Ok(Cow::Borrowed(constant));
        }
        let (text, mut recent) =
            (row.str(self.argument), self.recent.lock().unwrap_or_else(PoisonError::into_inner));
        if !recent.contains_key(text) {
            if recent.len() == Self::MOST_RECENT {
                recent.clear();
            }
            recent.insert(text.into(), Arc::new((self.compile)(text)?));
        }
        Ok(Cow::Owned(recent[text].clone()))
    }
}
