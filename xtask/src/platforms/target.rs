//! Building for another system, with whichever standard library the toolchain has for it.

use std::env;
use std::path::PathBuf;
use std::process::Command;

use crate::cargo::{Outcome, output, target_dir};

/// A system that the toolchain can build for.
pub struct Target {
    pub tuple: &'static str,
    /// The source of the standard library, if it has to be built.
    pub std_source: Option<PathBuf>,
}

impl Target {
    /// `None` if the toolchain has neither this target's standard library nor its source.
    pub fn find(tuple: &'static str) -> Outcome<Option<Self>> {
        let print = |what| {
            let path = output(Command::new("rustc").args(["--target", tuple, "--print", what]));
            path.map(|path| PathBuf::from(path.trim()))
        };
        let files = print("target-libdir")?.read_dir().into_iter().flatten();
        let mut names = files.flatten().map(|file| file.file_name());
        if names.any(|name| name.to_string_lossy().starts_with("libstd-")) {
            return Ok(Some(Self {
                tuple,
                std_source: None,
            }));
        }
        let source = print("sysroot")?.join("lib/rustlib/src/rust/library");
        Ok(source.is_dir().then_some(Self {
            tuple,
            std_source: Some(source),
        }))
    }

    /// Where the builds for this target go.
    pub fn directory(&self) -> PathBuf {
        target_dir("platforms").join(self.tuple)
    }

    /// Has a Cargo command build for this target.
    pub fn select(&self, cargo: &mut Command) {
        (cargo.args(["--target", self.tuple]))
            .env("CARGO_TARGET_DIR", target_dir("platforms"))
            .env("CARGO_PROFILE_DEV_DEBUG", "false");
        if self.std_source.is_some() {
            cargo
                .env("RUSTC_BOOTSTRAP", "1")
                .arg(match self.tuple.starts_with("wasm") {
                    true => "-Zbuild-std=std,panic_abort",
                    false => "-Zbuild-std",
                });
        }
    }

    /// The variable that holds one of Cargo's settings for this target.
    pub fn variable(&self, setting: &str) -> String {
        let tuple = self.tuple.to_uppercase().replace('-', "_");
        format!("CARGO_TARGET_{tuple}_{setting}")
    }
}

pub fn is_on_path(program: &str) -> bool {
    let file = format!("{program}{}", env::consts::EXE_SUFFIX);
    let path = env::var_os("PATH").unwrap_or_default();
    env::split_paths(&path).any(|directory| directory.join(&file).is_file())
}
