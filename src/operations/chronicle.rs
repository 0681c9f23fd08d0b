//! Enters a run in the cluster's history, and holds its plan against what others have entered.

use super::{Intent, LockHolder};
use crate::{
    apply::Apply,
    difference::SettingChange,
    history::{Entry, Histories, Outcome},
    pki::date,
    plan::Plan,
    secret::redact,
    ssh::quote,
};

pub struct Chronicle<'a> {
    apply: &'a Apply<'a>,
    histories: Histories,
    /// The entry of this run, once the run has begun to change things.
    entry: Option<Entry>,
}

impl<'a> Chronicle<'a> {
    pub async fn read(apply: &'a Apply<'a>) -> Self {
        Self { apply, histories: Histories::read(apply.observer, apply.report).await, entry: None }
    }

    /// Warns of each setting that somebody else has changed since this state folder last caught up. If the plan goes
    /// back to an earlier value, the inventory is probably an old copy, so the operator is asked.
    pub fn guard_settings_of_others(&self, plan: &mut Plan) {
        for change in &plan.difference.settings {
            let mut theirs =
                self.histories.unseen_settings().filter(|(_, theirs)| theirs.name == change.name).peekable();
            let Some(&(entry, newest)) =
                theirs.peek().filter(|(_, newest)| newest.new != change.new || change.has_hidden_value())
            else {
                continue;
            };
            let is_undone = theirs.any(|(_, theirs)| theirs.old == change.new);
            let verb = if is_undone { "undoes" } else { "overrides" };
            plan.warnings.push(format!(
                "this plan {verb} a change from another state folder: {} set {newest}; check that your inventory is the newest",
                entry.author()
            ));
            plan.needs_consent |= is_undone;
        }
    }

    /// The entry is written before the first step, so that a run that is killed has one too.
    pub async fn begin(&mut self, holder: &LockHolder, settings: &[SettingChange]) {
        let words: Vec<String> =
            std::env::args_os().skip(1).map(|word| quote(&redact(&word.to_string_lossy()))).collect();
        let entry = self.entry.get_or_insert_with(|| Entry {
            number: self.histories.all.next_number(),
            run: holder.run.clone(),
            time: date(time::OffsetDateTime::now_utc().unix_timestamp()),
            user: holder.user.clone(),
            machine: holder.machine.clone(),
            command: format!("{:.200}", words.join(" ")),
            settings: Vec::new(),
            outcome: Outcome::Unfinished,
        });
        entry.settings.extend(Vec::from_iter(settings.iter().filter(|it| !entry.settings.contains(it)).cloned()));
        self.save().await;
    }

    pub async fn end(mut self, intent: &Intent, is_done: bool) {
        match intent {
            // The history has ended with the cluster.
            Intent::ResetAll { .. } => return,
            // The cluster is now as this inventory says, whatever others have done before.
            Intent::Up if is_done => self.histories.own = self.histories.all.clone(),
            Intent::IssueClient { files, .. } if is_done => {
                files
                    .certificate()
                    .iter()
                    .for_each(|it| self.histories.change_both(|all| all.add_issued(&files.name, it)));
            }
            _ if self.entry.is_none() => return,
            _ => {}
        }
        if let Some(entry) = &mut self.entry {
            entry.outcome = if is_done { Outcome::Done } else { Outcome::Failed };
        }
        self.save().await;
    }

    async fn save(&mut self) {
        let Apply { observer, report, .. } = self.apply;
        self.entry.iter().for_each(|entry| self.histories.change_both(|history| history.add(entry.clone())));
        // A cluster that is being created has no state folder yet.
        let has_folder = observer.keyring.folder.path("state.json").exists();
        let in_folder = if has_folder { self.histories.save_in_state_folder(observer) } else { Ok(()) };
        let on_members = if self.entry.is_some() { self.histories.save_on_members(observer).await } else { Ok(()) };
        if let Err(error) = in_folder.and(on_members) {
            report.warn(format!("`quorate history` may not show this run: {}", error.headline()));
        }
    }
}
