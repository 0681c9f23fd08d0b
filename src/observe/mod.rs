//! Hosts and etcd to an `Observed`: what is. Diagnosis is a pure function of it.

mod addressing;
mod backups;
mod calico;
mod diagnose;
mod installation;
mod observed;
mod observer;
mod probe;
mod restore;
mod roster;
mod selection;

use addressing::Arrival;
pub use addressing::{Addressing, Origin};
pub use backups::Backups;
pub use calico::{Handed, Handoff, Node, Prepared, calico_problems};
pub use diagnose::{Problem, ProblemId, Severity, diagnose};
pub use installation::{Credentials, Installation};
pub use observed::{LinkFault, Live, Machine, Member, MemberState, Observed, majority};
pub use observer::Observer;
use probe::Connections;
pub use restore::Staging;
pub use roster::{Answers, known_login};
pub use selection::HostSelection;
