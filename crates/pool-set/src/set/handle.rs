//! Finding a set's pools and watching them.

use std::fmt;
use std::path::Path;
use std::sync::{Arc, PoisonError};

use poolworks_core::{ExecutorHandle, ExecutorService, Stats};
use poolworks_executors::ScheduledThreadPoolHandle;
use poolworks_fork_join::ForkJoinHandle;

use super::member::Typed;
use super::{Member, Shared, Snapshot};
use crate::config::read_file;
use crate::text::{Quoted, no_such_pool};
use crate::{
    ConfigError, LookupError, PoolConfig, PoolMetrics, PoolSetConfig, PoolType, Problem, Report,
    report, watch,
};

/// A handle to a [`PoolSet`](crate::PoolSet): cheap to clone, and dropping it does nothing.
///
/// A pool's handle stays good across reloads, so hot paths should look it up once and keep it.
#[derive(Clone)]
pub struct PoolSetHandle(pub(super) Arc<Shared>);

impl PoolSetHandle {
    /// The pool of that name, whatever its type.
    ///
    /// # Errors
    ///
    /// If there is none.
    pub fn executor(&self, name: &str) -> Result<ExecutorHandle, LookupError> {
        self.find(name, |_, member| Ok(member.executor.clone()))
    }

    /// The `fork-join` pool of that name.
    ///
    /// # Errors
    ///
    /// If there is no such pool, or it is of another type.
    pub fn fork_join(&self, name: &str) -> Result<ForkJoinHandle, LookupError> {
        self.find(name, |pool, member| match &member.typed {
            Typed::ForkJoin(handle) => Ok(handle.clone()),
            _ => Err(wrong_type(pool, PoolType::ForkJoin)),
        })
    }

    /// The `scheduled` pool of that name.
    ///
    /// # Errors
    ///
    /// If there is no such pool, or it is of another type.
    pub fn scheduled(&self, name: &str) -> Result<ScheduledThreadPoolHandle, LookupError> {
        self.find(name, |pool, member| match &member.typed {
            Typed::Scheduled(handle) => Ok(handle.clone()),
            _ => Err(wrong_type(pool, PoolType::Scheduled)),
        })
    }

    fn find<T>(
        &self,
        name: &str,
        get: impl FnOnce(&PoolConfig, &Member) -> Result<T, LookupError>,
    ) -> Result<T, LookupError> {
        let snapshot = self
            .0
            .snapshot
            .read()
            .unwrap_or_else(PoisonError::into_inner);
        match snapshot.get(name) {
            Some((pool, member)) => get(pool, member),
            None => Err(LookupError(no_such_pool(
                name,
                snapshot.config.pools().iter().map(PoolConfig::name),
            ))),
        }
    }

    /// The configuration in force.
    pub fn config(&self) -> Arc<PoolSetConfig> {
        self.snapshot().config.clone()
    }

    /// Each pool's name and figures, as declared.
    pub fn stats(&self) -> Vec<(String, Stats)> {
        let snapshot = self.snapshot();
        snapshot
            .pools()
            .map(|(pool, member)| (pool.name().to_owned(), member.executor.stats()))
            .collect()
    }

    /// Every pool's metrics in Prometheus's text format. See also [`PoolMetrics`].
    pub fn prometheus_text(&self) -> String {
        PoolMetrics::new().add_set(self).prometheus_text()
    }

    /// Reloads the set whenever the file at `path` changes, until [`unwatch`](Self::unwatch), another
    /// `watch`, or shutdown. The file may be rewritten, renamed over, or swapped through a symlink.
    ///
    /// What the file holds now is applied only if the configuration in force was loaded from it and
    /// it has changed since, so a [`reload`](Self::reload) holds until the file's next change.
    ///
    /// A half-written file can be valid, so a change applies only when the file has stayed the same
    /// for a second, and a pool that is missing from it is kept. That, a broken file and each reload
    /// are told as a [`Report`].
    ///
    /// # Errors
    ///
    /// If the file cannot be read now, no thread can be started, or the set has been shut down.
    pub fn watch(&self, path: impl AsRef<Path>) -> Result<(), ConfigError> {
        let content = read_file(path.as_ref())?;
        let mut control = self.0.control.lock();
        control.check_open()?;
        // Absolute, in case the process changes directory; symlinks must stay unresolved.
        let watcher = std::path::absolute(path)
            .and_then(|path| watch::start(self, path, content))
            .map_err(|error| Problem::new(format!("cannot watch the file: {error}")))?;
        control.replace_watcher(Some(watcher));
        Ok(())
    }

    /// Stops following the watched file, if there is one. A reload that has begun still completes.
    pub fn unwatch(&self) {
        self.0.control.lock().replace_watcher(None);
    }

    pub(crate) fn snapshot(&self) -> Arc<Snapshot> {
        self.0
            .snapshot
            .read()
            .unwrap_or_else(PoisonError::into_inner)
            .clone()
    }

    pub(crate) fn report(&self, report: &Report) {
        report::deliver(self.0.code.on_report.as_ref(), report);
    }
}

fn wrong_type(pool: &PoolConfig, wanted: PoolType) -> LookupError {
    LookupError(format!(
        "pool {} has type `{}`, not `{wanted}`",
        Quoted(pool.name()),
        pool.pool_type()
    ))
}

impl fmt::Debug for PoolSetHandle {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list()
            .entries(
                self.snapshot()
                    .members
                    .iter()
                    .map(|member| &member.executor),
            )
            .finish()
    }
}
