//! The addresses to which the operator lets queries' connectors connect.
//!
//! Nothing is looked up: a name needs a rule for that name, and an IP address a rule for that address.
//! So whoever controls a name cannot get past the rules by changing where it points.

use std::{net::IpAddr, str::FromStr};

use wasmill_model::{Result, refuse};

#[derive(Clone, Debug)]
pub struct AddressRule {
    /// As the operator wrote it.
    pub text: String,
    hosts: Hosts,
    /// `None` is every port.
    port: Option<u16>,
}

#[derive(Clone, Debug)]
enum Hosts {
    Name(String),
    /// With its leading dot.
    Below(String),
    /// An address, and how many of its leading bits count.
    Network(IpAddr, u32),
}

/// The name in lower case and with no last dot, if every resolver reads it as this one name.
fn plain_name(name: &str) -> Option<String> {
    let name = name.strip_suffix('.').unwrap_or(name);
    let is_label = |label: &str| {
        !label.is_empty() && label.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte))
    };
    // A resolver takes `0x7f.1` for an IP address.
    let is_numeric = |label: &str| label.bytes().all(|byte| byte.is_ascii_digit()) || label.starts_with("0x");
    let name = name.to_ascii_lowercase();
    (name.split('.').all(is_label) && !name.rsplit('.').next().is_some_and(is_numeric)).then_some(name)
}

fn ip_address(host: &str) -> Option<IpAddr> {
    let bare = host.strip_prefix('[').and_then(|rest| rest.strip_suffix(']')).unwrap_or(host);
    bare.parse().ok().map(|address: IpAddr| address.to_canonical())
}

/// The address in the leading bits of the result, and its length.
fn bits(address: IpAddr) -> (u128, u32) {
    match address {
        IpAddr::V4(address) => (u128::from(address.to_bits()) << 96, 32),
        IpAddr::V6(address) => (address.to_bits(), 128),
    }
}

impl Hosts {
    fn parse(text: &str) -> Option<Self> {
        if let Some((address, length)) = text.split_once('/') {
            let (address, length) = (ip_address(address)?, length.parse().ok()?);
            return (length <= bits(address).1).then_some(Self::Network(address, length));
        }
        match (ip_address(text), text.strip_prefix("*.")) {
            (Some(address), _) => Some(Self::Network(address, bits(address).1)),
            (None, Some(domain)) => Some(Self::Below(format!(".{}", plain_name(domain)?))),
            (None, None) => plain_name(text).map(Self::Name),
        }
    }

    fn include(&self, host: &str) -> bool {
        match self {
            Self::Name(name) => plain_name(host).is_some_and(|host| host == *name),
            Self::Below(domain) => plain_name(host).is_some_and(|host| host.ends_with(domain)),
            Self::Network(network, length) => ip_address(host).is_some_and(|address| {
                address.is_ipv4() == network.is_ipv4()
                    && (bits(address).0 ^ bits(*network).0).leading_zeros() >= *length
            }),
        }
    }
}

impl FromStr for AddressRule {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let with_port = || {
            let (hosts, port) = text.rsplit_once(':')?;
            Some((Hosts::parse(hosts)?, Some(port.parse().ok()?)))
        };
        let parts = Hosts::parse(text).map(|hosts| (hosts, None)).or_else(with_port);
        let rule = parts.map(|(hosts, port)| Self { text: text.into(), hosts, port });
        rule.ok_or("give a name, *.DOMAIN, an IP address or a network such as 10.0.0.0/8, each with or without :PORT")
    }
}

/// With no rules, every address is allowed.
pub fn permit(rules: &[AddressRule], host: &str, port: u16) -> Result<()> {
    let allows = |rule: &AddressRule| rule.port.is_none_or(|only| only == port) && rule.hosts.include(host);
    if rules.is_empty() || rules.iter().any(allows) {
        return Ok(());
    }
    let address = match host.contains(':') && !host.starts_with('[') {
        true => format!("[{host}]:{port}"),
        false => format!("{host}:{port}"),
    };
    refuse!(
        "connecting to {address} is not allowed; the operator can grant it with `--allow-connect {address}`"
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_rule_covers_its_own_hosts_in_every_spelling_and_no_look_alike() {
        let rules = [
            "DB.example:5432",
            "*.kafka.example",
            "192.0.2.0/25:9092",
            "[2001:db8::1]:80",
            "2001:db8:1::/48",
        ];
        let rules = rules.map(|rule| rule.parse().unwrap());
        for (host, port, is_allowed) in [
            ("db.EXAMPLE.", 5432, true),
            ("db.example", 5433, false),
            ("db.example.other.example", 5432, false),
            ("a.b.kafka.example", 1, true),
            ("kafka.example", 1, false),
            ("notkafka.example", 1, false),
            ("other.example\0.kafka.example", 1, false),
            ("other.example/.kafka.example", 1, false),
            ("192.0.2.127", 9092, true),
            ("::ffff:192.0.2.1", 9092, true),
            ("192.0.2.128", 9092, false),
            ("192.0.2.01", 9092, false),
            ("c000:201::", 9092, false),
            ("[2001:db8:0::1]", 80, true),
            ("2001:db8::1", 81, false),
            ("2001:db8:1:2::", 81, true),
        ] {
            assert_eq!(permit(&rules, host, port).is_ok(), is_allowed, "{host}:{port}");
        }
        assert!(permit(&[], "any.example", 1).is_ok());
    }

    #[test]
    fn a_rule_that_could_be_misread_is_refused() {
        for rule in [
            "",
            "*",
            "a*.example",
            "http://a.example",
            "a.example:x",
            "a:70000",
            "192.0.2.0/33",
            "192.0.2",
            "*.1",
        ] {
            assert!(rule.parse::<AddressRule>().is_err(), "{rule}");
        }
    }
}
