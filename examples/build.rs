//! Makes each Markdown page in the root and in `docs/` the documentation of a module in
//! `manual.rs`, so that a new page is tested without being listed anywhere.

use std::error::Error;
use std::fmt::Write;
use std::path::Path;
use std::{env, fs};

fn main() -> Result<(), Box<dyn Error>> {
    let package = env::var("CARGO_MANIFEST_DIR")?;
    let root = Path::new(&package).parent().ok_or("no workspace root")?;
    println!("cargo::rerun-if-changed=../README.md");
    println!("cargo::rerun-if-changed=../docs");

    let mut modules = String::new();
    for entry in fs::read_dir(root)?.chain(fs::read_dir(root.join("docs"))?) {
        let page = entry?.path();
        if let Some(stem) = page
            .strip_prefix(root)?
            .to_string_lossy()
            .strip_suffix(".md")
        {
            let name = stem.replace(|c: char| !c.is_ascii_alphanumeric(), "_");
            writeln!(modules, "#[doc = include_str!({page:?})] mod {name} {{}}")?;
        }
    }
    fs::write(Path::new(&env::var("OUT_DIR")?).join("pages.rs"), modules)?;
    Ok(())
}
