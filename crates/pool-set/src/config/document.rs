//! The top level of a file: the CPU count, the pools' names and the watchdog.

use std::collections::{HashMap, HashSet};
use std::time::Duration;

use super::keys::*;
use super::pool::PoolConfig;
use super::references::{Names, check_references, read_order, shutdown_order};
use super::section::{Context, Section, also_on};
use super::tree::{Content, Entry, Node, in_force};
use super::{ConfigLoader, Cpus, PoolSetConfig, WatchdogConfig};
use crate::error::{ConfigError, Problem, Problems};
use crate::text::same_word;

const MAX_NAME_BYTES: usize = 200;

pub(super) fn read(root: &Node, loader: &ConfigLoader) -> Result<PoolSetConfig, ConfigError> {
    let Content::Map(entries) = &root.content else {
        let message = format!(
            "found {}; expected `pools:`, with the pools indented below it",
            root.describe()
        );
        return Err(Problem::new(message)
            .at_line(root.position.map(|at| at.line))
            .into());
    };
    let mut context = Context {
        loader: loader.clone(),
        cpus: Cpus::detect(),
        problems: Problems::default(),
        pools: Vec::new(),
    };
    let mut top = Section::new(&mut context, None, None, entries);
    let pools_entry = top.entry(POOLS);
    let order_entry = top.entry(SHUTDOWN_ORDER);
    top.allow(SET_KEYS);
    top.context.cpus = read_cpus(&mut top);
    let (watchdog_enabled, watchdog) = read_watchdog(&mut top);
    refuse_unread(&mut top, entries);

    let declared = declared_pools(&mut context, pools_entry);
    context.pools = declared.iter().map(|entry| entry.key.clone()).collect();
    let pools: Vec<_> = declared
        .iter()
        .filter_map(|entry| PoolConfig::read(&mut context, entry))
        .collect();
    let names = Names::of(&declared);
    check_references(&mut context.problems, &pools, &names);
    let stated = order_entry
        .map(|entry| read_order(&mut context, entry, &names, &pools))
        .unwrap_or_default();
    context.problems.into_result()?;

    Ok(PoolSetConfig {
        shutdown_order: shutdown_order(&stated, &pools, &names),
        pools,
        cpus: context.cpus,
        watchdog_enabled,
        watchdog,
        loader: context.loader,
        file: None,
    })
}

fn read_cpus(top: &mut Section<'_, '_>) -> Cpus {
    let (loader, detected) = (top.context.loader.clone(), top.context.cpus);
    let logical = loader.cpus.or(top.optional(&CPUS).flatten());
    let physical = loader
        .physical_cpus
        .or(top.optional(&PHYSICAL_CPUS).flatten());
    Cpus {
        logical: logical.unwrap_or(detected.logical),
        physical: physical.or(logical).unwrap_or(detected.physical),
    }
}

/// `watchdog` is a flag, or a mapping that also turns it on.
fn read_watchdog(top: &mut Section<'_, '_>) -> (Option<bool>, WatchdogConfig) {
    let (enabled, line, entries) = match top.entry(WATCHDOG.name) {
        Some(Entry {
            value:
                Node {
                    content: Content::Map(entries),
                    ..
                },
            line,
            ..
        }) => (Some(true), *line, entries.as_slice()),
        _ => (top.optional(&WATCHDOG), None, [].as_slice()),
    };
    let mut section = Section::new(top.context, None, line, entries);
    section.allow(WATCHDOG_KEYS);
    let interval = section.or(&INTERVAL, Duration::from_millis(100));
    let window = section.or(&WINDOW, Duration::from_secs(10));
    let repeat = section.or(&REPEAT, Duration::from_secs(30));
    if !(Duration::from_millis(1)..=Duration::from_secs(3600)).contains(&interval) {
        section.refuse(
            &INTERVAL,
            "is out of range; expected a duration from `1ms` to `1h`",
        );
    }
    for entry in section.unread() {
        section.refuse_unread(entry, "`watchdog`", None);
    }
    (
        enabled,
        WatchdogConfig {
            interval,
            window,
            repeat,
            settings: section.into_settings(),
        },
    )
}

/// An unknown key may stay if it is marked as the user's own, or holds an anchor that is in use.
fn refuse_unread(top: &mut Section<'_, '_>, entries: &[Entry]) {
    let mut unread = top.unread();
    unread.retain(|entry| !entry.key.starts_with("x-") && !entry.key.starts_with('.'));
    if unread.is_empty() {
        return;
    }
    let mut uses = HashMap::<_, usize>::new();
    let positions_of = |entry: &Entry| {
        let mut positions = HashSet::new();
        entry.value.collect_positions(&mut positions);
        positions
    };
    for position in entries.iter().flat_map(positions_of) {
        *uses.entry(position).or_default() += 1;
    }
    for entry in unread {
        if positions_of(entry)
            .iter()
            .all(|position| uses[position] == 1)
        {
            let has_type = matches!(&entry.value.content, Content::Map(keys) if keys.iter().any(|key| same_word(&key.key, TYPE.name)));
            let fault = has_type.then_some("unknown key (indent a pool below `pools:`; start the name of a template with `x-`)");
            top.refuse_unread(entry, "the top level", fault);
        }
    }
}

/// The entries of `pools` whose names are good.
fn declared_pools<'a>(context: &mut Context, pools: Option<&'a Entry>) -> Vec<&'a Entry> {
    let Some(Content::Map(entries)) = pools.map(|entry| &entry.value.content) else {
        let found = pools.map_or("is missing".to_owned(), |entry| {
            format!("found {}", entry.value.describe())
        });
        let message =
            format!("{found}; expected pools indented below it, each as `name: {{ type: cpu }}`");
        context.problems.push(
            Problem::new(message)
                .at_key(POOLS)
                .at_line(pools.and_then(|entry| entry.line)),
        );
        return Vec::new();
    };
    let mut seen = HashMap::new();
    let has_good_name = |entry: &&'a Entry| {
        let name = entry.key.as_str();
        let fault = if let Some(first) = seen.insert(name, *entry) {
            format!("declared twice{}; rename or remove one", also_on(first))
        } else if name.is_empty() || name.len() > MAX_NAME_BYTES || name.contains('\0') {
            format!("a name needs 1 to {MAX_NAME_BYTES} bytes, and no NUL character")
        } else if name.trim() != name {
            "the name starts or ends with white space; remove it".to_owned()
        } else if name.contains(char::REPLACEMENT_CHARACTER) {
            "the name is not valid UTF-8; save the file as UTF-8".to_owned()
        } else {
            return true;
        };
        context
            .problems
            .push(Problem::new(fault).in_pool(Some(name)).at_line(entry.line));
        false
    };
    in_force(entries, |name| name)
        .filter(has_good_name)
        .collect()
}
