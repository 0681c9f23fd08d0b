//! Drives the built `quorate` against real hosts. One file a capability; `lab` makes the hosts.
#![cfg(test)]

#[macro_use]
mod lab;

mod lab_itself;
