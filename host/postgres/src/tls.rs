//! `sslmode` and its files, with libpq's meanings.

use std::sync::LazyLock;

use openssl::{
    error::ErrorStack,
    pkey::PKey,
    ssl::{SslConnector, SslConnectorBuilder, SslMethod, SslVerifyMode},
    x509::{X509, store::X509StoreBuilder},
};
use postgres_openssl::MakeTlsConnector;
use tokio_postgres::config::SslMode;
use wasmill_model::{Error, Options, Result, refuse};
use wasmill_storage::Storage;

pub(crate) const NAMES: &[&str] = &["ssl", "sslmode", "sslrootcert", "sslcert", "sslkey", "sslpassword"];

const MOST_FILE_BYTES: u64 = 16 << 20;

#[derive(Clone, Copy, PartialEq, PartialOrd)]
enum Mode {
    Disable,
    Prefer,
    Require,
    VerifyCa,
    VerifyFull,
}

const MODES: [(&str, Mode); 6] = [
    ("disable", Mode::Disable),
    ("allow", Mode::Prefer),
    ("prefer", Mode::Prefer),
    ("require", Mode::Require),
    ("verify-ca", Mode::VerifyCa),
    ("verify-full", Mode::VerifyFull),
];

pub(crate) fn configure(options: &Options, storage: &Storage) -> Result<(SslMode, MakeTlsConnector)> {
    // Shared, because making one reads all the system's certificates.
    static UNVERIFIED: LazyLock<Result<SslConnector>> = LazyLock::new(|| Ok(builder(false)?.build()));

    let has_roots = options.get("sslrootcert").is_some();
    let implied = if has_roots || options.flag("ssl", false)? { Mode::VerifyFull } else { Mode::Prefer };
    let mode = options.choice("sslmode", &MODES)?.unwrap_or(implied);
    let has_own_roots = options.get("sslrootcert").is_some_and(|path| path != "system");
    let verifies = mode >= Mode::VerifyCa || (has_roots && mode != Mode::Disable);
    if verifies && mode != Mode::VerifyFull && !has_own_roots {
        refuse!(
            "anyone can get a certificate from a public authority; give `sslrootcert` the file of yours, or \
             use `sslmode: verify-full`"
        );
    }
    let has_identity = options.get("sslcert").or(options.get("sslkey")).is_some();
    let connector = if verifies || has_identity {
        let (mut builder, files) = (builder(verifies)?, Files { options, storage });
        if has_own_roots {
            files.trust(&mut builder)?;
        }
        if has_identity {
            files.identify(&mut builder)?;
        }
        builder.build()
    } else {
        UNVERIFIED.clone()?
    };
    let mut tls = MakeTlsConnector::new(connector);
    tls.set_callback(move |connection, _| {
        connection.set_verify_hostname(mode == Mode::VerifyFull);
        Ok(())
    });
    let negotiation = match mode {
        Mode::Disable => SslMode::Disable,
        Mode::Prefer => SslMode::Prefer,
        _ => SslMode::Require,
    };
    Ok((negotiation, tls))
}

fn builder(verifies: bool) -> Result<SslConnectorBuilder> {
    let mut builder = SslConnector::builder(SslMethod::tls_client()).map_err(Error::bug)?;
    builder.set_verify(if verifies { SslVerifyMode::PEER } else { SslVerifyMode::NONE });
    Ok(builder)
}

struct Files<'a> {
    options: &'a Options,
    storage: &'a Storage,
}

impl Files<'_> {
    /// In place of the system's authorities.
    fn trust(&self, builder: &mut SslConnectorBuilder) -> Result<()> {
        let mut roots = X509StoreBuilder::new().map_err(Error::bug)?;
        for root in self.certificates("sslrootcert")? {
            roots.add_cert(root).map_err(unusable("sslrootcert"))?;
        }
        builder.set_cert_store(roots.build());
        Ok(())
    }

    fn identify(&self, builder: &mut SslConnectorBuilder) -> Result<()> {
        let mut chain = self.certificates("sslcert")?;
        builder.set_certificate(&chain.remove(0)).map_err(unusable("sslcert"))?;
        chain
            .into_iter()
            .try_for_each(|link| builder.add_extra_chain_cert(link))
            .map_err(unusable("sslcert"))?;
        // Always with a passphrase, or OpenSSL would ask for one on the terminal. JDBC's keys are DER.
        let (file, passphrase) = (self.read("sslkey")?, self.options.get("sslpassword").unwrap_or_default());
        let key = PKey::private_key_from_pem_passphrase(&file, passphrase.as_bytes())
            .or_else(|_| PKey::private_key_from_der(&file))
            .or_else(|_| PKey::private_key_from_pkcs8_passphrase(&file, passphrase.as_bytes()));
        let Ok(key) = key else {
            refuse!(
                "option `sslkey` names no private key; give a PEM or DER file, and `sslpassword` if it has one"
            );
        };
        builder.set_private_key(&key).and_then(|()| builder.check_private_key()).map_err(unusable("sslkey"))
    }

    /// At least one.
    fn certificates(&self, option: &str) -> Result<Vec<X509>> {
        let file = self.read(option)?;
        let pem = X509::stack_from_pem(&file).ok().filter(|found| !found.is_empty());
        pem.or_else(|| X509::from_der(&file).ok().map(|one| vec![one]))
            .ok_or_else(|| Error::invalid(format!("option `{option}` names no certificate; give a PEM file")))
    }

    fn read(&self, option: &str) -> Result<bytes::Bytes> {
        let read = |path| {
            let file = self.storage.store.open(&self.storage.locate(path)?)?;
            file.read_at(0, file.size().min(MOST_FILE_BYTES) as usize)
        };
        read(self.options.require(option)?).map_err(|error| error.context(format!("option `{option}`")))
    }
}

fn unusable(option: &'static str) -> impl FnOnce(ErrorStack) -> Error {
    move |error| Error::invalid(format!("the file in option `{option}` cannot be used: {error}"))
}
