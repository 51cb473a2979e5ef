//! What the author of a wrong key or value most likely meant.
//!
//! A hint comes from a slip of the fingers, or from a name that Java, Spring, dynamic-tp,
//! Elasticsearch or Akka has for the same thing. A mere likeness gives none, since a wrong hint is
//! worse than no hint. Each function returns text to put between parentheses.

use super::keys::*;
use super::table::Key;
use super::values::Shape;
use super::words::{PoolType, Words};
use crate::text::{Quoted, did_you_mean, is_any, meant, nearest, one_of, same_word};

/// Other systems' keys of a pool that have no equal here. Those that have one are in its row.
#[rustfmt::skip]
const POOL_ADVICE: &[(&[&str], &str)] = &[
    (&["name", "threadPoolName", "threadNamePrefix"],
        "a pool and its threads are named by its key under `pools`"),
    (&["unit", "timeUnit"],
        "write the unit in the duration, as in `60s`"),
    (&["shutdown", "await-termination", "await-termination-period", "awaitTerminationSeconds", "waitForTasksToCompleteOnShutdown"],
        "the program sets how long shutdown waits, when it calls `close`"),
    (&["pool", "thread-pool-executor", "fork-join-executor"],
        "write its settings beside `type`, not below a key of their own"),
    (&["queueTimeout"],
        "a file sets no limit on the time that a task waits"),
    (&["notifyItems", "notifyEnabled"],
        "reports come from `watchdog`, at the top level"),
];

/// The keys under which other systems keep their pools.
const POOL_LISTS: &[&str] = &[
    "executors",
    "thread_pool",
    "thread_pools",
    "spring",
    "dynamictp",
    "akka",
];

/// Other systems' values: the key, their words, and the hint.
#[rustfmt::skip]
const VALUE_ADVICE: &[(&Key, &[&str], &str)] = &[
    (&TYPE, &["scaling"], "did you mean `custom`, with `core_size`, `max_size` and `keep_alive`?"),
    (&TYPE, &["common", "thread-pool-executor", "ThreadPoolTaskExecutor"], "did you mean `custom`?"),
    (&TYPE, &["eager"], "did you mean `custom`, with `eager_growth: true`?"),
    (&TYPE, &["priority"], "did you mean `custom`, with `queue: priority`?"),
    (&TYPE, &["fixed_auto_queue_size"], "did you mean `fixed`?"),
    (&TYPE, &["fork-join-executor", "ForkJoinPool", "work-stealing"], "did you mean `fork-join`?"),
    (&TYPE, &["PinnedDispatcher", "single-thread"], "did you mean `single`?"),
    (&TYPE, &["ScheduledThreadPoolExecutor", "ThreadPoolTaskScheduler"], "did you mean `scheduled`?"),
    (&TYPE, &["Dispatcher"], "a `fork-join-executor` is `fork-join`, and a `thread-pool-executor` is `fixed` or `custom`"),
    (&QUEUE, &["linked", "array", "ArrayBlockingQueue", "LinkedBlockingQueue", "LinkedBlockingDeque", "LinkedTransferQueue",
        "VariableLinkedBlockingQueue", "MemorySafeLinkedBlockingQueue"], "did you mean `fifo`?"),
    (&QUEUE, &["PriorityBlockingQueue"], "did you mean `priority`?"),
    (&QUEUE, &["SynchronousQueue"], "did you mean `synchronous`?"),
    (&QUEUE, &["DelayQueue"], "delayed tasks need `type: scheduled`"),
    (&QUEUE, &["bounded", "unbounded"], "the limit is `queue_capacity`"),
    (&REJECTION, &["AbortPolicy"], "did you mean `abort`?"),
    (&REJECTION, &["CallerRunsPolicy"], "did you mean `caller-runs`?"),
    (&REJECTION, &["DiscardPolicy"], "did you mean `discard`?"),
    (&REJECTION, &["DiscardOldestPolicy"], "did you mean `discard-oldest`?"),
];

/// What follows the last dot of a property's path or a class's name.
fn last_part(path: &str) -> &str {
    path.rsplit(['.', '$']).next().unwrap_or(path)
}

/// Names a character that may only look right: a full-width letter, a curly quote or a long dash.
fn not_ascii(text: &str) -> Option<String> {
    // Keys and values are ASCII, but for the `µ` of `µs`.
    let odd = text.chars().find(|c| !c.is_ascii() && *c != 'µ')?;
    let (shown, code) = (odd.to_string(), u32::from(odd));
    Some(format!(
        "{} is U+{code:04X}, not an ASCII character",
        Quoted(&shown)
    ))
}

/// For a key that `place` does not take.
pub(super) fn for_key(written: &str, place: Place) -> Option<String> {
    if let Some(hint) = not_ascii(written) {
        return Some(hint);
    }
    if written.contains([':', '=']) {
        return Some("write `key: value`, with a space after the colon".to_owned());
    }
    if written.starts_with(|c: char| c.is_ascii_digit()) {
        return Some("between braces, a value with a comma needs quotes".to_owned());
    }
    let name = last_part(written);
    let own = match place {
        Place::Pool(pool_type) => for_pool_key(name, pool_type),
        _ => called(name, &place.keys()).map(|key| meant(key.name)),
    };
    own.or_else(|| misplaced(written, place))
        .or_else(|| did_you_mean(name, place.names()))
}

/// The key that has this name, here or in another system.
fn called(name: &str, keys: &[&'static Key]) -> Option<&'static Key> {
    let is_called = |key: &&Key| same_word(name, key.name) || is_any(name, key.aliases);
    keys.iter().copied().find(is_called)
}

fn for_pool_key(name: &str, pool_type: Option<PoolType>) -> Option<String> {
    if let Some(key) = called(name, POOL_KEYS) {
        return Some(lead_to(key, pool_type));
    }
    if let Some((_, advice)) = POOL_ADVICE.iter().find(|(names, _)| is_any(name, names)) {
        return Some((*advice).to_owned());
    }
    // Akka gives a size as three keys: `parallelism-min`, `-factor` and `-max`.
    let lower = name.to_lowercase();
    let stem = ["min", "factor", "max"]
        .iter()
        .find_map(|end| lower.strip_suffix(end));
    let sized = stem.and_then(|stem| called(stem, &[&SIZE, &CORE_SIZE, &MAX_SIZE]));
    if let Some(key) = sized {
        let formula =
            "least, factor and greatest make one formula, as in `max(8, min(3 * cpus, 64))`";
        return Some(format!("{formula}; {}", lead_to(key, pool_type)));
    }
    let mistyped = nearest(name, Place::Pool(None).names())?;
    Some(lead_to(called(mistyped, POOL_KEYS)?, pool_type))
}

/// Names `key`, or if this type lacks it, what the type has for it or which types take it.
fn lead_to(key: &Key, pool_type: Option<PoolType>) -> String {
    let takes = |key: &Key| Place::Pool(pool_type).takes(key);
    if takes(key) {
        meant(key.name)
    } else if key.name == CORE_SIZE.name && takes(&SIZE) {
        meant(SIZE.name)
    } else if key.name == SIZE.name && takes(&CORE_SIZE) {
        "did you mean `core_size` and `max_size`?".to_owned()
    } else if key.name == MAX_SIZE.name && takes(&MAX_SPARES) {
        "`size` threads work at once, and up to `max_spares` more replace blocked ones".to_owned()
    } else {
        let types = PoolType::all().filter(|other| Place::Pool(Some(*other)).takes(key));
        let types = one_of(types.map(|other| Quoted(other.word())));
        format!("`{}` needs the type {types}", key.name)
    }
}

/// For a key that is indented too much or too little.
fn misplaced(written: &str, place: Place) -> Option<String> {
    let name = last_part(written);
    let is_at = |place: Place| is_any(name, &place.names());
    let first_part = written.split('.').next().unwrap_or(written);
    let hint = match place {
        Place::Top if is_any(first_part, POOL_LISTS) => {
            "pools go under `pools`, each as `name: { type: cpu }`"
        }
        Place::Top if is_at(Place::Watchdog) => "indent it below `watchdog`",
        Place::Top | Place::Watchdog if is_at(Place::Pool(None)) => "it is a key of a pool",
        Place::Pool(_) | Place::Watchdog if is_at(Place::Top) => "it is a key of the top level",
        _ => return None,
    };
    Some(hint.to_owned())
}

/// For a value that `key` has refused.
pub(super) fn for_value(text: &str, key: &Key) -> Option<String> {
    if let Some(hint) = not_ascii(text) {
        return Some(hint);
    }
    let advice = VALUE_ADVICE
        .iter()
        .find(|(of, words, _)| of.name == key.name && is_any(last_part(text), words));
    if let Some((.., advice)) = advice {
        return Some((*advice).to_owned());
    }
    let number = text.parse::<i128>().ok();
    let hint = if key.name == QUEUE_CAPACITY.name {
        match number {
            // Spring means no queue by it, and Akka no limit.
            Some(0) => Some(
                "no limit is `unbounded`; no queue is `queue: synchronous`, where the type takes `queue`",
            ),
            Some(..0 | 0x7fff_ffff..) => Some("for no limit write `unbounded`"),
            _ => same_word(text, "Integer.MAX_VALUE").then_some("for no limit write `unbounded`"),
        }
    } else if key.name == QUEUE.name {
        number.map(|_| "the limit is `queue_capacity`")
    } else if key.name == KEEP_ALIVE.name && number == Some(-1)
        || key.name == TASK_LIMIT.name && matches!(number, Some(-1 | 0))
    {
        Some("for no limit write `never`")
    } else {
        None
    };
    hint.map(str::to_owned).or_else(|| match key.shape {
        Shape::Words(words) => did_you_mean(text, words().into_iter().map(|(word, _)| word)),
        Shape::Count { words, .. } => did_you_mean(text, words.iter().copied()),
        // ISO 8601, as Spring takes it.
        Shape::Time => (text.to_lowercase().strip_prefix("pt"))
            .filter(|time| humantime::parse_duration(time).is_ok())
            .map(meant),
        _ => None,
    })
}
