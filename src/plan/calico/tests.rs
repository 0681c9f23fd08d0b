//! The hand-off, planned against hosts that are only data.
