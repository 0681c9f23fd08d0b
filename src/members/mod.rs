//! etcd's members: how they are created, repaired, added, removed, restarted and upgraded.

mod apply;
mod plan;
mod predict;
mod refusal;
mod step;
mod update;

pub use apply::{
    files::{OldFiles, add_files_to_change},
    process::{await_return_after, change_and_await, stop},
    retire::{clear_restore_files, discard_staged_data, retire, retirement, stop_and_set_data_aside},
    snapshot::{new_backup_file, note_saved, save_snapshot, write_snapshot_to_stdout},
    trial::{require_accepted_config, require_open_parents},
};
pub use plan::*;
pub use predict::{predict_data_set_aside, predict_links_restored, predict_member, predict_member_up, predict_retired};
pub use refusal::MemberRefusal;
pub use step::MemberStep;
pub use update::{Programs, TimerChange, Update};
