//! The steps of a reset.

use super::{Apply, files};
use crate::{operations::reset::ResetStep, state::Keys};

pub fn perform(apply: &mut Apply, step: &ResetStep) -> Option<()> {
    match step {
        ResetStep::Uninstall { host } => {
            let host = apply.reach(host)?;
            files::retire(apply.world, host);
            let host = &mut apply.world.hosts[host];
            (host.files, host.env, host.marker) = Default::default();
        }
        ResetStep::ForgetCluster(record) => {
            apply.world.keys = Keys::default();
            apply.continue_unless_interrupted()?;
            apply.world.record = record.clone().or(apply.world.record.take());
            apply.world.clusters.iter_mut().for_each(|cluster| cluster.forgotten = true);
        }
        ResetStep::ForgetLost { record, .. } => apply.world.record = Some(record.clone()),
    }
    Some(())
}
