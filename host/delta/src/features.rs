//! The table features that we honour. Any other is refused by name.

use wasmill_model::{Result, refuse};

use crate::log::Protocol;

/// A VARIANT column is refused where the schema is read, so a table without one is no trouble.
const READER_FEATURES: &[&str] = &[
    "columnMapping",
    "deletionVectors",
    "timestampNtz",
    "typeWidening",
    "typeWidening-preview",
    "v2Checkpoint",
    "vacuumProtocolCheck",
    "variantShredding",
    "variantShredding-preview",
    "variantType",
    "variantType-preview",
];

/// Beside the readers' features. An identity column is refused where the write rules are built.
const WRITER_FEATURES: &[&str] = &[
    "allowColumnDefaults",
    "appendOnly",
    "changeDataFeed",
    "checkConstraints",
    "clustering",
    "domainMetadata",
    "generatedColumns",
    "identityColumns",
    "inCommitTimestamp",
    "invariants",
];

/// The features that each writer version before 7 brings.
const IMPLIED: [(i32, &str); 7] = [
    (2, "appendOnly"),
    (2, "invariants"),
    (3, "checkConstraints"),
    (4, "changeDataFeed"),
    (4, "generatedColumns"),
    (5, "columnMapping"),
    (6, "identityColumns"),
];

impl Protocol {
    /// The oldest that can hold a table, so that the most readers can open it.
    pub fn oldest(has_change_feed: bool) -> Self {
        let min_writer_version = if has_change_feed { 4 } else { 2 };
        Self { min_reader_version: 1, min_writer_version, reader_features: None, writer_features: None }
    }

    pub fn require_readable(&self) -> Result<()> {
        require("read", self.min_reader_version, 3, &self.reader_features, &[READER_FEATURES])
    }

    pub fn require_writable(&self) -> Result<()> {
        self.require_readable()?;
        require(
            "write",
            self.min_writer_version,
            7,
            &self.writer_features,
            &[READER_FEATURES, WRITER_FEATURES],
        )
    }

    pub fn lists(&self, feature: &str) -> bool {
        self.writer_features.iter().flatten().any(|own| own == feature)
    }

    /// Adds a feature that readers and writers both need, keeping those that the old versions implied.
    pub fn add(&mut self, feature: &str) {
        if self.lists(feature) {
            return;
        }
        let implied = IMPLIED.iter().filter(|(since, _)| *since <= self.min_writer_version);
        let writers =
            self.writer_features.get_or_insert_with(|| implied.map(|(_, name)| (*name).into()).collect());
        let shared = writers.iter().filter(|name| READER_FEATURES.contains(&name.as_str()));
        self.reader_features.get_or_insert_with(|| shared.cloned().collect()).push(feature.into());
        writers.push(feature.into());
        (self.min_reader_version, self.min_writer_version) = (3, 7);
    }
}

fn require(
    verb: &str,
    version: i32,
    newest: i32,
    needed: &Option<Vec<String>>,
    known: &[&[&str]],
) -> Result<()> {
    if version > newest {
        refuse!("to {verb} the table takes protocol version {version}, and wasmill knows up to {newest}");
    }
    let is_known = |name: &str| known.iter().any(|names| names.contains(&name));
    let unknown: Vec<_> =
        needed.iter().flatten().map(String::as_str).filter(|name| !is_known(name)).collect();
    if !unknown.is_empty() {
        refuse!(
            "wasmill cannot {verb} a table with the feature `{}`; drop it with ALTER TABLE … DROP FEATURE, \
             or use another table",
            unknown.join("`, `")
        );
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_upgrade_keeps_what_the_old_versions_implied() {
        let mut protocol =
            Protocol { min_reader_version: 2, min_writer_version: 5, ..Protocol::oldest(false) };
        protocol.add("timestampNtz");
        protocol.add("timestampNtz");
        assert_eq!(protocol.reader_features.as_deref().unwrap(), ["columnMapping", "timestampNtz"]);
        assert!(protocol.lists("checkConstraints") && !protocol.lists("identityColumns"));
        protocol.require_writable().unwrap();
    }
}
