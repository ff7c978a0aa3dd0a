//! What holds for every function. The answers themselves are checked against Spark's by the
//! conformance cases.

mod docs;

use std::sync::Arc;

use arrow::{
    array::{ArrayRef, AsArray, RecordBatch, StringArray},
    compute::concat,
};
use wasmill_expr::{Context, Expr, Reader};
use wasmill_model::{ErrorKind, Result, Zone, types};
use wasmill_text::json;

use crate::{Session, bind, entries, function::Type, lambda_parameters};

/// Ordinary values, NULLs, empty values and extremes.
const SAMPLES: &[(&str, [&str; 5])] = &[
    ("INT", ["2", "null", "0", "1", "-2147483648"]),
    ("STRING", ["\"né 1\"", "\"\"", "null", "\"UTC\"", "\"{\\\"a\\\": [1]}\""]),
    ("ARRAY<INT>", ["[3, null, 3]", "[]", "[1]", "null", "[2, 1]"]),
    ("BIGINT", ["9223372036854775807", "-9223372036854775808", "7", "null", "-1"]),
    ("DOUBLE", ["-0.0", "\"NaN\"", "2.5", "1e300", "null"]),
    ("DECIMAL(38,2)", ["null", "1.25", "0", "-999999999999999999999999999999999999.99", "60"]),
    ("BOOLEAN", ["true", "true", "null", "false", "true"]),
    ("BINARY", ["\"/wA=\"", "null", "\"\"", "\"YQ==\"", "\"w6k=\""]),
    ("TIMESTAMP", ["1774747800", "-9223372036854", "9223372036854", "0", "null"]),
    ("MAP<STRING,INT>", ["{\"a\": 1, \"b\": null}", "null", "{}", "{\"c\": 2}", "{\"a\": 3}"]),
    (
        "ARRAY<STRUCT<k: STRING, v: INT>>",
        ["[{\"k\": \"a\"}]", "[null]", "null", "[]", "[{\"k\": \"\", \"v\": 1}]"],
    ),
    ("ARRAY<ARRAY<INT>>", ["[[1], []]", "[null]", "[]", "null", "[[2, 3]]"]),
    ("VOID", ["null"; 5]),
];

fn samples() -> RecordBatch {
    let options = json::ReadOptions::parse(&Default::default(), Zone::UTC).unwrap();
    let columns = SAMPLES.iter().map(|(ddl, values)| {
        let texts = StringArray::from_iter_values(values.map(|value| format!("{{\"v\": {value}}}")));
        let record = types::parse_type(&format!("STRUCT<v: {ddl}>")).unwrap();
        (ddl, json::parse_column(&texts, &record, &options).unwrap().as_struct().column(0).clone())
    });
    RecordBatch::try_from_iter(columns).unwrap()
}

fn call(name: &str, arguments: Vec<Expr>) -> Result<Expr> {
    bind(name, arguments, &Session::new("Europe/Paris".parse().unwrap()))
}

fn evaluate(expr: &Expr, batch: &RecordBatch) -> Result<ArrayRef> {
    expr.evaluate(batch, &mut Context::new(0))
}

fn shown(array: &ArrayRef) -> Vec<String> {
    (0..array.len()).map(|row| Reader::new(array).show(row)).collect()
}

/// Binds a function to two sample columns in turn, with the first parameter as the body of any lambda.
fn bind_to(name: &str, parameters: &[Type], columns: [&Expr; 2]) -> Result<Expr> {
    let mut arguments = Vec::new();
    for parameter in parameters.iter().filter(|p| !matches!(p, Type::Optional | Type::More)) {
        arguments.push(match parameter {
            Type::Lambda => {
                let found = (1..=3).find_map(|arity| lambda_parameters(name, &arguments, arity).ok());
                let types = found.ok_or_else(|| wasmill_model::Error::invalid("no lambda fits"))?;
                let first = Expr::variable(0, types[0].clone());
                let wants_condition = ["filter", "exists", "forall", "map_filter"].contains(&name);
                Expr::lambda(
                    0,
                    types,
                    if wants_condition { wasmill_expr::ops::is_not_null(first) } else { first },
                )
            }
            _ => columns[arguments.len().min(1)].clone(),
        });
    }
    call(name, arguments)
}

/// A slice of one row is how a constant reaches a kernel, so this covers those paths too.
#[test]
fn a_row_has_one_answer_whatever_batch_it_is_in() {
    let (batch, mut checked) = (samples(), 0);
    let columns: Vec<_> =
        (0..SAMPLES.len()).map(|i| Expr::column(i, batch.column(i).data_type().clone())).collect();
    for (name, function) in entries().filter(|(name, function)| function.names().next() == Some(name)) {
        let seconds = &columns[..if function.parameters.len() > 1 { columns.len() } else { 1 }];
        for pair in columns.iter().flat_map(|first| seconds.iter().map(move |second| [first, second])) {
            let Some(expr) = bind_to(name, function.parameters, pair).ok().filter(|expr| !expr.is_random())
            else {
                continue;
            };
            let (mut rows, mut answers) = (Vec::new(), Vec::new());
            for row in (0..batch.num_rows()).map(|row| batch.slice(row, 1)) {
                match evaluate(&expr, &row) {
                    Ok(answer) => {
                        rows.push(row);
                        answers.push(answer);
                    }
                    Err(error) => assert_ne!(error.kind, ErrorKind::Bug, "{expr}: {error}"),
                }
            }
            if rows.len() > 1 {
                let read = expr.columns();
                let rows: Vec<_> = rows.iter().map(|row| row.project(&read).unwrap()).collect();
                let together = arrow::compute::concat_batches(&rows[0].schema(), &rows).unwrap();
                let expr = expr.remap_columns(&|old| read.binary_search(&old).unwrap());
                let expected = concat(&answers.iter().map(AsRef::as_ref).collect::<Vec<_>>()).unwrap();
                assert_eq!(shown(&evaluate(&expr, &together).unwrap()), shown(&expected), "{expr}");
                checked += 1;
            }
        }
    }
    assert!(checked > 2000, "only {checked} calls could be bound");
}

#[test]
fn a_constant_serves_every_row() {
    let batch = samples();
    for (name, function) in entries().filter(|(_, function)| function.parameters.len() > 1) {
        for (first, second) in [(0, 0), (1, 0), (1, 1), (2, 0), (2, 2), (9, 1), (9, 9)] {
            let [a, b] = [first, second].map(|i| Expr::column(i, batch.column(i).data_type().clone()));
            for side in 0..2 {
                let mut mixed = [a.clone(), b.clone()];
                mixed[side] = Expr::literal(batch.column([first, second][side]).clone());
                let Ok(expr) = bind_to(name, function.parameters, mixed.each_ref()) else { continue };
                let Ok(answer) = evaluate(&expr, &batch) else { continue };
                let one_by_one = (0..batch.num_rows())
                    .flat_map(|row| shown(&evaluate(&expr, &batch.slice(row, 1)).unwrap()));
                assert!(expr.is_random() || one_by_one.eq(shown(&answer)), "{expr}");
            }
        }
    }
}

#[test]
fn huge_results_are_refused() {
    let (huge, text, one) = (Expr::int(i32::MAX), Expr::string("ab"), Expr::int(1));
    let calls = [
        ("repeat", vec![text.clone(), huge.clone()]),
        ("space", vec![huge.clone()]),
        ("lpad", vec![text.clone(), huge.clone()]),
        ("randstr", vec![huge.clone()]),
        ("sequence", vec![one.clone(), Expr::long(i64::MAX)]),
        ("array_repeat", vec![text, huge.clone()]),
        ("array_insert", vec![call("array", vec![one.clone()]).unwrap(), huge, one.clone()]),
        ("format_string", vec![Expr::string("%2000000000d"), one]),
    ];
    for (name, arguments) in calls {
        let error = call(name, arguments).and_then(|expr| evaluate(&expr, &samples())).unwrap_err();
        assert!(error.message.contains("limit"), "{name}: {error}");
    }
}

#[test]
fn mistakes_are_named() {
    let message = |name, arguments| call(name, arguments).unwrap_err().message;
    assert_eq!(message("uper", vec![]), "there is no function `uper`; did you mean `upper`?");
    assert_eq!(message("substr", vec![Expr::int(1)]), "substr takes 2 to 3 arguments, not 1");
    assert!(message("year", vec![Expr::int(1)]).starts_with("argument 1 of year needs DATE, not INT"));
    assert!(message("rlike", vec![Expr::string(""), Expr::string("(")]).contains("regular expression `(`"));
    let texts: ArrayRef = Arc::new(StringArray::from(vec!["2026", "soon"]));
    let year =
        call("to_date", vec![Expr::column(0, texts.data_type().clone()), Expr::string("yyyy")]).unwrap();
    let error = evaluate(&year, &RecordBatch::try_from_iter([("s", texts)]).unwrap()).unwrap_err();
    assert!(
        error.kind == ErrorKind::Data && error.message.starts_with("to_date('soon', 'yyyy'): "),
        "{error}"
    );
}
