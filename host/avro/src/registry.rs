//! A client for the few calls that we make to a Confluent-compatible schema registry.

use std::{sync::OnceLock, time::Duration};

use base64::{Engine, engine::general_purpose::STANDARD};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::{Value, json};
use ureq::{Agent, http::Request};
use wasmill_model::{Error, ErrorKind, Options, Result, refuse};

use crate::schema::Schema;

const SEGMENT: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.');
const TIME_LIMIT: Duration = Duration::from_secs(10);
const PAUSES: [Duration; 2] = [Duration::from_millis(200), Duration::from_secs(1)];
const MAX_REFERENCES: usize = 256;

type Gate = Box<dyn Fn(&str) -> Result<()> + Send + Sync>;
static GATE: OnceLock<Gate> = OnceLock::new();

/// Has `permit` judge every registry's URL in this process. SQL can name one, so a server cannot tell
/// them all from a query's options.
pub fn restrict_registries(permit: impl Fn(&str) -> Result<()> + Send + Sync + 'static) {
    GATE.get_or_init(|| Box::new(permit));
}

pub(crate) struct Registry {
    url: String,
    authorization: Option<String>,
    agent: Agent,
    subject: Option<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Entry {
    #[serde(default)]
    id: u32,
    schema: String,
    schema_type: Option<String>,
    #[serde(default)]
    references: Vec<Reference>,
}

#[derive(Deserialize)]
struct Reference {
    name: String,
    subject: String,
    version: i64,
}

#[derive(Deserialize)]
struct Registered {
    id: u32,
}

fn versions(subject: &str) -> String {
    format!("subjects/{}/versions", utf8_percent_encode(subject, SEGMENT))
}

impl Registry {
    pub const OPTIONS: &[&str] = &["schemaRegistryUrl", "schemaRegistryUserInfo", "schemaRegistrySubject"];

    /// `subject` is used if the options name none.
    pub fn parse(options: &Options, subject: Option<String>) -> Result<Option<Self>> {
        let Some(url) = options.get("schemaRegistryUrl") else {
            if let Some(name) = Self::OPTIONS.iter().find(|name| options.get(name).is_some()) {
                refuse!("option `{name}` needs a registry; add `schemaRegistryUrl`");
            }
            return Ok(None);
        };
        if url.contains('@') {
            refuse!("option `schemaRegistryUrl` holds a login; move that to `schemaRegistryUserInfo`");
        }
        if !url.starts_with("http://") && !url.starts_with("https://") {
            refuse!("option `schemaRegistryUrl` is `{url}`; give a URL that starts with http:// or https://");
        }
        GATE.get().map_or(Ok(()), |permit| permit(url))?;
        let config = Agent::config_builder().timeout_global(Some(TIME_LIMIT)).http_status_as_error(false);
        let login = options.get("schemaRegistryUserInfo");
        Ok(Some(Self {
            url: url.trim_end_matches('/').into(),
            authorization: login.map(|login| format!("Basic {}", STANDARD.encode(login))),
            agent: config.max_redirects(0).build().into(),
            subject: options.get("schemaRegistrySubject").map(str::to_owned).or(subject),
        }))
    }

    pub fn subject(&self) -> Result<&str> {
        let missing =
            || Error::invalid("option `schemaRegistrySubject` is missing; give one, such as `orders-value`");
        self.subject.as_deref().ok_or_else(missing)
    }

    /// An id that the registry lacks is an error of the kind `Data`.
    pub fn by_id(&self, id: u32) -> Result<Schema> {
        self.whole(self.call(&format!("schemas/ids/{id}"), None)?, &mut Vec::new())
    }

    pub fn latest(&self) -> Result<(u32, Schema)> {
        let entry: Entry = self.call(&format!("{}/latest", versions(self.subject()?)), None)?;
        Ok((entry.id, self.whole(entry, &mut Vec::new())?))
    }

    /// The registry gives a schema that it already has its old id.
    pub fn register(&self, schema: &Schema) -> Result<u32> {
        let body = json!({"schema": schema.0.to_string()});
        self.call::<Registered>(&versions(self.subject()?), Some(&body)).map(|registered| registered.id)
    }

    /// The schema with the types that it refers to filled in, but for those already `defined`.
    fn whole(&self, entry: Entry, defined: &mut Vec<String>) -> Result<Schema> {
        if let Some(kind) = entry.schema_type.filter(|kind| kind != "AVRO") {
            return Err(Error::data(format!("the registry's schema is {kind}, not Avro")));
        }
        let mut schema = Schema::parse(&entry.schema)?;
        for Reference { name, subject, version } in entry.references {
            if defined.len() == MAX_REFERENCES {
                refuse!(
                    "the registry's schema refers to more than {MAX_REFERENCES} others, which is the limit"
                );
            }
            if !defined.contains(&name) {
                defined.push(name.clone());
                let entry = self.call(&format!("{}/{version}", versions(&subject)), None)?;
                schema.define(&name, self.whole(entry, defined)?);
            }
        }
        Ok(schema)
    }

    fn call<T: DeserializeOwned>(&self, path: &str, body: Option<&Value>) -> Result<T> {
        let (url, mut pauses) = (format!("{}/{path}", self.url), PAUSES.iter());
        let answer = loop {
            match (self.call_once(&url, body), pauses.next()) {
                (Err(error), Some(pause)) if error.kind == ErrorKind::Unavailable => {
                    std::thread::sleep(*pause)
                }
                (answer, _) => break answer,
            }
        };
        let parse = |text: String| {
            serde_json::from_str(&text)
                .map_err(|_| Error::unavailable("its answer is not a registry's; check `schemaRegistryUrl`"))
        };
        answer.and_then(parse).map_err(|error| error.context(format!("schema registry {url}")))
    }

    fn call_once(&self, url: &str, body: Option<&Value>) -> Result<String> {
        let mut request = Request::builder().uri(url);
        if let Some(authorization) = &self.authorization {
            request = request.header("Authorization", authorization);
        }
        let response = match body {
            Some(body) => {
                let post =
                    request.method("POST").header("Content-Type", "application/vnd.schemaregistry.v1+json");
                self.agent.run(post.body(body.to_string()).map_err(Error::invalid)?)
            }
            None => self.agent.run(request.body(()).map_err(Error::invalid)?),
        };
        let mut response = response.map_err(Error::unavailable)?;
        let (status, text) =
            (response.status(), response.body_mut().read_to_string().map_err(Error::unavailable)?);
        if status.is_success() {
            return Ok(text);
        }
        // Only the registry's own word that a schema is missing may condemn a record: a wrong URL is a 404 too.
        let problem: Value = text.parse().unwrap_or_default();
        let (kind, advice) = match (status.as_u16(), problem["error_code"].as_u64()) {
            (_, Some(40401..=40403)) => (ErrorKind::Data, "register the schema, or check the subject"),
            (_, Some(409 | 40901 | 42201)) => {
                (ErrorKind::Data, "write with a schema that the subject accepts")
            }
            (401 | 403, _) => (ErrorKind::Unavailable, "check `schemaRegistryUserInfo`"),
            _ => (ErrorKind::Unavailable, "check `schemaRegistryUrl`"),
        };
        let message = problem["error_code"].as_u64().and(problem["message"].as_str());
        let message = message.map_or_else(String::new, |message| format!(" ({message:.500})"));
        Err(Error::new(kind, format!("it answered {status}{message}; {advice}")))
    }
}
