//! `quorate defrag`.

use crate::{
    members,
    plan::{Draft, Refusal},
};

pub fn plan(draft: &mut Draft) -> Result<(), Refusal> {
    members::require_working_cluster(draft, &[])?;
    members::require_every_member_available(draft)?;
    members::defrag_one_at_a_time(draft)?;
    members::clear_no_space_alarm(draft)
}
