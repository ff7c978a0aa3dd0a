//! Logging in, TLS and time-outs.

use super::{
    server::{PASSWORD, SERVER, USER},
    *,
};

/// Reads whether its own session is encrypted, with Spark's spelling of the options.
fn asking(database: &Database, host: &str, options: Value) -> Scenario {
    let mut scenario =
        reading(database, "query: 'SELECT ssl FROM pg_stat_ssl WHERE pid = pg_backend_pid()'", "ssl");
    let table = &mut scenario.query["tables"]["t"];
    table["format"] = json!("jdbc");
    let url = format!("jdbc:postgresql://{host}:{}/{}", SERVER.port, database.name);
    let login = json!({"url": url, "driver": "org.postgresql.Driver", "user": USER, "password": PASSWORD});
    for more in [login, options] {
        table["options"].as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    }
    scenario
}

#[test]
fn each_sslmode_checks_what_it_promises() {
    let database = Database::create();
    let [ca, stranger] = ["ca.pem", "stranger.pem"].map(|name| SERVER.folder.join(name));
    // The same address, in a spelling that the certificate does not have.
    let (right, other) = ("127.0.0.1", "127.1");
    for (host, options, is_encrypted) in [
        (right, json!({"sslmode": "disable"}), false),
        (right, json!({}), true),
        (right, json!({"channel_binding": "require"}), true),
        (other, json!({"sslmode": "require"}), true),
        (other, json!({"sslmode": "verify-ca", "sslrootcert": ca}), true),
        (right, json!({"sslmode": "verify-full", "sslrootcert": ca}), true),
    ] {
        asking(&database, host, options).expect_new_rows(json!([{"ssl": is_encrypted}]));
    }
    for (host, options, words) in [
        (other, json!({"sslmode": "verify-full", "sslrootcert": ca}), "hostname mismatch"),
        (other, json!({"sslrootcert": ca}), "hostname mismatch"),
        (right, json!({"sslmode": "verify-full"}), "certificate verify failed"),
        (right, json!({"ssl": true}), "certificate verify failed"),
        (right, json!({"sslmode": "verify-ca", "sslrootcert": stranger}), "certificate verify failed"),
        (right, json!({"sslmode": "require", "sslrootcert": stranger}), "certificate verify failed"),
        (right, json!({"sslmode": "verify-ca"}), "give `sslrootcert`"),
        (right, json!({"sslrootcert": SERVER.folder.join("hba.conf")}), "names no certificate"),
        (right, json!({"sslmode": "verify"}), "verify-full"),
    ] {
        fails(&asking(&database, host, options), ErrorKind::Invalid, &[words]);
    }
}

#[test]
fn a_client_certificate_logs_in() {
    let database = Database::create();
    database.execute("CREATE ROLE certified LOGIN");
    let with_key = |key: &str| {
        let (certificate, key) = (SERVER.folder.join("client.pem"), SERVER.folder.join(key));
        asking(&database, "127.0.0.1", json!({"user": "certified", "sslcert": certificate, "sslkey": key}))
    };
    with_key("client.key").expect_new_rows(json!([{"ssl": true}]));
    fails(&with_key("stranger.key"), ErrorKind::Invalid, &["option `sslkey` cannot be used"]);
}

#[test]
fn a_wrong_password_is_refused_and_never_shown() {
    let database = Database::create();
    let mut scenario = writing(&database, "n INT", "");
    sink_options(&mut scenario)["url"] = json!(database.url().replace(PASSWORD, "hunter2"));
    let error = fails(&scenario, ErrorKind::Invalid, &["password authentication failed", &database.name]);
    assert!(!error.message.contains("hunter2"), "{error}");

    sink_options(&mut scenario)["password"] = json!(PASSWORD);
    scenario.add("in", json!([{"n": 1}]));
    let progress = serde_json::to_string(scenario.run().unwrap().last()).unwrap();
    let commit = std::fs::read_to_string(scenario.path("checkpoint/commits/0")).unwrap();
    for text in [progress, commit] {
        assert!(!text.contains("hunter2") && !text.contains(PASSWORD), "{text}");
    }
}

#[test]
fn a_silent_server_is_given_up_on_and_checking_a_sink_never_calls_it() {
    let (database, silent) = (Database::create(), std::net::TcpListener::bind("127.0.0.1:0").unwrap());
    let mut scenario = writing(&database, "n INT", "");
    sink_options(&mut scenario)["url"] = json!(database.url_through(silent.local_addr().unwrap().port()));
    sink_options(&mut scenario)["connectTimeout"] = json!("200 milliseconds");
    scenario.prepare().unwrap();
    fails(&scenario, ErrorKind::Unavailable, &["cannot connect", "`connectTimeout`"]);
}

#[test]
fn a_wait_for_a_lock_ends_at_the_time_out_or_when_the_query_is_aborted() {
    let database = Database::create();
    let mut scenario = writing(&database, "n INT", "");
    scenario.add("in", json!([{"n": 1}]));
    let locker = Database::connect(&database.name);
    locker.execute("CREATE TABLE t (n int)");
    locker.execute("BEGIN; LOCK TABLE t");
    let waiters = || {
        database.rows("SELECT 1 FROM pg_locks WHERE NOT granted AND relation = 't'::regclass AND database = (SELECT oid FROM pg_database WHERE datname = current_database())").len()
    };

    let running = scenario.start().unwrap();
    crate::support::eventually("the sink to wait", || (waiters() == 1).then_some(()));
    drop(running);
    crate::support::eventually("its statement to be cancelled", || (waiters() == 0).then_some(()));

    sink_options(&mut scenario)["queryTimeout"] = json!(1);
    fails(&scenario, ErrorKind::Unavailable, &["`queryTimeout`"]);
    locker.execute("COMMIT");
    sink_options(&mut scenario)["queryTimeout"] = json!(0);
    scenario.run().unwrap();
    assert_eq!(database.rows("TABLE t"), ["1"]);
}
