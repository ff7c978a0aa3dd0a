//! Tokens, roles and the audit log.

use std::collections::BTreeSet;

use serde_json::json;

use super::harness::{Client, Server, column, wasmill};

const ADMIN: &str = "a-made-up-admin-token";

/// Each role and the routes for which it is the least. Written out, so that a change has to be meant.
const ROUTES: [(&str, &str); 3] = [
    (
        "viewer",
        "GET /metrics, GET server, GET events, GET modules, GET modules/{name}, GET queries, GET queries/{name}, \
         GET queries/{name}/progress, GET queries/{name}/logs, GET queries/{name}/output, \
         GET queries/{name}/dead-letters, GET queries/{name}/batches, GET queries/{name}/state, \
         POST queries/{name}/state, GET tables, POST sql, GET streams, GET streams/{name}, GET streams/{name}/rows, \
         GET tables/{name}, POST tables/{name}/sql, GET workers",
    ),
    (
        "deployer",
        "PUT modules/{name}, DELETE modules/{name}, DELETE modules/{name}/versions/{version}, POST queries, \
         PUT queries/{name}, DELETE queries/{name}, POST queries/{name}/stop, POST queries/{name}/start, \
         POST queries/{name}/rewind, POST queries/{name}/reset, POST validate, POST preview, POST streams/{name}, \
         PUT streams/{name}, DELETE streams/{name}, GET secrets, PUT tables/{name}, DELETE tables/{name}, \
         POST tables/{name}/maintain",
    ),
    (
        "admin",
        "GET tokens, POST tokens, DELETE tokens/{name}, PUT secrets/{name}, DELETE secrets/{name}, GET listeners, \
         PUT listeners/{name}, DELETE listeners/{name}, GET audit",
    ),
];

fn mint(admin: &Client, name: &str, role: &str) -> String {
    let token = admin.call("POST", "tokens", json!({"name": name, "role": role}).to_string()).expect(201);
    token["token"].as_str().unwrap().into()
}

#[test]
fn every_route_admits_its_role_and_the_higher_ones_only() {
    let server = Server::start_with_token(&[], Some(ADMIN));
    let api = &server.api;
    let callers = ROUTES.map(|(role, _)| api.with_token(&mint(api, role, role)));
    let mut tested = BTreeSet::from(["GET /healthz null".to_owned()]);
    for (least, (role, routes)) in ROUTES.iter().enumerate() {
        for route in routes.split(", ") {
            let (method, template) = route.split_once(' ').unwrap();
            let path = template.replace("{name}", "nothing").replace("{version}", "1");
            api.anonymous().call(method, &path, "").refused(401, "unauthorized", "Bearer");
            api.with_token("wrong").call(method, &path, "").refused(401, "unauthorized", "unknown");
            for (rank, caller) in callers.iter().enumerate() {
                let status = caller.open(method, &path, b"").unwrap().status().as_u16();
                let expected: &[u16] = if rank < least { &[403] } else { &[200, 204, 400, 404] };
                assert!(expected.contains(&status), "{route} gave the {} {status}", ROUTES[rank].0);
            }
            tested.insert(format!("{route} \"{role}\""));
        }
    }
    let mut documented = BTreeSet::new();
    for (path, operations) in api.anonymous().get("/api/openapi.json")["paths"].as_object().unwrap() {
        for (method, operation) in operations.as_object().unwrap() {
            let (path, role) = (path.trim_start_matches("/api/v1/"), &operation["security"][0]["token"][0]);
            documented.insert(format!("{} {path} {role}", method.to_uppercase()));
        }
    }
    assert_eq!(tested, documented);
    assert_eq!(api.anonymous().get("/healthz"), json!({"status": "ok"}));
    assert!(api.anonymous().call("GET", "/", "").text.contains("<title>"));
}

#[test]
fn tokens_are_stored_hashed_and_stay_revoked() {
    let mut server = Server::start_with_token(&[], Some(ADMIN));
    let viewer = mint(&server.api, "dashboard", "viewer");
    server.api.call("DELETE", "tokens/bootstrap", "").refused(409, "conflict", "last admin");
    let admin = mint(&server.api, "operator", "admin");
    server.api.call("POST", "tokens", r#"{"name": "operator", "role": "viewer"}"#).refused(
        409,
        "already_exists",
        "taken",
    );
    assert_eq!(server.api.with_token(&viewer).get("server")["caller"], "dashboard");
    server.api.with_token(&viewer).call("DELETE", "queries/q", "").refused(403, "forbidden", "`deployer`");
    for name in ["dashboard", "bootstrap"] {
        server.api.with_token(&admin).call("DELETE", &format!("tokens/{name}"), "").expect(204);
    }

    // WASMILL_TOKEN is still set, and does not bring its token back.
    server.restart();
    for revoked in [ADMIN, &viewer] {
        server.api.with_token(revoked).call("GET", "queries", "").refused(401, "unauthorized", "revoked");
    }
    let api = server.api.with_token(&admin);
    assert_eq!(
        (column(&api.get("tokens"), "name"), column(&api.get("tokens"), "token")),
        (json!(["operator"]), json!([null]))
    );
    for token in [ADMIN, &viewer, &admin] {
        assert_eq!(server.files_holding(token), [""; 0]);
    }
    let log = api.get("audit");
    let line = |entry: &serde_json::Value| {
        ["caller", "method", "path", "status"].map(|key| entry[key].to_string()).join(" ")
    };
    let lines: Vec<_> =
        log.as_array().unwrap().iter().rev().map(|entry| line(entry).replace('"', "")).collect();
    assert_eq!(
        lines,
        [
            "bootstrap POST /tokens/dashboard 201",
            "bootstrap DELETE /tokens/bootstrap 409",
            "bootstrap POST /tokens/operator 201",
            "bootstrap POST /tokens 409",
            "dashboard DELETE /queries/q 403",
            "operator DELETE /tokens/dashboard 204",
            "operator DELETE /tokens/bootstrap 204",
        ]
    );
    assert_eq!(column(&api.get("audit?before=3&limit=1"), "id"), json!([2]));
}

#[test]
fn the_first_token_closes_an_open_server() {
    let server = Server::start(&[]);
    assert_eq!(server.api.get("server")["authentication"], false);
    server
        .api
        .call("POST", "tokens", r#"{"name": "a", "role": "viewer"}"#)
        .refused(409, "conflict", "`admin`");
    let token = mint(&server.api, "a", "admin");
    server.api.call("GET", "queries", "").refused(401, "unauthorized", "needs a token");
    assert_eq!(server.api.with_token(&token).get("server")["authentication"], true);
}

#[test]
fn listening_beyond_loopback_needs_a_token() {
    let data = tempfile::tempdir().unwrap();
    let ended =
        wasmill().args(["serve", "--listen", "0.0.0.0:0", "--data"]).arg(data.path()).output().unwrap();
    assert_eq!(ended.status.code(), Some(2));
    assert!(String::from_utf8_lossy(&ended.stderr).contains("set WASMILL_TOKEN"));
}
