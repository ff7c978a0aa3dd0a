//! The URL of an object or a folder on a remote store.
//!
//! As in Hadoop, what follows the bucket is the key as it stands: nothing is percent-decoded, and
//! `?` and `#` are ordinary characters.

use std::{
    fmt,
    path::{Path, PathBuf},
};

use wasmill_model::{Result, refuse, suggest};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Service {
    S3,
    Azure,
    Gcs,
    Hdfs,
}

const SCHEMES: [(&str, Service); 9] = [
    ("s3", Service::S3),
    ("s3a", Service::S3),
    ("abfs", Service::Azure),
    ("abfss", Service::Azure),
    ("az", Service::Azure),
    ("wasb", Service::Azure),
    ("wasbs", Service::Azure),
    ("gs", Service::Gcs),
    ("hdfs", Service::Hdfs),
];

/// Whether a path is a URL such as `s3://bucket/folder`. Local paths are absolute once located.
pub fn is_remote(path: &Path) -> bool {
    !path.is_absolute() && path.to_string_lossy().contains("://")
}

#[derive(Clone, Debug)]
pub struct Address {
    pub service: Service,
    scheme: &'static str,
    /// A bucket, `container@account.dfs.core.windows.net`, or a name node.
    pub authority: String,
    /// With no empty part, `.` or `..`. It is empty for the whole bucket.
    pub key: String,
}

impl Address {
    pub fn parse(url: &str) -> Result<Self> {
        let Some((scheme, rest)) = url.split_once("://") else {
            refuse!("`{url}` is not a URL; give one such as `s3://bucket/folder`");
        };
        let Some(&(scheme, service)) = SCHEMES.iter().find(|(known, _)| known.eq_ignore_ascii_case(scheme))
        else {
            let hint = suggest::hint(scheme, SCHEMES.map(|(known, _)| known));
            refuse!("`{scheme}://` is not a kind of storage that wasmill knows; {hint}");
        };
        let (authority, path) = rest.split_once('/').unwrap_or((rest, ""));
        let is_name = |name: &str| {
            name.starts_with(|c: char| c.is_ascii_alphanumeric() || c == '$')
                && name.chars().skip(1).all(|c| c.is_ascii_alphanumeric() || "-._".contains(c))
        };
        let is_valid = match (service, authority.split_once('@'), authority.split_once(':')) {
            (Service::Azure, Some((container, host)), _) => is_name(container) && is_name(host),
            (Service::Hdfs, _, Some((host, port))) => is_name(host) && port.parse::<u16>().is_ok(),
            _ => is_name(authority),
        };
        if !is_valid {
            let form = match service {
                Service::S3 | Service::Gcs => "BUCKET",
                Service::Azure => "CONTAINER@ACCOUNT.dfs.core.windows.net",
                Service::Hdfs => "HOST:PORT",
            };
            // The URL is not repeated, because people put passwords there.
            refuse!("write a `{scheme}` URL as `{scheme}://{form}/folder`; credentials go in `storage`");
        }
        let mut parts = Vec::new();
        for part in path.split('/').filter(|part| !matches!(*part, "" | ".")) {
            if part == ".." && parts.pop().is_some() {
                continue;
            }
            // Azure reads a backslash as a slash.
            if part.split('\\').any(|piece| piece == "..") {
                refuse!("`{url}` climbs out of its place with `..`; give the path in full");
            }
            if part.contains(|c: char| c.is_ascii_control()) {
                refuse!("{url:?} has a control character, which no key may have; remove it");
            }
            parts.push(part);
        }
        Ok(Self { service, scheme, authority: authority.into(), key: parts.join("/") })
    }

    pub fn of(path: &Path) -> Result<Self> {
        match path.to_str() {
            Some(url) => Self::parse(url),
            None => refuse!("{} is not UTF-8, as a key must be; rename it", path.display()),
        }
    }

    /// Another key of the same bucket.
    pub fn with_key(&self, key: &str) -> Self {
        Self { key: key.into(), ..self.clone() }
    }

    pub fn path(&self) -> PathBuf {
        self.to_string().into()
    }

    /// The same for every spelling of one bucket.
    pub fn bucket(&self) -> (Service, String) {
        match self.service {
            Service::Azure => (self.service, self.authority.replacen(".dfs.", ".blob.", 1)),
            _ => (self.service, self.authority.clone()),
        }
    }

    /// Whether `other` is this, or lies below it.
    pub fn holds(&self, other: &Self) -> bool {
        self.bucket() == other.bucket() && Path::new(&other.key).starts_with(&self.key)
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let slash = if self.key.is_empty() { "" } else { "/" };
        write!(f, "{}://{}{slash}{}", self.scheme, self.authority, self.key)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn keys_are_tidied_and_otherwise_literal() {
        let tidy = |url| Address::parse(url).unwrap().to_string();
        assert_eq!(tidy("S3A://b//x/./y/../a%20b?#é/"), "s3a://b/x/a%20b?#é");
        assert_eq!(tidy("gs://b/"), "gs://b");
        assert_eq!(tidy("hdfs://node:8020/x"), "hdfs://node:8020/x");
    }

    #[test]
    fn what_is_no_address_is_refused_without_its_password() {
        let urls =
            ["s3://", "s3://b/..", "s3://../b", "az://c/a\\..\\b", "s3://b/\n", "ftp://b", "hdfs:///x"];
        for url in urls.into_iter().chain(["s3://key:hunter2@b/x", "az://c@evil.example#/x"]) {
            assert!(!Address::parse(url).unwrap_err().message.contains("hunter2"), "{url}");
        }
    }
}
