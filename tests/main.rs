//! Drives the built `quorate` against real hosts. One file a capability; `lab` makes the hosts.
#![cfg(test)]

mod lab;
mod faults;

mod adopt;
mod backup;
mod calico_access;
mod calico_host;
mod calico_kubernetes;
mod cert_authorities;
mod certs;
mod chaos;
mod cures;
mod etcd_config;
mod guards;
mod host_traps;
mod identity;
mod inventory;
mod kubernetes;
mod lab_itself;
mod members;
mod move_data;
mod preflight;
mod preflight_fix;
mod reconfigure;
mod refusals;
mod released;
mod reset;
mod restore;
mod ssh;
mod status;
mod systems;
mod team;
mod up;
mod upkeep;
mod users;
