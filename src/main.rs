//! quorate takes bare-metal machines to a healthy TLS etcd cluster over SSH.
//!
//! Data flows one way, and a module uses only those to its left or in the row below:
//!
//! ```text
//! inventory -> observe -> preflight -> plan -> apply -> cli        what to do
//! ssh   host   etcd   pki   calico   state   report                how to do it
//! ```

mod apply;
mod artifact;
mod calico;
mod cli;
mod error;
mod etcd;
mod host;
mod inventory;
mod mutex;
mod observe;
mod pki;
mod plan;
mod preflight;
mod random;
mod report;
mod secret;
mod ssh;
mod state;
mod storage;
mod templates;

fn main() -> std::process::ExitCode {
    cli::main()
}
