//! `--allow-connect`.

use std::net::TcpListener;

use serde_json::json;

use super::harness::Server;

#[test]
fn connectors_reach_only_the_addresses_that_the_operator_lists() {
    let [granted, other] = [(); 2].map(|()| TcpListener::bind("127.0.0.1:0").unwrap());
    let [yes, no] = [&granted, &other].map(|listener| listener.local_addr().unwrap());
    let server = Server::start(&["--allow-connect", &format!("127.0.0.0/8:{}", yes.port())]);
    let api = &server.api;
    api.call("PUT", "secrets/HIDDEN", json!({"value": no.to_string()}).to_string()).expect(204);
    let socket = |port| {
        format!(
            "sources: {{s: {{format: socket, options: {{host: 127.0.0.1, port: {port}}}}}}}\nsink: {{format: noop}}"
        )
    };
    let rate = "sources: {s: {format: rate}}";
    let kafka = |options: &str| {
        format!(
            "sources: {{s: {{format: KAFKA, options: {{subscribe: t, {options}}}}}}}\nsink: {{format: noop}}"
        )
    };
    let iceberg =
        |options: &str| format!("{rate}\nsink: {{format: iceberg, options: {{table: a.b, {options}}}}}");
    for query in [
        socket(no.port()),
        kafka(&format!("kafka.bootstrap.servers: '{yes}, PLAINTEXT://{no}'")),
        kafka(&format!("kafka.bootstrap.servers: '{yes}', kafka.metadata.broker.list: '{no}'")),
        kafka("kafka.bootstrap.servers: '${secret:HIDDEN}'"),
        format!(
            "{rate}\ntables: {{t: {{format: jdbc, options: {{url: 'jdbc:postgresql://{yes},{no}/db', dbtable: t}}}}}}\nsink: {{format: noop}}"
        ),
        format!(
            "{rate}\nsink: {{format: noop}}\ndeadLetters: {{format: postgres, options: {{url: 'postgresql://{no}/db', dbtable: t}}}}"
        ),
        iceberg(&format!("uri: 'http://{no}'")),
        iceberg(&format!("uri: 'http://{yes}', oauth2-server-uri: 'http://{no}/token'")),
    ] {
        let query = format!("name: q\n{query}");
        let preview = json!({"query": query}).to_string();
        for (path, body) in [("queries", &query), ("preview", &preview)] {
            let problem = api.call("POST", path, body).refused(400, "invalid_request", "--allow-connect");
            assert!(!query.contains("HIDDEN") || !problem.to_string().contains(&no.to_string()), "{problem}");
        }
    }
    other.set_nonblocking(true).unwrap();
    assert!(other.accept().is_err());

    api.deploy(&format!("name: q\n{}", socket(yes.port())));
    granted.accept().unwrap();
}
