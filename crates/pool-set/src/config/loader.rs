//! From a file or a string to a [`PoolSetConfig`].

use std::collections::BTreeMap;
use std::fs::File;
use std::io::Read;
use std::path::Path;

use super::values::MAX_THREADS;
use super::{PoolSetConfig, document, yaml};
use crate::error::{ConfigError, Problem};

const MAX_FILE_BYTES: usize = 1 << 20;

/// Loads a configuration for another CPU count, or with variables that are not in the environment.
///
/// ```
/// # use poolworks_pool_set::ConfigLoader;
/// let config = ConfigLoader::new()
///     .cpus(16)
///     .var("SHARE", "4")
///     .load_yaml("pools: { thumbs: { type: fixed, size: cpus / ${SHARE:-2} } }")?;
/// assert_eq!(config.pools()[0].max_size(), 4);
/// # Ok::<(), poolworks_pool_set::ConfigError>(())
/// ```
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct ConfigLoader {
    pub(super) cpus: Option<usize>,
    pub(super) physical_cpus: Option<usize>,
    vars: BTreeMap<String, String>,
}

impl ConfigLoader {
    /// A loader that asks the system for the CPU count and the environment for variables.
    pub fn new() -> Self {
        Self::default()
    }

    /// Sets `cpus`, whatever the file or the system says. From 1 to 32,767.
    pub fn cpus(self, cpus: usize) -> Self {
        Self {
            cpus: Some(cpus),
            ..self
        }
    }

    /// Sets `physical_cpus`, which otherwise equals an overridden `cpus`. From 1 to 32,767.
    pub fn physical_cpus(self, cpus: usize) -> Self {
        Self {
            physical_cpus: Some(cpus),
            ..self
        }
    }

    /// Gives `${name}` a value, in place of the environment's.
    pub fn var(mut self, name: impl Into<String>, value: impl Into<String>) -> Self {
        self.vars.insert(name.into(), value.into());
        self
    }

    /// Reads and checks a file of at most 1 MiB.
    pub fn load_path(&self, path: impl AsRef<Path>) -> Result<PoolSetConfig, ConfigError> {
        self.load_bytes(&read_file(path.as_ref())?, path.as_ref())
    }

    /// Reads and checks at most 1 MiB of YAML.
    pub fn load_yaml(&self, text: &str) -> Result<PoolSetConfig, ConfigError> {
        check_length(text.len())?;
        if let Some(cpus) = [self.cpus, self.physical_cpus]
            .into_iter()
            .flatten()
            .find(|cpus| !(1..=MAX_THREADS).contains(cpus))
        {
            return Err(Problem::new(format!(
                "cannot size pools for {cpus} CPUs; expected 1 to {MAX_THREADS}"
            ))
            .into());
        }
        document::read(&yaml::parse(text)?, self)
    }

    /// Loads what [`read_file`] read from `path`.
    pub(crate) fn load_bytes(
        &self,
        bytes: &[u8],
        path: &Path,
    ) -> Result<PoolSetConfig, ConfigError> {
        let (text, ..) = encoding_rs::UTF_8.decode(bytes);
        let config = self
            .load_yaml(&text)
            .map_err(|error| error.in_file(Some(path)))?;
        Ok(PoolSetConfig {
            file: Some(path.to_owned()),
            ..config
        })
    }

    pub(super) fn lookup(&self, name: &str) -> Option<String> {
        let from_environment = || Some(std::env::var_os(name)?.to_string_lossy().into_owned());
        self.vars.get(name).cloned().or_else(from_environment)
    }
}

/// Reads a file, but no further than the limit.
pub(crate) fn read_file(path: &Path) -> Result<Vec<u8>, ConfigError> {
    let mut bytes = Vec::new();
    File::open(path)
        .and_then(|file| file.take(MAX_FILE_BYTES as u64 + 1).read_to_end(&mut bytes))
        .map_err(|error| Problem::new(format!("cannot read the file: {error}")))
        .and_then(check_length)
        .map_err(|problem| ConfigError::from(problem).in_file(Some(path)))?;
    Ok(bytes)
}

fn check_length(bytes: usize) -> Result<(), Problem> {
    match bytes {
        0..=MAX_FILE_BYTES => Ok(()),
        _ => Err(Problem::new("the configuration is over the limit of 1 MiB")),
    }
}
