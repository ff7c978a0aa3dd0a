//! Keyed state: row codec, key groups, spilling and the changelog.
