//! Two runs on one checkpoint.

use std::sync::{Arc, mpsc};

use parking_lot::Mutex;
use serde_json::json;
use wasmill_model::ErrorKind;
use wasmill_storage::LocalStore;

use crate::support::{FaultyStore, Scenario};

const QUERY: &str = "
minBatchesToRetain: 1
sources: {events: {format: json, schema: n INT, options: {path: in, maxFilesPerTrigger: 1}}}
steps: [{dropDuplicates: [n]}]";

/// Gives the scenario a store that stops once, just before it writes a path that contains `part`.
/// Returns a way to hear that it has stopped, and one to let it go on.
pub fn pause_at(scenario: &mut Scenario, part: &'static str) -> (mpsc::Receiver<()>, mpsc::Sender<()>) {
    let ((tell, paused), (resume, wait)) = (mpsc::channel(), mpsc::channel());
    let once = Mutex::new(Some((tell, wait)));
    scenario.store = Arc::new(FaultyStore::watching(move |path| {
        let taken = once.lock().take_if(|_| path.to_string_lossy().contains(part));
        if let Some((tell, wait)) = taken {
            tell.send(()).unwrap();
            wait.recv().unwrap();
        }
    }));
    (paused, resume)
}

fn three_files() -> Scenario {
    let mut scenario = Scenario::new(QUERY);
    (1..=3).for_each(|n| scenario.add("in", json!([{"n": n}])));
    scenario
}

#[test]
fn a_paused_run_can_add_nothing_after_its_successor_has_compacted_the_logs() {
    for part in ["offsets/0", "state/0-", "commits/0", "out/part", "offsets/1"] {
        let mut scenario = three_files();
        let (paused, resume) = pause_at(&mut scenario, part);
        let old = scenario.start().unwrap();
        paused.recv().unwrap();
        scenario.store = Arc::new(LocalStore);
        scenario.expect_new_rows(json!([{"n": 1}, {"n": 2}, {"n": 3}]));

        resume.send(()).unwrap();
        assert_eq!(old.join().unwrap_err().kind, ErrorKind::Fenced, "paused at {part}");
        scenario.add("in", json!([{"n": 1}, {"n": 4}]));
        scenario.expect_new_rows(json!([{"n": 4}]));
    }
}

#[test]
fn a_commit_that_slips_in_after_the_takeover_is_honoured() {
    let mut scenario = three_files();
    let (old_paused, resume_old) = pause_at(&mut scenario, "commits/0");
    let old = scenario.start().unwrap();
    old_paused.recv().unwrap();
    let (new_paused, resume_new) = pause_at(&mut scenario, "commits/0");
    let new = scenario.start().unwrap();
    new_paused.recv().unwrap();

    resume_old.send(()).unwrap();
    assert_eq!(old.join().unwrap_err().kind, ErrorKind::Fenced);
    resume_new.send(()).unwrap();
    new.join().unwrap();
    assert_eq!(scenario.rows("out"), [json!({"n": 1}), json!({"n": 2}), json!({"n": 3})]);
}

#[test]
fn two_queries_share_an_output_folder() {
    let mut scenario = three_files();
    let (paused, resume) = pause_at(&mut scenario, "commits/0");
    let first = scenario.start().unwrap();
    paused.recv().unwrap();
    scenario.store = Arc::new(LocalStore);
    scenario.query["checkpointLocation"] = json!("second");
    scenario.run().unwrap();
    resume.send(()).unwrap();
    first.join().unwrap();
    assert_eq!(scenario.rows("out"), [1, 1, 2, 2, 3, 3].map(|n| json!({"n": n})));
}
