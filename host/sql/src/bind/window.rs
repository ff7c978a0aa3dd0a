//! `window()`, `session_window()` and `window_time()`.
//!
//! As in Spark, a SELECT has at most one window. It becomes a column of the input, and rows that have
//! no window are dropped.

use arrow::datatypes::DataType;
use wasmill_expr::{Expr, Op, Value, coerce, ops, window};
use wasmill_model::{Result, Zone, refuse, time::Micros, types};

use super::scope::{DEFERRED, Place, Scope};
use crate::syntax::{Term, literal};

/// How many windows one row may fall in.
const MAX_OVERLAP: i64 = 100_000;

pub struct TimeWindow {
    pub name: &'static str,
    pub column: Expr,
    definition: Expr,
}

impl TimeWindow {
    pub fn is_session(&self) -> bool {
        self.name == "session_window"
    }
}

fn is_window(data_type: &DataType) -> bool {
    [types::timestamp(), types::TIMESTAMP_NTZ].into_iter().any(|time| *data_type == types::window(time))
}

fn parse_length(text: &str) -> Option<Micros> {
    literal::units(text)?.micros()
}

fn length(what: &str, value: &Expr) -> Result<Micros> {
    let length = match value.constant() {
        Some(Value::Str(text)) => parse_length(&text),
        Some(Value::Int(micros)) if *value.data_type() == types::DAY_TIME_INTERVAL => Some(micros),
        _ => None,
    };
    match length {
        Some(length) => Ok(length),
        None => {
            refuse!("{what} is {value}; give a constant such as '10 minutes' (months have no fixed length)")
        }
    }
}

impl Scope<'_, '_> {
    pub(super) fn window_time(&mut self, operands: &[Term]) -> Result<Expr> {
        match &self.bind_all(operands)?[..] {
            [value] if is_window(value.data_type()) => window::last_instant(value.clone()),
            _ => refuse!("window_time() takes one column that window() or session_window() made"),
        }
    }

    pub(super) fn time_window(&mut self, name: &str, operands: &[Term]) -> Result<Expr> {
        self.require_room("a time window")?;
        let mut arguments = self.within(Place::Row("a time window"), |scope| scope.bind_all(operands))?;
        let per_row = |argument: &Expr| argument.columns().last().is_none_or(|last| *last < DEFERRED);
        if arguments.is_empty() || !self.variables.is_empty() || !arguments.iter().all(per_row) {
            refuse!("{name}() takes a time column and a length, as in {name}(ts, '10 minutes')");
        }
        let time = match arguments.remove(0) {
            span if is_window(span.data_type()) => window::last_instant(span)?,
            time if matches!(time.data_type(), DataType::Timestamp(..)) => time,
            other => coerce::implicit(name, other, &types::timestamp(), self.binder.zone)?,
        };
        let (name, definition) = match name {
            "window" => ("window", fixed(time, &arguments)?),
            _ => ("session_window", session(time, &arguments)?),
        };
        if let Some(known) = &self.window {
            if known.definition != definition {
                refuse!("a SELECT can have only one time window; compute the other in a step of its own");
            }
            return Ok(known.column.clone());
        }
        let column = self.add_window(name, definition.clone())?;
        self.window = Some(TimeWindow { name, column: column.clone(), definition });
        Ok(column)
    }

    fn add_window(&mut self, name: &str, definition: Expr) -> Result<Expr> {
        if matches!(definition.data_type(), DataType::List(_)) {
            let (_, window) = self.explode(name, definition, false, false)?.remove(0);
            return self.settle(window);
        }
        let definition = self.settle(definition)?;
        let column = self.binder.append(&mut self.rel, name, definition)?;
        self.binder.filter(&mut self.rel, vec![ops::is_not_null(column.clone())])?;
        Ok(column)
    }
}

/// The window of a time, or an array of them if windows overlap.
fn fixed(time: Expr, arguments: &[Expr]) -> Result<Expr> {
    let ([size] | [size, _] | [size, _, _]) = arguments else {
        refuse!("window() takes a time, a length, and optionally a slide and a start");
    };
    let size = length("the window's length", size)?;
    let slide = arguments.get(1).map_or(Ok(size), |slide| length("the window's slide", slide))?;
    let start = arguments.get(2).map_or(Ok(0), |start| length("the window's start", start))?;
    if slide <= 0 || slide > size {
        refuse!("a window's length and slide must be above zero, and the slide no longer than the length");
    }
    if start.unsigned_abs() >= slide.unsigned_abs() {
        refuse!("a window's start must be shorter than its slide; it is an offset, such as '15 minutes'");
    }
    if size / slide > MAX_OVERLAP {
        refuse!(
            "each row would fall in {} windows and the limit is {MAX_OVERLAP}; slide further",
            size / slide
        );
    }
    Ok(if slide == size {
        window::tumbling(time, size, start)
    } else {
        window::sliding(time, size, slide, start)
    })
}

fn session(time: Expr, arguments: &[Expr]) -> Result<Expr> {
    let [gap] = arguments else { refuse!("session_window() takes a time and a gap") };
    let gap = match gap.data_type() {
        DataType::Utf8 if gap.as_literal().is_some() => window::length(length("the session's gap", gap)?),
        DataType::Utf8 => window::length_of(gap.clone(), parse_length),
        DataType::Duration(_) => gap.clone(),
        calendar if *calendar == types::CALENDAR_INTERVAL => {
            let zone = Zone::UTC;
            ops::binary(
                Op::Subtract,
                ops::binary(Op::Add, time.clone(), gap.clone(), zone)?,
                time.clone(),
                zone,
            )?
        }
        other => return Err(coerce::wrong_type("the session's gap", "a string or an interval", other)),
    };
    Ok(window::session(time, gap))
}
