//! The options of a Delta source, with Spark's names and defaults.

use wasmill_model::{Options, Result, Zone, refuse, time::Micros};

use crate::log::time_option;

pub const NAMES: &[&str] = &[
    "startingVersion",
    "startingTimestamp",
    "maxFilesPerTrigger",
    "maxBytesPerTrigger",
    "ignoreDeletes",
    "ignoreChanges",
    "skipChangeCommits",
    "readChangeFeed",
    "failOnDataLoss",
];

#[derive(Clone, Copy)]
pub enum Start {
    Snapshot,
    Latest,
    Version(i64),
    Time(Micros),
}

pub struct Settings {
    pub start: Start,
    pub max_files: u64,
    pub max_bytes: u64,
    pub ignore_deletes: bool,
    pub ignore_changes: bool,
    pub skip_change_commits: bool,
    pub change_feed: bool,
    pub fail_on_data_loss: bool,
}

impl Settings {
    pub fn parse(options: &Options, zone: Zone) -> Result<Self> {
        let version = options.parsed("startingVersion", "a version, from 0, or `latest`", |text| {
            let version = text.parse().ok().filter(|version| *version >= 0).map(Start::Version);
            version.or(text.eq_ignore_ascii_case("latest").then_some(Start::Latest))
        })?;
        let start = match (version, time_option(options, "startingTimestamp", zone)?) {
            (Some(_), Some(_)) => {
                refuse!("`startingVersion` and `startingTimestamp` are both given; remove one")
            }
            (version, time) => version.or(time.map(Start::Time)).unwrap_or(Start::Snapshot),
        };
        let max_bytes = options.bytes("maxBytesPerTrigger")?;
        let default_files = if max_bytes.is_some() { u64::MAX } else { 1000 };
        Ok(Self {
            start,
            max_files: options.positive("maxFilesPerTrigger")?.unwrap_or(default_files),
            max_bytes: max_bytes.unwrap_or(u64::MAX),
            ignore_deletes: options.flag("ignoreDeletes", false)?,
            ignore_changes: options.flag("ignoreChanges", false)?,
            skip_change_commits: options.flag("skipChangeCommits", false)?,
            change_feed: options.flag("readChangeFeed", false)?,
            fail_on_data_loss: options.flag("failOnDataLoss", true)?,
        })
    }
}
