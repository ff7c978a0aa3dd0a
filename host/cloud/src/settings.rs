//! How to reach a bucket: a query's own options, completed from the environment.

use std::time::Duration;

use wasmill_model::{Options, Result, refuse};
use wasmill_storage::{Address, Service};

use crate::failure::Patience;

const AMBIENT: &str = "WASMILL_AMBIENT_CREDENTIALS";
const HADOOP: &str = "hadoop.";

#[derive(Clone, Copy, PartialEq)]
enum Role {
    /// It decides where requests go, and so who sees the credentials.
    Place,
    Credential,
    Other,
}

/// An option, what it is, object_store's name for it, and the variables that give its default.
type Known = (&'static str, Role, &'static str, &'static [&'static str]);

const S3: &[Known] = &[
    (
        "endpoint",
        Role::Place,
        "aws_endpoint_url_s3",
        &["AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL", "AWS_ENDPOINT"],
    ),
    (
        "virtualHostedStyle",
        Role::Place,
        "virtual_hosted_style_request",
        &["AWS_VIRTUAL_HOSTED_STYLE_REQUEST"],
    ),
    ("region", Role::Other, "region", &["AWS_REGION", "AWS_DEFAULT_REGION"]),
    ("accessKeyId", Role::Credential, "access_key_id", &["AWS_ACCESS_KEY_ID"]),
    ("secretAccessKey", Role::Credential, "secret_access_key", &["AWS_SECRET_ACCESS_KEY"]),
    ("sessionToken", Role::Credential, "session_token", &["AWS_SESSION_TOKEN"]),
    ("requesterPays", Role::Other, "request_payer", &[]),
    ("serverSideEncryption", Role::Other, "server_side_encryption", &["AWS_SERVER_SIDE_ENCRYPTION"]),
    ("kmsKeyId", Role::Other, "sse_kms_key_id", &["AWS_SSE_KMS_KEY_ID"]),
];

const AZURE: &[Known] = &[
    ("endpoint", Role::Place, "endpoint", &["AZURE_STORAGE_ENDPOINT"]),
    ("accountName", Role::Place, "account_name", &["AZURE_STORAGE_ACCOUNT_NAME", "AZURE_STORAGE_ACCOUNT"]),
    ("accountKey", Role::Credential, "account_key", &["AZURE_STORAGE_ACCOUNT_KEY", "AZURE_STORAGE_KEY"]),
    ("sasToken", Role::Credential, "sas_token", &["AZURE_STORAGE_SAS_TOKEN"]),
    ("tenantId", Role::Credential, "tenant_id", &["AZURE_TENANT_ID"]),
    ("clientId", Role::Credential, "client_id", &["AZURE_CLIENT_ID"]),
    ("clientSecret", Role::Credential, "client_secret", &["AZURE_CLIENT_SECRET"]),
];

const GCS: &[Known] = &[
    ("endpoint", Role::Place, "base_url", &["GOOGLE_BASE_URL"]),
    ("serviceAccountKey", Role::Credential, "service_account_key", &["GOOGLE_SERVICE_ACCOUNT_KEY"]),
    // It has no option, since a query could name any file.
    ("", Role::Credential, "application_credentials", &["GOOGLE_APPLICATION_CREDENTIALS"]),
];

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Credentials {
    Given,
    /// The machine's own identity, which means asking a metadata service.
    Ambient,
    Anonymous,
}

#[derive(Clone)]
pub struct Settings {
    /// By the client library's names.
    pub values: Vec<(String, String)>,
    pub credentials: Credentials,
    pub patience: Patience,
}

pub fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}

impl Settings {
    /// With `is_restricted` the query's author is not the operator, whose credentials are in the environment.
    pub fn new(
        address: &Address,
        own: &Options,
        is_restricted: bool,
        variable: &dyn Fn(&str) -> Option<String>,
    ) -> Result<Self> {
        let known = match address.service {
            Service::S3 => S3,
            Service::Azure => AZURE,
            Service::Gcs => GCS,
            Service::Hdfs => return Self::hdfs(own, is_restricted),
        };
        let names: Vec<&str> = known.iter().map(|known| known.0).filter(|name| !name.is_empty()).collect();
        own.allow_only(&[&names, &["credentials", "timeout", "maxRetries"]])?;
        let sets = |role| known.iter().find(|known| known.1 == role && own.get(known.0).is_some());
        let kinds = [("ambient", Credentials::Ambient), ("anonymous", Credentials::Anonymous)];
        let chosen = own.choice("credentials", &kinds)?;
        if let (Some(_), Some((name, ..))) = (chosen, sets(Role::Credential)) {
            refuse!("`credentials` and `{name}` are both given; remove one");
        }
        if is_restricted && chosen == Some(Credentials::Ambient) {
            refuse!("a query may not ask for the server's identity; the operator can set {AMBIENT}=true");
        }
        let borrows = chosen.is_none() && sets(Role::Credential).is_none();
        if let Some((name, ..)) = sets(Role::Place).filter(|_| is_restricted && borrows) {
            refuse!("a query that sets `{name}` cannot use the server's credentials; give its own as well");
        }
        let mut values = Vec::new();
        for (name, role, key, variables) in known {
            let inherited = || {
                variables
                    .iter()
                    .filter(|_| borrows || *role != Role::Credential)
                    .find_map(|name| variable(name))
            };
            values.extend(
                own.get(name)
                    .map(|value| value.trim().into())
                    .or_else(inherited)
                    .map(|value| (key.to_string(), value)),
            );
        }
        let mut settings = Self { values, credentials: Credentials::Given, patience: patience(own)? };
        settings.credentials = match chosen {
            Some(chosen) => chosen,
            None if settings.has_credentials() => Credentials::Given,
            None if borrows && variable(AMBIENT).is_some_and(|value| value.eq_ignore_ascii_case("true")) => {
                Credentials::Ambient
            }
            None => return Err(no_credentials(address.service)),
        };
        settings.settle_endpoint(address).map(|()| settings)
    }

    /// The client reads HADOOP_CONF_DIR, HADOOP_USER_NAME and the Kerberos cache itself.
    fn hdfs(own: &Options, is_restricted: bool) -> Result<Self> {
        own.allow_only(&[&[HADOOP, "timeout", "maxRetries"]])?;
        let hadoops = own.iter().filter_map(|(name, value)| {
            let (_, key) =
                name.split_at_checked(HADOOP.len()).filter(|(head, _)| head.eq_ignore_ascii_case(HADOOP))?;
            Some((key.to_owned(), value.to_owned()))
        });
        let values: Vec<_> = hadoops.collect();
        if is_restricted && !values.is_empty() {
            refuse!(
                "a query on a server takes no `{HADOOP}` options; the operator can put them in HADOOP_CONF_DIR"
            );
        }
        Ok(Self { values, credentials: Credentials::Given, patience: patience(own)? })
    }

    pub fn get(&self, key: &str) -> Option<&str> {
        self.values.iter().find(|(known, _)| known == key).map(|(_, value)| value.as_str())
    }

    fn set(&mut self, key: &str, value: String) {
        self.values.retain(|(known, _)| known != key);
        self.values.push((key.into(), value));
    }

    /// With less than a whole set, object_store would turn to the metadata service.
    fn has_credentials(&self) -> bool {
        let sets: [&[&str]; 6] = [
            &["access_key_id", "secret_access_key"],
            &["account_key"],
            &["sas_token"],
            &["tenant_id", "client_id", "client_secret"],
            &["service_account_key"],
            &["application_credentials"],
        ];
        sets.iter().any(|set| set.iter().all(|key| self.get(key).is_some()))
    }

    /// Checks all that becomes part of a URL or a header, and works out the endpoint from it.
    fn settle_endpoint(&mut self, address: &Address) -> Result<()> {
        for (name, key) in [("region", "region"), ("accountName", "account_name"), ("tenantId", "tenant_id")]
        {
            let is_plain =
                |c: char| c.is_ascii_alphanumeric() || c == '-' || (c == '.' && key == "tenant_id");
            if let Some(value) =
                self.get(key).filter(|value| value.is_empty() || !value.chars().all(is_plain))
            {
                refuse!("`{name}` is `{value}`; give a name of letters, digits and dashes");
            }
        }
        for (name, key) in [("accessKeyId", "access_key_id"), ("sessionToken", "session_token")] {
            if self.get(key).is_some_and(|value| !value.chars().all(|c| c.is_ascii_graphic())) {
                refuse!("`{name}` has a space or another character that no key has; copy it again");
            }
        }
        let key = match address.service {
            Service::S3 => "aws_endpoint_url_s3",
            Service::Azure => "endpoint",
            _ => "base_url",
        };
        if let Some((_, host)) = address.authority.split_once('@') {
            let (account, domain) = host.split_once('.').unwrap_or((host, "blob.core.windows.net"));
            self.set("account_name", account.into());
            if self.get(key).is_none() {
                self.set(key, format!("https://{account}.{}", domain.replacen("dfs.", "blob.", 1)));
            }
        } else if address.service == Service::Azure && self.get("account_name").is_none() {
            refuse!(
                "the Azure account is not known; set `accountName`, or write `abfss://CONTAINER@ACCOUNT.dfs.core.windows.net`"
            );
        }
        // Otherwise a service account's key could name one.
        if address.service == Service::Gcs && self.get(key).is_none() {
            self.set(key, "https://storage.googleapis.com".into());
        }
        let Some(endpoint) = self.get(key) else { return Ok(()) };
        let is_plain = |url: &url::Url| {
            matches!(url.scheme(), "http" | "https")
                && url.username().is_empty()
                && url.password().or(url.query()).or(url.fragment()).is_none()
        };
        let Some(mut url) = url::Url::parse(endpoint).ok().filter(is_plain) else {
            refuse!(
                "`endpoint` is not a plain http or https URL; give one such as `https://storage.example.com`"
            );
        };
        if self.get("virtual_hosted_style_request").is_some_and(|value| value.eq_ignore_ascii_case("true")) {
            // object_store expects the bucket to be part of the host already.
            let host = format!("{}.{}", address.authority, url.host_str().unwrap_or_default());
            if url.set_host(Some(&host)).is_err() {
                refuse!("`{host}` is not a host name; remove `virtualHostedStyle`");
            }
        } else if address.service == Service::S3 {
            self.set("virtual_hosted_style_request", "false".into());
        }
        self.set("allow_http", (url.scheme() == "http").to_string());
        self.set(key, url.as_str().trim_end_matches('/').into());
        Ok(())
    }
}

fn patience(own: &Options) -> Result<Patience> {
    let timeout = own.duration("timeout")?.unwrap_or(Duration::from_secs(60));
    if timeout.is_zero() {
        refuse!("option `timeout` is 0; give a length of time such as `30 seconds`");
    }
    Ok(Patience { timeout, retries: own.number("maxRetries")?.unwrap_or(10) })
}

fn no_credentials(service: Service) -> wasmill_model::Error {
    let (options, variables) = match service {
        Service::S3 => ("`accessKeyId` and `secretAccessKey`", "AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY"),
        Service::Azure => {
            ("`accountKey`, `sasToken` or a whole service principal", "AZURE_STORAGE_ACCOUNT_KEY")
        }
        _ => ("`serviceAccountKey`", "GOOGLE_APPLICATION_CREDENTIALS"),
    };
    wasmill_model::Error::invalid(format!(
        "there are no credentials; give {options} under `storage`, set {variables}, or set {AMBIENT}=true to \
         use this machine's own identity"
    ))
}

#[cfg(test)]
mod tests {
    use super::*;

    const OPERATOR: &[(&str, &str)] = &[
        ("AWS_ACCESS_KEY_ID", "operator"),
        ("AWS_SECRET_ACCESS_KEY", "secret"),
        ("AWS_SESSION_TOKEN", "token"),
        ("AWS_REGION", "eu-west-1"),
        (AMBIENT, "true"),
    ];

    fn settle(url: &str, own: &[(&str, &str)], restricted: bool, set: &[(&str, &str)]) -> Result<Settings> {
        let variable = |name: &str| set.iter().find(|pair| pair.0 == name).map(|pair| pair.1.into());
        Settings::new(&Address::parse(url)?, &own.iter().copied().collect(), restricted, &variable)
    }

    fn refusal(url: &str, own: &[(&str, &str)], restricted: bool, set: &[(&str, &str)]) -> String {
        settle(url, own, restricted, set).err().expect("a refusal").message
    }

    #[test]
    fn the_machines_identity_is_used_only_when_asked_for() {
        let halves = [("AWS_ACCESS_KEY_ID", "a"), ("AZURE_CLIENT_ID", "a"), ("AZURE_TENANT_ID", "a")];
        for url in ["s3://b", "abfss://c@a.dfs.core.windows.net", "gs://b"] {
            assert!(refusal(url, &[], false, &halves).contains("no credentials"), "{url}");
            let enabled = settle(url, &[], true, &[(AMBIENT, "true")]).unwrap();
            assert_eq!(enabled.credentials, Credentials::Ambient);
            assert!(refusal(url, &[("credentials", "ambient")], true, &[]).contains("operator"));
        }
    }

    #[test]
    fn a_servers_credentials_go_to_no_place_that_a_query_chose() {
        let elsewhere = ("endpoint", "http://127.0.0.1:1");
        for place in [elsewhere, ("virtualHostedStyle", "true")] {
            assert!(refusal("s3://b", &[place], true, OPERATOR).contains("server's credentials"));
        }
        assert!(refusal("az://c", &[("accountName", "x")], true, OPERATOR).contains("server's credentials"));
        assert!(refusal("s3://b", &[("region", "x.example/")], true, OPERATOR).contains("`region`"));
        assert!(
            refusal("s3://b", &[elsewhere, ("accessKeyId", "k")], true, OPERATOR).contains("no credentials")
        );
        assert!(refusal("hdfs://n", &[("hadoop.fs.defaultFS", "x")], true, &[]).contains("HADOOP_CONF_DIR"));

        let own = [elsewhere, ("accessKeyId", "k"), ("secretAccessKey", "s")];
        let own = settle("s3://b", &own, true, OPERATOR).unwrap();
        assert_eq!((own.get("session_token"), own.get("region")), (None, Some("eu-west-1")));
        assert_eq!(
            settle("s3://b", &[elsewhere], false, OPERATOR).unwrap().get("session_token"),
            Some("token")
        );
    }

    #[test]
    fn the_endpoint_follows_from_the_url() {
        let azure =
            settle("abfss://c@a.dfs.core.chinacloudapi.cn/x", &[("sasToken", "s=1")], true, &[]).unwrap();
        assert_eq!(azure.get("endpoint"), Some("https://a.blob.core.chinacloudapi.cn"));
        let hosted = [("endpoint", "https://s3.example"), ("virtualHostedStyle", "true")];
        let hosted = settle("s3://b", &hosted, false, OPERATOR).unwrap();
        assert_eq!(hosted.get("aws_endpoint_url_s3"), Some("https://b.s3.example"));
    }
}
