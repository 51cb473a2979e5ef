//! Reloading, all or nothing.
//!
//! 1. Compare, and refuse what cannot change live.
//! 2. Do all that can fail, where nobody sees it yet: start the watchdog and build the new pools.
//! 3. Commit, with steps that cannot fail for a configuration that has been checked.
//! 4. Outside the lock, shut the removed pools down, which may run their termination hooks.

use std::collections::{HashMap, HashSet};
use std::sync::{Arc, PoisonError};

use poolworks_core::ExecutorService;

use super::changes::differences;
use super::{Change, Changes, Control, Owned, PoolSetHandle, Snapshot};
use crate::config::keys::{GLOBAL, SHUTDOWN_ORDER, TYPE, WATCHDOG};
use crate::error::Problems;
use crate::text::Quoted;
use crate::{ConfigError, PoolConfig, PoolSetConfig, Problem, watchdog};

/// What to do with a running pool that the new configuration lacks.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Omitted {
    Remove,
    Keep,
}

impl PoolSetHandle {
    /// Makes the set follow `config`, wholly or not at all, and says what changed.
    ///
    /// Pools are resized and given their new capacity and policy with their tasks in place. New ones
    /// are added. Those that `config` lacks drain in the background, and their handles refuse tasks.
    ///
    /// # Errors
    ///
    /// If a key that only applies at the start has changed, a new pool cannot be built, or the set
    /// has been shut down. Nothing has changed then.
    pub fn reload(&self, config: PoolSetConfig) -> Result<Changes, ConfigError> {
        self.apply(config, Omitted::Remove)
            .map(|(changes, _)| changes)
    }

    /// Also returns the names of the pools that were omitted but kept.
    pub(crate) fn apply(
        &self,
        mut config: PoolSetConfig,
        omitted: Omitted,
    ) -> Result<(Changes, Vec<String>), ConfigError> {
        // Declared before the guard, so that pools given up on are dropped after it.
        let mut built = HashMap::new();
        let mut control = self.0.control.lock();
        let old = self.snapshot();
        let kept = match omitted {
            Omitted::Keep => config.keep_pools_of(&old.config),
            Omitted::Remove => Vec::new(),
        };
        let changes = (self.prepare(&mut control, &old, &config, &mut built))
            .map_err(|error| error.in_file(config.file.as_deref()))?;

        let members = config
            .pools()
            .iter()
            .map(|pool| match old.get(pool.name()) {
                Some((_, member)) => member.clone(),
                None => built[pool.name()].member.clone(),
            });
        let members = members.collect();
        let new = Arc::new(Snapshot::new(config, members));

        for (pool, member) in new.pools() {
            if old
                .get(pool.name())
                .is_some_and(|(before, _)| before != pool)
            {
                member.update(pool);
                // Threads that cannot be had now are started when tasks need them.
                let _ = member.prestart(pool);
            }
        }
        *self
            .0
            .snapshot
            .write()
            .unwrap_or_else(PoisonError::into_inner) = new.clone();
        control.owners.extend(built.drain());
        let drained: Vec<_> = control
            .removed
            .extract_if(.., |owned| owned.member.executor.is_terminated())
            .collect();
        let removed: Vec<_> = (old.config.shutdown_order().iter())
            .filter(|name| new.get(name).is_none())
            .filter_map(|name| control.owners.remove(name))
            .collect();
        let draining: Vec<_> = removed
            .iter()
            .map(|owned| owned.member.executor.clone())
            .collect();
        control.removed.extend(removed);
        drop(control);

        drop(drained);
        draining.iter().for_each(ExecutorService::shutdown);

        Ok((changes, kept))
    }

    /// Steps 1 and 2. New pools go to `built`.
    fn prepare(
        &self,
        control: &mut Control,
        old: &Snapshot,
        config: &PoolSetConfig,
        built: &mut HashMap<String, Owned>,
    ) -> Result<Changes, ConfigError> {
        control.check_open()?;
        let mut changes = compare(old, config)?;

        let was_on = control.watchdog.is_some();
        let is_on = config
            .watchdog_enabled
            .unwrap_or(self.0.code.on_report.is_some());
        if was_on != is_on {
            changes.push(Change::Set {
                pool: None,
                key: WATCHDOG.name,
                from: was_on.to_string(),
                to: is_on.to_string(),
            });
        }
        let is_same = was_on == is_on && old.config.watchdog == config.watchdog;
        let watchdog = (is_on && !is_same)
            .then(|| watchdog::start(self, &config.watchdog))
            .transpose();
        let watchdog = watchdog.map_err(|error| {
            Problem::new(format!("needs a thread: {error}")).at_key(WATCHDOG.name)
        })?;

        self.build_new_pools(old, config, built)?;
        if !is_same {
            control.replace_watchdog(watchdog);
        }
        Ok(Changes(changes))
    }

    fn build_new_pools(
        &self,
        old: &Snapshot,
        config: &PoolSetConfig,
        built: &mut HashMap<String, Owned>,
    ) -> Result<(), Problem> {
        let mut added: Vec<_> = config
            .pools()
            .iter()
            .filter(|pool| old.get(pool.name()).is_none())
            .collect();
        // A scheduler needs the pool that it runs its tasks on.
        added.sort_by_key(|pool| pool.run_on().is_some());
        // Building the global pool cannot be undone, so it waits until all that can has succeeded.
        let global = added
            .iter()
            .find(|pool| pool.is_global())
            .map(|pool| pool.name());
        let (late, early): (Vec<_>, Vec<_>) = added
            .into_iter()
            .partition(|pool| pool.is_global() || global.is_some() && pool.run_on() == global);
        for pools in [early, late] {
            for pool in &pools {
                let code = &self.0.code;
                let hooks = code.hooks.get(pool.name()).or(code.default_hooks.as_ref());
                let member = |name| {
                    old.get(name)
                        .map_or_else(|| &built[name].member, |(_, member)| member)
                };
                let owned = Owned::build(
                    pool,
                    hooks,
                    pool.run_on().map(|name| &member(name).executor),
                )?;
                built.insert(pool.name().to_owned(), owned);
            }
            pools
                .iter()
                .try_for_each(|pool| built[pool.name()].member.prestart(pool))?;
        }
        Ok(())
    }
}

/// What going from `old` to `new` would change, or why it cannot be done.
fn compare(old: &Snapshot, new: &PoolSetConfig) -> Result<Vec<Change>, ConfigError> {
    let mut changes = Vec::new();
    let mut problems = Problems::default();
    for pool in new.pools() {
        let Some((before, _)) = old.get(pool.name()) else {
            changes.push(Change::Added(pool.name().to_owned()));
            continue;
        };
        for difference in differences(before.settings(), pool.settings()) {
            let key = difference.setting.key();
            if difference.setting.is_live() {
                changes.push(difference.to_change(Some(pool.name())));
                continue;
            }
            let (from, to) = (Quoted(difference.from), Quoted(difference.to));
            let message = format!(
                "cannot change from {from} to {to} while the pool runs; restart, or add a pool with another name"
            );
            problems.push(pool.problem_at(key, message));
            // The other differences only follow from this one.
            if key == TYPE.name {
                break;
            }
        }
    }

    let names: HashSet<_> = new.pools().iter().map(PoolConfig::name).collect();
    for pool in old
        .config
        .pools()
        .iter()
        .filter(|pool| !names.contains(pool.name()))
    {
        if pool.is_global() {
            problems.push(
                pool.problem_at(
                    GLOBAL.name,
                    "the global pool cannot be removed while the process runs",
                )
                .at_line(None),
            );
        }
        changes.push(Change::Removed(pool.name().to_owned()));
    }
    problems.into_result()?;

    let stays = |name: &&String| names.contains(name.as_str()) && old.get(name).is_some();
    let (before, after) = (old.config.shutdown_order(), new.shutdown_order());
    if !before.iter().filter(stays).eq(after.iter().filter(stays)) {
        changes.push(Change::Set {
            pool: None,
            key: SHUTDOWN_ORDER,
            from: before.join(", "),
            to: after.join(", "),
        });
    }
    changes.extend(
        differences(&old.config.watchdog.settings, &new.watchdog.settings)
            .map(|difference| difference.to_change(None)),
    );
    Ok(changes)
}
