//! From the paths in a query file to paths that the operator has allowed.

use std::{
    path::{Component, Path, PathBuf},
    sync::Arc,
};

use wasmill_model::{Result, refuse};

use crate::{LocalStore, Store};

/// The folders that a server's queries may reach.
#[derive(Clone, Debug, Default)]
pub struct Grants {
    allowed: Vec<PathBuf>,
    denied: Vec<PathBuf>,
}

impl Grants {
    pub fn allow(mut self, folder: &Path) -> Self {
        self.allowed.push(real_path(folder));
        self
    }

    /// Closes a folder that lies inside an allowed one. The deepest rule decides.
    pub fn deny(mut self, folder: &Path) -> Self {
        self.denied.push(real_path(folder));
        self
    }

    fn permit(&self, real: &Path) -> bool {
        let depth = |rules: &[PathBuf]| {
            rules.iter().filter(|rule| real.starts_with(rule)).map(|rule| rule.iter().count()).max()
        };
        depth(&self.allowed) > depth(&self.denied)
    }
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
    grants: Option<Grants>,
}

impl Storage {
    pub fn local(base: &Path) -> Self {
        Self { store: Arc::new(LocalStore), base: real_path(base), grants: None }
    }

    pub fn with_store(self, store: Arc<dyn Store>) -> Self {
        Self { store, ..self }
    }

    pub fn with_grants(self, grants: Grants) -> Self {
        Self { grants: Some(grants), ..self }
    }

    /// The absolute, link-free form of a path in a query file.
    pub fn locate(&self, given: &str) -> Result<PathBuf> {
        let local = given.strip_prefix("file://").or_else(|| given.strip_prefix("file:")).unwrap_or(given);
        if let Some((scheme, _)) = local.split_once("://") {
            refuse!("`{given}` is on `{scheme}`, and only local paths are supported; give a local folder");
        }
        if local.is_empty() || local.contains('\0') {
            refuse!("{given:?} is not a path; give a file or a folder");
        }
        self.resolve(&self.base.join(local))
    }

    /// The real form of a path, if the grants allow it. Call it for each link met inside a granted folder.
    pub fn resolve(&self, path: &Path) -> Result<PathBuf> {
        let real = real_path(path);
        if self.grants.as_ref().is_some_and(|grants| !grants.permit(&real)) {
            refuse!(
                "{} is outside the folders that queries may use; keep to the server's `files` folder, \
                 or have the operator add `--allow-path`",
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
}
