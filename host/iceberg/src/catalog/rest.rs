//! A catalog that speaks Iceberg's REST protocol.
//!
//! The `iceberg` crate's client can commit only that crate's own transactions, which neither overwrite nor
//! merge manifests, and which it applies again blindly after a conflict.

use std::{collections::HashMap, sync::OnceLock};

use iceberg::TableIdent;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use reqwest::StatusCode;
use serde::Deserialize;
use serde_json::{json, value::RawValue};
use wasmill_model::{Options, Result};

use super::{
    Backend, Change, Creation,
    http::{Http, Reply},
};
use crate::{files::Files, metadata::Metadata};

pub(super) const OPTIONS: &[&str] = &[
    "prefix",
    "token",
    "credential",
    "oauth2-server-uri",
    "scope",
    "audience",
    "resource",
    "header.",
    "timeout",
];
const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_');

pub(super) struct Rest {
    http: Http,
    warehouse: Option<String>,
    prefix: Option<String>,
    routes: OnceLock<Routes>,
    name: TableIdent,
    files: Files,
}

struct Routes {
    namespaces: String,
    tables: String,
    table: String,
}

fn escape(text: &str) -> String {
    utf8_percent_encode(text, ESCAPED).to_string()
}

impl Rest {
    pub fn new(options: &Options, name: TableIdent, files: Files) -> Result<Self> {
        let [warehouse, prefix] = ["warehouse", "prefix"].map(|name| options.get(name).map(String::from));
        Ok(Self { http: Http::new(options)?, warehouse, prefix, routes: OnceLock::new(), name, files })
    }

    fn routes(&self) -> Result<&Routes> {
        #[derive(Deserialize)]
        struct Config {
            defaults: HashMap<String, Option<String>>,
            overrides: HashMap<String, Option<String>>,
        }
        if let Some(routes) = self.routes.get() {
            return Ok(routes);
        }
        let base = &self.http.base;
        let query =
            self.warehouse.as_ref().map_or(String::new(), |name| format!("?warehouse={}", escape(name)));
        let config: Config = self.http.get(&format!("{base}/v1/config{query}"))?.json()?;
        let setting = |name: &str, own: Option<String>| {
            let given = |by: &HashMap<String, Option<String>>| by.get(name).cloned().flatten();
            given(&config.overrides).or(own).or_else(|| given(&config.defaults))
        };
        // Both are already spelt as parts of a URL.
        let prefix = setting("prefix", self.prefix.clone()).unwrap_or_default();
        let separator = setting("namespace-separator", None).unwrap_or("%1F".into());
        let namespaces = match prefix.trim_matches('/') {
            "" => format!("{base}/v1/namespaces"),
            prefix => format!("{base}/v1/{prefix}/namespaces"),
        };
        let levels: Vec<String> = self.name.namespace.iter().map(|level| escape(level)).collect();
        let tables = format!("{namespaces}/{}/tables", levels.join(&separator));
        let table = format!("{tables}/{}", escape(&self.name.name));
        Ok(self.routes.get_or_init(|| Routes { namespaces, tables, table }))
    }

    fn metadata(&self, reply: &Reply, known: Option<&Metadata>) -> Result<Metadata> {
        #[derive(Deserialize)]
        #[serde(rename_all = "kebab-case")]
        struct Loaded {
            metadata_location: String,
            metadata: Box<RawValue>,
        }
        let Loaded { metadata_location, metadata } = reply.json()?;
        match known.filter(|known| known.file == metadata_location) {
            Some(known) => Ok(known.clone()),
            None => Metadata::parse(metadata.get().as_bytes(), metadata_location, &self.name, &self.files),
        }
    }
}

fn unless_it_exists(reply: &Reply) -> Result<()> {
    if reply.status == StatusCode::CONFLICT { Ok(()) } else { reply.check() }
}

impl Backend for Rest {
    fn load(&self, known: Option<&Metadata>) -> Result<Option<Metadata>> {
        let reply = self.http.get(&self.routes()?.table)?;
        if reply.status == StatusCode::NOT_FOUND { Ok(None) } else { self.metadata(&reply, known).map(Some) }
    }

    fn create(&self, creation: &Creation) -> Result<()> {
        let (routes, mut properties) = (self.routes()?, creation.properties.clone());
        properties.insert("format-version".into(), (creation.version as u8).to_string());
        let mut request = json!({
            "name": self.name.name,
            "schema": creation.schema,
            "partition-spec": creation.spec,
            "stage-create": false,
            "properties": properties,
        });
        if let Some(location) = &creation.location {
            request["location"] = location.as_str().into();
        }
        let mut reply = self.http.post(&routes.tables, &request)?;
        if reply.status == StatusCode::NOT_FOUND {
            for depth in 1..=self.name.namespace.len() {
                let namespace = json!({"namespace": self.name.namespace[..depth], "properties": {}});
                unless_it_exists(&self.http.post(&routes.namespaces, &namespace)?)?;
            }
            reply = self.http.post(&routes.tables, &request)?;
        }
        unless_it_exists(&reply)
    }

    fn commit(&self, _: &Metadata, change: Change) -> Result<Metadata> {
        let request =
            json!({"identifier": self.name, "requirements": change.requirements, "updates": change.updates});
        self.metadata(&self.http.post(&self.routes()?.table, &request)?, None)
    }
}
