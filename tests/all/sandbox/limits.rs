//! A bad function harms only the row that makes it bad.

use std::time::Duration;

use wasmill_model::ErrorKind;
use wasmill_sandbox::Limits;

use super::{Subject, assert_has, numbers, texts};
use crate::support::eventually;

fn small_memory() -> Limits {
    Limits { memory_bytes: 32 << 20, ..Limits::default() }
}

#[test]
fn a_trap_is_explained_with_the_guests_own_message_and_stack() {
    let mut subject = Subject::probe("misbehave", small_memory());
    let cases: [(&str, &[&str]); 4] = [
        (
            "panic",
            &[
                "function `probe.misbehave` failed",
                "the guest's own words",
                "src/lib.rs",
                "\n    at <probe::",
            ],
        ),
        ("memory", &["more than the memory limit of 32 MiB"]),
        ("stack", &["overflowed its stack", "probe::descend"]),
        ("exit", &["it exited"]),
    ];
    for (culprit, parts) in cases {
        assert_has(&subject.error_for(culprit), parts);
    }
}

#[test]
fn a_guest_that_loops_or_sleeps_for_ever_runs_out_of_time() {
    let mut subject =
        Subject::probe("misbehave", Limits { call_time: Duration::from_secs(1), ..Limits::default() });
    for culprit in ["loop", "sleep"] {
        assert_has(&subject.error_for(culprit), &["longer than the time limit of 1s"]);
    }
}

#[test]
fn an_abort_interrupts_a_running_guest() {
    let limits = Limits { call_time: Duration::from_secs(3600), ..Limits::default() };
    let mut subject = Subject::probe("misbehave", limits);
    let (logs, signal) = (subject.logs.clone(), subject.context.signal.clone());
    let running = std::thread::spawn(move || subject.try_run(texts(&["log", "loop"])));
    eventually("the guest to start", || logs.lock().pop());
    signal.abort();
    assert_eq!(running.join().unwrap().unwrap_err().kind, ErrorKind::Stopped);
}

#[test]
fn endless_output_is_cut_off_and_none_of_it_escapes() {
    let mut subject = Subject::probe("count_to", Limits { output_bytes: 4 << 20, ..Limits::default() });
    let (rows, failures) = subject.run(numbers([2, -1, 1]));
    assert_eq!((rows, failures.len(), failures[0].row), (vec!["0".into(), "1".into(), "0".into()], 1, 1));
    assert_has(&failures[0].error, &["more than the output limit of 4 MiB"]);
}

#[test]
fn the_log_gets_both_streams_and_is_bounded() {
    let mut subject = Subject::probe("misbehave", Limits { log_bytes_per_second: 1000, ..Limits::default() });
    subject.run(texts(&["log", "chatter"]));
    let logs = subject.logs.lock();
    assert_eq!(logs[..3], ["WARN a warning", "INFO line 0", "INFO line 1"]);
    assert!(
        logs.len() < 5000 && logs.iter().any(|line| line.contains("being dropped")),
        "{} lines",
        logs.len()
    );
}

#[test]
fn a_leak_is_hidden_by_new_instances() {
    let mut subject = Subject::probe("leak", small_memory());
    let mut age = |mib| {
        let (rows, failures) = subject.run(numbers([mib]));
        assert_eq!(failures, []);
        rows[0].parse::<i64>().unwrap()
    };
    let ages: Vec<i64> = (0..60).map(|_| age(1)).collect();
    assert!((10..20).contains(ages.iter().max().unwrap()), "{ages:?}");
    // A row that fits a new instance is not blamed for what earlier rows left behind.
    assert_eq!([age(0) > 0, age(20) > 0, age(20) == 1], [true; 3]);
}

#[test]
fn whatever_breaks_the_abi_is_refused() {
    let mut subject = Subject::new("liar", "lie", Limits::default());
    let cases = [
        ("few", "returned 0 rows for 1 input rows"),
        ("many", "returned 2 rows for 1 input rows"),
        ("offsets", "broken column `value`: its offsets do not rise"),
        ("short", "a buffer has 1 bytes where 7 are needed"),
        ("utf8", "not valid UTF-8"),
        ("owner", "named item 7000000"),
        ("idle", "handled 0 of 1"),
        ("failure", "not among the items"),
        ("state", "is not a stateful function"),
    ];
    for (lie, expected) in cases {
        assert_has(&subject.error_for(&format!("!{lie}.")), &["function `liar.lie` failed", expected]);
    }
}
