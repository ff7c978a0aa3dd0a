//! PostgreSQL as a static table and as a sink, under the formats `postgres` and `jdbc`.

mod connection;
mod names;
mod numeric;
mod settings;
mod sink;
mod table;
mod tls;
mod types;
mod url;

pub use settings::addresses;
pub use sink::sink;
pub use table::table;
