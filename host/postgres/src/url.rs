//! The option `url`, as JDBC and libpq write it. It may hold a password, so no message repeats it.

use percent_encoding::percent_decode_str;
use wasmill_model::{Error, Options, Result, refuse};

const SCHEMES: [&str; 3] = ["jdbc:postgresql://", "postgresql://", "postgres://"];
const DEFAULT_PORT: u16 = 5432;

#[derive(Debug, PartialEq)]
pub(crate) struct Url {
    /// Tried in order.
    pub hosts: Vec<(String, u16)>,
    /// Empty for the one that is named after the user.
    pub database: String,
    /// With the user and the password, wherever they were written.
    pub parameters: Options,
}

fn malformed(part: &str) -> Error {
    Error::invalid(format!(
        "option `url` has a malformed {part}; write it as `postgresql://host:5432/database`, and give `user` \
         and `password` as options"
    ))
}

impl Url {
    pub fn parse(text: &str) -> Result<Self> {
        let text = text.trim();
        let Some((scheme, rest)) =
            SCHEMES.iter().find_map(|scheme| Some((scheme, text.strip_prefix(scheme)?)))
        else {
            refuse!(
                "option `url` must start with `postgresql://` or `jdbc:postgresql://`; PostgreSQL is the only \
                 database that is supported"
            );
        };
        let (rest, query) = rest.split_once('?').unwrap_or((rest, ""));
        let (authority, database) = rest.split_once('/').unwrap_or((rest, ""));
        if database.contains(['/', '@']) {
            return Err(malformed("database"));
        }
        let (login, hosts) = authority.rsplit_once('@').unwrap_or(("", authority));
        let (user, password) = login.split_once(':').unwrap_or((login, ""));
        let mut parameters = Options::default();
        for (name, value) in [("user", user), ("password", password)] {
            if !value.is_empty() {
                parameters.set(name, decode(value, name)?);
            }
        }
        for pair in query.split('&').filter(|pair| !pair.is_empty()) {
            let (name, value) = pair.split_once('=').ok_or_else(|| malformed("parameter"))?;
            // JDBC reads `+` as a space, and libpq does not.
            let value = if scheme.starts_with("jdbc") { value.replace('+', " ") } else { value.into() };
            parameters.set(name, decode(&value, "parameter")?);
        }
        let hosts = hosts.split(',').map(address).collect::<Option<_>>();
        let hosts = hosts.ok_or_else(|| malformed("host or port"))?;
        Ok(Self { hosts, database: decode(database, "database")?, parameters })
    }
}

fn decode(text: &str, part: &str) -> Result<String> {
    let decoded = percent_decode_str(text).decode_utf8().ok().filter(|text| !text.contains('\0'));
    decoded.map(Into::into).ok_or_else(|| malformed(part))
}

/// A host is never a path, so no Unix socket can be named.
fn address(text: &str) -> Option<(String, u16)> {
    let (host, port) = match text.strip_prefix('[') {
        Some(rest) => rest.split_once(']').filter(|(host, _)| host.parse::<std::net::Ipv6Addr>().is_ok())?,
        None => text.split_at(text.find(':').unwrap_or(text.len())),
    };
    let port = match port {
        "" => DEFAULT_PORT,
        _ => port.strip_prefix(':')?.parse().ok().filter(|port| *port > 0)?,
    };
    let is_plain = host.chars().all(|c| c.is_ascii_alphanumeric() || "-._:".contains(c));
    (is_plain && !host.is_empty()).then(|| (host.into(), port))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn both_spellings_are_read() {
        assert_eq!(
            Url::parse("postgres://ann:p%40ss@db-1,[::1]:6432/my%20shop?sslmode=require").unwrap(),
            Url {
                hosts: vec![("db-1".into(), 5432), ("::1".into(), 6432)],
                database: "my shop".into(),
                parameters: Options::from_iter([
                    ("user", "ann"),
                    ("password", "p@ss"),
                    ("sslmode", "require")
                ]),
            }
        );
        let password = |url| Url::parse(url).unwrap().parameters.get("password").unwrap().to_owned();
        assert_eq!(password("jdbc:postgresql://db/?password=a+b%2B"), "a b+");
        assert_eq!(password("postgresql://db?password=a+b"), "a+b");
    }

    #[test]
    fn a_refusal_never_shows_the_password() {
        for url in [
            "jdbc:mysql://db/shop?password=hunter2",
            "postgresql://ann:hunter2/x@db/shop",
            "postgresql://ann:12/hunter2@db/shop",
            "postgresql://db/shop?password=x&hunter2",
            "postgresql://ann:hunter2@%2Fsockets/shop",
            "postgresql://ann:hunter2@db:99999/shop",
            "postgresql://ann:hunter2@/shop",
            "postgresql://ann:hunter2%00@db/shop",
        ] {
            let message = Url::parse(url).unwrap_err().message;
            assert!(message.contains("option `url`") && !message.contains("hunter2"), "{url}: {message}");
        }
    }
}
