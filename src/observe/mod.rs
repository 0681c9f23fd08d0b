//! Reads the hosts, etcd and the state folder into an `Observed`, on which all diagnosis and planning rest.

mod addressing;
mod backups;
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
mod volume;

use addressing::Arrival;
pub use addressing::{Addressing, Origin};
pub use backups::Backups;
pub use installation::{Credentials, Installation};
pub use membership::Answers;
pub use observed::{LinkFault, Live, Machine, Member, MemberState, Observed, majority};
pub use observer::Observer;
use probe::Connections;
pub use restore::Staging;
pub use selection::HostSelection;
pub use survivors::Survivor;
pub use volume::{Space, Volume};
