//! From settings to a client library's client. Nothing is sent yet.

use std::sync::Arc;

use hdfs_native_object_store::HdfsObjectStore;
use object_store::{
    ClientOptions, ObjectStore, RetryConfig, aws::AmazonS3Builder, azure::MicrosoftAzureBuilder,
    gcp::GoogleCloudStorageBuilder, list::PaginatedListStore, multipart::MultipartStore,
};
use wasmill_model::{Error, Result};
use wasmill_storage::{Address, Service};

use crate::{
    runtime,
    settings::{Credentials, Settings},
};

/// A store that has keys and no folders.
pub trait Flat: ObjectStore + PaginatedListStore + MultipartStore {}

impl<T: ObjectStore + PaginatedListStore + MultipartStore> Flat for T {}

pub enum Client {
    Flat(Arc<dyn Flat>),
    Hdfs(hdfs_native::Client, HdfsObjectStore),
}

impl Client {
    pub fn new(address: &Address, settings: &Settings) -> Result<Self> {
        let _inside = runtime().enter();
        let client = match address.service {
            Service::Hdfs => hdfs(address, settings).map_err(|error| error.to_string()),
            _ => flat(address, settings).map(Self::Flat).map_err(|error| error.to_string()),
        };
        client.map_err(|error| {
            Error::invalid(format!("the settings for {} cannot be used: {error}", address.with_key("")))
        })
    }

    pub fn objects(&self) -> &dyn ObjectStore {
        match self {
            Self::Flat(store) => &**store,
            Self::Hdfs(_, store) => store,
        }
    }
}

fn flat(address: &Address, settings: &Settings) -> object_store::Result<Arc<dyn Flat>> {
    // The builders share their methods' names and no trait.
    macro_rules! build {
        ($builder:ty, $bucket_key:literal) => {{
            let is_ambient = settings.credentials == Credentials::Ambient;
            let bucket = address.authority.split('@').next().unwrap_or_default();
            // `Patience` does the waiting and the retrying.
            let mut builder = if is_ambient { <$builder>::from_env() } else { <$builder>::new() }
                .with_client_options(ClientOptions::new().with_timeout_disabled())
                .with_retry(RetryConfig { max_retries: 0, ..RetryConfig::default() })
                .with_skip_signature(settings.credentials == Credentials::Anonymous)
                .with_config($bucket_key.parse()?, bucket);
            for (key, value) in &settings.values {
                builder = builder.with_config(key.parse()?, value);
            }
            Ok(Arc::new(builder.build()?))
        }};
    }
    match address.service {
        Service::S3 => build!(AmazonS3Builder, "bucket"),
        Service::Azure => build!(MicrosoftAzureBuilder, "container_name"),
        _ => build!(GoogleCloudStorageBuilder, "bucket"),
    }
}

fn hdfs(address: &Address, settings: &Settings) -> hdfs_native::Result<Client> {
    let client = hdfs_native::ClientBuilder::new()
        .with_url(address.with_key("").to_string())
        .with_config(settings.values.clone())
        .with_io_runtime(runtime().handle().clone())
        .build()?;
    Ok(Client::Hdfs(client.clone(), client.into()))
}
