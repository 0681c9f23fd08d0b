//! Performs the steps on members.

pub mod files;
mod maintenance;
mod membership;
mod move_data;
pub mod process;
pub mod retire;
pub mod snapshot;
pub mod trial;
mod wait;

use async_trait::async_trait;
use tokio::sync::SetOnce;

use super::{MemberStep, Programs};
use crate::{
    apply::{Apply, Perform},
    error::Result,
    plan::Action,
};

#[async_trait(?Send)]
impl Perform for MemberStep {
    async fn upload_ahead(&self, apply: &Apply<'_>, hosts_are_fit: &SetOnce<()>) {
        if let Some((host, Programs::Server(version))) = self.host().zip(self.update().and_then(|it| it.programs))
            && let Err(error) = apply.upload_etcd_ahead(host, version, hosts_are_fit).await
        {
            apply.report.debug(format!("{}; the upload is left to its step", error.headline()));
        }
    }

    async fn prepare(&self, apply: &Apply<'_>) -> Result<()> {
        let Some((host, update)) = self.host().zip(self.update()) else { return Ok(()) };
        if let Some(programs) = update.programs {
            apply.etcd_programs(host, programs.version()).await?;
        }
        if let Self::MoveData { .. } = self {
            move_data::require_usable_destination(apply, host).await?;
        }
        if update.settings_differ || matches!(self, Self::Restart { .. }) {
            trial::require_accepted_config(apply, host, update).await?;
        }
        if update.settings_differ || update.fix_permissions || matches!(self, Self::Restart { .. }) {
            trial::require_open_parents(apply, host, update).await?;
        }
        Ok(())
    }

    async fn perform(&self, apply: &Apply<'_>) -> Result<()> {
        match self {
            Self::SaveSnapshot { label } => snapshot::save_in_state_folder(apply, label).await,
            Self::Record => membership::record(apply),
            Self::Write { host, update } => files::write(apply, host, update).await,
            Self::Bootstrap { host, update, without_data, afterwards } => {
                process::bootstrap(apply, host, update, *without_data, afterwards).await
            }
            Self::Start { host, update, without_data } => process::start(apply, host, update, *without_data).await,
            Self::Restart { host, update, .. } => process::restart(apply, host, update, self.risk()).await,
            Self::MoveData { host, from, update, .. } => move_data::move_data(apply, host, from, update).await,
            Self::Reissue { host, update, .. } => process::reissue(apply, host, update).await,
            Self::RollBack { host, .. } => process::roll_back(apply, host, false).await,
            Self::RollBackUpgrade { host, .. } => process::roll_back(apply, host, true).await,
            Self::RollBackReissue { host } => process::roll_back_reissue(apply, host).await,
            Self::StopStranded { host } | Self::StopSilent { host } => process::stop(apply, host).await,
            Self::AwaitMembers(peers) => wait::await_all_members(apply, peers).await,
            Self::AddLearner { host, peer_url } => membership::add_learner(apply, host, peer_url).await,
            Self::Promote { host, peer_url } => membership::promote(apply, host, peer_url, self.risk()).await,
            Self::RemoveLearner { host, peer_url } | Self::Remove { host, peer_url, .. } => {
                membership::remove(apply, host, peer_url, self.risk()).await
            }
            Self::Retire { host } => retire::retire(apply, host).await,
            Self::Defrag { host, revision, .. } => maintenance::defrag(apply, host, *revision).await,
            Self::MoveLeader { host } => membership::move_leader(apply, host).await,
            Self::ClearNoSpace => maintenance::clear_no_space(apply).await,
            Self::AwaitVersion(version) => wait::await_version(apply, *version).await,
        }
    }
}
