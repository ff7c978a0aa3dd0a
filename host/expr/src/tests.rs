use std::sync::Arc;

use arrow::{
    array::{ArrayRef, AsArray, Int32Array, ListArray, RecordBatch, StringArray, StructArray},
    buffer::OffsetBuffer,
    datatypes::{DataType, Int32Type},
};
use wasmill_model::{Result, Zone, types};

use crate::{CastMode, Context, Expr, GuestCall, Guests, Op, Reader, cast_array, ops};

fn batch(array: ArrayRef) -> (RecordBatch, Expr) {
    let column = Expr::column(0, array.data_type().clone());
    (RecordBatch::try_from_iter([("x", array)]).unwrap(), column)
}

fn numbers() -> (RecordBatch, Expr) {
    batch(Arc::new(Int32Array::from(vec![Some(4), Some(0), None, Some(-2)])))
}

fn binary(op: Op, left: &Expr, right: &Expr) -> Expr {
    ops::binary(op, left.clone(), right.clone(), Zone::UTC).unwrap()
}

fn shown(array: &ArrayRef) -> String {
    (0..array.len()).map(|row| Reader::new(array).show(row)).collect::<Vec<_>>().join(" ")
}

fn answers(expr: &Expr, batch: &RecordBatch) -> String {
    expr.evaluate(batch, &mut Context::new(0)).map_or_else(|error| error.message, |array| shown(&array))
}

#[test]
fn guards_keep_rows_from_what_would_fail() {
    let (batch, x) = numbers();
    let (zero, quotient) = (Expr::int(0), binary(Op::IntegerDivide, &Expr::int(8), &x));
    let (is_zero, is_positive) = (binary(Op::Eq, &x, &zero), binary(Op::Gt, &quotient, &zero));
    assert!(answers(&quotient, &batch).starts_with("8 div 0: division by zero"));
    assert_eq!(answers(&binary(Op::Or, &is_zero, &is_positive), &batch), "true true NULL false");
    let both = binary(Op::And, &ops::not(is_zero.clone()).unwrap(), &is_positive);
    assert_eq!(answers(&both, &batch), "true false NULL false");
    let case = ops::case(vec![(is_zero, Expr::int(99))], Some(quotient.clone()), Zone::UTC).unwrap();
    assert_eq!(answers(&case, &batch), "2 99 NULL -4");
    assert_eq!(answers(&ops::coalesce(vec![x, quotient, zero], Zone::UTC).unwrap(), &batch), "4 0 0 -2");
}

#[test]
fn decimal_columns_keep_their_nulls_and_their_limits() {
    let (batch, x) = numbers();
    let decimal = |text: &str, precision, scale| {
        let text: ArrayRef = Arc::new(StringArray::from(vec![text]));
        let to = DataType::Decimal128(precision, scale);
        Expr::literal(cast_array(&text, &to, CastMode::Ansi, Zone::UTC).unwrap())
    };
    let rate = decimal("0.908", 3, 3);
    assert_eq!(answers(&binary(Op::Multiply, &x, &rate), &batch), "3.632 0.000 NULL -1.816");
    assert_eq!(answers(&binary(Op::Subtract, &rate, &x), &batch), "-3.092 0.908 NULL 2.908");
    let largest = decimal(&"9".repeat(38), 38, 0);
    assert!(answers(&binary(Op::Add, &x, &largest), &batch).contains("overflows DECIMAL(38,0)"));
}

#[test]
fn a_constant_that_fails_waits_for_a_row() {
    let ((batch, _), failing) = (numbers(), binary(Op::Add, &Expr::int(i32::MAX), &Expr::int(1)));
    assert_eq!(answers(&failing, &batch.slice(0, 0)), "");
    assert!(answers(&failing, &batch).starts_with("2147483647 + 1: the result overflows INT"));
}

/// Fails on a negative number, and notes what each function saw.
#[derive(Default)]
struct Picky(Vec<(usize, String)>);

impl Guests for Picky {
    fn call(&mut self, function: usize, arguments: RecordBatch) -> Result<(ArrayRef, Vec<(usize, String)>)> {
        self.0.push((function, shown(arguments.column(0))));
        let values = arguments.column(0).as_primitive::<Int32Type>();
        let failed =
            (0..values.len()).filter(|row| values.value(*row) < 0).map(|row| (row, "negative".into()));
        Ok((Arc::new(values.unary_opt::<_, Int32Type>(|x| (x >= 0).then_some(x))), failed.collect()))
    }
}

#[test]
fn guests_see_only_guarded_rows_and_a_failed_row_goes_no_further() {
    let (batch, x) = numbers();
    let guest = |function| {
        let (arguments, data_type) = (vec![x.clone()], DataType::Int32);
        Expr::Guest(GuestCall { function, name: "m.f".into(), arguments, input: batch.schema(), data_type })
    };
    let fallback = ops::coalesce(vec![guest(0), guest(1), Expr::int(0)], Zone::UTC).unwrap();
    let branch = (binary(Op::NotEq, &x, &Expr::int(0)), binary(Op::IntegerDivide, &Expr::int(8), &fallback));
    let mut guests = Picky::default();
    let mut context = Context::new(0).with_guests(&mut guests);
    let result = ops::case(vec![branch], None, Zone::UTC).unwrap().evaluate(&batch, &mut context).unwrap();
    assert_eq!(shown(&result), "2 NULL NULL NULL");
    assert_eq!(context.take_failures(), [(3, 0, "negative".into())]);
    assert_eq!(guests.0, [(0, "4 -2".into())]);
}

#[test]
fn text_equals_a_constant_of_any_length() {
    let texts = ["", "a", "a\0", "ab", "abcdefgh", "abcdefghi", "abcdefghj", "é", "b"];
    let (batch, x) = batch(Arc::new(StringArray::from(texts.to_vec())));
    for wanted in texts {
        let expected =
            texts[1..].iter().map(|text| (*text == wanted).to_string()).collect::<Vec<_>>().join(" ");
        assert_eq!(answers(&binary(Op::Eq, &x, &Expr::string(wanted)), &batch.slice(1, 8)), expected);
    }
}

#[test]
fn values_that_no_row_has_cannot_fail_a_cast() {
    let texts: ArrayRef = Arc::new(StringArray::from(vec!["bad", "1", "bad"]));
    let (item, nulls) = (types::list_item(DataType::Utf8), Some(vec![true, true, false].into()));
    let lists =
        ListArray::new(item.clone(), OffsetBuffer::from_lengths([1; 3]), texts.clone(), nulls.clone());
    let records = StructArray::new([item].into(), vec![texts], nulls);
    let cases: [(ArrayRef, _, _); 2] =
        [(Arc::new(lists), "ARRAY<INT>", "[1] NULL"), (Arc::new(records), "STRUCT<n: INT>", "{1} NULL")];
    for (array, to, expected) in cases {
        let cast = |array| cast_array(array, &types::parse_type(to).unwrap(), CastMode::Ansi, Zone::UTC);
        let visible = array.slice(1, 2);
        assert_eq!(shown(&cast(&visible).unwrap()), expected);
        assert!(cast(&array).unwrap_err().message.contains("'bad'"));
    }
}
