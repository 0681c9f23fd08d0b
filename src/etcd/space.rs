//! Frees the space that a member's database no longer needs.

use etcd_client::{AlarmAction, AlarmOptions, AlarmType, CompactionOptions};

use super::{Api, ApiErrorKind, ApiResult, error::tolerate};

impl Api {
    /// Drops the history before `revision`, and rewrites this member's database without the gaps.
    pub async fn compact_and_defragment(&self, revision: i64) -> ApiResult<()> {
        // If the compaction was already requested through another member, this still waits until this member has done
        // it.
        let compacted = self.client.kv_client().compact(revision, Some(CompactionOptions::new().with_physical())).await;
        tolerate(ApiErrorKind::Compacted, compacted)?;
        Ok(self.client.maintenance_client().defragment().await.map(drop)?)
    }

    pub async fn clear_no_space(&self) -> ApiResult<()> {
        let mut client = self.client.maintenance_client();
        let raised = client.alarm(AlarmAction::Get, AlarmType::None, None).await?;
        for alarm in raised.alarms().iter().filter(|alarm| alarm.alarm() == AlarmType::Nospace) {
            let mut options = AlarmOptions::new();
            options.with_member(alarm.member_id());
            client.alarm(AlarmAction::Deactivate, AlarmType::Nospace, Some(options)).await?;
        }
        Ok(())
    }
}
