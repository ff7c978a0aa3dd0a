//! Lines of UTF-8 from a TCP connection.
//!
//! A socket cannot be read twice, so a batch's lines go into the offset log themselves. Lines that
//! arrive and never reach a batch are lost in a crash.

use std::{
    io::{self, BufRead, BufReader, Read},
    net::{Shutdown, TcpStream, ToSocketAddrs},
    sync::Arc,
    time::Duration,
};

use arrow::{
    array::{ArrayRef, RecordBatch, StringArray, TimestampMicrosecondArray},
    datatypes::{DataType, SchemaRef},
};
use parking_lot::{Condvar, Mutex};
use wasmill_model::{
    Error, Options, Result,
    progress::Backlog,
    time::{Clock, Micros, floor_to_millis},
    types,
};

use crate::{
    BATCH_ROWS, BuildContext, Durable, Range, RunContext, Scan, Source, Split, SplitOutput, alarm, stored,
};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
const MAX_LINE: u64 = 64 << 20;
/// With this much waiting for a batch, the sender is made to wait.
const MAX_WAITING: usize = 8 << 20;

type Line = (String, Micros);

#[derive(Default)]
struct Received {
    lines: Vec<Line>,
    bytes: usize,
    failure: Option<Error>,
    closed: bool,
}

#[derive(Default)]
struct Queue {
    received: Mutex<Received>,
    room: Condvar,
}

pub(crate) struct Socket {
    host: String,
    port: u16,
    schema: SchemaRef,
    clock: Arc<dyn Clock>,
    queue: Arc<Queue>,
    connection: Option<TcpStream>,
    lines_so_far: u64,
    /// Offered and not yet sealed.
    offered: Option<Range>,
}

impl Socket {
    pub fn new(options: &Options, context: &BuildContext) -> Result<Self> {
        options.allow_only(&[&["host", "port", "includeTimestamp"]])?;
        options.require("port")?;
        let time =
            options.flag("includeTimestamp", false)?.then(|| types::field("timestamp", types::timestamp()));
        Ok(Self {
            host: options.require("host")?.into(),
            port: options.number("port")?.unwrap_or_default(),
            schema: types::schema([types::field("value", DataType::Utf8)].into_iter().chain(time)),
            clock: context.clock.clone(),
            queue: Arc::default(),
            connection: None,
            lines_so_far: 0,
            offered: None,
        })
    }

    fn connect(&self) -> io::Result<TcpStream> {
        let mut outcome = Err(io::Error::other("the name has no address"));
        for address in (self.host.as_str(), self.port).to_socket_addrs()? {
            outcome = outcome.or_else(|_| TcpStream::connect_timeout(&address, CONNECT_TIMEOUT));
        }
        outcome
    }

    fn close(&mut self) {
        self.queue.received.lock().closed = true;
        self.queue.room.notify_all();
        // It fails only if the other side has gone already.
        let _ = self.connection.take().map(|connection| connection.shutdown(Shutdown::Both));
    }
}

impl Queue {
    fn fill(&self, connection: TcpStream, clock: &dyn Clock, context: &RunContext) -> io::Result<()> {
        let (mut reader, mut line) = (BufReader::new(connection), Vec::new());
        while reader.by_ref().take(MAX_LINE + 1).read_until(b'\n', &mut line)? > 0 {
            if line.len() as u64 > MAX_LINE {
                return Err(io::Error::other(format!(
                    "a line is longer than the limit of {} MiB",
                    MAX_LINE >> 20
                )));
            }
            let text = line.strip_suffix(b"\n").unwrap_or(&line);
            let text = String::from_utf8_lossy(text.strip_suffix(b"\r").unwrap_or(text)).into_owned();
            line.clear();
            let mut received = self.received.lock();
            self.room.wait_while(&mut received, |received| received.bytes > MAX_WAITING && !received.closed);
            if received.closed {
                break;
            }
            received.bytes += text.len() + size_of::<Line>();
            received.lines.push((text, floor_to_millis(clock.now())));
            if received.lines.len() == 1 {
                context.wake();
            }
        }
        Ok(())
    }
}

impl Source for Socket {
    fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }

    fn description(&self) -> String {
        format!("TextSocket[host: {}, port: {}]", self.host, self.port)
    }

    fn start(&mut self, context: &RunContext, committed: Option<&Durable>) -> Result<()> {
        self.lines_so_far = committed.map_or(Ok(0), |committed| stored::decode(&committed.value))?;
        let address = format!("{}:{}", self.host, self.port);
        let refused = |error| {
            Error::unavailable(format!("cannot connect to {address}: {error}; start the server first"))
        };
        let connection = self.connect().map_err(refused)?;
        self.connection = Some(connection.try_clone().map_err(refused)?);
        let (queue, clock, context) = (self.queue.clone(), self.clock.clone(), context.clone());
        alarm::spawn("socket", move || {
            let outcome = queue.fill(connection, &*clock, &context);
            let mut received = queue.received.lock();
            match outcome {
                _ if received.closed => {}
                Ok(()) => (context.warn)(format!(
                    "{address} closed the connection; restart the query to connect again"
                )),
                Err(error) => {
                    received.failure =
                        Some(Error::unavailable(format!("cannot read from {address}: {error}")))
                }
            }
            context.wake();
        })
    }

    fn freeze(&mut self) -> Result<()> {
        self.close();
        Ok(())
    }

    fn next_range(&mut self) -> Result<Option<Range>> {
        if self.offered.is_none() {
            let mut received = self.queue.received.lock();
            if received.lines.is_empty() {
                return received.failure.take().map_or(Ok(None), Err);
            }
            let lines = std::mem::take(&mut received.lines);
            received.bytes = 0;
            self.queue.room.notify_all();
            let end = self.lines_so_far + lines.len() as u64;
            self.offered = Some(Range { end: end.into(), detail: stored::encode(&lines)? });
        }
        Ok(self.offered.clone())
    }

    fn splits(&mut self, range: &Range, scan: &Scan) -> Result<Vec<Box<dyn Split>>> {
        let split = |lines: &[Line]| {
            let times = TimestampMicrosecondArray::from_iter_values(lines.iter().map(|(_, time)| *time));
            let mut columns: Vec<ArrayRef> = vec![
                Arc::new(StringArray::from_iter_values(lines.iter().map(|(text, _)| text))),
                Arc::new(times.with_data_type(types::timestamp())),
            ];
            columns.truncate(self.schema.fields().len());
            Ok(Box::new(Lines(RecordBatch::try_new(self.schema(), columns)?.project(&scan.columns)?)) as _)
        };
        stored::decode::<Vec<Line>>(&range.detail)?.chunks(BATCH_ROWS).map(split).collect()
    }

    fn seal(&mut self, _batch_id: u64, range: Option<&Range>) -> Result<Durable> {
        if let Some(range) = range {
            self.lines_so_far = stored::decode(&range.end)?;
            self.offered = None;
        }
        Ok(Durable { value: self.lines_so_far.into(), files: Vec::new() })
    }

    fn backlog(&self) -> Backlog {
        Backlog { rows: Some(self.queue.received.lock().lines.len() as u64), ..Backlog::default() }
    }
}

impl Drop for Socket {
    fn drop(&mut self) {
        self.close();
    }
}

struct Lines(RecordBatch);

impl Split for Lines {
    fn weight(&self) -> u64 {
        self.0.get_array_memory_size() as u64
    }

    fn read(self: Box<Self>, output: &mut dyn SplitOutput) -> Result<()> {
        output.rows(self.0)
    }
}
