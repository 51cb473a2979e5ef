//! A value that all pools are to carry from a submitter or forker to its work (guarantee 12).

use std::cell::Cell;
use std::sync::Once;

static PROPAGATION: Once = Once::new();

thread_local! {
    static VALUE: Cell<Option<u64>> = const { Cell::new(None) };
}

/// Holds for the rest of the process, and takes the library off some of its fast paths.
pub fn propagate() {
    PROPAGATION.call_once(|| {
        poolworks::propagate(
            || VALUE.get(),
            |value, work| {
                let _outer = set(value.copied());
                work.run()
            },
        );
    });
}

pub fn is_propagated() -> bool {
    PROPAGATION.is_completed()
}

/// Gives this thread the value until the result is dropped.
pub fn set(value: Option<u64>) -> impl Drop {
    struct Restore(Option<u64>);
    impl Drop for Restore {
        fn drop(&mut self) {
            VALUE.set(self.0);
        }
    }
    Restore(VALUE.replace(value))
}

#[track_caller]
pub fn check(expected: Option<u64>) {
    if is_propagated() {
        assert_eq!(VALUE.get(), expected, "work is in the wrong context");
    }
}
