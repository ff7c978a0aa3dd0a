//! Fails each durable write in turn, alone and beside a second writer, and expects each batch exactly once.

use std::sync::Arc;

use parking_lot::Mutex;
use serde_json::{Value, json};
use wasmill_model::ErrorKind;
use wasmill_storage::{LocalStore, Store};

use super::{Table, is_commit};
use crate::{
    fencing::pause_at,
    support::{Bucket, Fault, FaultyStore, Scenario, sorted},
};

const COLUMNS: &str = "k STRING, n BIGINT";

struct Case {
    /// The query's steps and its sink's fields.
    steps: &'static str,
    sink: &'static str,
    /// The second writer's.
    rival: &'static str,
    /// The table after no batch, after the first, and after both.
    states: [Vec<Value>; 3],
}

fn rows(pairs: &[(&str, i64)]) -> Vec<Value> {
    sorted(pairs.iter().map(|(k, n)| json!({"k": k, "n": n})).collect())
}

impl Case {
    fn append() -> Self {
        let all = [("a", 5), ("b", 1), ("c", -4), ("a", 7), ("b", -2), ("c", 3)];
        Self {
            steps: "",
            sink: "partitionBy: [k]",
            rival: "partitionBy: [k]",
            states: [0, 3, 6].map(|n| rows(&all[..n])),
        }
    }

    fn complete() -> Self {
        Self {
            steps: "{sql: 'SELECT k, sum(n) AS n FROM events GROUP BY k'}",
            sink: "outputMode: complete",
            rival: "",
            states: [
                vec![],
                rows(&[("a", 5), ("b", 1), ("c", -4)]),
                rows(&[("a", 12), ("b", -1), ("c", -1)]),
            ],
        }
    }

    /// A negative number is a delete, and `c` gets an update that is older than its delete.
    fn upsert() -> Self {
        Self {
            steps: "{sql: 'SELECT k, abs(n) AS n, n < 0 AS gone FROM events'}",
            sink: "keys: [k], sequenceBy: n, deleteWhen: gone, exceptColumns: [gone]",
            rival: "keys: [k], sequenceBy: n",
            states: [vec![], rows(&[("a", 5), ("b", 1)]), rows(&[("a", 7)])],
        }
    }

    fn scenario(&self) -> Scenario {
        let mut scenario = Scenario::new(&format!(
            "minBatchesToRetain: 1\nparallelism: 1\nsteps: [{}]\n\
             sources: {{events: {{format: json, schema: '{COLUMNS}', options: {{path: in, maxFilesPerTrigger: 1}}}}}}\n\
             sink: {{format: delta, options: {{path: table, delta.checkpointInterval: 2}}, {}}}",
            self.steps, self.sink
        ));
        scenario.add("in", rows(&[("a", 5), ("b", 1), ("c", -4)]).into());
        scenario.add("in", rows(&[("a", 7), ("b", -2), ("c", 3)]).into());
        scenario
    }

    /// A store in front of which a second writer takes every other version that the query tries for.
    fn contended(&self, table: &Table, written: &Arc<Mutex<Vec<Value>>>) -> FaultyStore {
        let (table, written, fields) = (table.clone(), written.clone(), self.rival);
        let (store, state) = (table.storage.store.clone(), Mutex::new((None, true)));
        let hook = move |path: &std::path::Path| {
            let (rival, its_turn) = &mut *state.lock();
            if is_commit(path) && rival.is_none() {
                *rival = Some(table.writer(COLUMNS, fields));
            } else if let Some(rival) = rival.as_mut().filter(|_| is_commit(path)) {
                if *its_turn {
                    let row = json!({"k": format!("rival {}", rival.next_batch), "n": 0});
                    rival.write(json!([row]));
                    written.lock().push(row);
                }
                *its_turn = !*its_turn;
            }
        };
        FaultyStore::watching(hook).over(store)
    }

    /// Returns false once the fault lies past the query's last write.
    fn survives(
        &self,
        mut scenario: Scenario,
        table: &Table,
        fault: Fault,
        write: usize,
        has_rival: bool,
    ) -> bool {
        let (place, rivals) = (format!("{fault:?} at write {write}"), Arc::default());
        let plain = table.storage.store.clone();
        let below: Arc<dyn Store> =
            if has_rival { Arc::new(self.contended(table, &rivals)) } else { plain.clone() };
        let store = FaultyStore::new(fault, write).over(below);
        let split =
            |rows: Vec<Value>| -> (Vec<_>, Vec<_>) { rows.into_iter().partition(|row| row["n"] != 0) };
        scenario.store = Arc::new(store.clone());
        if let Err(error) = scenario.run() {
            assert!(
                error.kind == ErrorKind::Unavailable && error.message.contains("injected"),
                "{place}: {error}"
            );
        }
        let seen =
            table.read(json!({})).or_else(|error| if error.is_missing() { Ok(vec![]) } else { Err(error) });
        let (seen, _) = split(seen.unwrap());
        assert!(self.states.contains(&seen), "{place}: a reader sees {seen:?}");

        scenario.store = plain;
        scenario.query["parallelism"] = json!(1 + write % 2);
        scenario.run().unwrap_or_else(|error| panic!("{place}: {error}"));
        let (own, others) = split(table.rows());
        assert_eq!(own, self.states[2], "{place}");
        let replaces_all = self.sink.contains("complete");
        assert_eq!(others, if replaces_all { vec![] } else { sorted(rivals.lock().clone()) }, "{place}");
        assert!(store.has_struck() || !has_rival || rivals.lock().len() == 2, "the rival must get its turns");
        store.has_struck()
    }

    fn survives_every_write(&self, faults: &[Fault], has_rival: bool) {
        for fault in faults {
            let tried = (0..).take_while(|write| {
                let scenario = self.scenario();
                let table = Table::of(&scenario);
                self.survives(scenario, &table, *fault, *write, has_rival)
            });
            assert!(tried.count() > 12);
        }
    }
}

/// A crash before a write is much like one after the write before it, so the two tests share the faults.
const ALONE: &[Fault] = &[Fault::CrashBefore, Fault::DiskFull, Fault::IoError];
const CONTENDED: &[Fault] = &[Fault::CrashAfter];

#[test]
fn append() {
    Case::append().survives_every_write(ALONE, false);
}

#[test]
fn append_beside_a_second_writer() {
    Case::append().survives_every_write(CONTENDED, true);
}

#[test]
fn complete() {
    Case::complete().survives_every_write(ALONE, false);
}

#[test]
fn complete_beside_a_second_writer() {
    Case::complete().survives_every_write(CONTENDED, true);
}

#[test]
fn upsert() {
    Case::upsert().survives_every_write(ALONE, false);
}

#[test]
fn upsert_beside_a_second_writer() {
    Case::upsert().survives_every_write(CONTENDED, true);
}

#[test]
fn on_s3_beside_a_second_writer() {
    let bucket = Bucket::s3();
    for (name, case) in [("append", Case::append()), ("upsert", Case::upsert())] {
        let tried = (0..).step_by(3).take_while(|write| {
            let (mut scenario, key) = (case.scenario(), format!("{name} {write}"));
            scenario.query["sink"]["options"]["path"] = bucket.url(&key).into();
            case.survives(
                scenario,
                &Table::at(bucket.store(), bucket.path(&key)),
                Fault::CrashAfter,
                *write,
                true,
            )
        });
        assert!(tried.count() > 4);
    }
    let mut reader = Scenario::new(&format!(
        "sources: {{t: {{format: delta, options: {{path: '{}'}}}}}}",
        bucket.url("upsert 0")
    ));
    reader.store = bucket.store();
    reader.expect_new_rows(json!([{"k": "a", "n": 7}]));
}

#[test]
fn a_zombie_that_wakes_at_the_table_commit_adds_nothing() {
    for case in [Case::append(), Case::complete(), Case::upsert()] {
        let mut scenario = case.scenario();
        let table = Table::of(&scenario);
        let (paused, resume) = pause_at(&mut scenario, "_delta_log/00000000000000000001.json");
        let zombie = scenario.start().unwrap();
        paused.recv().unwrap();
        scenario.store = Arc::new(LocalStore);
        scenario.run().unwrap();
        resume.send(()).unwrap();
        assert_eq!(zombie.join().unwrap_err().kind, ErrorKind::Fenced);
        assert_eq!((table.rows(), table.version()), (case.states[2].clone(), 2));
    }
}

#[test]
fn a_restart_sweeps_the_files_of_a_batch_that_never_committed() {
    let case = Case::append();
    let mut most_abandoned = 0;
    for write in 4..16 {
        let mut scenario = case.scenario();
        let table = Table::of(&scenario);
        scenario.store = Arc::new(FaultyStore::new(Fault::CrashBefore, write));
        scenario.run().unwrap_err();
        let before = table.data_files();
        scenario.store = Arc::new(LocalStore);
        scenario.add("in", json!([{"k": "d", "n": 9}]));
        scenario.run().unwrap();
        let after = table.data_files();
        assert_eq!((after.len(), table.rows().len()), (7, 7), "write {write}");
        most_abandoned = most_abandoned.max(before.iter().filter(|name| !after.contains(name)).count());
    }
    assert_eq!(most_abandoned, 3);
}
