//! Bearer tokens. Only their SHA-256 is kept, which suffices for 256 random bits.

use std::{collections::HashMap, sync::Arc};

use parking_lot::{RwLock, RwLockUpgradableReadGuard};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use wasmill_model::{Result, refuse};

use crate::{
    names,
    problem::{Code, Outcome, Problem},
    store::catalog::{Catalog, Record},
    wire::{NewToken, Role, Token},
};

/// The name of the token given in `WASMILL_TOKEN`.
const BOOTSTRAP: &str = "bootstrap";
const ANONYMOUS: &str = "anonymous";

#[derive(Clone, Serialize, Deserialize)]
struct Stored {
    name: String,
    role: Role,
    sha256: String,
    created_at: String,
    /// A revoked token is remembered, so that `WASMILL_TOKEN` cannot bring it back.
    revoked: bool,
}

impl Record for Stored {
    const KIND: &'static str = "token";

    fn key(&self) -> String {
        self.sha256.clone()
    }
}

impl Stored {
    fn new(name: &str, role: Role, secret: &str) -> Self {
        Self { name: name.into(), role, sha256: digest(secret), created_at: crate::now(), revoked: false }
    }

    fn show(&self) -> Token {
        Token { name: self.name.clone(), role: self.role, created_at: self.created_at.clone(), token: None }
    }
}

fn digest(secret: &str) -> String {
    hex::encode(Sha256::digest(secret))
}

#[derive(Clone)]
pub struct Caller {
    pub name: String,
    pub role: Role,
}

pub struct Tokens {
    catalog: Arc<Catalog>,
    /// By hash, and without the revoked ones.
    valid: RwLock<HashMap<String, Stored>>,
}

impl Tokens {
    /// A `bootstrap` secret that is new takes the place of the last one.
    pub fn open(catalog: Arc<Catalog>, bootstrap: Option<&str>) -> Result<Self> {
        let mut all: Vec<Stored> = catalog.load()?;
        if let Some(secret) = bootstrap {
            if !secret.bytes().all(|byte| byte.is_ascii_graphic()) {
                refuse!("WASMILL_TOKEN has a space or a character outside ASCII; try `openssl rand -hex 32`");
            }
            let token = Stored::new(BOOTSTRAP, Role::Admin, secret);
            match all.iter().find(|known| known.sha256 == token.sha256) {
                Some(known) if known.revoked => {
                    tracing::warn!("the token in WASMILL_TOKEN has been revoked; set a new one or unset it");
                }
                Some(_) => {}
                None => {
                    catalog.put(&token)?;
                    all.push(token.clone());
                }
            }
            if all
                .iter()
                .any(|known| known.sha256 == token.sha256 && known.name == BOOTSTRAP && !known.revoked)
            {
                let replaced = |old: &&mut Stored| old.name == BOOTSTRAP && old.sha256 != token.sha256;
                for old in all.iter_mut().filter(|old| !old.revoked).filter(replaced) {
                    old.revoked = true;
                    catalog.put(old)?;
                }
            }
        }
        let valid = all.into_iter().filter(|token| !token.revoked).map(|token| (token.key(), token));
        Ok(Self { catalog, valid: RwLock::new(valid.collect()) })
    }

    /// Once there is a token, there always is one.
    pub fn required(&self) -> bool {
        !self.valid.read().is_empty()
    }

    pub fn identify(&self, secret: Option<&str>) -> Outcome<Caller> {
        let valid = self.valid.read();
        if valid.is_empty() {
            return Ok(Caller { name: ANONYMOUS.into(), role: Role::Admin });
        }
        let Some(secret) = secret else {
            return Err(
                Code::Unauthorized.because("this server needs a token; send `Authorization: Bearer TOKEN`")
            );
        };
        let caller =
            valid.get(&digest(secret)).map(|token| Caller { name: token.name.clone(), role: token.role });
        caller.ok_or_else(|| {
            Code::Unauthorized.because("the token is unknown or revoked; ask an admin for another")
        })
    }

    pub fn list(&self) -> Vec<Token> {
        let mut tokens: Vec<Token> = self.valid.read().values().map(Stored::show).collect();
        tokens.sort_by(|a, b| a.name.cmp(&b.name));
        tokens
    }

    pub fn create(&self, NewToken { name, role }: NewToken) -> Outcome<Token> {
        names::check("token", &name)?;
        // Upgradable, so that callers are identified while the catalog syncs.
        let valid = self.valid.upgradable_read();
        if [BOOTSTRAP, ANONYMOUS].contains(&&*name) || valid.values().any(|token| token.name == name) {
            return Err(
                Code::AlreadyExists.because(format!("the token name `{name}` is taken; choose another"))
            );
        }
        if valid.is_empty() && role != Role::Admin {
            return Err(
                Code::Conflict.because("the first token turns tokens on, so its role must be `admin`")
            );
        }
        let secret = format!("wm_{}", hex::encode(rand::random::<[u8; 32]>()));
        let stored = Stored::new(&name, role, &secret);
        self.catalog.put(&stored)?;
        let token = Token { token: Some(secret), ..stored.show() };
        RwLockUpgradableReadGuard::upgrade(valid).insert(stored.key(), stored);
        Ok(token)
    }

    pub fn revoke(&self, name: &str) -> Outcome<()> {
        let valid = self.valid.upgradable_read();
        let Some(token) = valid.values().find(|token| token.name == name) else {
            return Err(Problem::not_found("token", name, valid.values().map(|token| &*token.name)));
        };
        if !valid.values().any(|other| other.role == Role::Admin && other.name != name) {
            return Err(
                Code::Conflict.because(format!("`{name}` is the last admin token; create another first"))
            );
        }
        let revoked = Stored { revoked: true, ..token.clone() };
        self.catalog.put(&revoked)?;
        RwLockUpgradableReadGuard::upgrade(valid).remove(&revoked.sha256);
        Ok(())
    }
}
