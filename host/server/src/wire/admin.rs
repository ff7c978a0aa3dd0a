//! The server itself: who may use it, what they did, and whom it tells.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::EventKind;

/// Each role may do all that the one before it may.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub enum Role {
    Viewer,
    Deployer,
    Admin,
}

impl Role {
    pub fn name(self) -> &'static str {
        match self {
            Self::Viewer => "viewer",
            Self::Deployer => "deployer",
            Self::Admin => "admin",
        }
    }
}

#[derive(Debug, Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct ServerInfo {
    pub version: String,
    pub started_at: String,
    /// Calls need a token. If not, every caller is an admin.
    pub authentication: bool,
    /// The name of the caller's token, or `anonymous`.
    pub caller: String,
    pub role: Role,
    /// Where relative paths in queries start.
    pub files_folder: String,
    /// The folder or the URL of the named tables.
    pub warehouse: String,
    /// Queries run on workers.
    pub cluster: bool,
    pub allowed_paths: Vec<String>,
    pub allowed_origins: Vec<String>,
    /// The rules of `--allow-connect`. With none, connectors may reach any address.
    pub allowed_addresses: Vec<String>,
}

#[derive(Debug, Serialize, ToSchema)]
pub struct Health {
    /// Always `ok`: the state of the queries is in `/metrics`.
    pub status: String,
}

#[derive(Debug, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct NewToken {
    pub name: String,
    pub role: Role,
}

#[derive(Clone, Debug, Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct Token {
    pub name: String,
    pub role: Role,
    pub created_at: String,
    /// The secret itself, in the reply that creates it and never again.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub token: Option<String>,
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct SecretValue {
    pub value: String,
}

#[derive(Debug, Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct Secret {
    pub name: String,
    pub updated_at: String,
}

#[derive(Debug, Serialize, ToSchema)]
pub struct AuditEntry {
    pub id: u64,
    pub time: String,
    /// The token's name, or `anonymous`.
    pub caller: String,
    pub method: String,
    pub path: String,
    pub status: u16,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct ListenerSettings {
    /// Each event is POSTed here. Its origin must be granted with `--allow-http`.
    pub url: String,
    /// By default, all four.
    #[serde(default)]
    pub events: Vec<EventKind>,
    /// By default, every query.
    pub query: Option<String>,
}

#[derive(Debug, Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct Listener {
    pub name: String,
    pub url: String,
    pub events: Vec<EventKind>,
    #[schema(required)]
    pub query: Option<String>,
    /// These three count from the server's start.
    pub delivered: u64,
    pub dropped: u64,
    #[schema(required)]
    pub last_error: Option<String>,
}
