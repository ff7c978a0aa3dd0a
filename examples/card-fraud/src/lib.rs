use std::time::Duration;

use wasmill::{Context, Params, Result, Row, Rows, Stateful, Timestamp, ValueState};

#[derive(Params)]
struct Rule {
    /// The most payments that a card may make within the window.
    #[param(default = 3)]
    limit: usize,
    #[param(default = "1 minute")]
    window: Duration,
}

#[derive(Row, Clone, Copy)]
struct Payment {
    ts: Timestamp,
    amount: f64,
}

/// A burst of payments that has been reported and has not yet ended.
#[derive(Row)]
struct Case {
    payments: i64,
    amount: f64,
}

#[derive(Row)]
struct Alert {
    ts: Timestamp,
    card: String,
    status: String,
    payments: i64,
    amount: f64,
}

impl Case {
    fn report(&self, context: &mut Context<Alert>, ts: Timestamp, status: &str) {
        let (card, status) = (context.key.to_string(), status.to_owned());
        context.emit(Alert { ts, card, status, payments: self.payments, amount: self.amount });
    }
}

/// Opens a case as soon as a card pays too often, and closes it once the card has gone quiet.
#[wasmill::stateful]
struct Detect {
    params: Rule,
    recent: ValueState<Vec<Payment>>,
    open_case: ValueState<Case>,
}

impl Stateful for Detect {
    type Input = Payment;
    type Output = Alert;

    fn on_rows(&mut self, context: &mut Context<Alert>, payments: Rows<Payment>) -> Result<()> {
        for payment in payments {
            // One batch can span a quiet spell, and timers fire only after its rows.
            if let Some(end) = self.quiet_at().filter(|end| *end <= payment.ts) {
                self.on_timer(context, end)?;
            }
            let recent = self.recent.or_default();
            recent.push(payment);
            recent.retain(|earlier| payment.ts.since(earlier.ts) < self.params.window);
            if let Some(case) = self.open_case.take() {
                self.open_case
                    .set(Case { payments: case.payments + 1, amount: case.amount + payment.amount });
            } else if recent.len() > self.params.limit {
                let case =
                    Case { payments: recent.len() as i64, amount: recent.iter().map(|p| p.amount).sum() };
                case.report(context, payment.ts, "opened");
                self.open_case.set(case);
            }
        }
        context.timers.clear();
        if let Some(end) = self.quiet_at() {
            context.timers.register(end);
        }
        Ok(())
    }

    fn on_timer(&mut self, context: &mut Context<Alert>, time: Timestamp) -> Result<()> {
        self.recent.clear();
        if let Some(case) = self.open_case.take() {
            case.report(context, time, "closed");
        }
        Ok(())
    }
}

impl Detect {
    /// When the card will have made no payment for a whole window.
    fn quiet_at(&self) -> Option<Timestamp> {
        Some(self.recent.get()?.iter().map(|payment| payment.ts).max()? + self.params.window)
    }
}
