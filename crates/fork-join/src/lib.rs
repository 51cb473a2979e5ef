//! The work-stealing fork-join pool of poolworks.
