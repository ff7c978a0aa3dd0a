//! The origins to which the operator lets the server send requests.

use url::Origin;
use wasmill_connectors::webhook::parse_url;
use wasmill_model::{Result, refuse};

#[derive(Clone)]
pub struct Origins(Vec<Origin>);

impl Origins {
    pub fn new(granted: &[String]) -> Result<Self> {
        granted.iter().map(|origin| Ok(parse_url(origin)?.origin())).collect::<Result<_>>().map(Self)
    }

    pub fn permit(&self, url: &str) -> Result<()> {
        let origin = parse_url(url)?.origin();
        if !self.0.contains(&origin) {
            let origin = origin.ascii_serialization();
            refuse!(
                "HTTP to {origin} is not allowed; the operator can grant it with `--allow-http {origin}`"
            );
        }
        Ok(())
    }
}
