//! The thread-pool and scheduled executors of poolworks.
