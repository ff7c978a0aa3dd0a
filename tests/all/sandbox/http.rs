//! HTTP from a guest, and errors that are worth retrying. Every address is one of the test's own mocks.

use std::time::Duration;

use wasmill_model::ErrorKind;
use wasmill_sandbox::Limits;

use super::{
    Subject, assert_has,
    mock::{Mock, Reply},
    texts,
};
use crate::support::eventually;

fn redirecting_to(target: String) -> Mock {
    Mock::start(move |_, _| Reply::Redirect(target.clone()))
}

#[test]
fn only_granted_origins_are_reached_even_by_redirect() {
    let other = Mock::echoing_paths();
    let granted = redirecting_to(other.url("/landed"));
    let disguised = format!("{}@{}", granted.origin, other.origin.trim_start_matches("http://"));
    let urls = [&*other.url("/?token=hush"), &granted.url("/"), &disguised];
    let (rows, failures) = Subject::probe("download", granted.granted()).run(texts(&urls));
    assert_eq!((rows.len(), failures.len(), other.requests().len()), (0, 3, 0));
    for failure in failures {
        assert_has(&failure.error, &["is not allowed", &format!("--allow-http {}", other.origin)]);
        assert!(!failure.error.contains("hush"));
    }

    let both = Limits { allow_http: vec![granted.origin.clone(), other.origin.clone()], ..Limits::default() };
    assert_eq!(Subject::probe("download", both).run(texts(&[&granted.url("/")])).0, ["/landed"]);
    assert!(granted.requests()[0].authorized && !other.requests()[0].authorized);
}

#[test]
fn lasting_faults_fail_the_row() {
    let server = Mock::start(|request, _| match &*request.path {
        "/circle" => Reply::Redirect("/circle".into()),
        "/large" => Reply::Status(200, "x".repeat(2000)),
        _ => Reply::Status(404, "no such page".into()),
    });
    let mut subject = Subject::probe("download", Limits { http_body_bytes: 1000, ..server.granted() });
    let cases = [
        (server.url("/circle"), "more than 10 redirects"),
        (server.url("/large"), "over the limit of 1000 bytes"),
        (server.url("/missing"), "HTTP 404 no such page"),
        ("data:text/plain,hello".into(), "`data:` URLs are not allowed"),
        ("nonsense".into(), "bad URL"),
    ];
    for (url, expected) in cases {
        assert_has(&subject.run(texts(&[&url])).1[0].error, &[expected]);
    }
}

#[test]
fn an_outage_is_waited_out_and_repeats_only_the_row_that_met_it() {
    let server = Mock::start(|request, earlier| match earlier {
        1 | 2 => Reply::Status(503, "busy".into()),
        _ => Reply::Status(200, request.path.clone()),
    });
    let mut subject = Subject::probe("download", server.granted());
    let (rows, failures) = subject.run(texts(&[&server.url("/1"), &server.url("/2"), &server.url("/3")]));
    assert_eq!((rows.join(""), failures), ("/1/2/3".into(), Vec::new()));
    assert_eq!(String::from_iter(server.requests().into_iter().map(|request| request.path)), "/1/2/2/2/3");
    assert_has(&subject.logs.lock()[1], &["trying again in 200ms", "HTTP 503 busy"]);
}

#[test]
fn a_silent_server_fails_the_query_in_the_end_and_never_the_row() {
    let server = Mock::start(|_, _| Reply::Silence);
    let limits = Limits {
        http_time: Duration::from_millis(50),
        retry_time: Duration::from_millis(50),
        ..server.granted()
    };
    let error = Subject::probe("download", limits).try_run(texts(&[&server.url("/")])).unwrap_err();
    assert_eq!(error.kind, ErrorKind::Unavailable);
    assert_has(&error.message, &["of retries", "probe.download", "did not answer within the time limit"]);
}

#[test]
fn a_stop_ends_the_retries() {
    let server = Mock::start(|_, _| Reply::Status(503, String::new()));
    let (mut subject, url) = (Subject::probe("download", server.granted()), server.url("/"));
    let signal = subject.context.signal.clone();
    let running = std::thread::spawn(move || subject.try_run(texts(&[&url])));
    eventually("a request", || server.requests().pop());
    signal.stop();
    assert_eq!(running.join().unwrap().unwrap_err().kind, ErrorKind::Stopped);
}
