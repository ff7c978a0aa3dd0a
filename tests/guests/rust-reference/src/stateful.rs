use std::collections::BTreeMap;

use wasmill::{
    Context, InitialState, ListState, MapState, NoOutput, Params, Result, Row, Rows, Stateful, Timestamp,
    ValueState,
};

#[derive(Params)]
struct Reset {
    reset_at: Option<i64>,
}

#[derive(Row)]
struct Amount {
    amount: Option<i64>,
}

#[derive(Row)]
struct Total {
    total: i64,
}

#[derive(Row)]
struct KeyTotal {
    key: String,
    total: i64,
}

/// Adds the batch's amounts to the key's total, and emits it.
#[wasmill::stateful(initial)]
struct RunningTotal {
    params: Reset,
    total: ValueState<Total>,
}

impl Stateful for RunningTotal {
    type Input = Amount;
    type Output = KeyTotal;

    fn on_rows(&mut self, context: &mut Context<KeyTotal>, rows: Rows<Amount>) -> Result<()> {
        let before = self.total.get().map_or(0, |state| state.total);
        let total = rows.filter_map(|row| row.amount).try_fold(before, i64::checked_add);
        let total = total.ok_or("the total overflows BIGINT")?;
        if self.params.reset_at.is_some_and(|limit| total >= limit) {
            self.total.clear();
        } else {
            self.total.set(Total { total });
        }
        context.emit(KeyTotal { key: context.key.to_string(), total });
        Ok(())
    }
}

impl InitialState for RunningTotal {
    type Row = Total;

    fn on_initial(&mut self, _: &mut Context<NoOutput>, row: Total) -> Result<()> {
        self.total.set(row);
        Ok(())
    }
}

#[derive(Row)]
struct Numbered {
    seq: i64,
    item: Option<String>,
}

#[derive(Row, Clone)]
struct Item {
    item: Option<String>,
}

#[derive(Row)]
struct Recent {
    key: String,
    items: Vec<Option<String>>,
}

/// Keeps the key's last three items, and emits them.
#[wasmill::stateful]
struct LastThree {
    recent: ListState<Item>,
}

impl Stateful for LastThree {
    type Input = Numbered;
    type Output = Recent;

    fn on_rows(&mut self, context: &mut Context<Recent>, rows: Rows<Numbered>) -> Result<()> {
        let mut rows: Vec<_> = rows.collect();
        rows.sort_by_key(|row| row.seq);
        self.recent.extend(rows.into_iter().map(|row| Item { item: row.item }));
        let mut items: Vec<_> = self.recent.iter().collect();
        if items.len() > 3 {
            items.drain(..items.len() - 3);
            self.recent.set(items.clone());
        }
        let items = items.into_iter().map(|element| element.item).collect();
        context.emit(Recent { key: context.key.to_string(), items });
        Ok(())
    }
}

#[derive(Row)]
struct Change {
    item: Option<String>,
    delta: Option<i64>,
}

#[derive(Row)]
struct Count {
    n: i64,
}

#[derive(Row)]
struct ItemCount {
    key: String,
    item: Option<String>,
    n: i64,
}

/// Keeps a count for each of the key's items, and emits them all.
#[wasmill::stateful]
struct ItemCounts {
    counts: MapState<Item, Count>,
}

impl Stateful for ItemCounts {
    type Input = Change;
    type Output = ItemCount;

    fn on_rows(&mut self, context: &mut Context<ItemCount>, rows: Rows<Change>) -> Result<()> {
        let mut deltas = BTreeMap::<String, i64>::new();
        for (item, delta) in rows.filter_map(|row| row.item.zip(row.delta)) {
            *deltas.entry(item).or_default() += delta;
        }
        for (item, delta) in deltas {
            let item = Item { item: Some(item) };
            match self.counts.get(&item).map_or(0, |count| count.n) + delta {
                n @ 1.. => self.counts.insert(item, Count { n }),
                _ => self.counts.remove(&item),
            }
        }
        for (Item { item }, Count { n }) in self.counts.iter() {
            context.emit(ItemCount { key: context.key.to_string(), item, n });
        }
        Ok(())
    }
}

#[derive(Params)]
struct Gap {
    gap_ms: i64,
}

#[derive(Row)]
struct Event {
    ts: Option<Timestamp>,
}

#[derive(Row, Clone, Copy)]
struct Session {
    first_ms: i64,
    last_ms: i64,
    n: i64,
}

impl Session {
    fn merge(self, other: Self) -> Self {
        let (first_ms, last_ms) = (self.first_ms.min(other.first_ms), self.last_ms.max(other.last_ms));
        Self { first_ms, last_ms, n: self.n + other.n }
    }
}

#[derive(Row)]
struct Closed {
    key: String,
    first_seen: Timestamp,
    last_seen: Timestamp,
    closed_at: Timestamp,
    n: i64,
}

/// Emits the key's session once it has been idle for `gap_ms` of event time.
#[wasmill::stateful]
struct IdleSessions {
    params: Gap,
    session: ValueState<Session>,
}

impl Stateful for IdleSessions {
    type Input = Event;
    type Output = Closed;

    fn on_rows(&mut self, context: &mut Context<Closed>, rows: Rows<Event>) -> Result<()> {
        let times = rows.filter_map(|row| row.ts).map(Timestamp::millis);
        let Some(mut session) =
            times.map(|ms| Session { first_ms: ms, last_ms: ms, n: 1 }).reduce(Session::merge)
        else {
            return Ok(());
        };
        let deadline = |session: &Session| Timestamp::from_millis(session.last_ms + self.params.gap_ms);
        if let Some(old) = self.session.get() {
            context.timers.delete(deadline(old));
            session = session.merge(*old);
        }
        context.timers.register(deadline(&session));
        self.session.set(session);
        Ok(())
    }

    fn on_timer(&mut self, context: &mut Context<Closed>, time: Timestamp) -> Result<()> {
        let session = self.session.take().ok_or("a timer fired without a session")?;
        context.emit(Closed {
            key: context.key.to_string(),
            first_seen: Timestamp::from_millis(session.first_ms),
            last_seen: Timestamp::from_millis(session.last_ms),
            closed_at: time,
            n: session.n,
        });
        Ok(())
    }
}
