//! What callers and queries cannot reach.

use std::{fs, os::unix::fs::symlink};

use serde_json::json;

use super::{
    harness::{Server, reading},
    receiver::Receiver,
};

#[test]
fn a_page_from_another_origin_cannot_drive_a_server_without_tokens() {
    let server = Server::start(&["--allow-host", "wasmill.test"]);
    let (api, query) = (&server.api, reading("q", "n INT", "sink: {format: noop}"));
    for origin in ["https://other.test", "null", "http://127.0.0.1:1", "http://localhost.other.test"] {
        api.with("origin", origin).call("POST", "queries", &query).refused(403, "forbidden", origin);
    }
    for host in ["other.test", "127.0.0.1.other.test:4040"] {
        api.with("host", host).call("GET", "queries", "").refused(403, "forbidden", "--allow-host");
    }
    for host in ["localhost:4040", "[::1]:4040", "wasmill.test"] {
        assert_eq!(
            api.with("host", host).with("origin", &format!("http://{host}")).get("queries"),
            json!([])
        );
    }
    let page = api.call("GET", "/", "");
    assert!(page.headers["content-security-policy"].to_str().unwrap().contains("frame-ancestors 'none'"));
}

#[test]
fn queries_reach_only_the_granted_folders() {
    let (granted, outside) = (tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap());
    let cache = granted.path().join("cache");
    let server = Server::start(&[
        "--allow-path",
        granted.path().to_str().unwrap(),
        "--cache-dir",
        cache.to_str().unwrap(),
    ]);
    symlink(outside.path(), server.path("files/link")).unwrap();
    let uses = |path: &str| {
        [
            format!(
                "name: q\nsources: {{s: {{format: text, options: {{path: '{path}'}}}}}}\nsink: {{format: noop}}"
            ),
            reading(
                "q",
                "n INT",
                &format!(
                    "tables: {{t: {{format: text, options: {{path: '{path}'}}}}}}\nsink: {{format: noop}}"
                ),
            ),
            reading("q", "n INT", &format!("sink: {{format: json, options: {{path: '{path}'}}}}")),
            reading(
                "q",
                "n INT",
                &format!(
                    "sink: {{format: noop}}\ndeadLetters: {{format: json, options: {{path: '{path}'}}}}"
                ),
            ),
            reading("q", "n INT", &format!("sink: {{format: noop}}\ncheckpointLocation: '{path}'")),
        ]
    };
    let compiled = cache.join("compiled");
    for path in [
        "..",
        "../catalog.db",
        "../checkpoints/other",
        "link",
        "new/../link/x",
        outside.path().to_str().unwrap(),
        compiled.to_str().unwrap(),
    ] {
        for query in uses(path) {
            server.api.call("POST", "queries", query).refused(400, "invalid_request", "--allow-path");
        }
    }
    assert_eq!(fs::read_dir(outside.path()).unwrap().count(), 0);

    fs::create_dir(granted.path().join("in")).unwrap();
    fs::write(granted.path().join("in/a.txt"), "a line\n").unwrap();
    server.api.deploy(&uses(granted.path().join("in").to_str().unwrap())[0]);
    server.api.await_query("q", |query| query["lastProgress"]["numInputRows"] == 1);
}

#[test]
fn a_secret_reaches_its_sink_and_shows_nowhere() {
    const SECRET: &str = "made-up-secret-value";
    let receiver = Receiver::start(200);
    let server = Server::start(&["--allow-http", &receiver.origin]);
    let api = &server.api;
    let sink = format!(
        "sink: {{format: http, options: {{url: '{}/${{secret:KEY}}', header.X-Key: '${{secret:KEY}}'}}}}",
        receiver.origin
    );
    let query = reading("q", "note STRING", &sink);
    api.call("POST", "queries", &query).refused(400, "invalid_request", "secret `KEY` is not set");
    api.call("PUT", "secrets/KEY", json!({"value": SECRET}).to_string()).expect(204);
    let misused = api.call("POST", "queries", query.replace("header.X-Key", "maxRetries"));
    assert!(!misused.text.contains(SECRET) && misused.text.contains("${secret:KEY}"), "{misused:?}");

    api.deploy(&query);
    api.feed("q", json!({"note": "hello"}));
    assert_eq!(receiver.deliveries()[0].headers["x-key"], SECRET);
    assert!(server.files_holding(SECRET).iter().all(|name| name.starts_with("catalog.db")));

    api.feed("q", json!({"note": format!("echoed {SECRET}")}));
    assert_eq!(api.get("queries/q/output")[0]["rows"][1], json!({"note": "echoed ${secret:KEY}"}));
    for path in
        ["secrets", "audit", "queries", "queries/q", "queries/q/progress", "queries/q/logs", "/metrics"]
    {
        assert!(!api.call("GET", path, "").text.contains(SECRET), "{path}");
    }
    api.call("DELETE", "secrets/KEY", "").expect(204);
    assert_eq!(api.get("secrets"), json!([]));
}

#[test]
fn whatever_is_too_large_or_too_deep_gets_a_problem_document() {
    let server = Server::start(&["--module-size", "1m"]);
    let api = &server.api;
    for (method, path, mib) in
        [("PUT", "modules/m", 1), ("POST", "queries", 1), ("POST", "sql", 4), ("POST", "streams/s", 16)]
    {
        api.call(method, path, vec![b' '; (mib << 20) + 1]).refused(
            413,
            "too_large",
            &(mib << 20).to_string(),
        );
    }
    let aliases = (1..12).map(|i| format!("a{i}: &a{i} [{}]\n", vec![format!("*a{}", i - 1); 9].join(",")));
    let parentheses = format!("SELECT {}1{}", "(".repeat(50_000), ")".repeat(50_000));
    for (path, body) in [
        ("queries", format!("a0: &a0 x\n{}", aliases.collect::<String>())),
        ("queries", "[".repeat(100_000)),
        (
            "queries",
            reading(
                "q",
                "n INT",
                &format!("steps: [{{sql: '{parentheses} FROM input'}}]\nsink: {{format: noop}}"),
            ),
        ),
        ("sql", json!({"sql": parentheses}).to_string()),
        ("sql", json!({"sql": format!("SELECT 1{}", " + 1".repeat(200_000))}).to_string()),
        ("preview", format!("{{\"query\": {}", "[".repeat(100_000))),
    ] {
        api.call("POST", path, body).refused(400, "invalid_request", "");
    }
    api.call("POST", "queries", b"\xff\xfe\xfd").refused(400, "invalid_request", "UTF-8");
    api.call("GET", "audit?limit=-1", "").refused(400, "invalid_request", "limit");
    api.call("GET", "queries/%ff", "").refused(400, "invalid_request", "UTF-8");
    api.call("DELETE", "queries/q?prge=true", "").refused(400, "invalid_request", "`purge`");
    api.call("GET", "nothing", "").refused(404, "not_found", "/api/v1/nothing");
    api.call("PUT", "queries", "").refused(405, "method_not_allowed", "method");
}

#[test]
fn the_api_and_the_ui_work_under_a_path_prefix() {
    let site = tempfile::tempdir().unwrap();
    fs::create_dir(site.path().join("ui")).unwrap();
    fs::write(site.path().join("ui/index.html"), "<p>the page").unwrap();
    fs::write(site.path().join("private.txt"), "beside the UI").unwrap();
    let server = Server::start(&[
        "--base-path",
        "/tools/wasmill/",
        "--ui-dir",
        site.path().join("ui").to_str().unwrap(),
    ]);
    let api = &server.api;
    assert_eq!(api.call("GET", "/tools/wasmill", "").headers["location"], "/tools/wasmill/");
    assert_eq!(api.call("GET", "/tools/wasmill/", "").text, "<p>the page");
    assert_eq!(api.get("/tools/wasmill/api/v1/audit?limit=1"), json!([]));
    assert_eq!(api.get("/tools/wasmill/api/openapi.json")["servers"], json!([{"url": "/tools/wasmill"}]));
    for path in ["/../private.txt", "/%2e%2e/private.txt", &format!("/{}/private.txt", site.path().display())]
    {
        api.call("GET", path, "").refused(404, "not_found", "");
    }
}
