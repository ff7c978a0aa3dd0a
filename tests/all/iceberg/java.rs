//! Iceberg's Java library and REST servlet: see `tests/servers/IcebergCatalog.java`.

use std::{
    io::{BufRead, BufReader, Read, Write},
    path::PathBuf,
    process::{Child, ChildStdout, Command, Stdio},
    sync::LazyLock,
};

use parking_lot::Mutex;
use serde_json::{Value, json};

use crate::support::checkout;

pub struct Java {
    /// It ends when its input closes, as that does when this process ends.
    process: Mutex<(Child, BufReader<ChildStdout>)>,
    pub endpoint: String,
    pub folder: PathBuf,
}

pub static JAVA: LazyLock<Java> = LazyLock::new(|| {
    let folder = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap().keep();
    let mut command = Command::new(checkout().join("tests/servers/iceberg.sh"));
    let mut child = command.arg(&folder).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    let mut output = BufReader::new(child.stdout.take().unwrap());
    let endpoint = output.by_ref().lines().next().expect("tests/servers/iceberg.sh failed").unwrap();
    Java { process: (child, output).into(), endpoint, folder }
});

/// A table in the catalog that the servlet serves.
pub struct JavaTable(pub String);

impl JavaTable {
    pub fn create(name: &str, version: u8) -> Self {
        let table = Self(format!("java.{name}"));
        table.run(&format!("create {version}"));
        table
    }

    /// Most commands answer with the id of the current snapshot.
    #[track_caller]
    pub fn run(&self, command: &str) -> String {
        let (verb, arguments) = command.split_once(' ').unwrap_or((command, ""));
        let (child, output) = &mut *JAVA.process.lock();
        writeln!(child.stdin.as_mut().unwrap(), "{verb} {} {arguments}", self.0).unwrap();
        let answer = output.lines().next().unwrap().unwrap();
        answer.strip_prefix("ok ").unwrap_or_else(|| panic!("`{command}` failed in Java")).into()
    }

    #[track_caller]
    pub fn run_all(&self, commands: &[&str]) {
        commands.iter().for_each(|command| drop(self.run(command)));
    }

    /// As the Java library reads them.
    pub fn ids(&self) -> Vec<i64> {
        serde_json::from_str(&self.run("read")).unwrap()
    }

    pub fn options(&self) -> Value {
        json!({"uri": JAVA.endpoint, "table": self.0})
    }
}
