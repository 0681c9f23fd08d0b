//! Moves the voters' data to the folder that the inventory names.

use std::path::Path;

use super::{reconfigure::needs_outage, set_backup_timers};
use crate::{
    error::{Error, ErrorId},
    etcd::layout,
    members::{MemberStep, Update},
    plan::{Draft, Refusal, Stage},
};

/// A member that the inventory does not list keeps its folder, and so does an adopted one until the inventory names another.
pub fn move_data_one_at_a_time(draft: &mut Draft) -> Result<(), Refusal> {
    if draft.cluster.is_adopted() && !draft.cluster.etcd.is_data_dir_set {
        return Ok(());
    }
    let to = &draft.cluster.etcd.data_dir;
    for host in draft.predicted.voters_in_restart_order() {
        let config = draft.predicted.installation(&host).and_then(|etcd| etcd.config.clone());
        let must_move = |from: &String| from != to && draft.cluster.etcd_host(&host).is_some();
        let Some(mut config) = config.filter(|config| must_move(&config.settings.data_dir)) else { continue };
        let from = std::mem::replace(&mut config.settings.data_dir, to.clone());
        if Path::new(to).starts_with(layout::data(&from)) || Path::new(&from).starts_with(layout::data(to)) {
            let message = format!(
                "the data of {host} cannot move from {from} to {to}, because one lies inside the other's member/ folder"
            );
            return Err(Error::refused(ErrorId::Moved, message).help("choose another etcd.data_dir").into());
        }
        // An inventory that merely forgets `data_dir` must not move the data unnoticed.
        draft.ask_first();
        draft.require_preflight([host.clone()]);
        let outage = needs_outage(draft);
        let update = Update { config: Some(config), settings_differ: true, fix_permissions: true, ..Update::default() };
        // There is no way back to the old copy, which is outdated once etcd has run on the new one.
        let undo = MemberStep::Start { host: host.clone(), update: Update::default(), without_data: false };
        draft.push_stage(
            Stage::new([MemberStep::MoveData { host: host.clone(), from, update, outage }]).with_undo([undo]),
        )?;
        set_backup_timers(draft, &[host])?;
    }
    Ok(())
}
