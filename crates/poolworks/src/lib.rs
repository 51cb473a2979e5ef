//! Fixed, cached, scheduled and fork-join thread pools over one worker core.
