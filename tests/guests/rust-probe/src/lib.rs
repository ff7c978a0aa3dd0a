//! Functions that try every feature and every limit of the sandbox.
//!
//! WASI is called directly, so that they also work on a target whose standard library has none.

mod script;

use std::{
    hint::black_box,
    sync::atomic::{AtomicI64, Ordering::Relaxed},
};

use wasip2::{
    cli::{environment, exit::exit, stdout::get_stdout},
    clocks::{monotonic_clock, wall_clock},
    filesystem::preopens,
    sockets::{network::IpAddressFamily::Ipv4, tcp_create_socket, udp_create_socket},
};
use wasmill::{AnyRow, Error, Params, Result, Row, http, json, log};

/// 100 / x, which panics on 0.
#[wasmill::map]
fn hundredth(x: i64) -> i64 {
    100 / x
}

/// 100 / x, which gives an error on 0.
#[wasmill::scalar]
fn divide(x: i64) -> Result<i64, &'static str> {
    100_i64.checked_div(x).ok_or("x is zero")
}

#[derive(Row)]
struct Quotient {
    value: i64,
}

/// 100 / x a column at a time, which fails as a whole on 0.
#[wasmill::map(columns)]
fn hundredths(x: &[i64]) -> Result<Vec<Quotient>, &'static str> {
    x.iter().map(|x| divide(*x).map(|value| Quotient { value })).collect()
}

/// Does what the row says, and returns it if it lives.
#[wasmill::map]
fn misbehave(value: &str) -> &str {
    match value {
        "panic" => panic!("the guest's own words"),
        "loop" => loop {
            black_box(());
        },
        "sleep" => loop {
            monotonic_clock::subscribe_duration(3_600_000_000_000).block();
        },
        "memory" => loop {
            black_box(Vec::<u8>::with_capacity(1 << 20).leak());
        },
        "stack" => drop(black_box(descend(0))),
        "exit" => exit(Err(())),
        "chatter" => {
            (0..20_000).for_each(|line| get_stdout().write(format!("line {line}\n").as_bytes()).unwrap())
        }
        "log" => log::warn("a warning"),
        _ => {}
    }
    value
}

#[inline(never)]
fn descend(depth: u64) -> Option<Box<u64>> {
    if black_box(depth) == u64::MAX { None } else { black_box(descend(depth + 1)).map(|_| Box::new(depth)) }
}

/// Leaks `x` MiB, and returns how many rows this instance has had.
#[wasmill::map]
fn leak(x: i64) -> i64 {
    static ROWS: AtomicI64 = AtomicI64::new(0);
    black_box(Vec::<u8>::with_capacity((x as usize) << 20).leak());
    ROWS.fetch_add(1, Relaxed) + 1
}

/// The numbers below `x`, or numbers without end if it is negative.
#[wasmill::flat_map]
fn count_to(x: i64) -> impl Iterator<Item = i64> {
    0..if x < 0 { i64::MAX } else { x }
}

#[derive(Row)]
struct Surroundings {
    clock_ms: i64,
    variables: i64,
    sees_files: bool,
    has_sockets: bool,
    batch: String,
}

/// What a guest can learn of the machine.
#[wasmill::map]
fn look_around(_row: ()) -> Result<Surroundings> {
    let batch = wasmill::batch();
    Ok(Surroundings {
        clock_ms: wall_clock::now().seconds as i64 * 1000,
        variables: (environment::get_environment().len() + environment::get_arguments().len()) as i64,
        sees_files: !preopens::get_directories().is_empty(),
        has_sockets: tcp_create_socket::create_tcp_socket(Ipv4).is_ok()
            || udp_create_socket::create_udp_socket(Ipv4).is_ok(),
        batch: format!("{} {} {} {}", batch.query_id, batch.partition, batch.id, batch.time),
    })
}

/// The body that the URL in `value` answers with.
#[wasmill::map]
fn download(value: &str) -> Result<String> {
    let response = http::get(value).header("authorization", "Bearer made-up").send()?;
    Ok(response.error_for_status()?.text()?.into())
}

#[derive(Params)]
struct Webhook {
    url: String,
}

impl Webhook {
    fn post(&self, body: String) -> Result<()> {
        http::post(&self.url).body(body).send()?.error_for_status().map(drop)
    }
}

fn announce_open(params: &Webhook) -> Result<bool> {
    params.post(format!("open {}", wasmill::batch().id)).map(|()| true)
}

fn announce_close(error: Option<&str>, params: &Webhook) -> Result<()> {
    params.post(format!("close {}", error.unwrap_or("ok")))
}

/// Posts each row, whatever its columns, between an "open" and a "close".
#[wasmill::foreach(open = announce_open, close = announce_close)]
fn post_each(row: AnyRow, params: &Webhook) -> Result<()> {
    params.post(row.to_json().to_string())
}

/// Posts a call's values as one array. It refuses the value "bad".
#[wasmill::foreach_batch]
fn post_all(value: Vec<&str>, params: &Webhook) -> Result<()> {
    if value.contains(&"bad") {
        return Err(Error::new("a bad value"));
    }
    params.post(json::json!(value).to_string())
}
