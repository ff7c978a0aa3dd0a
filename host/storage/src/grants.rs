//! From the paths in a query file to paths that the operator has allowed.

use std::{
    path::{Component, Path, PathBuf},
    sync::Arc,
};

use serde::{Deserialize, Serialize};
use wasmill_model::{Result, refuse};

use crate::{Address, LocalStore, Store, is_remote};

/// The folders, local and remote, that a server's queries may reach.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Grants {
    allowed: Vec<PathBuf>,
    denied: Vec<PathBuf>,
}

impl Grants {
    pub fn allow(mut self, folder: &Path) -> Self {
        self.allowed.push(rule(folder));
        self
    }

    /// Closes a folder that lies inside an allowed one. The deepest rule decides.
    pub fn deny(mut self, folder: &Path) -> Self {
        self.denied.push(rule(folder));
        self
    }

    fn permit(&self, real: &Path) -> bool {
        let address = is_remote(real).then(|| Address::of(real).ok()).flatten();
        let covers = |rule: &&PathBuf| match &address {
            Some(address) => Address::of(rule).is_ok_and(|rule| rule.holds(address)),
            None => real.starts_with(rule),
        };
        let depth = |rules: &[PathBuf]| rules.iter().filter(covers).map(|rule| rule.iter().count()).max();
        depth(&self.allowed) > depth(&self.denied)
    }
}

/// A URL that is not valid stays as it is, and covers nothing.
fn rule(folder: &Path) -> PathBuf {
    real_form(folder).unwrap_or_else(|_| folder.into())
}

fn real_form(path: &Path) -> Result<PathBuf> {
    if is_remote(path) { Address::of(path).map(|address| address.path()) } else { Ok(real_path(path)) }
}

/// The path with `..` and links resolved, dangling ones too. Its tail need not exist.
fn real_path(path: &Path) -> PathBuf {
    fn walk(mut real: PathBuf, path: &Path, links_left: &mut u8) -> PathBuf {
        for component in path.components() {
            match component {
                Component::CurDir => {}
                Component::ParentDir => drop(real.pop()),
                other => real.push(other),
            }
            // The kernel gives up on a chain of links sooner than this.
            if let Some(target) = real.read_link().ok().filter(|_| *links_left > 0) {
                *links_left -= 1;
                real.pop();
                real = walk(real, &target, links_left);
            }
        }
        real
    }
    walk(PathBuf::new(), &std::path::absolute(path).unwrap_or_else(|_| path.into()), &mut 64)
}

/// A store, the folder at which relative paths start, and on a server the operator's grants.
#[derive(Clone)]
pub struct Storage {
    pub store: Arc<dyn Store>,
    base: PathBuf,
    /// A path needs the leave of each.
    grants: Vec<Grants>,
}

impl Storage {
    pub fn local(base: &Path) -> Self {
        Self { store: Arc::new(LocalStore), base: real_path(base), grants: Vec::new() }
    }

    pub fn with_store(self, store: Arc<dyn Store>) -> Self {
        Self { store, ..self }
    }

    /// Narrows what may be reached: grants that were given earlier still apply.
    pub fn with_grants(mut self, grants: Grants) -> Self {
        self.grants.push(grants);
        self
    }

    pub fn with_base(self, base: &Path) -> Self {
        Self { base: real_path(base), ..self }
    }

    pub fn base(&self) -> &Path {
        &self.base
    }

    pub fn grants(&self) -> &[Grants] {
        &self.grants
    }

    /// The queries are not the operator's own, so they reach only what has been granted.
    pub fn is_restricted(&self) -> bool {
        !self.grants.is_empty()
    }

    /// The absolute, link-free form of a path in a query file, or the tidy form of a URL.
    pub fn locate(&self, given: &str) -> Result<PathBuf> {
        let local = given.strip_prefix("file://").or_else(|| given.strip_prefix("file:")).unwrap_or(given);
        if is_remote(Path::new(local)) {
            return self.resolve(&Address::parse(given)?.path());
        }
        if local.is_empty() || local.contains('\0') {
            refuse!("{given:?} is not a path; give a file or a folder");
        }
        self.resolve(&self.base.join(local))
    }

    /// The real form of a path, if the grants allow it. Call it for each link met inside a granted folder.
    pub fn resolve(&self, path: &Path) -> Result<PathBuf> {
        let real = real_form(path)?;
        if self.grants.iter().any(|grants| !grants.permit(&real)) {
            refuse!(
                "{} is outside the folders that queries may use; keep to one of those, such as a server's \
                 `files`, or have the operator add `--allow-path`",
                path.display()
            );
        }
        Ok(real)
    }
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::symlink;

    use super::*;

    #[test]
    fn neither_dots_nor_links_leave_the_granted_folder() {
        let root = tempfile::tempdir().unwrap();
        let (data, files) = (root.path().join("data"), root.path().join("data/files"));
        std::fs::create_dir_all(&files).unwrap();
        symlink("..", files.join("up")).unwrap();
        symlink("../not-yet", files.join("dangling")).unwrap();
        let grants = Grants::default().allow(root.path()).deny(&data).allow(&files);
        let storage = Storage::local(&files).with_grants(grants);
        for path in ["in", "up/files/in", "../../other"] {
            assert!(storage.locate(path).is_ok(), "{path}");
        }
        for path in ["../catalog.db", "up/catalog.db", "dangling/x", "new/../../catalog.db", "/"] {
            assert!(storage.locate(path).unwrap_err().message.contains("--allow-path"), "{path}");
        }
    }

    #[test]
    fn a_remote_grant_covers_its_own_folder_in_every_spelling_and_no_look_alike() {
        let grants = Grants::default().allow("/".as_ref()).allow("s3://lake/raw/".as_ref());
        let grants = grants.allow("abfss://c@a.dfs.core.windows.net".as_ref());
        let storage = Storage::local("/".as_ref()).with_grants(grants.deny("s3a://lake/raw/own".as_ref()));
        for url in ["s3://lake/raw", "s3a://lake//raw/a/../b", "wasbs://c@a.blob.core.windows.net/x"] {
            assert!(storage.locate(url).is_ok(), "{url}");
        }
        let near = ["lake", "lake/raw2", "lake2/raw", "lake/raw/../x", "lake/raw/own/x", "lake/x/raw"];
        let others = ["gs://lake/raw", "az://c", "abfss://c@a.dfs.core.windows.net.example/x"];
        for url in near.map(|rest| format!("s3://{rest}")).into_iter().chain(others.map(String::from)) {
            assert!(storage.locate(&url).unwrap_err().message.contains("--allow-path"), "{url}");
        }
    }
}
