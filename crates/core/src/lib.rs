//! The worker core that every poolworks pool shares.
