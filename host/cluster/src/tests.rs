use std::{net::SocketAddr, sync::Arc, time::Duration};

use arrow::{array::AsArray, datatypes::UInt64Type};
use datafusion::physical_plan::{metrics::Time, repartition::BatchPartitioner};
use wasmill_cloud::{block_on, runtime};
use wasmill_engine::{
    Runtime,
    cluster::{Cluster, Packet, Workshop},
};
use wasmill_model::{ErrorKind, cluster::WorkerState};
use wasmill_sandbox::{Limits, Sandbox};
use wasmill_storage::Storage;

use crate::{
    Access, Roster, WorkerList,
    links::{Links, VERSION, VERSION_HEADER, worker_url},
    packets,
};

fn access(token: &str) -> Access {
    Access { token: token.into(), tls: None, timeout: Duration::from_secs(60) }
}

fn start_worker() -> SocketAddr {
    let runtime_of_queries = Arc::new(Runtime::new(Sandbox::new(Limits::default(), None).unwrap()));
    let workshop = Workshop::new(runtime_of_queries, Storage::local(".".as_ref()));
    let (tell, told) = std::sync::mpsc::channel();
    let (address, listening) = (([127, 0, 0, 1], 0).into(), move |address| tell.send(address).unwrap());
    runtime().spawn(crate::serve(
        workshop,
        address,
        (access("right"), None),
        listening,
        std::future::pending(),
    ));
    told.recv().unwrap()
}

#[test]
fn every_packet_reaches_its_seat_and_a_missing_one_is_noticed() {
    for tasks in [2, 3, 7, 128] {
        let sent =
            (0..3 * tasks).map(|number| Packet { to: number % tasks, bytes: number.to_string().into() });
        let mut received = vec![Vec::new(); tasks];
        let mut shuffle = BatchPartitioner::try_new(packets::by_token(tasks), Time::new(), 0, 1).unwrap();
        for batch in packets::pack(sent.collect(), &packets::tokens(tasks).unwrap()).unwrap() {
            let take = |task: usize, rows| {
                received[task].push(rows);
                Ok(())
            };
            shuffle.partition(batch, take).unwrap();
        }
        for (task, batches) in received.iter().enumerate() {
            let texts = packets::unpack(batches, 1).unwrap().into_iter().map(|packet| packet.to_vec());
            assert!(texts.eq((0..3).map(|turn| (turn * tasks + task).to_string().into_bytes())));
            assert_eq!(batches[3].column(2).as_primitive::<UInt64Type>().value(0), 3);
            assert!(packets::unpack(&batches[1..], 1).is_err() && packets::unpack(&batches[..3], 1).is_err());
        }
    }
}

#[test]
fn a_list_of_workers_takes_names_and_addresses_with_ports() {
    let parsed: WorkerList = "a.b-c:1, 10.0.0.1:2,[::1]:3".parse().unwrap();
    assert_eq!(parsed.0, [("a.b-c".into(), 1), ("10.0.0.1".into(), 2), ("::1".into(), 3)]);
    for bad in ["", "host", "host:", ":1", "host:0", "host:70000", "http://host:1", "a:1,,b:2", "a b:1"] {
        assert!(bad.parse::<WorkerList>().unwrap_err().message.contains("HOST:PORT"), "{bad}");
    }
}

#[test]
fn a_worker_refuses_another_token_or_version_on_every_route() {
    let url = worker_url(start_worker(), "worker");
    let call = |token: &str, version: &str, path: &str| {
        let request = http::Request::post(path).header(VERSION_HEADER, version).body(b"[]".to_vec()).unwrap();
        block_on(async { Links::new(access(token))?.send(&url, request).await })
    };
    assert!(call("right", VERSION, "/pulse").is_ok());
    for path in [
        "/pulse",
        "/reach",
        "/sessions/s",
        "/worker.WorkerService/CoordinatorChannel",
        "/worker.WorkerService/ExecuteTask",
    ] {
        for token in ["wrong", "", "right2"] {
            let error = call(token, VERSION, path).unwrap_err();
            assert!(
                error.kind == ErrorKind::Invalid && error.message.contains("WASMILL_CLUSTER_TOKEN"),
                "{error}"
            );
        }
        let error = call("right", "9.9.9", path).unwrap_err();
        assert!(
            error.message.contains(&format!("it is wasmill {VERSION} and the driver is 9.9.9")),
            "{error}"
        );
    }
}

#[test]
fn workers_come_and_go_with_the_answers_of_dns() {
    let (first, second) = (start_worker(), start_worker());
    let roster = Roster::new("workers:1".parse().unwrap(), access("right"), Arc::new(|_: &str| ())).unwrap();
    let expect = |answer: std::io::Result<Vec<SocketAddr>>, mut wanted: Vec<SocketAddr>| {
        block_on(async { roster.enlist(vec![answer]) });
        wanted.sort();
        let wanted: Vec<_> = wanted.iter().map(SocketAddr::to_string).collect();
        let ready =
            || roster.members().unwrap_or_default().into_iter().map(|member| member.address.to_string());
        let settled = (0..6000).any(|_| {
            std::thread::sleep(Duration::from_millis(10));
            ready().eq(wanted.clone())
        });
        assert!(settled, "{:?} are not {wanted:?}", roster.workers());
    };
    expect(Err(std::io::Error::other("no such name")), vec![]);
    assert!(roster.members().unwrap_err().message.contains("workers: no such name"));
    expect(Ok(vec![first]), vec![first]);
    expect(Ok(vec![second, first]), vec![first, second]);
    expect(Err(std::io::Error::other("time-out")), vec![first, second]);

    let crew = roster.crew("session", &roster.members().unwrap());
    expect(Ok(vec![second]), vec![second]);
    assert!(roster.workers().iter().any(|worker| worker.state == WorkerState::Leaving));
    drop(crew);
    expect(Ok(vec![second]), vec![second]);
    assert_eq!(roster.workers().len(), 1);
}
