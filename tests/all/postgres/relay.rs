//! Stands between a sink and the test's server, and cuts one connection at a chosen moment.

use std::{
    io::{Read, Write},
    net::{Shutdown, TcpListener, TcpStream},
    sync::{
        Arc,
        atomic::{AtomicBool, AtomicIsize, Ordering::SeqCst},
    },
    thread,
};

use super::server::SERVER;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Lose {
    Request,
    Reply,
}

pub struct Relay {
    pub port: u16,
    words: &'static [u8],
    lose: Lose,
    /// How many requests with the words still pass.
    spared: AtomicIsize,
}

impl Relay {
    pub fn start(words: &'static [u8], spared: isize, lose: Lose) -> Arc<Self> {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let relay = Arc::new(Self {
            port: listener.local_addr().unwrap().port(),
            words,
            lose,
            spared: spared.into(),
        });
        let shared = relay.clone();
        thread::spawn(move || listener.incoming().flatten().for_each(|client| shared.clone().serve(client)));
        relay
    }

    pub fn has_cut(&self) -> bool {
        self.spared.load(SeqCst) < 0
    }

    fn serve(self: Arc<Self>, client: TcpStream) {
        let server = TcpStream::connect(("127.0.0.1", SERVER.port)).unwrap();
        let doomed = Arc::new(AtomicBool::new(false));
        let is_doomed = doomed.clone();
        pass(&server, &client, move |_| !is_doomed.load(SeqCst));
        pass(&client, &server, move |request| {
            let has_words = request.windows(self.words.len()).any(|window| window == self.words);
            let is_chosen = has_words && self.spared.fetch_sub(1, SeqCst) == 0;
            doomed.fetch_or(is_chosen, SeqCst);
            !is_chosen || self.lose == Lose::Reply
        });
    }
}

/// Copies until either end closes or `may_pass` says no, and then closes both.
fn pass(from: &TcpStream, to: &TcpStream, may_pass: impl Fn(&[u8]) -> bool + Send + 'static) {
    let [mut from, mut to] = [from, to].map(|stream| stream.try_clone().unwrap());
    to.set_nodelay(true).unwrap();
    thread::spawn(move || {
        let mut buffer = vec![0; 1 << 16];
        while let Ok(length @ 1..) = from.read(&mut buffer) {
            if !may_pass(&buffer[..length]) || to.write_all(&buffer[..length]).is_err() {
                break;
            }
        }
        drop([from, to].map(|stream| stream.shutdown(Shutdown::Both)));
    });
}
