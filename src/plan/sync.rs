//! The end of every plan that may have changed the membership: all that lists the members gets the new list.

use super::{Draft, Refusal, Update};

impl Draft<'_> {
    pub fn sync(&mut self) -> Result<(), Refusal> {
        let members = &self.expected.members;
        self.removed
            .retain(|gone| members.iter().all(|member| member.host != gone.host && member.peer_url != gone.peer_url));
        self.revoke_removed()?;
        self.record()?;
        let write = |host: &crate::host::HostName| {
            let works = self.expected.member_on(host).is_some_and(|member| member.serves());
            let (enabled, has_previous) =
                self.etcd(host).map_or((true, false), |etcd| (etcd.unit.enabled, etcd.has_previous));
            Self::write(
                host,
                Update { enable: works && !enabled, drop_previous: works && has_previous, ..self.lists(host, true) },
            )
        };
        let mut homes = self.homes();
        homes.sort();
        self.stage(homes.iter().map(write).collect::<Vec<_>>(), [])?;
        self.hand_off()
    }
}
