//! How large a function may make a value, so that a stray argument cannot exhaust memory.

use wasmill_model::{Result, refuse};

/// In one string or binary.
pub(crate) const MAX_BYTES: usize = 64 << 20;
/// In the arrays that one call makes for one batch.
pub(crate) const MAX_ELEMENTS: usize = 20_000_000;

pub(crate) fn check_bytes(bytes: usize) -> Result<()> {
    if bytes > MAX_BYTES {
        refuse!("the result would pass the limit of {} MiB for one value; make it shorter", MAX_BYTES >> 20);
    }
    Ok(())
}

pub(crate) fn check_elements(elements: usize) -> Result<()> {
    if elements > MAX_ELEMENTS {
        refuse!("the arrays of one batch would pass the limit of {MAX_ELEMENTS} elements; make them shorter");
    }
    Ok(())
}

/// A count from SQL, where a negative one means none.
pub(crate) fn count(given: i64) -> usize {
    given.try_into().unwrap_or(0)
}
