//! The reference functions, which tests/conformance/reference_functions.py specifies.

mod stateful;

use wasmill::{Date, Decimal, Params, Result, Row, Timestamp};

/// Upper-cases a to z, and adds "!".
#[wasmill::scalar]
fn shout(s: &str) -> String {
    let mut loud = String::with_capacity(s.len() + 1) + s + "!";
    loud.make_ascii_uppercase();
    loud
}

/// Adds a percentage to an amount.
#[wasmill::scalar(columns)]
fn add_tax(amount: &[f64], percent: &[i32]) -> Vec<f64> {
    amount
        .iter()
        .zip(percent)
        .map(|(amount, percent)| amount * (100.0 + f64::from(*percent)) / 100.0)
        .collect()
}

#[derive(Row)]
struct Access<'a> {
    ip: &'a str,
    method: &'a str,
    path: &'a str,
    status: i32,
    bytes: Option<i64>,
}

/// Reads a line in Common Log Format.
#[wasmill::map]
fn parse_access_line(value: Option<&str>) -> Result<Access<'_>, &'static str> {
    let parse = || {
        let fields: Vec<&str> = value?.split(' ').collect();
        let [ip, _, _, _, _, method, path, _, status, bytes] = fields[..] else { return None };
        let method = method.strip_prefix('"').unwrap_or(method);
        let bytes = if bytes == "-" { None } else { Some(bytes.parse().ok()?) };
        Some(Access { ip, method, path, status: status.parse().ok()?, bytes })
    };
    parse().ok_or("malformed access line")
}

#[derive(Row)]
struct Point<'a> {
    x: Option<i32>,
    label: Option<&'a str>,
}

#[derive(Row)]
struct AllTypes<'a> {
    flag: Option<bool>,
    i8: Option<i8>,
    i16: Option<i16>,
    i32: Option<i32>,
    i64: Option<i64>,
    f32: Option<f32>,
    f64: Option<f64>,
    amount: Option<Decimal<18, 4>>,
    name: Option<&'a str>,
    raw: Option<&'a [u8]>,
    day: Option<Date>,
    ts: Option<Timestamp>,
    numbers: Option<Vec<Option<i32>>>,
    scores: Option<Vec<(&'a str, Option<i32>)>>,
    point: Option<Point<'a>>,
    points: Option<Vec<Option<Point<'a>>>>,
}

/// Returns its row unchanged.
#[wasmill::map]
fn echo_types(row: AllTypes<'_>) -> AllTypes<'_> {
    row
}

#[derive(Params)]
struct Refusal {
    value: String,
}

/// Fails if the column equals the param.
#[wasmill::map]
fn fail_on<'a>(value: Option<&'a str>, params: &Refusal) -> Result<Option<&'a str>, String> {
    if value == Some(&params.value) { Err(format!("refused value: {}", params.value)) } else { Ok(value) }
}

#[derive(Params)]
struct Splitting {
    #[param(default = 1)]
    min_length: i64,
}

#[derive(Row)]
struct Word<'a> {
    word: &'a str,
    position: i32,
}

/// Splits at spaces, and skips short words.
#[wasmill::flat_map]
fn split_words<'a>(value: Option<&'a str>, params: &Splitting) -> impl Iterator<Item = Word<'a>> {
    let words = value.unwrap_or_default().split(' ').filter(|word| !word.is_empty()).zip(0..);
    words
        .filter(|(word, _)| word.chars().count() as i64 >= params.min_length)
        .map(|(word, position)| Word { word, position })
}

#[derive(Row)]
struct Sample<'a> {
    id: i64,
    amount: f64,
    name: &'a str,
}

/// Does almost nothing, so that a benchmark sees the cost of the boundary.
#[wasmill::map]
fn trivial(row: Sample<'_>) -> Sample<'_> {
    Sample { id: row.id.wrapping_add(1), amount: row.amount * 2.0, name: row.name }
}
