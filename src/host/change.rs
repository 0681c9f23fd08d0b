//! Changes to a host, gathered so that they cost one round trip and happen together.

use std::{collections::BTreeSet, path::Path, time::Duration};

use super::{File, Host};
use crate::{
    error::{Error, ErrorId, Result},
    ssh::{Input, Script},
};

/// Above the time that systemd gives a unit to stop.
const TIME_LIMIT: Duration = Duration::from_secs(120);

/// First every file is written beside its target and synced. Only when all have arrived are they renamed and the
/// other actions carried out, in the order given. That second half needs nothing more from the controller, so it
/// finishes even if quorate is killed: a unit is never left with new files and an old process.
#[derive(Default)]
pub struct Change {
    prepare: Vec<String>,
    actions: Vec<String>,
    inputs: Vec<Input>,
    /// Folders with renames that are not synced yet.
    unsynced: BTreeSet<String>,
    keep_previous: bool,
}

fn push<const N: usize>(list: &mut Vec<String>, words: [&str; N]) {
    list.extend(words.map(str::to_owned));
}

impl Change {
    /// From here on, a replaced file stays as `PATH.previous` until `put_back` or `drop_previous`.
    pub fn keep_previous(&mut self) -> &mut Self {
        self.keep_previous = true;
        self
    }

    pub fn user(&mut self, name: &str) -> &mut Self {
        push(&mut self.prepare, ["user", name]);
        self
    }

    pub fn folder(&mut self, path: &str, owner: &str, mode: u32) -> &mut Self {
        push(&mut self.prepare, ["folder", path, owner, &format!("{mode:o}")]);
        self
    }

    pub fn file(&mut self, file: File) -> &mut Self {
        let size = file.content.len() as u64;
        self.stage(&file.path, &file.owner, file.mode, size, Input::Bytes(file.content.into_bytes()))
    }

    /// Copies a file of any size from the controller.
    pub fn upload(&mut self, from: &Path, to: &str, owner: &str, mode: u32) -> Result<&mut Self> {
        let metadata =
            from.metadata().map_err(|e| Error::failed(ErrorId::Io, format!("cannot read {}: {e}", from.display())))?;
        Ok(self.stage(to, owner, mode, metadata.len(), Input::File(from.into())))
    }

    /// Stops the change before anything is replaced, unless the uploaded program runs and has this version.
    pub fn require_version(&mut self, program: &str, version: &str) -> &mut Self {
        self.require_version_by(program, "--version", version)
    }

    /// The same for a program that has its own `option` for that.
    pub fn require_version_by(&mut self, program: &str, option: &str, version: &str) -> &mut Self {
        push(&mut self.prepare, ["try", program, version, option]);
        self
    }

    fn stage(&mut self, path: &str, owner: &str, mode: u32, size: u64, input: Input) -> &mut Self {
        push(&mut self.prepare, ["stage", path, owner, &format!("{mode:o}"), &size.to_string()]);
        self.inputs.push(input);
        if self.keep_previous {
            self.act(["keep", path]);
        }
        self.unsynced.extend(path.rsplit_once('/').map(|(folder, _)| folder.to_owned()));
        self.act(["commit", path])
    }

    /// Splits off the first half: a change that only brings the files, which the rest then renames.
    pub fn take_uploads(&mut self) -> Self {
        Self { prepare: std::mem::take(&mut self.prepare), inputs: std::mem::take(&mut self.inputs), ..Self::default() }
    }

    /// Sets the owner and mode of what exists. The owner of a folder also gets all that is in it.
    pub fn own(&mut self, path: &str, owner: &str, mode: u32) -> &mut Self {
        self.act(["own", path, owner, &format!("{mode:o}")])
    }

    /// Makes `path` a symbolic link to `target`.
    pub fn link(&mut self, target: &str, path: &str) -> &mut Self {
        self.act(["link", target, path])
    }

    pub fn put_back(&mut self, path: &str) -> &mut Self {
        self.act(["put-back", path])
    }

    pub fn drop_previous(&mut self, path: &str) -> &mut Self {
        self.remove(&previous(path))
    }

    pub fn remove(&mut self, path: &str) -> &mut Self {
        self.act(["remove", path])
    }

    /// Only for a folder of copies that quorate has made.
    pub fn remove_tree(&mut self, path: &str) -> &mut Self {
        self.act(["remove-tree", path])
    }

    pub fn remove_if_empty(&mut self, folder: &str) -> &mut Self {
        self.sync().act(["remove-if-empty", folder])
    }

    /// Durable before the next action begins.
    pub fn rename(&mut self, from: &str, to: &str) -> &mut Self {
        self.act(["rename", from, to])
    }

    /// Renames `path` to `PATH.aside-TIME-RANDOM`, if it exists.
    pub fn set_aside(&mut self, path: &str) -> &mut Self {
        self.act(["set-aside", path])
    }

    pub fn reload_units(&mut self) -> &mut Self {
        self.act(["reload"])
    }

    pub fn enable(&mut self, unit: &str) -> &mut Self {
        self.unsynced.insert("/etc/systemd/system".into());
        self.act(["enable", unit])
    }

    pub fn disable(&mut self, unit: &str) -> &mut Self {
        self.act(["disable", unit])
    }

    /// Does not wait for the unit to be ready.
    pub fn start(&mut self, unit: &str) -> &mut Self {
        self.sync().act(["start", unit])
    }

    /// Waits up to two seconds for the unit to be ready or to fail, which costs less than asking again and again.
    pub fn start_and_linger(&mut self, unit: &str) -> &mut Self {
        self.sync().act(["start-and-linger", unit])
    }

    pub fn stop(&mut self, unit: &str) -> &mut Self {
        self.act(["stop", unit])
    }

    /// Lingers for up to a second, until `path` exists.
    pub fn linger_for(&mut self, path: &str) -> &mut Self {
        self.act(["await", path])
    }

    fn sync(&mut self) -> &mut Self {
        for folder in std::mem::take(&mut self.unsynced) {
            self.act(["sync", &folder]);
        }
        self
    }

    fn act<const N: usize>(&mut self, words: [&str; N]) -> &mut Self {
        push(&mut self.actions, words);
        self
    }
}

/// Where `Change::keep_previous` keeps a file.
pub fn previous(path: &str) -> String {
    format!("{path}.previous")
}

impl Host {
    /// `progress` hears the bytes sent and their total.
    pub async fn change(&self, mut change: Change, progress: impl Fn(u64, u64) + Send + Sync + 'static) -> Result<()> {
        change.sync();
        let script =
            Script::new("make the change", include_str!("change.sh")).args(change.prepare).args(change.actions);
        let script = change.inputs.into_iter().fold(script, Script::input);
        self.run(script.on_progress(progress).timeout(TIME_LIMIT)).await.map(drop)
    }
}
