//! Embeds the guest SDKs, the WIT and the project templates, leaving out what building them leaves.

use std::{env, fmt::Write, fs, io, path::Path};

const FOLDERS: [(&str, &str); 3] =
    [("sdk", "../../guest-sdk"), ("wit", "../../wit"), ("templates", "templates")];
const LEFT_OUT: [&str; 3] = ["target", "node_modules", "__pycache__"];

fn main() -> io::Result<()> {
    let mut entries = String::new();
    for (name, folder) in FOLDERS {
        collect(name, &Path::new(folder).canonicalize()?, &mut entries)?;
    }
    let out = env::var_os("OUT_DIR").ok_or_else(|| io::Error::other("OUT_DIR is not set"))?;
    fs::write(Path::new(&out).join("embedded.rs"), format!("&[{entries}]"))
}

/// Returns whether nothing was left out below `path`.
fn collect(name: &str, path: &Path, entries: &mut String) -> io::Result<bool> {
    let mut is_whole = true;
    if path.is_dir() {
        let mut children = fs::read_dir(path)?.collect::<io::Result<Vec<_>>>()?;
        children.sort_by_key(fs::DirEntry::file_name);
        for child in children {
            let child_name = child.file_name().to_string_lossy().into_owned();
            // The Rust SDK's link to the WIT is not followed, since every SDK is given a copy.
            let is_wanted = !child_name.starts_with('.')
                && !LEFT_OUT.contains(&&*child_name)
                && !child.file_type()?.is_symlink();
            is_whole &= is_wanted && collect(&format!("{name}/{child_name}"), &child.path(), entries)?;
        }
    } else {
        writeln!(entries, "({name:?}, include_str!({path:?})),").map_err(io::Error::other)?;
    }
    // Cargo watches all that is below a folder, and build output must not make this run again.
    if is_whole {
        println!("cargo::rerun-if-changed={}", path.display());
    }
    Ok(is_whole)
}
