//! Tells what a file is before any time is spent compiling it.

use wasmill_model::{Error, Result, refuse};
use wasmparser::{Parser, Payload};

use crate::limits::size;

const INTERFACE: &str = "wasmill:abi/functions@";
const START: &str = "start from `wasmill new`, and build with `wasmill build`";

/// Accepts a component that exports our interface at a version that we know.
pub fn check(bytes: &[u8], limit: usize) -> Result<()> {
    if bytes.len() > limit {
        refuse!(
            "the component has {}, and the limit is {}; strip it, or raise the limit on components",
            size(bytes.len()),
            size(limit)
        );
    }
    if bytes.starts_with(b"\x7fELF") {
        refuse!("this is native or precompiled code, which is never accepted; give the .wasm component");
    }
    if Parser::is_core_wasm(bytes) {
        refuse!("this is a core WebAssembly module, not a component; {START}");
    }
    if !Parser::is_component(bytes) {
        refuse!("this is not a WebAssembly component, which starts with the bytes `\\0asm`; {START}");
    }
    let exports = exports(bytes)
        .map_err(|error| Error::invalid(format!("the component is damaged ({error}); build it again")))?;
    match exports.iter().find_map(|name| name.strip_prefix(INTERFACE)) {
        Some(version) if version.starts_with("1.0.") => Ok(()),
        Some(version) => refuse!(
            "the component is built for ABI {version}, and this wasmill knows 1.0; \
             upgrade wasmill, or build with the SDK of this version"
        ),
        None => refuse!(
            "this component is for another world: it exports {}, not `{INTERFACE}1.0.0`; {START}",
            if exports.is_empty() { "nothing".into() } else { format!("`{}`", exports.join("`, `")) }
        ),
    }
}

/// The first few exports of the outermost component, ours among them if it is there.
fn exports(bytes: &[u8]) -> wasmparser::Result<Vec<&str>> {
    let (mut names, mut depth) = (Vec::new(), 0);
    for payload in Parser::new(0).parse_all(bytes) {
        match payload? {
            Payload::Version { .. } => depth += 1,
            Payload::End(_) => depth -= 1,
            Payload::ComponentExportSection(section) if depth == 1 => {
                for export in section {
                    let name = export?.name.name;
                    if names.len() < 8 || name.starts_with(INTERFACE) {
                        names.push(name);
                    }
                }
            }
            _ => {}
        }
    }
    Ok(names)
}

#[cfg(test)]
mod tests {
    use super::check;

    const COMPONENT: &[u8] = b"\0asm\x0d\0\x01\0";

    fn exporting(name: &str) -> Vec<u8> {
        let length = name.len() as u8;
        [COMPONENT, &[11, length + 6, 1, 0, length], name.as_bytes(), &[5, 0, 0]].concat()
    }

    #[test]
    fn says_what_a_wrong_file_is() {
        let cases: [(&[u8], &str); 8] = [
            (b"", "not a WebAssembly component"),
            (b"\x7fELF\x02\x01", "precompiled"),
            (b"\0asm\x01\0\0\0", "core WebAssembly module"),
            (COMPONENT, "exports nothing"),
            (&[COMPONENT, &[11, 90]].concat(), "damaged"),
            (&exporting("wasi:cli/run@0.2.0"), "another world: it exports `wasi:cli/run@0.2.0`"),
            (&exporting("wasmill:abi/functions@1.1.0"), "ABI 1.1.0"),
            (&[0; 101], "the limit is 100 bytes"),
        ];
        for (bytes, expected) in cases {
            let message = check(bytes, 100).unwrap_err().message;
            assert!(message.contains(expected), "{message}");
        }
        check(&exporting("wasmill:abi/functions@1.0.0"), 100).unwrap();
    }
}
