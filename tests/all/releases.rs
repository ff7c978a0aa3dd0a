//! What each release stored, and a component built for it, must work with this one.

use std::{fs, path::Path, process::Command};

use serde_json::json;
use wasmill_model::document;

use crate::{
    server::harness::{Server, column, wasmill},
    support::{Scenario, checkout, eventually},
};

fn each_release(check: impl Fn(&dyn Fn(&Path))) {
    let entries = fs::read_dir(checkout().join("tests/releases")).unwrap().map(|entry| entry.unwrap().path());
    let archives: Vec<_> = entries.filter(|path| path.extension().is_some_and(|end| end == "xz")).collect();
    assert!(!archives.is_empty());
    for archive in archives {
        println!("opening {}", archive.display());
        check(&|folder| {
            assert!(
                Command::new("tar").arg("xf").arg(&archive).current_dir(folder).status().unwrap().success()
            )
        });
    }
}

#[test]
fn an_old_checkpoint_goes_on_as_a_new_one_does() {
    each_release(|unpack| {
        let [old, new] = [(); 2].map(|()| Scenario::new("sources: {}"));
        let run = |scenario: &Scenario| {
            let output = wasmill().arg("run").arg(scenario.path("run/query.yaml")).output().unwrap();
            assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        };
        [&old, &new].iter().for_each(|scenario| unpack(&scenario.path("")));
        ["run/checkpoint", "run/out"].iter().for_each(|stored| fs::remove_dir_all(new.path(stored)).unwrap());
        run(&new);
        let query = document::to_value(&fs::read_to_string(old.path("run/query.yaml")).unwrap()).unwrap();
        let sinks = query["sinks"].as_object().unwrap().keys().map(|sink| format!("run/out/{sink}"));
        let before: Vec<_> = sinks.map(|sink| (old.rows(&sink).len(), sink)).collect();
        for scenario in [&old, &new] {
            fs::rename(scenario.path("run/later/3.json"), scenario.path("run/in/3.json")).unwrap();
            run(scenario);
        }
        assert!(before.len() >= 10);
        for (rows, sink) in before {
            assert!(old.rows(&sink).len() > rows, "{sink} got nothing new");
            assert_eq!(old.rows(&sink), new.rows(&sink), "{sink}");
        }
    });
}

#[test]
fn an_old_data_folder_keeps_its_queries_streams_tables_and_tokens() {
    each_release(|unpack| {
        let mut server = Server::start_with_token(&[], Some("made-up"));
        server.kill();
        fs::remove_dir_all(server.path("")).unwrap();
        unpack(server.folder.path());
        server.restart();
        let (api, token) = (&server.api, fs::read_to_string(server.folder.path().join("token")).unwrap());
        assert_eq!(api.with_token(token.trim()).get("server")["role"], "viewer");
        assert_eq!(api.get("streams/input/rows?from=0")["rows"][1], json!({"k": "b", "amount": 20}));
        assert!(
            column(&api.get("queries/totals/progress"), "numInputRows")
                .as_array()
                .unwrap()
                .contains(&json!(2))
        );
        api.post("streams/input", json!([{"k": "a", "amount": 2}]).to_string());
        let totals = || column(&api.sql("sql", "SELECT total FROM totals ORDER BY key"), "total");
        eventually("the new total", || (totals() == json!([3, 20])).then_some(()));
    });
}
