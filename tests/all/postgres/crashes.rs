//! Exactly once, whatever fails: a write to the checkpoint, the connection, or the driver itself.

use std::sync::Arc;

use wasmill_storage::LocalStore;

use super::{
    relay::{Lose, Relay},
    *,
};
use crate::{
    fencing::pause_at,
    support::{Fault, FaultyStore},
};

/// A way of writing, and what the table holds after each of three batches.
struct Case {
    sink: &'static str,
    sql: &'static str,
    after: [&'static [&'static str]; 3],
    /// When the second writer has had its turn as well, at any moment.
    shared: &'static [&'static [&'static str]],
}

const APPEND: Case = Case {
    sink: "",
    sql: "SELECT k, n FROM a",
    after: [&["a|1", "b|1"], &["a|1", "a|5", "b|1"], &["a|1", "a|3", "a|5", "b|1", "b|4"]],
    shared: &[&["a|1", "a|2", "a|3", "a|5", "b|1", "b|4", "c|2"]],
};

const COMPLETE: Case = Case {
    sink: "outputMode: complete",
    sql: "SELECT k, sum(n) AS n FROM a GROUP BY k",
    after: [&["a|1", "b|1"], &["a|6", "b|1"], &["a|9", "b|5"]],
    shared: &[&["a|9", "b|5"], &["a|2", "c|2"]],
};

const UPSERT: Case = Case {
    sink: "keys: k, sequenceBy: n, deleteWhen: n = 5",
    sql: "SELECT k, n FROM a",
    after: [&["a|1", "b|1"], &["b|1"], &["b|4"]],
    shared: &[&["b|4", "c|2"]],
};

impl Case {
    fn scenario(&self, database: &Database, batches: &[&[(&str, i32)]]) -> Scenario {
        let mut scenario = writing(database, "k STRING, n INT", self.sink);
        scenario.query["steps"] = json!([{"sql": self.sql}]);
        scenario.query["minBatchesToRetain"] = json!(2);
        for batch in batches {
            scenario.add("in", batch.iter().map(|(k, n)| json!({"k": k, "n": n})).collect());
        }
        scenario
    }

    /// On a database without tables.
    fn first(&self, database: &Database) -> Scenario {
        database.execute("DROP TABLE IF EXISTS t");
        self.scenario(database, &[&[("a", 1), ("b", 1)], &[("a", 5)], &[("a", 3), ("b", 4)]])
    }

    fn second(&self, database: &Database) -> Scenario {
        self.scenario(database, &[&[("a", 2), ("c", 2)]])
    }

    fn survives(&self, faults: &[Fault], is_shared: bool) {
        let database = Database::create();
        for fault in faults {
            for write in 0.. {
                let (mut scenario, store) = (self.first(&database), FaultyStore::new(*fault, write));
                let place = format!("{fault:?} at write {write}");
                scenario.store = Arc::new(store.clone());
                if let Err(error) = scenario.run() {
                    assert!(error.message.contains("injected"), "{place}: {error}");
                }
                if database.rows("SELECT to_regclass('t')") != ["NULL"] {
                    let seen = database.rows("TABLE t");
                    assert!(
                        seen.is_empty() || self.after.iter().any(|rows| *rows == seen),
                        "{place}: {seen:?}"
                    );
                }
                if is_shared {
                    self.second(&database).run().unwrap();
                }
                scenario.store = Arc::new(LocalStore);
                scenario.query["parallelism"] = json!(1 + write % 3);
                scenario.run().unwrap_or_else(|error| panic!("{place}: {error}"));
                let (found, expected) =
                    (database.rows("TABLE t"), if is_shared { self.shared } else { &self.after[2..] });
                assert!(expected.iter().any(|rows| *rows == found), "{place}: {found:?}");
                if !store.has_struck() {
                    assert!(write > 12, "only {write} writes were tried");
                    break;
                }
            }
        }
    }

    fn survives_everything(&self) {
        self.survives(&Fault::ALL, false);
        self.survives(&[Fault::CrashAfter], true);
    }
}

#[test]
fn appends_survive_every_failed_write_also_beside_a_second_writer() {
    APPEND.survives_everything();
}

#[test]
fn complete_mode_survives_every_failed_write_also_beside_a_second_writer() {
    COMPLETE.survives_everything();
}

#[test]
fn upserts_survive_every_failed_write_also_beside_a_second_writer() {
    UPSERT.survives_everything();
}

#[test]
fn two_queries_create_and_write_one_table_at_the_same_time() {
    let database = Database::create();
    for case in [APPEND, COMPLETE, UPSERT].iter().cycle().take(9) {
        database.execute("DROP TABLE IF EXISTS wasmill_batches");
        let scenarios = [case.first(&database), case.second(&database)];
        for running in scenarios.each_ref().map(|scenario| scenario.start().unwrap()) {
            running.join().unwrap();
        }
        let found = database.rows("TABLE t");
        assert!(case.shared.iter().any(|rows| *rows == found), "{}: {found:?}", case.sink);
    }
}

#[test]
fn a_lost_request_or_reply_is_settled_without_a_restart() {
    let database = Database::create();
    // The first COMMIT is that of the start.
    for (words, spared) in [(&b"COMMIT\0"[..], 1), (b"COMMIT\0", 3), (b"PGCOPY", 1), (b"BEGIN", 2)] {
        for (case, lose) in [(APPEND, Lose::Request), (APPEND, Lose::Reply), (UPSERT, Lose::Reply)] {
            let (mut scenario, relay) = (case.first(&database), Relay::start(words, spared, lose));
            sink_options(&mut scenario)["url"] = json!(database.url_through(relay.port));
            scenario.run().unwrap();
            assert!(relay.has_cut());
            assert_eq!(database.rows("TABLE t"), case.after[2], "{lose:?} of {}", words.escape_ascii());
        }
    }
}

#[test]
fn a_transaction_that_is_killed_during_the_commit_is_sent_again() {
    let database = Database::create();
    let mut scenario = APPEND.first(&database);
    let (paused, resume) = pause_at(&mut scenario, "commits/1");
    let running = scenario.start().unwrap();
    paused.recv().unwrap();
    assert_eq!(database.rows("TABLE t"), APPEND.after[0]);
    database.kill_open_transactions();
    resume.send(()).unwrap();
    running.join().unwrap();
    assert_eq!(database.rows("TABLE t"), APPEND.after[2]);
}

#[test]
fn a_stalled_driver_neither_blocks_its_successor_nor_writes_after_it() {
    let database = Database::create();
    // Before it sends a batch, with the transaction open, and between the checkpoint's commit and the table's.
    for part in ["data/rows-0", "commits/0", "out/part"] {
        for case in [APPEND, UPSERT] {
            let mut scenario = case.first(&database);
            let table = scenario.query.as_object_mut().unwrap().remove("sink");
            scenario.query["sinks"] =
                json!({"files": {"format": "json", "options": {"path": "out"}}, "table": table});
            // Shorter than the time after which the server would end the stalled transaction by itself.
            scenario.query["sinks"]["table"]["options"]["queryTimeout"] = json!(50);
            let (paused, resume) = pause_at(&mut scenario, part);
            let old = scenario.start().unwrap();
            paused.recv().unwrap();
            scenario.store = Arc::new(LocalStore);
            scenario.run().unwrap();
            resume.send(()).unwrap();
            old.join().unwrap_err();
            assert_eq!(database.rows("TABLE t"), case.after[2], "paused at {part}");
        }
    }
}

#[test]
fn a_committed_batch_that_the_table_no_longer_takes_has_two_ways_out() {
    let database = Database::create();
    for drops_the_batch in [false, true] {
        let mut scenario = APPEND.first(&database);
        let (paused, resume) = pause_at(&mut scenario, "commits/1");
        let running = scenario.start().unwrap();
        paused.recv().unwrap();
        database.kill_open_transactions();
        database.execute("ALTER TABLE t ADD CONSTRAINT small CHECK (n < 5)");
        resume.send(()).unwrap();
        assert_eq!(running.join().unwrap_err().kind, ErrorKind::Data);

        let error =
            fails(&scenario, ErrorKind::Data, &["\"small\"", "Batch 1 is committed in the checkpoint"]);
        let statement = error.message.split_once("drop them with: ").unwrap().1;
        database.execute(if drops_the_batch { statement } else { "ALTER TABLE t DROP CONSTRAINT small" });
        // The staged rows keep their own columns, whatever becomes of the query.
        scenario.query["steps"] = json!([{"sql": "SELECT n, k FROM a"}]);
        scenario.run().unwrap();
        let expected = APPEND.after[2].iter().filter(|row| !drops_the_batch || **row != "a|5");
        assert_eq!(database.rows("TABLE t"), expected.copied().collect::<Vec<_>>());
    }
}

#[test]
fn an_old_copy_of_the_checkpoint_is_noticed() {
    let database = Database::create();
    let mut scenario = APPEND.scenario(&database, &[&[("a", 1)]]);
    let copy = |scenario: &Scenario, to: &str| {
        let paths = [scenario.path("checkpoint"), scenario.path(to)];
        assert!(std::process::Command::new("cp").arg("-r").args(paths).status().unwrap().success());
    };
    for (n, name) in [(2, "older"), (3, "newer")] {
        scenario.run().unwrap();
        copy(&scenario, name);
        scenario.add("in", json!([{"k": "a", "n": n}]));
    }
    scenario.run().unwrap();

    scenario.query["checkpointLocation"] = json!("newer");
    assert!(scenario.run().unwrap().logs.concat().contains("rows of batch 2 already"));
    scenario.query["checkpointLocation"] = json!("older");
    let error = fails(&scenario, ErrorKind::Fenced, &["has this query's batch 2", "is at batch 1"]);
    assert_eq!(database.rows("SELECT n FROM t"), ["1", "2", "3"]);
    database.execute(error.message.split_once("run: ").unwrap().1);
    scenario.run().unwrap();
    assert_eq!(database.rows("SELECT n FROM t"), ["1", "2", "2", "3", "3"]);
}

#[test]
fn batches_that_the_database_has_lost_are_reported() {
    let database = Database::create();
    // The last is empty, so the restart has nothing to send again.
    let mut scenario = APPEND.scenario(&database, &[&[("a", 1)], &[("a", 2)], &[("a", 3)], &[]]);
    assert_eq!(scenario.run().unwrap().logs, [""; 0]);
    database.execute("DELETE FROM t WHERE n > 1; UPDATE wasmill_batches SET batch_id = 0");
    scenario.add("in", json!([{"k": "a", "n": 4}]));
    let logs = scenario.run().unwrap().logs.concat();
    assert!(logs.contains("lost the batches from 1 to 2"), "{logs}");
}
