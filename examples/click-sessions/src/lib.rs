use std::time::Duration;

use wasmill::{Context, ListState, Params, Result, Row, Rows, Stateful, Timestamp};

#[derive(Params)]
struct Settings {
    #[param(default = "30 minutes")]
    gap: Duration,
    /// Reaching this page ends a session, whatever follows.
    last_page: Option<String>,
}

#[derive(Row)]
struct Click {
    ts: Timestamp,
    page: String,
}

#[derive(Row)]
struct Session {
    visitor: String,
    started: Timestamp,
    seconds: i64,
    path: Vec<String>,
}

/// Emits each visitor's sessions, with the pages in the order of their times.
#[wasmill::stateful]
struct Sessionise {
    params: Settings,
    clicks: ListState<Click>,
}

impl Stateful for Sessionise {
    type Input = Click;
    type Output = Session;

    fn on_rows(&mut self, context: &mut Context<Session>, clicks: Rows<Click>) -> Result<()> {
        for click in clicks {
            // Once the watermark gets here, no earlier click can arrive.
            context.timers.register(click.ts + self.params.gap);
            self.clicks.push(click);
        }
        Ok(())
    }

    fn on_timer(&mut self, context: &mut Context<Session>, time: Timestamp) -> Result<()> {
        let Settings { gap, last_page } = &self.params;
        let mut clicks: Vec<Click> = self.clicks.iter().collect();
        clicks.sort_by_key(|click| click.ts);
        let together = |a: &Click, b: &Click| b.ts.since(a.ts) < *gap && Some(&a.page) != last_page.as_ref();
        let mut emitted = 0;
        for session in clicks.chunk_by(together) {
            let (first, last) = (session[0].ts, session[session.len() - 1].ts);
            if (last + *gap).millis() > time.millis() {
                break;
            }
            context.emit(Session {
                visitor: context.key.to_string(),
                started: first,
                seconds: last.since(first).as_secs() as i64,
                path: session.iter().map(|click| click.page.clone()).collect(),
            });
            emitted += session.len();
        }
        if emitted > 0 {
            self.clicks.set(clicks.split_off(emitted));
        }
        Ok(())
    }
}
