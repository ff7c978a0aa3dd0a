//! Makes the Rust code in the manual into documentation tests.

#![cfg_attr(doctest, doc = include_str!("../../../../docs/functions.md"))]
#![cfg_attr(doctest, doc = include_str!("../../../../docs/stateful-functions.md"))]
