use std::sync::atomic::{AtomicI64, Ordering::SeqCst};

use super::*;

#[derive(Default)]
struct Seconds(AtomicI64);

impl Clock for Seconds {
    fn now(&self) -> i64 {
        self.0.load(SeqCst) * 1_000_000
    }
}

fn lines(body: &str) -> Lines {
    Lines::parse(body.as_bytes()).unwrap()
}

#[test]
fn every_shape_of_body_becomes_lines() {
    let parsed = lines("\u{feff}{\"a\":\r\n1.10}\n[{\"b\":\"[\\\"\\n\"}, {}]\n[]");
    assert_eq!((parsed.rows, &*parsed.text), (3, &b"{\"a\":  1.10}\n{\"b\":\"[\\\"\\n\"}\n{}\n"[..]));
    let refusal = |body: &[u8]| Lines::parse(body).unwrap_err().message;
    assert!(refusal(b"{}\n7").contains("row 2 is `7`"));
    assert!(refusal(b"{}\n{\"a\":").contains("line 2"));
    assert!(refusal(b"{\"a\":\"\xff\"}").contains("not JSON"));
    assert!(
        refusal(format!("{{\"a\":{}{}}}", "[".repeat(100_000), "]".repeat(100_000)).as_bytes())
            .contains("nested")
    );
}

#[test]
fn retention_drops_the_oldest_rows_and_keys_last_a_day() {
    let (folder, clock) = (tempfile::tempdir().unwrap(), Arc::new(Seconds::default()));
    let streams = Streams::open(&folder.path().join("streams.db"), clock.clone()).unwrap();
    let kept = || streams.get("s").map(|info| (info.offsets, info.bytes)).unwrap();
    streams
        .configure("s", &StreamSettings { retention_bytes: Some(12), retention_seconds: Some(100) })
        .unwrap();
    for second in 0..3 {
        clock.0.store(second * 10, SeqCst);
        streams.append("s", &lines("{} {}"), Some(&second.to_string())).unwrap();
    }
    assert_eq!(kept(), (2..6, 12));
    assert_eq!(streams.chunk_after("s", 0).unwrap().unwrap().offsets, 2..4);

    clock.0.store(115, SeqCst);
    streams.trim_all().unwrap();
    assert_eq!(kept(), (4..6, 6));
    let again = || streams.append("s", &lines("{} {}"), Some("0")).unwrap();
    assert_eq!(again(), Appended { rows: 2, start_offset: 0, end_offset: 2, duplicate: true });

    clock.0.store(KEY_SECONDS + 1, SeqCst);
    streams.trim_all().unwrap();
    assert_eq!(again(), Appended { rows: 2, start_offset: 6, end_offset: 8, duplicate: false });
}

#[test]
fn a_changed_chunk_is_noticed() {
    let folder = tempfile::tempdir().unwrap();
    let streams = Streams::open(&folder.path().join("streams.db"), Arc::new(Seconds::default())).unwrap();
    streams.append("s", &lines("{\"a\":1}"), None).unwrap();
    streams.writer.execute("UPDATE chunks SET lines = ?", [b"{\"a\":2}\n"]).unwrap();
    assert!(streams.chunk_after("s", 0).err().unwrap().message.contains("wrong checksum"));
}
