//! The REST catalog. Iceberg's servlet has no logins, prefixes or outages, so a proxy in front of it adds them.

use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use serde_json::json;
use wasmill_model::ErrorKind;

use super::{
    java::{JAVA, JavaTable},
    *,
};
use crate::sandbox::mock::{Mock, Reply, Request};

fn forward(request: &Request, path: &str) -> Reply {
    let config = ureq::Agent::config_builder().http_status_as_error(false).proxy(None).build();
    let (agent, url) = (config.new_agent(), format!("{}{path}", JAVA.endpoint));
    let reply = match request.body.is_empty() {
        true => agent.get(url).call(),
        false => agent.post(url).content_type("application/json").send(&request.body),
    };
    let mut reply = reply.unwrap();
    Reply::Status(reply.status().as_u16(), reply.body_mut().read_to_string().unwrap())
}

fn failure(status: u16) -> Reply {
    Reply::Status(
        status,
        json!({"error": {"message": "not now", "type": "Test", "code": status}}).to_string(),
    )
}

fn has_header(request: &Request, header: &str) -> bool {
    request.head.iter().any(|line| line == header)
}

#[test]
fn java_reads_what_we_write_in_each_format_version() {
    for version in [1, 2, 3] {
        let table = JavaTable(format!("made.deep.v{version}"));
        let options = json!({
            "table-property.format-version": version,
            "table-property.commit.manifest.min-count-to-merge": 2,
            "snapshotsToRetain": 2,
        });
        let mut scenario = writer(with(table.options(), options.clone()));
        scenario.query["sink"]["partitionBy"] = json!(["k", "bucket(2, id)"]);
        (0..5).for_each(|id| scenario.add("in", rows("a", [id, id + 5])));
        scenario.run().unwrap();
        assert_eq!(table.ids(), Vec::from_iter(0..10));
        assert_eq!(table.run("read 7"), "[7]");

        let mut totals = writer(with(table.options(), options));
        totals.query["sink"]["outputMode"] = json!("complete");
        totals.query["steps"] = json!([{"sql": "SELECT sum(id) AS id, k FROM rows GROUP BY k"}]);
        (1..=3).for_each(|id| totals.add("in", rows("b", [id])));
        totals.run().unwrap();
        table.run("expire");
        assert_eq!(table.ids(), [6]);
    }
}

#[test]
fn deletes_and_tags_survive_our_commits_until_we_replace_the_rows() {
    let table = JavaTable::create("shared", 2);
    let tagged = table.run("append a 1 2");
    table.run_all(&["tag kept", "delete-keys a 1"]);
    let mut scenario = writer(with(table.options(), json!({"snapshotsToRetain": 1})));
    scenario.add("in", rows("a", [1]));
    let run = scenario.run().unwrap();
    assert!(run.logs.iter().any(|line| line.contains("oldest tag or branch")), "{:?}", run.logs);
    assert_eq!(table.ids(), [1, 2]);

    let mut totals = writer(table.options());
    totals.query["sink"]["outputMode"] = json!("complete");
    totals.query["steps"] = json!([{"sql": "SELECT max(id) AS id, k FROM rows GROUP BY k"}]);
    totals.add("in", rows("a", [1]));
    totals.run().unwrap();
    assert_eq!(table.ids(), [1]);
    assert_eq!(ids(&read(&with(table.options(), json!({"snapshot-id": tagged}))).unwrap()), [1, 2]);
}

#[test]
fn a_commit_is_made_once_whatever_becomes_of_its_answer() {
    let table = JavaTable::create("unknown", 2);
    let (rival, commits, late) =
        (JavaTable(table.0.clone()), AtomicUsize::new(0), parking_lot::Mutex::new(None));
    let proxy = Mock::start(move |request, _| {
        let pass = |request: &Request| forward(request, &request.path);
        if !request.body.contains("add-snapshot") {
            return pass(request);
        }
        match commits.fetch_add(1, SeqCst) {
            // Batch 0 is made, and its answer lost. Batch 1 is sent twice, as by a gateway.
            0 => (pass(request), failure(504)).1,
            1 => (pass(request), pass(request)).1,
            // Batch 2 meets an outage, and then a rival.
            2 => failure(503),
            3 => (rival.run("append b 100"), pass(request)).1,
            // Batch 3 is held up, and arrives just before the second attempt.
            5 => (late.lock().replace(request.clone()), failure(502)).1,
            6 => (pass(&late.lock().take().unwrap()), pass(request)).1,
            _ => pass(request),
        }
    });
    let mut scenario = writer(with(table.options(), json!({"uri": proxy.origin})));
    (0..5).for_each(|id| scenario.add("in", rows("a", [id])));
    scenario.run().unwrap();
    assert_eq!(table.ids(), [0, 1, 2, 3, 4, 100]);
    let written = files(&JAVA.folder.join("java/unknown"), ".avro");
    assert_eq!(written.iter().filter(|file| file.to_string_lossy().contains("-commit-")).count(), 5);
}

#[test]
fn a_refused_commit_stops_the_query_and_is_made_at_the_next_start() {
    let table = JavaTable::create("forbidden", 2);
    let proxy = Mock::start(|request, _| match request.body.is_empty() {
        true => forward(request, &request.path),
        false => failure(403),
    });
    let mut scenario = writer(with(table.options(), json!({"uri": proxy.origin})));
    scenario.add("in", rows("a", [1]));
    expect_error(
        scenario.run(),
        "batch 0 could not be committed: the catalog answered 403 Forbidden: not now",
    );
    scenario.query["sink"]["options"] = table.options();
    scenario.run().unwrap();
    assert_eq!(table.ids(), [1]);
}

#[test]
fn logins_warehouses_and_prefixes_are_used() {
    let table = JavaTable::create("guarded", 2);
    table.run("append a 1");
    let tokens = AtomicUsize::new(0);
    let proxy = Mock::start(move |request, _| {
        let token = || format!("token-{}", tokens.load(SeqCst));
        if request.path == "/login" {
            if request.body
                != "grant_type=client_credentials&client_id=me&client_secret=s%3Acret&scope=catalog"
            {
                return Reply::Status(
                    401,
                    json!({"error": "invalid_client", "error_description": request.body}).to_string(),
                );
            }
            return Reply::Status(200, json!({"access_token": token(), "expires_in": 3600}).to_string());
        }
        if !["fixed".into(), token()]
            .iter()
            .any(|token| has_header(request, &format!("authorization: Bearer {token}")))
        {
            return failure(401);
        }
        match request.path.split_once("/v1/lakes/7/") {
            Some((_, rest)) if has_header(request, "x-realm: north") => {
                forward(request, &format!("/v1/{rest}"))
            }
            None if request.path == "/api/v1/config?warehouse=my%20lake" => {
                // The token is revoked after its first use.
                tokens.fetch_add(1, SeqCst);
                Reply::Status(
                    200,
                    json!({"defaults": {"prefix": "wrong"}, "overrides": {"prefix": "lakes/7"}}).to_string(),
                )
            }
            _ => failure(404),
        }
    });
    let options = json!({"uri": proxy.url("/api/"), "warehouse": "my lake", "header.X-Realm": "north"});
    let read = |login| read(&with(with(table.options(), options.clone()), login));
    let login =
        |credential: &str| json!({"credential": credential, "oauth2-server-uri": proxy.url("/login")});
    assert_eq!(ids(&read(json!({"token": "fixed"})).unwrap()), [1]);
    assert_eq!(ids(&read(login("me:s:cret")).unwrap()), [1]);
    assert_eq!(proxy.requests().iter().filter(|request| request.path == "/login").count(), 2);
    for wrong in [json!({"token": "hunter2"}), login("me:hunter2")] {
        let error = expect_error(read(wrong), "401 Unauthorized");
        assert!(!error.is_outage() && !error.message.contains("hunter2"), "{error}");
    }
}

#[test]
fn a_catalog_that_is_down_is_an_outage_and_a_wrong_address_is_the_querys_fault() {
    let elsewhere = Mock::echoing_paths();
    let moved = elsewhere.url("/v1/config");
    let catalog = Mock::start(move |request, _| match request.path.split('/').nth(1).unwrap() {
        "busy" => failure(503),
        "silent" => Reply::Silence,
        "moved" => Reply::Redirect(moved.clone()),
        _ => Reply::Status(200, "<html>".into()),
    });
    let cases = [
        ("/busy", "1 minute", ErrorKind::Unavailable, "503 Service Unavailable: not now"),
        ("/silent", "50 milliseconds", ErrorKind::Unavailable, "no answer from http://127.0.0.1"),
        ("/moved", "1 minute", ErrorKind::Invalid, "302 Found"),
        ("/page", "1 minute", ErrorKind::Invalid, "not a REST catalog's"),
        ("/?password=x", "1 minute", ErrorKind::Invalid, "no user, password or query"),
    ];
    for (path, timeout, kind, message) in cases {
        let scenario = reader(json!({"uri": catalog.url(path), "table": "db.t", "timeout": timeout}));
        assert_eq!(expect_error(scenario.prepare(), message).kind, kind, "{path}");
    }
    assert!(elsewhere.requests().is_empty());
}
