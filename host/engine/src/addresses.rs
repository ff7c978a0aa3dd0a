//! The hosts to which a query's connectors would connect, for a server that limits them.

use url::Url;
use wasmill_model::{Options, QuerySpec, Result, table::Connector};

use crate::Connectors;

/// Called before any connector is built, since building one may connect.
pub(crate) fn permit(spec: &mut QuerySpec, host: &dyn Connectors) -> Result<()> {
    spec.connectors().into_iter().try_for_each(|Connector { field, format, options, .. }| {
        let permit =
            || of(format, options)?.iter().try_for_each(|(name, port)| host.permit_address(name, *port));
        permit().map_err(|error| error.context(&field).in_field(field))
    })
}

fn of(format: &str, options: &Options) -> Result<Vec<(String, u16)>> {
    Ok(match &*format.to_lowercase() {
        "socket" => Vec::from_iter(options.get("host").map(String::from).zip(options.number("port")?)),
        "kafka" => wasmill_kafka::addresses(options),
        "postgres" | "jdbc" => wasmill_postgres::addresses(options)?,
        "iceberg" => {
            let urls = ["uri", "oauth2-server-uri"]
                .into_iter()
                .filter_map(|name| Url::parse(options.get(name)?).ok());
            let remote = urls.filter(|url| matches!(url.scheme(), "http" | "https"));
            remote.filter_map(|url| Some((url.host_str()?.into(), url.port_or_known_default()?))).collect()
        }
        _ => Vec::new(),
    })
}
