//! Who has changed the cluster, when and how, and which certificates were issued to outside clients.
//!
//! Every member keeps the whole history. The state folder keeps the entries that were made from it or that it has
//! caught up with, which is how `up` tells that an inventory may be older than the cluster.

mod store;

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
pub use store::{FILE, Histories};

use crate::{difference::SettingChange, etcd::Auth, pki::Certificate};

/// This many of the newest entries are kept, and as many of the newest that changed a setting.
const KEPT: usize = 100;

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct History {
    /// The oldest entry is first.
    pub entries: Vec<Entry>,
    /// The newest certificate of each outside client in PEM, by the client's name.
    #[serde(default)]
    issued: BTreeMap<String, String>,
}

/// One run of quorate that has changed something.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Entry {
    /// The entries are ordered by this number, because the clocks of two operators may differ.
    pub number: u64,
    /// A random word that tells this run from any other.
    pub run: String,
    /// When the run began to change things, in the form of RFC 3339.
    pub time: String,
    pub user: String,
    pub machine: String,
    pub command: String,
    pub settings: Vec<SettingChange>,
    pub outcome: Outcome,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum Outcome {
    /// The run was killed, or is still at work.
    Unfinished,
    Failed,
    Done,
}

impl History {
    pub fn next_number(&self) -> u64 {
        self.entries.last().map_or(1, |entry| entry.number.saturating_add(1))
    }

    /// Adds the entry, unless the history has a later state of the same run.
    pub fn add(&mut self, entry: Entry) {
        match self.entries.iter_mut().find(|known| known.run == entry.run) {
            Some(known) if known.outcome > entry.outcome => {}
            Some(known) => *known = entry,
            None => self.entries.push(entry),
        }
        self.entries.sort_by(|one, other| (one.number, &one.time).cmp(&(other.number, &other.time)));
        let (mut left, mut left_with_settings) =
            (self.entries.len(), self.entries.iter().filter(|entry| !entry.settings.is_empty()).count());
        self.entries.retain(|entry| {
            let has_settings = !entry.settings.is_empty();
            let is_kept = left <= KEPT || has_settings && left_with_settings <= KEPT;
            (left, left_with_settings) = (left - 1, left_with_settings - usize::from(has_settings));
            is_kept
        });
    }

    pub fn merge(&mut self, other: Self) {
        other.entries.into_iter().for_each(|entry| self.add(entry));
        let start = |pem: &str| Certificate::parse(pem).map(|certificate| certificate.not_before);
        for (name, pem) in other.issued {
            if self.issued.get(&name).is_none_or(|known| start(known) < start(&pem)) {
                self.issued.insert(name, pem);
            }
        }
    }

    pub fn add_issued(&mut self, name: &str, certificate: &Certificate) {
        self.issued.insert(name.into(), certificate.pem());
    }

    /// Returns the certificate of each outside client, except for those that `auth` shows to be revoked.
    pub fn issued<'a>(&'a self, auth: Option<&'a Auth>) -> impl Iterator<Item = (&'a str, Certificate)> {
        let in_use = self.issued.iter().filter(move |(name, _)| auth.is_none_or(|auth| auth.users.contains_key(*name)));
        in_use.filter_map(|(name, pem)| Some((name.as_str(), Certificate::parse(pem)?)))
    }

    fn has(&self, entry: &Entry) -> bool {
        self.entries.iter().any(|known| known.run == entry.run)
    }
}

impl Entry {
    /// Returns who made the entry, and when.
    pub fn author(&self) -> String {
        format!("{}@{} at {}", self.user, self.machine, self.time)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn entry(number: u64, has_settings: bool, outcome: Outcome) -> Entry {
        let change = SettingChange { name: "a".into(), old: None, new: Some(number.into()), hosts: Vec::new() };
        let (run, settings) = (number.to_string(), Vec::from_iter(has_settings.then_some(change)));
        let [time, user, machine, command] = Default::default();
        Entry { number, run, time, user, machine, command, settings, outcome }
    }

    #[test]
    fn the_history_is_bounded_and_chores_do_not_push_settings_out() {
        let mut history = History::default();
        (1..=400).for_each(|number| history.add(entry(number, number <= 150, Outcome::Done)));
        let numbers: Vec<u64> = history.entries.iter().map(|entry| entry.number).collect();
        assert_eq!(numbers, (51..=150).chain(301..=400).collect::<Vec<_>>());
    }

    #[test]
    fn a_member_that_missed_the_end_of_a_run_does_not_hide_that_end() {
        let of = |entries: Vec<Entry>| History { entries, ..History::default() };
        let whole = of(vec![entry(1, false, Outcome::Done), entry(2, false, Outcome::Failed)]);
        let behind = of(vec![entry(1, false, Outcome::Unfinished)]);
        for (mut one, other) in [(whole.clone(), behind.clone()), (behind, whole.clone())] {
            one.merge(other);
            assert_eq!(one, whole);
        }
    }
}
