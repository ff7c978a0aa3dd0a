//! A webhook on loopback that records what it is sent.

use std::{
    collections::HashMap,
    io::{self, BufRead, BufReader, Read, Write},
    net::{TcpListener, TcpStream},
    sync::Arc,
};

use parking_lot::Mutex;

use crate::support::eventually;

#[derive(Clone, Debug)]
pub struct Delivery {
    pub headers: HashMap<String, String>,
    pub body: String,
    pub status: u16,
}

#[derive(Default)]
struct Shared {
    /// A status line's code and any headers.
    answer: (u16, String),
    deliveries: Vec<Delivery>,
}

pub struct Receiver {
    pub origin: String,
    shared: Arc<Mutex<Shared>>,
}

impl Receiver {
    pub fn start(status: u16) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let receiver =
            Self { origin: format!("http://{}", listener.local_addr().unwrap()), shared: Arc::default() };
        receiver.answer(status, "");
        let shared = Arc::downgrade(&receiver.shared);
        std::thread::spawn(move || {
            for (socket, shared) in
                listener.incoming().flatten().map_while(|socket| Some((socket, shared.upgrade()?)))
            {
                drop(serve(&socket, &shared));
            }
        });
        receiver
    }

    pub fn answer(&self, status: u16, headers: &str) {
        self.shared.lock().answer = (status, headers.into());
    }

    pub fn deliveries(&self) -> Vec<Delivery> {
        self.shared.lock().deliveries.clone()
    }

    #[track_caller]
    pub fn await_deliveries(&self, count: usize) -> Vec<Delivery> {
        eventually("deliveries", || Some(self.deliveries()).filter(|deliveries| deliveries.len() >= count))
    }
}

fn serve(mut socket: &TcpStream, shared: &Mutex<Shared>) -> io::Result<()> {
    let mut reader = BufReader::new(socket);
    let head = reader.by_ref().lines().map_while(Result::ok).take_while(|line| !line.is_empty());
    let header =
        |line: String| line.split_once(": ").map(|(name, value)| (name.to_lowercase(), value.to_owned()));
    let headers: HashMap<String, String> = head.filter_map(header).collect();
    let mut body = vec![0; headers.get("content-length").map_or(0, |length| length.parse().unwrap())];
    reader.read_exact(&mut body)?;
    let mut shared = shared.lock();
    let (status, extra) = shared.answer.clone();
    shared.deliveries.push(Delivery { headers, body: String::from_utf8(body).unwrap(), status });
    write!(socket, "HTTP/1.1 {status} X\r\n{extra}connection: close\r\ncontent-length: 0\r\n\r\n")
}
