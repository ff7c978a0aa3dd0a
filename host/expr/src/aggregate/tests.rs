use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, BooleanArray, Int64Array, RecordBatch};
use wasmill_model::{Result, Zone, types};

use super::{Aggregate, bind, names};
use crate::{CastMode, Context, Expr, Reader, cast};

/// Feeds `(group, value)` rows in batches, going through stored state after each, as the engine does.
fn fold(
    aggregate: &Aggregate,
    arguments: &[Expr],
    rows: &[(usize, Option<i64>)],
    batch: usize,
) -> Result<ArrayRef> {
    const GROUPS: usize = 4;
    let mut accumulator = aggregate.accumulator()?;
    for chunk in rows.chunks(batch) {
        let values: ArrayRef = Arc::new(chunk.iter().map(|row| row.1).collect::<Int64Array>());
        let input = RecordBatch::try_from_iter([("v", values)])?;
        let columns = arguments.iter().map(|argument| argument.evaluate(&input, &mut Context::new(0)));
        let groups: Vec<_> = chunk.iter().map(|row| row.0).collect();
        accumulator.update(&columns.collect::<Result<Vec<_>>>()?, &groups, None, GROUPS)?;
        let state = accumulator.state()?;
        let fields = aggregate.state_fields();
        assert!(
            state.iter().map(|c| c.data_type()).eq(fields.iter().map(|f| f.data_type())),
            "{aggregate:?}"
        );
        accumulator = aggregate.accumulator()?;
        accumulator.merge(&state, &[0, 1, 2, 3], GROUPS)?;
    }
    accumulator.evaluate()
}

fn column(data_type: &str) -> Expr {
    let column = Expr::column(0, types::parse_type("BIGINT").unwrap());
    cast(column, &types::parse_type(data_type).unwrap(), CastMode::Ansi, Zone::UTC).unwrap()
}

fn answers(
    name: &str,
    arguments: Vec<Expr>,
    rows: &[(usize, Option<i64>)],
    batch: usize,
) -> Result<Vec<String>> {
    let (name, distinct) = name.strip_suffix(" distinct").map_or((name, false), |name| (name, true));
    let (aggregate, arguments) = bind(name, arguments, distinct, false, Zone::UTC)?;
    let result = fold(&aggregate, &arguments, rows, batch)?;
    assert_eq!(result.data_type(), aggregate.return_type());
    Ok((0..result.len()).map(|row| Reader::new(&result).show(row)).collect())
}

/// Group 2 has only a NULL, and group 3 has no rows.
const ROWS: &[(usize, Option<i64>)] =
    &[(0, Some(4)), (1, None), (0, Some(1)), (2, None), (1, Some(7)), (0, Some(4)), (0, Some(3))];

#[test]
fn answers_are_the_same_however_the_rows_are_cut() {
    let cases = [
        ("count", "BIGINT", "4 1 0 0"),
        ("count distinct", "STRING", "3 1 0 0"),
        ("sum", "INT", "12 7 NULL NULL"),
        ("sum distinct", "DECIMAL(5,1)", "8.0 7.0 NULL NULL"),
        ("avg", "DECIMAL(5,1)", "3.00000 7.00000 NULL NULL"),
        ("min", "INT", "1 7 NULL NULL"),
        ("max", "STRING", "'4' '7' NULL NULL"),
        ("min", "DOUBLE", "1.0 7.0 NULL NULL"),
        ("first", "INT", "4 NULL NULL NULL"),
        ("last", "INT", "3 7 NULL NULL"),
        ("bit_and", "INT", "0 7 NULL NULL"),
        ("bool_and", "BOOLEAN", "true true NULL NULL"),
        ("collect_set", "INT", "[4, 1, 3] [7] [] []"),
        ("listagg", "STRING", "'4143' '7' NULL NULL"),
        ("mode", "INT", "4 7 NULL NULL"),
        ("median", "INT", "3.5 7.0 NULL NULL"),
        ("var_samp", "INT", "2.0 NULL NULL NULL"),
        ("approx_count_distinct", "INT", "3 1 0 0"),
    ];
    for (name, data_type, expected) in cases {
        for batch in [1, 3, 100] {
            assert_eq!(
                answers(name, vec![column(data_type)], ROWS, batch).unwrap().join(" "),
                expected,
                "{name}"
            );
        }
    }
}

#[test]
fn every_function_keeps_the_state_that_it_declares() {
    for name in names() {
        let choices = [
            vec![column("INT")],
            vec![column("BOOLEAN")],
            vec![column("INT"), column("DOUBLE")],
            vec![column("INT"), Expr::double(0.5)],
        ];
        assert!(choices.into_iter().any(|arguments| answers(name, arguments, ROWS, 2).is_ok()), "{name}");
    }
}

#[test]
fn an_overflow_fails_sum_and_stays_null_in_try_sum() {
    let rows = [(0, Some(i64::MAX)), (0, Some(5)), (0, Some(-9)), (1, Some(2))];
    let error = answers("sum", vec![column("BIGINT")], &rows, 1).unwrap_err();
    assert!(error.message.contains("9223372036854775807 + 5 overflows BIGINT"), "{error}");
    assert_eq!(answers("try_sum", vec![column("BIGINT")], &rows, 1).unwrap()[..2], ["NULL", "2"]);
}

#[test]
fn a_filter_keeps_rows_out() {
    for name in ["count", "sum", "max", "last", "mode"] {
        let mut accumulator =
            bind(name, vec![column("BIGINT")], false, true, Zone::UTC).unwrap().0.accumulator().unwrap();
        let values: ArrayRef = Arc::new(Int64Array::from(vec![1, 5, 5]));
        let filter = BooleanArray::from(vec![Some(true), Some(false), None]);
        accumulator.update(&[values], &[0, 0, 0], Some(&filter), 1).unwrap();
        assert_eq!(Reader::new(&accumulator.evaluate().unwrap()).int(0), 1, "{name}");
    }
}

#[test]
fn sketches_stay_small_and_close() {
    let rows: Vec<_> = (0..100_000).map(|i| (0, Some(i * 7919 % 100_000))).collect();
    let number = |name, arguments, rows: &[_]| {
        answers(name, arguments, rows, 1000).unwrap()[0].parse::<f64>().unwrap()
    };
    let ninetieth = vec![column("INT"), Expr::double(0.9), Expr::int(100)];
    assert!((number("percentile_approx", ninetieth.clone(), &rows) - 90_000.0).abs() <= 1000.0);
    for count in [1000, 2000, 100_000] {
        let estimate = number("approx_count_distinct", vec![column("INT")], &rows[..count]);
        assert!((estimate / count as f64 - 1.0).abs() < 0.15, "{estimate} for {count}");
    }
    let mut accumulator =
        bind("percentile_approx", ninetieth, false, false, Zone::UTC).unwrap().0.accumulator().unwrap();
    let values: ArrayRef = Arc::new(rows.iter().map(|row| row.1).collect::<Int64Array>());
    accumulator.update(&[values], &vec![0; rows.len()], None, 1).unwrap();
    assert!(accumulator.state().unwrap()[0].as_binary::<i32>().value(0).len() < 10_000);
}

#[test]
fn the_best_row_survives_the_dropping_of_losers() {
    let (aggregate, _) =
        bind("max_by", vec![column("BIGINT"), column("BIGINT")], false, false, Zone::UTC).unwrap();
    let mut accumulator = aggregate.accumulator().unwrap();
    for start in [100_000, 0, 50_000] {
        let values: ArrayRef = Arc::new(Int64Array::from_iter_values(start..start + 70_000));
        accumulator.update(&[values.clone(), values], &vec![1; 70_000], None, 2).unwrap();
    }
    let result = accumulator.evaluate().unwrap();
    assert_eq!([0, 1].map(|row| Reader::new(&result).show(row)), ["NULL", "169999"]);
}
