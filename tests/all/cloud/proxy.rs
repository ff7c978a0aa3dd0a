//! A proxy in front of the S3 server that records requests, and spoils those that a test chooses.

use std::{
    io::{self, BufRead, BufReader, Read, Write},
    net::{TcpListener, TcpStream},
    sync::Arc,
    thread,
};

use parking_lot::Mutex;

use crate::support::Bucket;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Trouble {
    /// 503, and the server never sees the request.
    SlowDown,
    /// The server carries the request out, and the connection closes with no reply.
    LoseReply,
    /// The server carries the request out, and the client is told of an internal error.
    FalseError,
    /// The reply's last byte is lost.
    CutReply,
    /// Nothing happens until the client hangs up.
    Stall,
    /// The server does not see `If-None-Match`, nor the signature that covers it.
    DropCondition,
}

/// It is given a request's first line.
type Rule = Box<dyn FnMut(&str) -> Option<Trouble> + Send>;

struct Shared {
    server: String,
    rule: Mutex<Rule>,
    log: Mutex<Vec<String>>,
}

pub struct Proxy {
    /// The same bucket, reached through the proxy.
    pub bucket: Bucket,
    shared: Arc<Shared>,
}

impl Proxy {
    pub fn before(bucket: &Bucket) -> Self {
        let (listener, mut bucket) = (TcpListener::bind("127.0.0.1:0").unwrap(), bucket.clone());
        let own = format!("http://{}", listener.local_addr().unwrap());
        let server = std::mem::replace(&mut bucket.options["endpoint"], own.into());
        let server = server.as_str().unwrap().trim_start_matches("http://").into();
        let shared = Arc::new(Shared { server, rule: Mutex::new(Box::new(|_| None)), log: Mutex::default() });
        let serving = shared.clone();
        thread::spawn(move || {
            for client in listener.incoming().flatten() {
                let shared = serving.clone();
                thread::spawn(move || shared.serve(client));
            }
        });
        Self { bucket, shared }
    }

    pub fn set_rule(&self, rule: impl FnMut(&str) -> Option<Trouble> + Send + 'static) {
        *self.shared.rule.lock() = Box::new(rule);
    }

    /// The first lines of the requests since the last call.
    pub fn take_requests(&self) -> Vec<String> {
        std::mem::take(&mut self.shared.log.lock())
    }
}

impl Shared {
    /// Serves one request, and closes the connection.
    fn serve(&self, mut client: TcpStream) -> io::Result<()> {
        let mut input = BufReader::new(client.try_clone()?);
        let mut head = read_head(&mut input);
        let body = read_body(&mut input, &head)?;
        let Some(request) = head.first().cloned() else { return Ok(()) };
        let trouble = self.rule.lock()(&request);
        self.log.lock().push(request);
        match trouble {
            Some(Trouble::SlowDown) => return refuse(client, "503 Slow Down", "SlowDown"),
            Some(Trouble::Stall) => return input.read(&mut [0]).map(drop),
            Some(Trouble::DropCondition) => {
                head.retain(|line| !line.starts_with("if-none-match:") && !line.starts_with("authorization:"))
            }
            _ => {}
        }
        let mut server = BufReader::new(TcpStream::connect(&self.server)?);
        server.get_mut().write_all(&last_message(&head, &body))?;
        let reply = read_head(&mut server);
        let body = if head[0].starts_with("HEAD") { Vec::new() } else { read_body(&mut server, &reply)? };
        let reply = last_message(&reply, &body);
        match trouble {
            Some(Trouble::LoseReply) => Ok(()),
            Some(Trouble::FalseError) => refuse(client, "500 Internal Server Error", "InternalError"),
            Some(Trouble::CutReply) => client.write_all(&reply[..reply.len() - 1]),
            _ => client.write_all(&reply),
        }
    }
}

fn read_head(input: &mut impl BufRead) -> Vec<String> {
    input.lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect()
}

/// SeaweedFS sometimes keeps a connection that it said it would close, so a reply cannot be read to its end.
fn read_body(input: &mut impl BufRead, head: &[String]) -> io::Result<Vec<u8>> {
    let header =
        |name: &str| head.iter().find_map(|line| line.to_lowercase().strip_prefix(name).map(String::from));
    let mut body = vec![0; header("content-length: ").map_or(0, |length| length.parse().unwrap())];
    input.read_exact(&mut body)?;
    let is_chunked = header("transfer-encoding: ").is_some();
    while is_chunked
        && !body.ends_with(b"\r\n0\r\n\r\n")
        && body != b"0\r\n\r\n"
        && input.read_until(b'\n', &mut body)? > 0
    {}
    Ok(body)
}

fn last_message(head: &[String], body: &[u8]) -> Vec<u8> {
    [head.join("\r\n").as_bytes(), b"\r\nconnection: close\r\n\r\n", body].concat()
}

fn refuse(mut client: TcpStream, status: &str, code: &str) -> io::Result<()> {
    client.write_all(
        format!("HTTP/1.1 {status}\r\nconnection: close\r\n\r\n<Error><Code>{code}</Code></Error>")
            .as_bytes(),
    )
}
