//! The loop of a stateful function.

use std::{marker::PhantomData, time::Duration};

use super::{Call, FunctionKind, Handler, Probe, Signature, Variable};
use crate::{
    AnyRow, Context, InitialState, MapState, NoOutput, Result, Rows, Stateful, Timers, Timestamp, Value,
    abi::{self, Phase},
    column::{Owned, Table},
    schema::Field,
};

/// Implemented by the attribute `stateful`.
pub trait Keyed: Stateful {
    /// The columns of its initial state, if it takes any.
    fn initial_fields() -> Option<Vec<Field>>;

    fn initial(&mut self, turn: Turn<'_>) -> Result<()>;

    fn each_variable(&mut self, visit: impl FnMut(&mut dyn Variable));
}

pub fn variable<V: Variable>(name: &str, ttl: Option<Duration>) -> abi::StateVariable {
    // 0 would mean for ever.
    let ttl_ms = ttl.map_or(0, |ttl| ttl.as_millis().clamp(1, u64::MAX.into()) as u64);
    abi::StateVariable { name: name.into(), ttl_ms, ..V::declare() }
}

pub fn keyed_signature<F: Keyed>(state: Vec<abi::StateVariable>) -> Signature {
    let mut probe = Probe::new(FunctionKind::Stateful);
    probe.row::<F::Input>("value");
    Signature { state, initial: F::initial_fields(), ..probe.returns::<F::Output>(super::never) }
}

/// One key's part of a call.
pub struct Turn<'t> {
    key: AnyRow<'t>,
    timers: &'t mut Timers,
    output: &'t mut Owned,
    table: &'t mut Table,
    range: std::ops::Range<usize>,
    more: bool,
}

impl Turn<'_> {
    #[inline]
    fn run<I, O>(self, handler: impl FnOnce(&mut Context<O>, Rows<I>) -> Result<()>) -> Result<()> {
        let Self { key, timers, output, table, range, more } = self;
        let mut error = None;
        let rows = Rows { table, range, more, error: &mut error, row: PhantomData };
        let result = handler(&mut Context { key, timers, output, emits: PhantomData }, rows);
        error.map_or(result, Err)
    }
}

pub fn on_initial<F: InitialState>(function: &mut F, turn: Turn<'_>) -> Result<()> {
    turn.run::<F::Row, NoOutput>(|context, mut rows| {
        rows.try_for_each(|row| function.on_initial(context, row))
    })
}

pub struct KeyedHandler<F> {
    function: F,
    timers: Timers,
    initial: Table,
    expiries: Table,
}

impl<F: Keyed> KeyedHandler<F> {
    pub fn new(function: F, variables: u32) -> Self {
        Self {
            function,
            timers: Timers(MapState::new(variables)),
            initial: Table::new(F::initial_fields().unwrap_or_default()),
            expiries: Table::new(i64::fields("expiry")),
        }
    }
}

impl<F: Keyed> Handler for KeyedHandler<F> {
    fn process(&mut self, call: &mut Call, groups: abi::Groups) -> Result<Vec<abi::Writes>> {
        let Self { function, timers, initial, expiries } = self;
        let table = match groups.phase {
            Phase::Initial => initial,
            Phase::Input => &mut call.input,
            Phase::Timers => expiries,
        };
        table.load(groups.rows);
        call.keys.load(groups.keys);
        let mut values = groups.values.into_iter();
        function
            .each_variable(|variable| values.next().into_iter().for_each(|rows| variable.begin_call(rows)));
        let offset = |item: usize| u32::from_le_bytes(groups.offsets.as_chunks().0[item]) as usize;

        let mut item = 0;
        while item < call.failures.handled {
            let mut begun = timers.0.begin_key(item);
            function.each_variable(|variable| {
                if let Err(error) = variable.begin_key(item) {
                    begun = Err(error);
                }
            });
            let key = AnyRow { columns: &call.keys.columns, row: item };
            let range = offset(item)..offset(item + 1);
            let turn = Turn { key, timers, output: &mut call.output, table, range, more: groups.more };
            let result = begun.and_then(|()| match groups.phase {
                Phase::Initial => function.initial(turn),
                Phase::Input => turn.run(|context, rows| function.on_rows(context, rows)),
                Phase::Timers => turn.run(|context, mut due| {
                    due.try_for_each(|millis| function.on_timer(context, Timestamp::from_millis(millis)))
                }),
            });
            match result {
                Ok(()) => function.each_variable(|variable| variable.end_key()),
                Err(error) => call.failures.add(item, error),
            }
            item += 1;
        }

        let mut writes = Vec::from_iter(timers.0.end_call());
        function.each_variable(|variable| writes.extend(variable.end_call()));
        Ok(writes)
    }
}
