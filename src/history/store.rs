//! Reads and writes the history on the members and in the state folder.

use std::time::Duration;

use futures::future::join_all;

use super::{Entry, History};
use crate::{
    difference::SettingChange,
    error::{Error, ErrorId, Result},
    etcd::layout,
    host::{Change, File, HostName},
    observe::Observer,
    report::{Report, duration},
    storage::format::{self, Unreadable},
};

/// The name of the history in the state folder.
pub const FILE: &str = "history.json";
/// A member whose disk hangs must not hold up its own removal.
const TIME_LIMIT: Duration = Duration::from_secs(10);

#[derive(Debug, Clone, Default)]
pub struct Histories {
    /// All that the members and the state folder know.
    pub all: History,
    /// What the state folder knows.
    pub own: History,
    /// True if a newer quorate has written one of the copies, so that none may be replaced.
    is_read_only: bool,
    /// The members whose copies could not be read, and so must not be replaced.
    unread: Vec<HostName>,
}

impl Histories {
    /// A copy that cannot be read is warned of and left out, because no repair may depend on the history.
    pub async fn read(observer: &Observer<'_>, report: &Report) -> Self {
        let hosts: Vec<HostName> = observer.peek(|last| last.our_machines().map(|(host, _)| host.clone()).collect());
        let read = async |host: &HostName| {
            let files = observer.in_time(host, observer.fleet.host(host)?.files([layout::HISTORY]));
            Ok(in_time(host, files).await?.remove(layout::HISTORY))
        };
        let (mut copies, mut unread, folder) = (Vec::new(), Vec::new(), &observer.keyring.folder);
        for (host, copy) in hosts.iter().zip(join_all(hosts.iter().map(read)).await) {
            match copy {
                Ok(file) => copies.extend(file.map(|file| (format!("{} on {host}", layout::HISTORY), file.content))),
                Err(Error { message, .. }) => {
                    report.warn(format!("the history on {host} is left out: {message}"));
                    unread.push(host.clone());
                }
            }
        }
        let mut is_read_only = false;
        let mut parse = |place: String, text: String| {
            format::read::<History>(&text).unwrap_or_else(|why| {
                is_read_only |= matches!(why, Unreadable::Newer(_));
                report.warn(format!("cannot use {place}: {why}"));
                History::default()
            })
        };
        let own = folder.read(FILE).ok().flatten().map(|text| parse(folder.path(FILE).display().to_string(), text));
        let mut all = History::default();
        copies.into_iter().for_each(|(place, text)| all.merge(parse(place, text)));
        all.merge(own.clone().unwrap_or_default());
        Self { all, own: own.unwrap_or_default(), is_read_only, unread }
    }

    /// Returns the settings that were changed from other state folders, and that this one has not caught up with.
    /// The newest is first.
    pub fn unseen_settings(&self) -> impl Iterator<Item = (&Entry, &SettingChange)> {
        let unseen = self.all.entries.iter().rev().filter(|entry| !self.own.has(entry));
        unseen.flat_map(|entry| entry.settings.iter().map(move |change| (entry, change)))
    }

    pub fn change_both(&mut self, change: impl Fn(&mut History)) {
        change(&mut self.all);
        change(&mut self.own);
    }

    pub fn save_in_state_folder(&self, observer: &Observer<'_>) -> Result<()> {
        if self.is_read_only || self.own == History::default() {
            return Ok(());
        }
        observer.keyring.folder.write(FILE, format::write(&self.own)?.as_bytes()).map(drop)
    }

    /// Writes the history to the members that answer. It is enough if one of them takes it.
    pub async fn save_on_members(&self, observer: &Observer<'_>) -> Result<()> {
        let hosts: Vec<HostName> = observer.peek(|last| {
            let answering = last.members.iter().filter(|member| member.host_reachable && member.live().is_some());
            answering
                .filter(|member| !self.is_read_only && !self.unread.contains(&member.host))
                .map(|member| member.host.clone())
                .collect()
        });
        let file = File::private(layout::HISTORY, "root", format::write(&self.all)?);
        let write = async |host: &HostName| {
            let mut change = Change::default();
            change.file(file.clone());
            in_time(host, observer.fleet.host(host)?.change(change, |_, _| {})).await
        };
        join_all(hosts.iter().map(write)).await.into_iter().reduce(Result::or).unwrap_or(Ok(()))
    }
}

async fn in_time<T>(host: &HostName, work: impl Future<Output = Result<T>>) -> Result<T> {
    let late = |_| {
        Error::failed(
            ErrorId::Host,
            format!("{} cannot be read or written in {}", layout::HISTORY, duration(TIME_LIMIT)),
        )
        .on(host)
    };
    tokio::time::timeout(TIME_LIMIT, work).await.map_err(late)?
}
