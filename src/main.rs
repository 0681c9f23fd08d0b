//! quorate takes bare-metal machines to a healthy TLS etcd cluster over SSH.
//!
//! The modules are listed from the bottom up, and each uses only those that are listed before it. `layers.rs` tests
//! that. `docs/architecture.md` describes each module, and `docs/glossary.md` defines the terms.

// Small tools.
mod background;
mod error;
mod mutex;
mod random;
mod secret;
// Output, and the way to the hosts.
mod report;
mod ssh;
mod templates;
mod host;
mod difference;
// Certificates, files and releases, and etcd itself.
mod pki;
mod storage;
mod artifact;
mod etcd;
mod state;
// What the operator wants, what is, and what is wrong.
mod inventory;
mod observe;
mod history;
mod diagnose;
mod transfer;
mod preflight;
// What every change goes through.
mod gate;
mod apply;
mod plan;
// The components. Each plans and performs its own steps.
mod ca;
mod clients;
mod members;
mod adoption;
mod kubernetes;
mod calico;
mod handoff;
mod monitoring;
// The commands.
mod operations;
mod cli;

#[cfg(test)]
mod ids;
#[cfg(test)]
mod layers;

fn main() -> std::process::ExitCode {
    cli::main()
}
