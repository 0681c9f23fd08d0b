//! Reads the hosts, etcd and the state folder into an `Observed`, on which all diagnosis and planning rest.

mod addressing;
mod adoption;
mod backups;
mod drift;
mod evidence;
mod identity;
mod installation;
mod observed;
mod observer;
mod probe;
mod restore;
mod membership;
mod selection;
mod survivors;
mod unadopted;
mod volume;

use addressing::Arrival;
pub use addressing::{Addressing, Origin};
pub use backups::{Backups, FailedBackup, SavedSnapshot};
pub use drift::Drift;
pub use installation::{Credentials, Installation};
pub use membership::Answers;
pub use observed::{LinkFault, Live, Machine, Member, MemberState, Observed, majority};
pub use observer::Observer;
use probe::Connections;
pub use probe::PASSWORD_VARIABLE;
pub use restore::Staging;
pub use selection::HostSelection;
pub use survivors::Survivor;
pub use unadopted::{Process, Start, Unadopted};
pub use volume::{Space, Volume};
