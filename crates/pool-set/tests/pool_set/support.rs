//! What the tests share.

use std::path::PathBuf;

use poolworks_pool_set::{ConfigLoader, PoolSetConfig};

/// A path in the repository.
pub fn in_repository(path: &str) -> PathBuf {
    [env!("CARGO_MANIFEST_DIR"), "../..", path].iter().collect()
}

/// The files in `configs/`.
pub fn sample_files() -> Vec<PathBuf> {
    let entries = std::fs::read_dir(in_repository("configs")).unwrap();
    let mut files: Vec<_> = entries.map(|entry| entry.unwrap().path()).collect();
    files.sort();
    files
}

pub fn eight_cpus() -> ConfigLoader {
    ConfigLoader::new().cpus(8)
}

/// Loads good YAML for eight CPUs.
#[track_caller]
pub fn config(yaml: &str) -> PoolSetConfig {
    eight_cpus().load_yaml(yaml).unwrap()
}

#[track_caller]
pub fn assert_mentions(text: impl ToString, parts: &[&str]) {
    let text = text.to_string();
    for part in parts {
        assert!(text.contains(part), "{part:?} is missing from:\n{text}");
    }
}
