//! An HTTP server on the loopback interface, which notes what it is asked.

use std::{
    io::{BufRead, BufReader, Read, Write},
    net::{TcpListener, TcpStream},
    sync::Arc,
};

use parking_lot::Mutex;
use wasmill_sandbox::Limits;

#[derive(Clone, Debug)]
pub struct Request {
    pub path: String,
    pub authorized: bool,
    /// The request line and the headers.
    pub head: Vec<String>,
    pub body: String,
}

pub enum Reply {
    Status(u16, String),
    Redirect(String),
    /// Keeps the connection open and says nothing.
    Silence,
}

pub struct Mock {
    pub origin: String,
    requests: Arc<Mutex<Vec<Request>>>,
}

impl Mock {
    /// `reply` also gets the number of earlier requests.
    pub fn start(reply: impl Fn(&Request, usize) -> Reply + Send + 'static) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let origin = format!("http://{}", listener.local_addr().unwrap());
        let requests = Arc::new(Mutex::new(Vec::new()));
        let noted = requests.clone();
        std::thread::spawn(move || {
            let mut ignored = Vec::new();
            for mut stream in listener.incoming().flatten() {
                let Some(request) = read(&stream) else { continue };
                let reply = reply(&request, noted.lock().len());
                noted.lock().push(request);
                let (status, header, body) = match reply {
                    Reply::Status(status, body) => (status, String::new(), body),
                    Reply::Redirect(to) => (302, format!("location: {to}\r\n"), String::new()),
                    Reply::Silence => {
                        ignored.push(stream);
                        continue;
                    }
                };
                let head = format!(
                    "HTTP/1.1 {status} X\r\n{header}connection: close\r\ncontent-length: {}",
                    body.len()
                );
                // The client may hang up on a body that it finds too large.
                stream.write_all(format!("{head}\r\n\r\n{body}").as_bytes()).ok();
            }
        });
        Self { origin, requests }
    }

    pub fn echoing_paths() -> Self {
        Self::start(|request, _| Reply::Status(200, request.path.clone()))
    }

    pub fn url(&self, path: &str) -> String {
        format!("{}{path}", self.origin)
    }

    pub fn granted(&self) -> Limits {
        Limits { allow_http: vec![self.origin.clone()], ..Limits::default() }
    }

    pub fn requests(&self) -> Vec<Request> {
        self.requests.lock().clone()
    }
}

fn read(stream: &TcpStream) -> Option<Request> {
    let mut reader = BufReader::new(stream);
    let head: Vec<String> =
        reader.by_ref().lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
    let header = |name: &str| head.iter().find_map(|line| line.strip_prefix(name));
    let mut body = String::new();
    reader
        .take(header("content-length: ").map_or(Some(0), |text| text.parse().ok())?)
        .read_to_string(&mut body)
        .ok()?;
    Some(Request {
        path: head.first()?.split(' ').nth(1)?.into(),
        authorized: header("authorization:").is_some(),
        head,
        body,
    })
}
