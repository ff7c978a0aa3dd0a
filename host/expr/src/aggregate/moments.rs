//! Statistics from central moments, kept with the pairwise formulas of Chan and Pébay.

use arrow::datatypes::DataType;
use wasmill_model::Result;

use super::{
    Aggregate,
    cells::{self, Cell},
};
use crate::{
    Builder,
    kernel::{Row, ok},
};

/// `m2` to `m4` are sums of powers of the distance from the mean.
#[derive(Clone, Copy, Default)]
pub(super) struct Moments {
    pub n: f64,
    mean: f64,
    pub m2: f64,
    pub m3: f64,
    pub m4: f64,
}

/// `order` is the highest moment that `answer` reads. A group without values is NULL.
pub(super) fn of_one(name: &str, order: usize, answer: fn(Moments) -> Option<f64>) -> Aggregate {
    let columns = &["n", "mean", "m2", "m3", "m4"][..=order];
    cells::aggregate(Moments::default(), columns, DataType::Float64).answered_by(
        name,
        DataType::Float64,
        move |args| args.map(&mut |row| ok(Some(Moments::read(row)).filter(|m| m.n > 0.0).and_then(answer))),
    )
}

fn floats<const N: usize>(row: Row) -> [f64; N] {
    std::array::from_fn(|column| if column < row.count() { row.float(column) } else { 0.0 })
}

fn push_floats(values: &[f64], state: &mut [Builder]) -> Result<()> {
    state.iter_mut().zip(values).try_for_each(|(column, value)| column.push((*value).into()))
}

impl Moments {
    fn read(row: Row) -> Self {
        let [n, mean, m2, m3, m4] = floats(row);
        Self { n, mean, m2, m3, m4 }
    }

    fn combine(&mut self, b: Self) {
        let (a, n) = (*self, self.n + b.n);
        if a.n == 0.0 || b.n == 0.0 {
            *self = if a.n == 0.0 { b } else { a };
            return;
        }
        let gap = b.mean - a.mean;
        let step = gap / n;
        let between = gap * step * a.n * b.n;
        *self = Self {
            n,
            mean: a.mean + step * b.n,
            m2: a.m2 + b.m2 + between,
            m3: a.m3 + b.m3 + between * step * (a.n - b.n) + 3.0 * step * (a.n * b.m2 - b.n * a.m2),
            m4: a.m4
                + b.m4
                + between * step * step * (a.n * a.n - a.n * b.n + b.n * b.n)
                + 6.0 * step * step * (a.n * a.n * b.m2 + b.n * b.n * a.m2)
                + 4.0 * step * (a.n * b.m3 - b.n * a.m3),
        };
    }
}

impl Cell for Moments {
    fn add(&mut self, arguments: Row) {
        let value = arguments.float(0);
        // An infinite or NaN value has no spread from itself either.
        self.combine(Self { n: 1.0, mean: value, m2: value * 0.0 + 0.0, ..Self::default() });
    }

    fn merge(&mut self, state: Row) -> Result<()> {
        self.combine(Self::read(state));
        Ok(())
    }

    fn write(self, state: &mut [Builder]) -> Result<()> {
        push_floats(&[self.n, self.mean, self.m2, self.m3, self.m4], state)
    }
}

/// Of pairs `(y, x)`. `xx`, `yy` and `xy` are sums of products of the distances from the means.
#[derive(Clone, Copy, Default)]
pub(super) struct Pairs {
    pub n: f64,
    pub mean_y: f64,
    pub mean_x: f64,
    pub yy: f64,
    pub xx: f64,
    pub xy: f64,
}

pub(super) fn of_two(name: &str, answer: fn(Pairs) -> Option<f64>) -> Aggregate {
    let columns = &["n", "mean_y", "mean_x", "yy", "xx", "xy"];
    cells::aggregate(Pairs::default(), columns, DataType::Float64).answered_by(
        name,
        DataType::Float64,
        move |args| args.map(&mut |row| ok(Some(Pairs::read(row)).filter(|p| p.n > 0.0).and_then(answer))),
    )
}

impl Pairs {
    fn read(row: Row) -> Self {
        let [n, mean_y, mean_x, yy, xx, xy] = floats(row);
        Self { n, mean_y, mean_x, yy, xx, xy }
    }

    fn combine(&mut self, b: Self) {
        let (a, n) = (*self, self.n + b.n);
        if a.n == 0.0 || b.n == 0.0 {
            *self = if a.n == 0.0 { b } else { a };
            return;
        }
        let (dy, dx, weight) = (b.mean_y - a.mean_y, b.mean_x - a.mean_x, a.n * b.n / n);
        *self = Self {
            n,
            mean_y: a.mean_y + dy / n * b.n,
            mean_x: a.mean_x + dx / n * b.n,
            yy: a.yy + b.yy + dy * dy * weight,
            xx: a.xx + b.xx + dx * dx * weight,
            xy: a.xy + b.xy + dx * dy * weight,
        };
    }

    pub fn slope(self) -> Option<f64> {
        (self.xx != 0.0).then(|| self.xy / self.xx)
    }

    pub fn correlation(self) -> Option<f64> {
        (self.xx != 0.0 && self.yy != 0.0).then(|| self.xy / (self.xx * self.yy).sqrt())
    }
}

impl Cell for Pairs {
    fn add(&mut self, arguments: Row) {
        self.combine(Self {
            n: 1.0,
            mean_y: arguments.float(0),
            mean_x: arguments.float(1),
            ..Self::default()
        });
    }

    fn merge(&mut self, state: Row) -> Result<()> {
        self.combine(Self::read(state));
        Ok(())
    }

    fn write(self, state: &mut [Builder]) -> Result<()> {
        push_floats(&[self.n, self.mean_y, self.mean_x, self.yy, self.xx, self.xy], state)
    }
}
