//! A source, a table and both kinds of sink, on workers.

use serde_json::json;

use super::{Table, numbers};
use crate::{
    cluster::processes::{Worker, addresses, run},
    support::Scenario,
};

#[test]
fn two_workers_read_and_write() {
    let scenario = Scenario::new(
        "sources: {t: {format: delta, options: {path: table, maxFilesPerTrigger: 2}}}\n\
         tables: {names: {format: delta, options: {path: names}}}\n\
         steps:\n\
         - {name: named, sql: 'SELECT n, name FROM t JOIN names ON n % 2 = rest'}\n\
         - {name: sums, sql: 'SELECT name, sum(n) AS total FROM named GROUP BY name'}\n\
         sinks:\n  \
           all: {from: named, format: delta, partitionBy: [name], options: {path: all}}\n  \
           totals: {from: sums, format: delta, outputMode: update, keys: name, options: {path: totals}}",
    );
    let table = Table::of(&scenario);
    let other = |name| Table { path: scenario.path(name), ..table.clone() };
    table.writer("n INT", "options: {maxRecordsPerFile: 1}").write(numbers(1..=5));
    let names = json!([{"rest": 0, "name": "even"}, {"rest": 1, "name": "odd"}]);
    other("names").writer("rest INT, name STRING", "").write(names);
    let workers = [(); 2].map(|()| Worker::start(&scenario.path(""), &[]));
    run(&scenario, &addresses(&workers), &[]).expect(0, "");
    other("all")
        .expect((1..=5).map(|n| json!({"n": n, "name": if n % 2 == 0 { "even" } else { "odd" }})).collect());
    other("totals").expect(json!([{"name": "even", "total": 6}, {"name": "odd", "total": 9}]));
}
