//! Hosts and etcd to an `Observed`: what is. Diagnosis is a pure function of it.

mod addressing;
mod backups;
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
pub use installation::{Credentials, Installation};
pub use observed::{LinkFault, Live, Machine, Member, MemberState, Observed, majority};
pub use observer::Observer;
use probe::Connections;
pub use restore::Staging;
pub use roster::Answers;
pub use selection::HostSelection;
