//! The tests of `make test-slow`. Each takes a cluster through changes that restart its control planes several times.

mod calico;
mod certificates;
mod growth;
mod members;
mod nodes;
mod offline;
mod reboot;
mod restore;
mod upgrade;
