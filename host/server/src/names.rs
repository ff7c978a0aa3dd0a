//! The names of queries, modules, streams, tokens, secrets and listeners.

use wasmill_model::{Result, refuse};

const MAX_LENGTH: usize = 128;

pub fn is_name_character(c: char) -> bool {
    c.is_ascii_alphanumeric() || matches!(c, '_' | '-' | '.')
}

/// A name must be safe as a file's name, in a URL and as a metric's label.
pub fn check(what: &str, name: &str) -> Result<()> {
    if !(1..=MAX_LENGTH).contains(&name.len())
        || name.starts_with(['.', '-'])
        || !name.chars().all(is_name_character)
    {
        let shown: String = name.chars().take(MAX_LENGTH + 1).collect();
        refuse!(
            "{shown:?} cannot name a {what}; use 1 to {MAX_LENGTH} ASCII letters, digits, `_`, `-` and `.`, \
             and do not start with `-` or `.`"
        );
    }
    Ok(())
}
