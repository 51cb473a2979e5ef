//! The Rust snippets of the readme and the manual, as doctests. `build.rs` lists the pages.
//!
//! Run them with `cargo test -p poolworks-examples --doc`.

#[cfg(doctest)]
include!(concat!(env!("OUT_DIR"), "/pages.rs"));
