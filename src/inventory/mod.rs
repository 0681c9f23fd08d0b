//! Files to a validated `Cluster`: what the user wants.

mod cluster;

pub use cluster::*;
