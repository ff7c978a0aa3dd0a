//! Values for `${secret:NAME}`, and their removal from whatever the server shows.

use std::{collections::BTreeMap, sync::Arc};

use parking_lot::{Mutex, RwLock};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use wasmill_model::{Error, Result};

use crate::{
    names,
    problem::{Code, Outcome, Problem},
    store::catalog::{Catalog, Record},
    wire::{Row, Secret},
};

#[derive(Clone, Serialize, Deserialize)]
struct Stored {
    name: String,
    value: String,
    updated_at: String,
}

impl Record for Stored {
    const KIND: &'static str = "secret";

    fn key(&self) -> String {
        self.name.clone()
    }
}

pub struct Secrets {
    catalog: Arc<Catalog>,
    stored: Mutex<BTreeMap<String, Stored>>,
    /// A value stays here after it is changed or deleted, since a running query may still hold it.
    hidden: RwLock<wasmill_engine::Secrets>,
}

impl Secrets {
    pub fn open(catalog: Arc<Catalog>) -> Result<Self> {
        let stored = catalog.load::<Stored>()?.into_iter().map(|secret| (secret.key(), secret));
        Ok(Self { catalog, stored: Mutex::new(stored.collect()), hidden: RwLock::default() })
    }

    pub fn list(&self) -> Vec<Secret> {
        let show =
            |secret: &Stored| Secret { name: secret.name.clone(), updated_at: secret.updated_at.clone() };
        self.stored.lock().values().map(show).collect()
    }

    pub fn set(&self, name: String, value: String) -> Outcome<()> {
        names::check("secret", &name)?;
        if value.is_empty() {
            return Err(Code::InvalidRequest.because(format!("the value of `{name}` is empty; give one")));
        }
        let mut stored = self.stored.lock();
        let secret = Stored { name, value, updated_at: crate::now() };
        self.catalog.put(&secret)?;
        stored.insert(secret.key(), secret);
        Ok(())
    }

    pub fn delete(&self, name: &str) -> Outcome<()> {
        let mut stored = self.stored.lock();
        let missing = || Problem::not_found("secret", name, stored.keys().map(String::as_str));
        self.catalog.remove(stored.get(name).ok_or_else(missing)?)?;
        stored.remove(name);
        Ok(())
    }

    /// The value, which from now on is hidden.
    pub fn reveal(&self, name: &str) -> Result<String> {
        let stored = self.stored.lock().get(name).map(|secret| secret.value.clone());
        let value =
            stored.or_else(|| std::env::var(format!("WASMILL_SECRET_{name}")).ok()).ok_or_else(|| {
                Error::invalid(format!(
                    "secret `{name}` is not set; an admin sets it with `PUT /api/v1/secrets/{name}`"
                ))
            })?;
        self.hidden.write().add(name, &value);
        Ok(value)
    }

    /// Puts `${secret:NAME}` in the place of each value.
    pub fn redact(&self, text: &str) -> String {
        self.hidden.read().hide(text)
    }

    /// Redacts a row's strings, and leaves it valid JSON.
    pub fn redact_row(&self, row: String) -> Result<Row> {
        if self.redact(&row) == row {
            return serde_json::value::RawValue::from_string(row).map_err(Error::bug);
        }
        let mut value = serde_json::from_str(&row).map_err(Error::data)?;
        self.redact_value(&mut value);
        serde_json::value::to_raw_value(&value).map_err(Error::bug)
    }

    fn redact_value(&self, value: &mut Value) {
        match value {
            Value::String(text) => *text = self.redact(text),
            Value::Array(items) => items.iter_mut().for_each(|item| self.redact_value(item)),
            Value::Object(fields) => fields.values_mut().for_each(|field| self.redact_value(field)),
            _ => {}
        }
    }
}
