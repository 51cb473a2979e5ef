//! Uses poolworks as others will: from its packages and from a Git URL, outside the checkout.

use std::path::{Path, PathBuf};
use std::process::{self, Command};
use std::{env, fs};

use crate::cargo::{
    Outcome, PUBLISHED, cargo, cargo_published, checkout, output, run, target_dir, write,
};

const VERSION: &str = env!("CARGO_PKG_VERSION");

pub fn check() -> Outcome {
    // Every package is built below, from its archive.
    let mut package = cargo_published("package --allow-dirty --no-verify");
    run(package.env("CARGO_TARGET_DIR", target_dir("outside")))?;

    let scratch = env::temp_dir().join(format!("poolworks-{}", process::id()));
    from_archives(&Project(scratch.join("archives")))?;
    from_git(&Project(scratch.join("git")))?;
    fs::remove_dir_all(&scratch).map_err(|error| format!("{}: {error}", scratch.display()))
}

fn from_archives(project: &Project) -> Outcome {
    project.create(&format!("version = '{VERSION}'"))?;
    let mut patches = String::from("[patch.crates-io]\n");
    for name in PUBLISHED {
        let archive = target_dir("outside").join(format!("package/{name}-{VERSION}.crate"));
        let mut unpack = Command::new("tar");
        // `m` dates the files now. With the archive's fixed date, Cargo would reuse an earlier build.
        run(unpack.arg("-xzmf").arg(archive).arg("-C").arg(&project.0))?;
        patches += &format!("{name}.path = '{name}-{VERSION}'\n");
    }
    project.write(".cargo/config.toml", &patches)?;
    project.try_library()?;
    project.try_command(&["--path", &format!("poolworks-cli-{VERSION}")])
}

fn from_git(project: &Project) -> Outcome {
    let url = format!("file://{}", checkout().display()).replace(' ', "%20");
    project.create(&format!("git = '{url}'"))?;
    project.try_library()?;
    project.try_command(&["--git", &url, "poolworks-cli"])
}

/// A user's project, by its directory.
struct Project(PathBuf);

impl Project {
    /// `source` is the part of the dependency's table that says where it comes from.
    fn create(&self, source: &str) -> Outcome {
        let manifest = format!(
            "package = {{ name = 'consumer', edition = '2024' }}
features = {{ default = ['yaml'], yaml = ['poolworks/default'] }}
dependencies.poolworks = {{ {source}, default-features = false }}
"
        );
        self.write("Cargo.toml", &manifest)?;
        self.write("src/main.rs", include_str!("../consumer.rs"))?;
        self.write("pools.yaml", "pools: { network: { type: io } }")
    }

    fn write(&self, file: impl AsRef<Path>, text: &str) -> Outcome {
        write(&self.0.join(file), text)
    }

    fn cargo(&self, words: &str) -> Command {
        let mut command = cargo(words);
        (command.current_dir(&self.0)).env("CARGO_TARGET_DIR", target_dir("outside"));
        command
    }

    fn try_library(&self) -> Outcome {
        run(&mut self.cargo("run"))?;
        run(&mut self.cargo("run --no-default-features"))?;
        let tree =
            output(&mut self.cargo("tree --no-default-features --prefix none --target all"))?;
        let is_yaml = |name: &&str| ["serde", "yaml", "saphyr"].iter().any(|y| name.contains(y));
        let mut names = tree.lines().filter_map(|line| line.split(' ').next());
        match names.find(is_yaml) {
            Some(name) => Err(format!("`{name}` is built with default features off")),
            None => Ok(()),
        }
    }

    fn try_command(&self, source: &[&str]) -> Outcome {
        run(self.cargo("install --debug --root installed").args(source))?;
        let mut check = Command::new(self.0.join("installed/bin/poolworks"));
        run(check.args(["check", "pools.yaml"]).current_dir(&self.0))
    }
}
