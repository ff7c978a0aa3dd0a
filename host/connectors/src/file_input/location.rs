//! Which files belong to an input.
//!
//! A file goes by its *name*: its path below the location's root, with `/` between the parts.

use std::{
    borrow::Cow,
    ffi::{OsStr, OsString},
    os::unix::ffi::{OsStrExt, OsStringExt},
    path::PathBuf,
};

use globset::{GlobBuilder, GlobMatcher};
use wasmill_model::{Error, Options, Result, refuse};
use wasmill_storage::{PARALLEL_REQUESTS, Storage, is_remote};

use crate::partition;

pub(super) struct Location {
    pub storage: Storage,
    /// The `path` option, and the part of it before any glob.
    pub given: String,
    pub given_root: String,
    pub root: PathBuf,
    /// One for each further part of the path.
    patterns: Vec<Pattern>,
    name_filter: Option<GlobMatcher>,
    recursive: bool,
    /// The folders between `basePath` and the root, which may name partitions.
    base_folders: String,
}

enum Pattern {
    Glob(GlobMatcher),
    /// The path names a single file.
    File(String),
}

/// What an entry of a folder may be, going by its name alone.
#[derive(Clone, Copy, Default)]
pub(super) struct Role {
    pub file: bool,
    pub folder: bool,
    /// If it is a folder, the user may expect it to be read, and it is not.
    pub passed_over: bool,
}

fn glob(option: &str, pattern: &str) -> Result<GlobMatcher> {
    let built = GlobBuilder::new(pattern).backslash_escape(true).empty_alternates(true).build();
    built.map(|glob| glob.compile_matcher()).map_err(|error| {
        Error::invalid(format!(
            "option `{option}` has the glob `{pattern}`: {}; a glob cannot span a `/`",
            error.kind()
        ))
    })
}

impl Location {
    pub const OPTIONS: &[&str] = &["path", "basePath", "pathGlobFilter", "recursiveFileLookup"];

    pub fn new(options: &Options, storage: &Storage) -> Result<Self> {
        let given = options.require("path")?;
        let is_literal = || Result::<_>::Ok(storage.store.stat(&storage.locate(given)?)?.is_some());
        let (given_root, globs) = match given.find(['*', '?', '[', '{']) {
            Some(at) if !is_literal()? => given.split_at(given[..at].rfind('/').map_or(0, |slash| slash + 1)),
            _ => (given, ""),
        };
        let mut root =
            storage.locate(if given_root.is_empty() && !globs.is_empty() { "." } else { given_root })?;
        if globs.split('/').any(|part| part == "**") {
            refuse!(
                "option `path` is `{given}`, and `**` does not descend; give the folder, with `recursiveFileLookup: true`"
            );
        }
        let parts = globs.split('/').filter(|part| !matches!(*part, "" | "."));
        let mut patterns =
            parts.map(|part| glob("path", part).map(Pattern::Glob)).collect::<Result<Vec<_>>>()?;
        if patterns.is_empty() && storage.store.stat(&root)?.is_some_and(|entry| !entry.is_folder) {
            patterns.extend(root.file_name().map(|name| Pattern::File(encode(name).into())));
            root.pop();
        }
        let base = options.get("basePath").map_or(Ok(root.clone()), |base| storage.locate(base))?;
        let Ok(base_folders) = root.strip_prefix(&base) else {
            refuse!(
                "`basePath` is {}, which does not hold `{given}`; give one of the folders above it",
                base.display()
            );
        };
        Ok(Self {
            storage: storage.clone(),
            given: given.into(),
            given_root: given_root.trim_end_matches('/').into(),
            base_folders: encode(base_folders.as_os_str()).into(),
            patterns,
            name_filter: options
                .get("pathGlobFilter")
                .map(|filter| glob("pathGlobFilter", filter))
                .transpose()?,
            recursive: options.flag("recursiveFileLookup", false)?,
            root,
        })
    }

    /// The path is a folder, rather than a glob or a file.
    pub fn is_plain_folder(&self) -> bool {
        self.patterns.is_empty()
    }

    pub fn is_remote(&self) -> bool {
        is_remote(&self.root)
    }

    /// How many files to look at at once, given how many suit a local disk.
    pub fn threads(&self, local: usize) -> usize {
        if self.is_remote() { local.max(PARALLEL_REQUESTS) } else { local }
    }

    pub fn pattern_count(&self) -> usize {
        self.patterns.len()
    }

    /// How every name starts that is read in a folder `depth` below the root.
    pub fn literal_prefix(&self, depth: usize) -> &str {
        let pattern = match self.patterns.get(depth) {
            Some(Pattern::Glob(glob)) => glob.glob().glob(),
            Some(Pattern::File(name)) => name,
            None => "",
        };
        // It is never a whole name, which Azure's client would leave out of a listing.
        let last = pattern.char_indices().last().map_or(0, |(at, _)| at);
        &pattern[..pattern.find(['*', '?', '[', '{', '\\']).unwrap_or(last)]
    }

    pub fn is_missing(&self) -> Result<bool> {
        Ok(self.is_plain_folder() && self.storage.store.stat(&self.root)?.is_none())
    }

    pub fn missing(&self) -> Error {
        Error::invalid(format!(
            "there is nothing at {}; correct option `path`, or create the folder",
            self.root.display()
        ))
    }

    pub fn path(&self, name: &str) -> PathBuf {
        if name.is_empty() { self.root.clone() } else { self.root.join(decode(name)) }
    }

    /// The role of `entry` in a folder that lies `depth` below the root.
    pub fn role(&self, depth: usize, entry: &str) -> Role {
        let hidden = entry.starts_with('.')
            || (entry.starts_with('_') && !entry.contains('='))
            || entry.ends_with("._COPYING_");
        let passes_filter = || self.name_filter.as_ref().is_none_or(|filter| filter.is_match(entry));
        match self.patterns.get(depth) {
            Some(Pattern::File(name)) => Role { file: name == entry, ..Role::default() },
            _ if hidden => Role::default(),
            Some(Pattern::Glob(glob)) if !glob.is_match(entry) => Role::default(),
            Some(_) => Role {
                file: depth + 1 == self.patterns.len() && passes_filter(),
                folder: true,
                passed_over: false,
            },
            None => {
                let folder = self.recursive || entry.contains('=');
                Role { file: passes_filter(), folder, passed_over: !folder }
            }
        }
    }

    /// Whether a file at this path would be read.
    pub fn covers(&self, path: &std::path::Path) -> bool {
        let Ok(below) = path.strip_prefix(&self.root) else { return false };
        let mut roles: Vec<Role> =
            below.iter().enumerate().map(|(depth, part)| self.role(depth, &encode(part))).collect();
        roles.pop().is_some_and(|last| last.file) && roles.iter().all(|role| role.folder)
    }

    /// Whether a folder's entry could lead to partition folders.
    pub fn may_hold_partitions(&self, depth: usize, entry: &str) -> bool {
        !self.recursive && (entry.contains('=') || depth < self.patterns.len())
    }

    /// The keys and values of the partition folders that `folder` is or lies in.
    pub fn partitions(&self, folder: &str) -> Vec<(String, Option<String>)> {
        let folders = self.base_folders.split('/').chain(folder.split('/'));
        folders.filter(|_| !self.recursive).filter_map(partition::parse).collect()
    }
}

pub(super) fn join(folder: &str, entry: &str) -> String {
    if folder.is_empty() { entry.into() } else { [folder, "/", entry].concat() }
}

/// The folder and the entry.
pub(super) fn split(name: &str) -> (&str, &str) {
    name.rsplit_once('/').unwrap_or(("", name))
}

pub(super) fn depth(folder: &str) -> usize {
    folder.split_terminator('/').count()
}

/// A name as text. A byte that is not UTF-8 becomes a NUL, which no name has, and the character of its number.
pub(super) fn encode(name: &OsStr) -> Cow<'_, str> {
    name.to_str().map(Cow::from).unwrap_or_else(|| {
        let mut text = String::new();
        for chunk in name.as_bytes().utf8_chunks() {
            text += chunk.valid();
            text.extend(chunk.invalid().iter().flat_map(|byte| ['\0', char::from(*byte)]));
        }
        text.into()
    })
}

fn decode(name: &str) -> OsString {
    let mut parts = name.split('\0');
    let mut bytes = parts.next().unwrap_or_default().as_bytes().to_vec();
    for part in parts {
        let mut chars = part.chars();
        bytes.extend(chars.next().map(|c| c as u8));
        bytes.extend(chars.as_str().bytes());
    }
    OsString::from_vec(bytes)
}
