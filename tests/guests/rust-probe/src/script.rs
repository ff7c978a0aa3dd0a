//! A stateful function whose rows are commands, so that a test can tell any story with it.

use std::time::Duration;

use wasmill::{
    Context, Error, InitialState, ListState, MapState, NoOutput, Params, Result, Row, Rows, Stateful,
    Timestamp, ValueState,
};

#[derive(Params)]
struct Settings {
    ttl: Option<Duration>,
}

#[derive(Row)]
struct Command {
    op: String,
    n: Option<i64>,
}

#[derive(Row)]
struct Said {
    key: String,
    said: String,
}

#[derive(Row)]
struct Seed {
    n: i64,
}

/// The value with which a timer fails.
const POISON: i64 = -1;

#[wasmill::stateful(initial)]
struct Script {
    params: Settings,
    #[ttl(params.ttl)]
    value: ValueState<i64>,
    #[ttl(params.ttl)]
    list: ListState<i64>,
    #[ttl(params.ttl)]
    map: MapState<i64, i64>,
    #[ttl(Duration::from_secs(86_400))]
    pages: ListState<String>,
}

fn say(context: &mut Context<Said>, said: String) {
    context.emit(Said { key: context.key.to_string(), said });
}

impl Stateful for Script {
    type Input = Command;
    type Output = Said;

    fn on_rows(&mut self, context: &mut Context<Said>, rows: Rows<Command>) -> Result<()> {
        let (mut counted, mut last, mut sorted) = (0, i64::MIN, true);
        for Command { op, n } in rows {
            let n = n.unwrap_or_default();
            match &*op {
                "set" => self.value.set(n),
                "push" => self.list.push(n),
                "put" => self.map.insert(n, n * n),
                "get" => say(context, format!("{:?}", self.map.get(&n))),
                "remove" => self.map.remove(&n),
                "timer" => context.timers.register(Timestamp::from_millis(n)),
                "after" => context.timers.register(wasmill::batch().time + Duration::from_millis(n as u64)),
                "cancel" => context.timers.delete(Timestamp::from_millis(n)),
                "clear" => {
                    self.value.clear();
                    self.list.clear();
                    self.map.clear();
                    self.pages.clear();
                    context.timers.clear();
                }
                "show" => {
                    let list = Vec::from_iter(self.list.iter());
                    let map = Vec::from_iter(self.map.iter().map(|(key, _)| key));
                    let timers = Vec::from_iter(context.timers.iter().map(Timestamp::millis));
                    say(context, format!("{:?} {list:?} {map:?} {timers:?}", self.value.get()));
                }
                "fill" => self.pages.extend((0..n).map(|_| "x".repeat(1 << 16))),
                "measure" => {
                    say(context, self.pages.iter().map(|page| page.len()).sum::<usize>().to_string())
                }
                "count" => (counted, sorted, last) = (counted + 1, sorted && last <= n, n),
                "panic" => panic!("told to panic"),
                _ => return Err(Error::new(format!("told to {op}"))),
            }
        }
        if counted > 0 {
            say(context, format!("{counted} rows, sorted: {sorted}"));
        }
        Ok(())
    }

    fn on_timer(&mut self, context: &mut Context<Said>, time: Timestamp) -> Result<()> {
        say(context, format!("fired {}", time.millis()));
        if self.value.get() == Some(&POISON) {
            return Err(Error::new("a poisoned timer"));
        }
        // A timer sets another for each time in the list.
        self.list.iter().for_each(|next| context.timers.register(Timestamp::from_millis(next)));
        self.list.clear();
        Ok(())
    }
}

impl InitialState for Script {
    type Row = Seed;

    fn on_initial(&mut self, context: &mut Context<NoOutput>, row: Seed) -> Result<()> {
        self.value.set(row.n);
        context.timers.register(Timestamp::from_millis(row.n));
        Ok(())
    }
}
