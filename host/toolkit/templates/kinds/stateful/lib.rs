use std::time::Duration;

use wasmill::{Context, Result, Row, Rows, Stateful, Timestamp, ValueState};

const QUIET: Duration = Duration::from_secs(10 * 60);

#[derive(Row)]
struct Payment {
    ts: Timestamp,
    amount: f64,
}

#[derive(Row, Default)]
struct Spree {
    total: f64,
    latest: Timestamp,
}

#[derive(Row)]
struct Spent {
    card: String,
    total: f64,
}

/// Adds up a card's payments, and reports the total once the card has gone quiet.
#[wasmill::stateful]
struct Spending {
    spree: ValueState<Spree>,
}

impl Stateful for Spending {
    type Input = Payment;
    type Output = Spent;

    fn on_rows(&mut self, context: &mut Context<Spent>, payments: Rows<Payment>) -> Result<()> {
        let spree = self.spree.or_default();
        for payment in payments {
            spree.total += payment.amount;
            spree.latest = spree.latest.max(payment.ts);
        }
        context.timers.clear();
        context.timers.register(spree.latest + QUIET);
        Ok(())
    }

    fn on_timer(&mut self, context: &mut Context<Spent>, _: Timestamp) -> Result<()> {
        if let Some(spree) = self.spree.take() {
            context.emit(Spent { card: context.key.to_string(), total: spree.total });
        }
        Ok(())
    }
}
