//! Following a file.

use std::fs;
use std::path::{Path, PathBuf};

use poolworks_core::{Executor, ExecutorService};
use poolworks_pool_set::{PoolSet, Report};
use tempfile::TempDir;

use crate::support::{Reports, assert_mentions, config, eight_cpus, reporting_set, set};

fn yaml(size: &str) -> String {
    format!("pools:\n  a: {{ type: fixed, size: {size} }}\n  b: {{ type: single }}\n")
}

fn watch(file: &Path) -> (PoolSet, Reports) {
    let (pools, reports) = reporting_set(eight_cpus().load_path(file).unwrap());
    pools.watch(file).unwrap();
    (pools, reports)
}

fn new_file() -> (TempDir, PathBuf) {
    let directory = tempfile::tempdir().unwrap();
    let file = directory.path().join("pools.yaml");
    fs::write(&file, yaml("1")).unwrap();
    (directory, file)
}

fn size(pools: &PoolSet) -> usize {
    pools.executor("a").unwrap().stats().max_size
}

#[test]
fn a_file_is_followed_when_rewritten_or_renamed_over() {
    let (directory, file) = new_file();
    let (pools, reports) = watch(&file);
    fs::write(&file, yaml("2")).unwrap();
    assert_eq!(
        reports.next().to_string(),
        "reloaded: pool `a`: size 1 -> 2"
    );

    let draft = directory.path().join("draft");
    fs::write(&draft, yaml("cpus")).unwrap();
    fs::rename(&draft, &file).unwrap();
    assert!(matches!(reports.next(), Report::Reloaded(_)));
    assert_eq!(
        size(&pools),
        8,
        "the CPU count of the first load still holds"
    );
}

/// As Kubernetes updates a ConfigMap: the file is a link through a link to a directory.
#[cfg(unix)]
#[test]
fn a_file_is_followed_through_a_swapped_symlink() {
    use std::os::unix::fs::symlink;

    let ((first, _), (second, second_file)) = (new_file(), new_file());
    fs::write(second_file, yaml("3")).unwrap();
    let mount = tempfile::tempdir().unwrap();
    let [data, next, file] = ["data", "next", "pools.yaml"].map(|name| mount.path().join(name));
    symlink(first.path(), &data).unwrap();
    symlink("data/pools.yaml", &file).unwrap();
    let (pools, reports) = watch(&file);

    symlink(second.path(), &next).unwrap();
    fs::rename(next, data).unwrap();
    assert!(matches!(reports.next(), Report::Reloaded(_)));
    assert_eq!(size(&pools), 3);
}

#[test]
fn a_broken_or_missing_file_keeps_the_settings_and_is_reported() {
    let (_directory, file) = new_file();
    let (pools, reports) = watch(&file);
    fs::write(&file, yaml("0")).unwrap();
    assert_mentions(
        reports.next(),
        &[
            "keeping the old settings",
            "pools.yaml:2: pool `a`, key `size`",
        ],
    );
    fs::remove_file(&file).unwrap();
    assert_mentions(reports.next(), &["cannot read"]);
    assert_eq!(size(&pools), 1);

    fs::write(&file, yaml("2")).unwrap();
    assert!(matches!(reports.next(), Report::Reloaded(_)));
    assert_eq!(size(&pools), 2);
}

#[test]
fn a_pool_that_the_file_omits_is_kept_and_reported() {
    let (_directory, file) = new_file();
    let (pools, reports) = watch(&file);
    fs::write(&file, "pools:\n  a: { type: fixed, size: 2 }\n").unwrap();
    assert_eq!(
        reports.next().to_string(),
        "reloaded: pool `a`: size 1 -> 2"
    );
    assert!(matches!(reports.next(), Report::PoolsOmitted(names) if names == ["b"]));
    assert_eq!(
        pools
            .executor("b")
            .unwrap()
            .submit(|| 7)
            .unwrap()
            .join()
            .unwrap(),
        7
    );
    assert_eq!(pools.config().shutdown_order(), ["a", "b"]);
}

/// Returns when another watcher has had the time to apply two changes, one after the other.
fn outlast_a_watcher() {
    let (_directory, file) = new_file();
    let (_pools, reports) = watch(&file);
    for size in ["2", "3"] {
        fs::write(&file, yaml(size)).unwrap();
        assert!(matches!(reports.next(), Report::Reloaded(_)));
    }
}

#[test]
fn a_file_that_has_not_changed_does_not_undo_a_reload() {
    let (_directory, file) = new_file();
    let (reloaded_after, _) = watch(&file);
    reloaded_after.reload(config(&yaml("5"))).unwrap();
    let reloaded_before = PoolSet::from_path(&file).unwrap();
    reloaded_before.reload(config(&yaml("5"))).unwrap();
    reloaded_before.watch(&file).unwrap();
    outlast_a_watcher();
    assert_eq!([&reloaded_after, &reloaded_before].map(size), [5, 5]);
}

#[test]
fn a_change_between_loading_and_watching_is_applied() {
    let (_directory, file) = new_file();
    let (pools, reports) = reporting_set(eight_cpus().load_path(&file).unwrap());
    fs::write(&file, yaml("2")).unwrap();
    pools.watch(&file).unwrap();
    assert!(matches!(reports.next(), Report::Reloaded(_)));
    assert_eq!(size(&pools), 2);
}

#[test]
fn after_unwatch_a_change_waits_for_the_next_watch() {
    let (_directory, file) = new_file();
    let (pools, reports) = watch(&file);
    pools.unwatch();
    fs::write(&file, yaml("2")).unwrap();
    outlast_a_watcher();
    assert_eq!(size(&pools), 1);

    pools.watch(&file).unwrap();
    assert!(matches!(reports.next(), Report::Reloaded(_)));
    assert_eq!(size(&pools), 2);
}

#[test]
fn a_path_that_cannot_be_read_is_refused_at_once() {
    let directory = tempfile::tempdir().unwrap();
    let error = set("pools: {}")
        .watch(directory.path().join("typo.yaml"))
        .unwrap_err();
    assert_mentions(error, &["typo.yaml: cannot read"]);
}
