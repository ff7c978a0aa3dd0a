use std::time::Duration;

use wasmill::{Context, InitialState, NoOutput, Params, Result, Row, Rows, Stateful, Timestamp, ValueState};

#[derive(Params)]
struct Settings {
    patience: Duration,
}

#[derive(Row)]
struct Heartbeat {
    ts: Timestamp,
}

#[derive(Row)]
struct Registration {
    installed: Timestamp,
}

#[derive(Row, Default)]
struct Device {
    last_seen: Timestamp,
    silent: bool,
}

#[derive(Row)]
struct Alarm {
    device: String,
    event: String,
    ts: Timestamp,
}

/// Raises an alarm when a device stops reporting, and says when it is back.
#[wasmill::stateful(initial)]
struct Watch {
    params: Settings,
    status: ValueState<Device>,
}

impl Watch {
    fn expect_another<T>(&mut self, context: &mut Context<T>, last_seen: Timestamp) {
        self.status.set(Device { last_seen, silent: false });
        context.timers.clear();
        context.timers.register(last_seen + self.params.patience);
    }
}

fn announce(context: &mut Context<Alarm>, event: &str, ts: Timestamp) {
    context.emit(Alarm { device: context.key.to_string(), event: event.into(), ts });
}

impl Stateful for Watch {
    type Input = Heartbeat;
    type Output = Alarm;

    fn on_rows(&mut self, context: &mut Context<Alarm>, heartbeats: Rows<Heartbeat>) -> Result<()> {
        for Heartbeat { ts } in heartbeats {
            if let Some(&Device { last_seen, silent }) = self.status.get() {
                let deadline = last_seen + self.params.patience;
                if ts <= last_seen {
                    continue;
                }
                // A whole outage can lie within one batch, before its timer has had a turn.
                if ts > deadline && !silent {
                    announce(context, "silent", deadline);
                }
                if ts > deadline || silent {
                    announce(context, "back", ts);
                }
            }
            self.expect_another(context, ts);
        }
        Ok(())
    }

    fn on_timer(&mut self, context: &mut Context<Alarm>, time: Timestamp) -> Result<()> {
        self.status.or_default().silent = true;
        announce(context, "silent", time);
        Ok(())
    }
}

/// The register of devices starts their timers, so one that never reports is noticed too.
impl InitialState for Watch {
    type Row = Registration;

    fn on_initial(&mut self, context: &mut Context<NoOutput>, row: Registration) -> Result<()> {
        self.expect_another(context, row.installed);
        Ok(())
    }
}
