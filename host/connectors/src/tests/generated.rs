//! The rate and socket sources.

use std::{io::Write, net::TcpListener};

use super::*;

fn spec(format: &str, options: Pairs) -> InputSpec {
    InputSpec { format: format.into(), options: options.iter().copied().collect(), ..InputSpec::default() }
}

fn row(time: &str, value: i64) -> String {
    format!(r#"{{"timestamp":"{time}Z","value":{value}}}"#)
}

#[test]
fn rate_counts_on_across_a_restart_and_a_change_of_pace() {
    let desk = Desk::new();
    let mut stream = desk.stream(&spec("rate", &[("rowsPerSecond", "2")]), None).unwrap();
    assert!(stream.step().unwrap().is_none());
    desk.clock.0.fetch_add(1_900_000, SeqCst);
    assert_eq!(
        stream.step().unwrap().unwrap().rows,
        [row("2026-03-01T12:00:00.000", 0), row("2026-03-01T12:00:00.500", 1)]
    );
    desk.clock.0.fetch_add(1_100_000, SeqCst);
    let batches = desk.drain(&spec("rate", &[]), &mut stream.committed).unwrap();
    assert_eq!(batches, [row("2026-03-01T12:00:01.000", 2) + &row("2026-03-01T12:00:02.000", 3)]);
}

#[test]
fn rate_ramps_up() {
    let desk = Desk::new();
    let mut stream =
        desk.stream(&spec("rate", &[("rowsPerSecond", "9"), ("rampUpTime", "2s")]), None).unwrap();
    desk.clock.0.fetch_add(3_000_000, SeqCst);
    let sizes: Vec<_> =
        std::iter::from_fn(|| stream.step().unwrap()).map(|output| output.rows.len()).collect();
    assert_eq!(sizes, [3, 6, 9]);
}

#[test]
fn rate_micro_batch_gives_one_batch_to_each_available_now() {
    let (desk, mut committed, spec) = (Desk::new(), None, spec("rate-micro-batch", &[("rowsPerBatch", "1")]));
    assert_eq!(desk.drain(&spec, &mut committed).unwrap(), [row("1970-01-01T00:00:00.000", 0)]);
    assert_eq!(desk.drain(&spec, &mut committed).unwrap(), [row("1970-01-01T00:00:01.000", 1)]);
}

#[test]
fn socket_lines_arrive_and_a_logged_batch_is_replayed_without_the_sender() {
    let (desk, server) = (Desk::new(), TcpListener::bind("127.0.0.1:0").unwrap());
    let spec =
        spec("socket", &[("host", "127.0.0.1"), ("port", &server.local_addr().unwrap().port().to_string())]);
    let mut stream = desk.stream(&spec, None).unwrap();
    let mut sender = server.accept().unwrap().0;
    sender.write_all("é\r\n\nla".as_bytes()).unwrap();
    assert_eq!(stream.wait_for_rows(2), [r#"{"value":"é"}"#, r#"{"value":""}"#]);
    sender.write_all(b"st").unwrap();
    drop(sender);
    let range = loop {
        match stream.source.next_range().unwrap() {
            Some(range) => break range,
            None => stream.context.signal.wait(Duration::from_secs(1)),
        }
    };
    let mut restarted = desk.stream(&spec, stream.committed.as_ref()).unwrap();
    assert_eq!(
        (restarted.run(&range).unwrap().rows.concat(), range.end),
        (r#"{"value":"last"}"#.into(), 3.into())
    );
}
