//! Uploaded components: numbered versions that never change, each a file named by its hash.

use std::{
    collections::{BTreeMap, HashMap, VecDeque},
    fmt,
    path::PathBuf,
    sync::{Arc, Weak},
};

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use wasmill_model::{Error, Result, refuse, suggest};
use wasmill_sandbox::{Module, Sandbox};
use wasmill_storage::{LocalStore, Store};

use crate::{
    names,
    problem::{Outcome, Problem},
    store::catalog::{Catalog, Record},
    wire,
};

/// Compiled modules that are kept with no query using them, for the editor's sake.
const RECENT: usize = 4;

/// A version to which a query is bound.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Pin {
    pub name: String,
    pub version: u64,
}

impl fmt::Display for Pin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}@{}", self.name, self.version)
    }
}

/// Names the queries that are bound to a version.
pub type Users<'a> = &'a dyn Fn(&Pin) -> Vec<String>;

/// It outlives its versions, so that a number never stands for other bytes.
#[derive(Clone, Default, Serialize, Deserialize)]
struct Stored {
    name: String,
    last_version: u64,
    versions: Vec<Version>,
}

#[derive(Clone, Serialize, Deserialize)]
struct Version {
    number: u64,
    sha256: String,
    size: u64,
    created_at: String,
    functions: Vec<wire::Function>,
}

impl Record for Stored {
    const KIND: &'static str = "module";

    fn key(&self) -> String {
        self.name.clone()
    }
}

impl Stored {
    fn pin(&self, version: &Version) -> Pin {
        Pin { name: self.name.clone(), version: version.number }
    }

    fn show(&self, users: Users) -> Option<wire::Module> {
        let show = |version: &Version| wire::ModuleVersion {
            name: self.name.clone(),
            version: version.number,
            sha256: version.sha256.clone(),
            size: version.size,
            created_at: version.created_at.clone(),
            functions: version.functions.clone(),
            used_by: users(&self.pin(version)),
        };
        let versions: Vec<_> = self.versions.iter().map(show).collect();
        Some(wire::Module { newest: versions.last()?.clone(), versions })
    }
}

#[derive(Default)]
struct Compiled {
    by_hash: HashMap<String, Weak<Module>>,
    recent: VecDeque<Arc<Module>>,
}

pub struct Modules {
    catalog: Arc<Catalog>,
    sandbox: Arc<Sandbox>,
    folder: PathBuf,
    stored: Mutex<BTreeMap<String, Stored>>,
    compiled: Mutex<Compiled>,
}

fn names_in_use(stored: &BTreeMap<String, Stored>) -> impl Iterator<Item = &str> {
    stored.values().filter(|module| !module.versions.is_empty()).map(|module| &*module.name)
}

impl Modules {
    pub fn open(catalog: Arc<Catalog>, sandbox: Arc<Sandbox>, folder: PathBuf) -> Result<Self> {
        let stored = catalog.load::<Stored>()?.into_iter().map(|module| (module.key(), module)).collect();
        Ok(Self { catalog, sandbox, folder, stored: Mutex::new(stored), compiled: Mutex::default() })
    }

    fn path(&self, sha256: &str) -> PathBuf {
        self.folder.join(format!("{sha256}.wasm"))
    }

    pub fn list(&self, users: Users) -> Vec<wire::Module> {
        let stored = self.stored.lock().clone();
        stored.values().filter_map(|module| module.show(users)).collect()
    }

    fn find(&self, name: &str) -> Outcome<Stored> {
        let stored = self.stored.lock();
        let found = stored.get(name).filter(|module| !module.versions.is_empty()).cloned();
        found.ok_or_else(|| Problem::not_found("module", name, names_in_use(&stored)))
    }

    pub fn get(&self, name: &str, users: Users) -> Outcome<wire::Module> {
        self.find(name)?.show(users).ok_or_else(|| Problem::not_found("module", name, []))
    }

    /// Returns the newest version, and whether this call made it.
    pub fn upload(&self, name: &str, bytes: &[u8], users: Users) -> Result<(wire::ModuleVersion, bool)> {
        names::check("module", name)?;
        let module = self.compile(bytes)?;
        let functions = serde_json::to_value(module.functions()).and_then(serde_json::from_value);
        let mut all = self.stored.lock();
        let mut stored =
            all.get(name).cloned().unwrap_or_else(|| Stored { name: name.into(), ..Stored::default() });
        let is_new = stored.versions.last().is_none_or(|newest| newest.sha256 != module.sha256());
        // Also for known bytes, so that uploading them again repairs a lost or damaged file.
        let path = self.path(module.sha256());
        if !LocalStore.read(&path).is_ok_and(|kept| kept == bytes) {
            LocalStore.delete(&path)?;
            LocalStore.create(&path, bytes)?;
        }
        if is_new {
            stored.last_version += 1;
            stored.versions.push(Version {
                number: stored.last_version,
                sha256: module.sha256().into(),
                size: bytes.len() as u64,
                created_at: crate::now(),
                functions: functions.map_err(Error::bug)?,
            });
            self.catalog.put(&stored)?;
            all.insert(name.into(), stored.clone());
        }
        drop(all);
        let shown = stored.show(users).ok_or_else(|| Error::bug("an uploaded module has no version"))?;
        Ok((shown.newest, is_new))
    }

    /// Deletes one version or all. The caller keeps queries from being deployed meanwhile.
    pub fn delete(&self, name: &str, version: Option<u64>, users: Users) -> Outcome<()> {
        let module = self.find(name)?;
        let chosen =
            module.versions.iter().filter(|known| version.is_none_or(|number| number == known.number));
        let doomed: Vec<&Version> = chosen.collect();
        let what = version.map_or(name.into(), |version| format!("{name}@{version}"));
        if doomed.is_empty() {
            return Err(Problem::not_found("module version", &what, []));
        }
        let mut queries: Vec<String> =
            doomed.iter().flat_map(|version| users(&module.pin(version))).collect();
        queries.sort();
        queries.dedup();
        Problem::unless_unused(format!("module `{what}`"), queries)?;

        let mut all = self.stored.lock();
        let mut stored = all[name].clone();
        stored.versions.retain(|known| !doomed.iter().any(|version| version.number == known.number));
        self.catalog.put(&stored)?;
        all.insert(name.into(), stored);
        for version in doomed {
            if !all.values().flat_map(|module| &module.versions).any(|kept| kept.sha256 == version.sha256) {
                LocalStore.delete(&self.path(&version.sha256))?;
            }
        }
        Ok(())
    }

    /// From `name` or `name@version` to the version and its hash.
    fn resolve(&self, reference: &str) -> Result<(Pin, String)> {
        let (name, number) = reference.split_once('@').map_or((reference, None), |(name, n)| (name, Some(n)));
        let stored = self.stored.lock();
        let Some(module) = stored.get(name).filter(|module| !module.versions.is_empty()) else {
            match suggest::closest(name, names_in_use(&stored)) {
                Some(close) => refuse!("there is no module named `{name}`; did you mean `{close}`?"),
                None => refuse!(
                    "there is no module named `{name}`; on a server, give the name under which it was \
                     uploaded with `PUT /api/v1/modules/NAME`, or deploy the file with `wasmill deploy`"
                ),
            }
        };
        let wanted = |version: &&Version| number.is_none_or(|number| number.parse() == Ok(version.number));
        let Some(version) = module.versions.iter().rfind(wanted) else {
            let known: Vec<String> =
                module.versions.iter().map(|version| version.number.to_string()).collect();
            refuse!("there is no `{reference}`; the versions of `{name}` are {}", known.join(", "));
        };
        Ok((module.pin(version), version.sha256.clone()))
    }

    pub fn pin(&self, reference: &str) -> Result<Pin> {
        self.resolve(reference).map(|(pin, _)| pin)
    }

    pub fn load(&self, reference: &str) -> Result<Arc<Module>> {
        let (pin, sha256) = self.resolve(reference)?;
        if let Some(module) = self.compiled.lock().by_hash.get(&sha256).and_then(Weak::upgrade) {
            return Ok(module);
        }
        let path = self.path(&sha256);
        let bytes = LocalStore.stat(&path)?.map(|_| LocalStore.read(&path)).transpose()?;
        let intact =
            |bytes: &bytes::Bytes| hex::encode(<sha2::Sha256 as sha2::Digest>::digest(bytes)) == sha256;
        let bytes = bytes.filter(intact).ok_or_else(|| {
            Error::corrupt(format!(
                "{}, the file of `{pin}`, is lost or damaged; upload it again",
                path.display()
            ))
        })?;
        self.compile(&bytes)
    }

    fn compile(&self, bytes: &[u8]) -> Result<Arc<Module>> {
        let module = self.sandbox.load(bytes)?;
        let mut compiled = self.compiled.lock();
        compiled.recent.retain(|known| !Arc::ptr_eq(known, &module));
        compiled.recent.push_front(module.clone());
        compiled.recent.truncate(RECENT);
        compiled.by_hash.retain(|_, known| known.strong_count() > 0);
        compiled.by_hash.insert(module.sha256().into(), Arc::downgrade(&module));
        Ok(module)
    }
}
