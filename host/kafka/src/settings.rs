//! The `kafka.*` options. They go to librdkafka, under its names where Java's differ.

use std::{collections::BTreeMap, time::Duration};

use rdkafka::{ClientConfig, error::KafkaError};
use regex::Regex;
use wasmill_model::{Error, Options, Result, refuse};
use wasmill_storage::Storage;

pub(crate) const PREFIX: &str = "kafka.";

const JAVA_NAMES: &[(&str, &str)] = &[
    ("fetch.max.wait.ms", "fetch.wait.max.ms"),
    ("max.request.size", "message.max.bytes"),
    ("metadata.max.age.ms", "topic.metadata.refresh.interval.ms"),
    ("receive.buffer.bytes", "socket.receive.buffer.bytes"),
    ("send.buffer.bytes", "socket.send.buffer.bytes"),
    ("ssl.keystore.certificate.chain", "ssl.certificate.pem"),
    ("ssl.keystore.key", "ssl.key.pem"),
    ("ssl.truststore.certificates", "ssl.ca.pem"),
];

/// librdkafka has two names for these. With one, a user's value always replaces our default.
const ALIASES: &[(&str, &str)] = &[
    ("delivery.timeout.ms", "message.timeout.ms"),
    ("metadata.broker.list", "bootstrap.servers"),
    ("queue.buffering.max.ms", "linger.ms"),
    ("request.required.acks", "acks"),
    ("sasl.mechanisms", "sasl.mechanism"),
];

const RUNS_CODE: &str = "it loads code or runs a command";
const OFFSETS: &str =
    "offsets are kept in the checkpoint, and `startingOffsets` says where a new query starts";
const BYTES: &str = "keys and values are bytes, which `valueFormat` or SQL can convert";
const INTERNAL: &str = "wasmill relies on its own value";

/// The starts of names, and why they are refused.
const REFUSED: &[(&str, &str)] = &[
    ("plugin.", RUNS_CODE),
    ("ssl.engine.", RUNS_CODE),
    ("ssl.providers", RUNS_CODE),
    ("interceptor", RUNS_CODE),
    ("sasl.kerberos.", RUNS_CODE),
    ("sasl.oauthbearer.", "only the SASL mechanisms PLAIN and SCRAM are supported"),
    ("auto.offset.reset", OFFSETS),
    ("auto.commit.", OFFSETS),
    ("enable.auto.", OFFSETS),
    ("offset.store.", OFFSETS),
    ("key.", BYTES),
    ("value.", BYTES),
    ("enable.partition.eof", INTERNAL),
    ("delivery.report.", INTERNAL),
    ("internal.", INTERNAL),
    ("enabled_events", INTERNAL),
    ("test.", INTERNAL),
    ("ut_", INTERNAL),
];

const MECHANISMS: [&str; 3] = ["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"];
const DEFAULT_PORT: u16 = 9092;
const DEFAULT_PATIENCE: Duration = Duration::from_secs(120);

#[derive(Clone)]
pub(crate) struct Settings {
    given: BTreeMap<String, String>,
    /// How long the cluster may be out of reach before the query fails.
    pub patience: Duration,
}

impl Settings {
    pub fn parse(options: &Options, storage: &Storage) -> Result<Self> {
        options.require("kafka.bootstrap.servers")?;
        let mut settings = Self { given: BTreeMap::new(), patience: DEFAULT_PATIENCE };
        for (option, value) in options.iter() {
            let lower = option.to_lowercase();
            let Some(name) = lower.strip_prefix(PREFIX) else { continue };
            if let Some((_, reason)) = REFUSED.iter().find(|(start, _)| name.starts_with(start)) {
                refuse!("option `{option}` is not allowed, because {reason}; remove it");
            }
            let renamed = JAVA_NAMES.iter().chain(ALIASES).find(|(other, _)| *other == name);
            settings.given.insert(renamed.map_or(name, |(_, ours)| ours).into(), value.into());
        }
        for name in ["kafka.default.api.timeout.ms", "kafka.max.block.ms", "kafkaConsumer.pollTimeoutMs"] {
            settings.patience = options.positive(name)?.map_or(settings.patience, Duration::from_millis);
            settings.take(name.trim_start_matches(PREFIX));
        }
        if let Some(bytes) = options.positive("kafka.buffer.memory")? {
            settings.take("buffer.memory");
            settings.set("queue.buffering.max.kbytes", bytes.div_ceil(1024).to_string());
        }
        settings.translate_sasl()?;
        settings.translate_stores()?;
        settings.locate_files(storage)?;
        settings.check()?;
        Ok(settings)
    }

    pub fn get(&self, name: &str) -> Option<&str> {
        self.given.get(name).map(String::as_str)
    }

    pub fn take(&mut self, name: &str) -> Option<String> {
        self.given.remove(name)
    }

    fn set(&mut self, name: &str, value: String) {
        self.given.insert(name.into(), value);
    }

    pub fn servers(&self) -> &str {
        self.get("bootstrap.servers").unwrap_or_default()
    }

    /// The user's settings over `defaults`.
    pub fn config(&self, defaults: &[(&str, &str)]) -> ClientConfig {
        let common = [
            ("client.id", "wasmill"),
            ("reconnect.backoff.max.ms", "1000"),
            ("enable.metrics.push", "false"),
        ];
        let given = self.given.iter().map(|(name, value)| (name.as_str(), value.as_str()));
        let all = common.into_iter().chain(defaults.iter().copied()).chain(given);
        all.map(|(name, value)| (name.to_owned(), value.to_owned())).collect()
    }

    fn translate_sasl(&mut self) -> Result<()> {
        if let Some(jaas) = self.take("sasl.jaas.config") {
            for name in ["username", "password"] {
                let Some(value) = jaas_value(&jaas, name) else {
                    refuse!("option `kafka.sasl.jaas.config` has no {name}; give a PLAIN or SCRAM login");
                };
                self.set(&format!("sasl.{name}"), value);
            }
        }
        let uses_sasl = self.get("security.protocol").is_some_and(|it| it.to_lowercase().starts_with("sasl"));
        let mechanism = self.take("sasl.mechanism").unwrap_or_else(|| "GSSAPI".into()).to_uppercase();
        if !uses_sasl {
            return Ok(());
        }
        if !MECHANISMS.contains(&mechanism.as_str()) {
            refuse!("option `kafka.sasl.mechanism` is `{mechanism}`; give one of {}", MECHANISMS.join(", "));
        }
        self.set("sasl.mechanism", mechanism);
        Ok(())
    }

    fn translate_stores(&mut self) -> Result<()> {
        let mut is_pem = |store: &str| {
            self.take(&format!("ssl.{store}.type")).is_some_and(|kind| kind.eq_ignore_ascii_case("PEM"))
        };
        let (trusts_pem, keys_pem) = (is_pem("truststore"), is_pem("keystore"));
        if let Some(path) = self.take("ssl.truststore.location") {
            if !trusts_pem {
                refuse!(
                    "a Java trust store cannot be read; export its certificates with `keytool -list -rfc`, \
                     and name that file in `kafka.ssl.ca.location`"
                );
            }
            self.set("ssl.ca.location", path);
        }
        if keys_pem && let Some(path) = self.take("ssl.keystore.location") {
            self.set("ssl.certificate.location", path.clone());
            self.set("ssl.key.location", path);
        }
        if self.get("ssl.endpoint.identification.algorithm") == Some("") {
            self.set("ssl.endpoint.identification.algorithm", "none".into());
        }
        Ok(())
    }

    fn locate_files(&mut self, storage: &Storage) -> Result<()> {
        let names_a_file = |name: &str| [".location", ".file", ".path"].iter().any(|end| name.ends_with(end));
        for (name, value) in self.given.iter_mut().filter(|(name, _)| names_a_file(name)) {
            if name.ends_with(".ca.location") && value == "probe" {
                continue;
            }
            let path =
                storage.locate(value).map_err(|error| error.context(format!("option `{PREFIX}{name}`")))?;
            if !path.exists() {
                refuse!(
                    "option `{PREFIX}{name}` names {}, which does not exist; correct the path",
                    path.display()
                );
            }
            *value = path.to_string_lossy().into_owned();
        }
        Ok(())
    }

    /// Has librdkafka judge each name and value, without making a client.
    fn check(&self) -> Result<()> {
        for (name, value) in &self.given {
            let fault = match ClientConfig::new().set(name, value).create_native_config() {
                Ok(_) => continue,
                // The error's own text would repeat the value, which may be a password.
                Err(KafkaError::ClientConfig(_, fault, ..)) => fault,
                Err(other) => other.to_string(),
            };
            return Err(Error::invalid(format!(
                "option `{PREFIX}{name}`: {fault}; correct or remove it (the names are librdkafka's)"
            )));
        }
        Ok(())
    }
}

/// The brokers that a client with these options asks first. One that is not `HOST[:PORT]` is given whole, as a host.
pub fn addresses(options: &Options) -> Vec<(String, u16)> {
    let lists = ["kafka.bootstrap.servers", "kafka.metadata.broker.list"];
    // Compared as `Settings::parse` does, for which the Kelvin sign is a `k` too.
    let given = options.iter().filter(|(name, _)| lists.contains(&&*name.to_lowercase()));
    let brokers =
        given.flat_map(|(_, list)| list.split(',')).map(str::trim).filter(|broker| !broker.is_empty());
    let address = |broker: &str| {
        let broker = broker.split_once("://").map_or(broker, |(_, rest)| rest);
        let with_port =
            broker.rsplit_once(':').filter(|(host, _)| host.ends_with(']') || !host.contains(':'));
        let with_port = with_port.and_then(|(host, port)| Some((host.into(), port.parse().ok()?)));
        with_port.unwrap_or((broker.into(), DEFAULT_PORT))
    };
    brokers.map(address).collect()
}

/// One `name="value"` of a JAAS login, which may also be in single quotes or in none.
fn jaas_value(jaas: &str, name: &str) -> Option<String> {
    let pairs = Regex::new(r#"(\w+)\s*=\s*(?:"((?:[^"\\]|\\.)*)"|'((?:[^'\\]|\\.)*)'|([^\s;]+))"#).ok()?;
    let pair = pairs.captures_iter(jaas).find(|pair| &pair[1] == name)?;
    let value = pair.iter().skip(2).flatten().next()?.as_str();
    Some(Regex::new(r"\\(.)").ok()?.replace_all(value, "$1").into_owned())
}

#[cfg(test)]
mod tests {
    use std::path::Path;

    use wasmill_storage::Grants;

    use super::*;

    fn parse(pairs: &[(&str, &str)]) -> Result<Settings> {
        let folder = Path::new(env!("CARGO_MANIFEST_DIR"));
        let storage = Storage::local(folder).with_grants(Grants::default().allow(folder));
        let options = [("kafka.bootstrap.servers", "localhost:9092")].iter().chain(pairs).copied().collect();
        Settings::parse(&options, &storage)
    }

    #[test]
    fn javas_names_are_translated() {
        let settings = parse(&[
            ("kafka.security.protocol", "SASL_SSL"),
            ("Kafka.SASL.mechanism", "plain"),
            (
                "kafka.sasl.jaas.config",
                r#"a.PlainLoginModule required password="username=x;\"y" username='$me';"#,
            ),
            ("kafka.ssl.truststore.type", "PEM"),
            ("kafka.ssl.truststore.location", "Cargo.toml"),
            ("kafka.max.request.size", "5000"),
        ])
        .unwrap();
        let values = ["sasl.username", "sasl.password", "sasl.mechanism", "message.max.bytes"]
            .map(|name| settings.get(name));
        assert_eq!(values, [Some("$me"), Some("username=x;\"y"), Some("PLAIN"), Some("5000")]);
        assert!(Path::new(settings.get("ssl.ca.location").unwrap()).is_absolute());
    }

    #[test]
    fn code_commands_and_files_outside_the_grants_are_refused() {
        for (name, value, expected) in [
            ("kafka.plugin.library.paths", "x.so", "loads code"),
            ("kafka.SSL.engine.location", "x.so", "loads code"),
            ("kafka.sasl.kerberos.kinit.cmd", "true", "runs a command"),
            ("kafka.ssl.key.location", "../avro/Cargo.toml", "--allow-path"),
            ("kafka.ssl.truststore.location", "Cargo.toml", "keytool"),
            ("kafka.auto.offset.reset", "earliest", "startingOffsets"),
            ("kafka.security.protocol", "SASL_SSL", "SCRAM-SHA-256"),
            ("kafka.lingr.ms", "1", "`kafka.lingr.ms`"),
        ] {
            let error = parse(&[(name, value)]).err().unwrap();
            assert!(error.message.contains(expected), "{error}");
        }
    }
}
