//! The configuration format.
//!
//! [`yaml`] parses text into a [`tree`]. [`document`], [`pool`] and [`types`] then read the [`keys`]
//! of each [`section`], whose text becomes [`values`]. The builder of each pool's [`kind`] applies
//! its rules, and [`references`] those between pools, so what comes out has been checked in full.

mod document;
mod formula;
pub(crate) mod keys;
pub(crate) mod kind;
mod loader;
pub(crate) mod pool;
mod references;
mod section;
mod tree;
mod types;
mod values;
mod variables;
mod yaml;

use std::collections::HashSet;
use std::fmt;
use std::path::{Path, PathBuf};
use std::str::FromStr;
use std::time::Duration;

use serde::de::{Deserialize, Deserializer, Error};

pub use self::loader::ConfigLoader;
pub(crate) use self::loader::read_file;
pub use self::pool::{PoolConfig, PoolType};
pub use self::section::Setting;
use crate::error::ConfigError;
use crate::text::Escaped;

/// A checked description of a set of pools, with formulas and variables worked out.
///
/// Loading one starts no thread. It implements `Deserialize`, so it can also be a field of an
/// application's own configuration. `Display` lists every setting, as `poolworks check` does.
///
/// ```
/// # use poolworks_pool_set::PoolSetConfig;
/// let config = PoolSetConfig::from_yaml("pools: { network: { type: io } }")?;
/// assert_eq!(config.pools()[0].max_size(), 2 * config.cpus());
/// # Ok::<(), poolworks_pool_set::ConfigError>(())
/// ```
#[derive(Clone, Debug)]
pub struct PoolSetConfig {
    pub(crate) pools: Vec<PoolConfig>,
    pub(crate) shutdown_order: Vec<String>,
    cpus: Cpus,
    /// `None` if the file does not mention the watchdog.
    pub(crate) watchdog_enabled: Option<bool>,
    pub(crate) watchdog: WatchdogConfig,
    /// How this was loaded, so that a watched file is loaded in the same way.
    pub(crate) loader: ConfigLoader,
    pub(crate) file: Option<PathBuf>,
}

impl PoolSetConfig {
    /// Reads and checks YAML text. [`ConfigLoader`] has more options.
    pub fn from_yaml(text: &str) -> Result<Self, ConfigError> {
        ConfigLoader::new().load_yaml(text)
    }

    /// Reads and checks a YAML file.
    pub fn from_path(path: impl AsRef<Path>) -> Result<Self, ConfigError> {
        ConfigLoader::new().load_path(path)
    }

    /// The pools, as declared.
    pub fn pools(&self) -> &[PoolConfig] {
        &self.pools
    }

    /// The pool of that name.
    pub fn pool(&self, name: &str) -> Option<&PoolConfig> {
        self.pools.iter().find(|pool| pool.name() == name)
    }

    /// The names of all pools, in the order in which they drain.
    pub fn shutdown_order(&self) -> &[String] {
        &self.shutdown_order
    }

    /// What `cpus` stood for in formulas.
    pub fn cpus(&self) -> usize {
        self.cpus.logical
    }

    /// What `physical_cpus` stood for in formulas.
    pub fn physical_cpus(&self) -> usize {
        self.cpus.physical
    }

    /// The same configuration without its pools.
    pub(crate) fn emptied(&self) -> Self {
        Self {
            pools: Vec::new(),
            shutdown_order: Vec::new(),
            ..self.clone()
        }
    }

    /// Takes over the pools that `earlier` has and this lacks, and returns their names.
    pub(crate) fn keep_pools_of(&mut self, earlier: &Self) -> Vec<String> {
        let present: HashSet<_> = self.shutdown_order.iter().cloned().collect();
        let kept: Vec<_> = earlier
            .pools
            .iter()
            .filter(|pool| !present.contains(pool.name()))
            .collect();
        let feeders: HashSet<_> = kept
            .iter()
            .filter(|pool| pool.run_on().is_some())
            .map(|pool| pool.name())
            .collect();
        for (index, name) in earlier
            .shutdown_order
            .iter()
            .enumerate()
            .filter(|(_, name)| !present.contains(*name))
        {
            // A scheduler stays before the pool that it runs tasks on, wherever that has gone.
            let index = if feeders.contains(name.as_str()) {
                0
            } else {
                index.min(self.shutdown_order.len())
            };
            self.shutdown_order.insert(index, name.clone());
        }
        self.pools.extend(kept.iter().copied().cloned());
        kept.iter().map(|pool| pool.name().to_owned()).collect()
    }
}

/// Configurations are equal if they have the same effect.
impl PartialEq for PoolSetConfig {
    fn eq(&self, other: &Self) -> bool {
        self.pools == other.pools
            && self.shutdown_order == other.shutdown_order
            && self.watchdog_enabled == other.watchdog_enabled
            && self.watchdog == other.watchdog
    }
}

impl Eq for PoolSetConfig {}

impl FromStr for PoolSetConfig {
    type Err = ConfigError;

    fn from_str(text: &str) -> Result<Self, ConfigError> {
        Self::from_yaml(text)
    }
}

impl<'de> Deserialize<'de> for PoolSetConfig {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        document::read(&yaml::deserialize(deserializer)?, &ConfigLoader::new())
            .map_err(D::Error::custom)
    }
}

impl fmt::Display for PoolSetConfig {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(
            f,
            "cpus: {}\nphysical_cpus: {}",
            self.cpus(),
            self.physical_cpus()
        )?;
        for pool in &self.pools {
            writeln!(f, "\npool {}", Escaped(pool.name()))?;
            write_settings(f, pool.settings())?;
        }
        if self.watchdog_enabled == Some(true) {
            writeln!(f, "\nwatchdog")?;
            write_settings(f, &self.watchdog.settings)?;
        }
        write!(
            f,
            "\nshutdown order: {}",
            Escaped(&self.shutdown_order.join(", "))
        )
    }
}

fn write_settings(f: &mut fmt::Formatter<'_>, settings: &[Setting]) -> fmt::Result {
    let width = settings
        .iter()
        .map(|setting| setting.key().len())
        .max()
        .unwrap_or(0);
    settings.iter().try_for_each(|setting| {
        let mark = if setting.is_default() {
            " (default)"
        } else {
            ""
        };
        writeln!(
            f,
            "  {:width$}  {}{mark}",
            setting.key(),
            Escaped(setting.value())
        )
    })
}

/// The values of `cpus` and `physical_cpus`.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Cpus {
    logical: usize,
    physical: usize,
}

impl Cpus {
    /// What this process may use now, whichever thread asks.
    fn detect() -> Self {
        let logical = poolworks_core::threads::cpus();
        Self {
            logical,
            physical: num_cpus::get_physical().clamp(1, logical),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct WatchdogConfig {
    /// The time between two looks at the pools.
    pub interval: Duration,
    /// How long a queue must stay nearly full, and over how long CPU use is judged.
    pub window: Duration,
    /// The time between two reports of the same trouble.
    pub repeat: Duration,
    pub settings: Vec<Setting>,
}
