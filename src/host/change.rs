//! Changes to a host, gathered so that they cost one round trip and happen together.

use std::{
    collections::{BTreeMap, BTreeSet},
    mem::take,
    path::Path,
    time::Duration,
};

use super::{BinDir, File, Host};
use crate::{
    error::{Error, ErrorId, Result},
    ssh::{Input, Script},
};

/// The time limit of a change. It is longer than the time that systemd gives a unit to stop.
const TIME_LIMIT: Duration = Duration::from_secs(120);
const COPY_TIME_LIMIT: Duration = Duration::from_secs(3600);
/// ASCII's record separator ends each text on the way to the host.
const END_OF_TEXT: char = '\x1e';
const UNITS: &str = "/etc/systemd/system";
const WANTS: &str = "/etc/systemd/system/multi-user.target.wants";

/// A batch of changes to one host, which runs in two phases.
///
/// The first phase writes every file beside its target and syncs it. Once all files have arrived, the second phase
/// renames them and carries out the other actions, in the order given. The second phase needs nothing more from the
/// controller, so it finishes even if quorate is killed.
#[derive(Default)]
pub struct Change {
    prepare: Vec<String>,
    /// The verbs that run the uploaded programs, once those have their modes.
    trials: Vec<String>,
    actions: Vec<String>,
    inputs: Vec<Input>,
    /// The path and the content of each text file. These follow the `inputs`, as one more.
    texts: Vec<(String, String)>,
    /// A line with the path of each upload, by the owner and the mode that the file is to get.
    uploads: BTreeMap<(String, u32), String>,
    /// The folders in which renames have not been synced to disk yet.
    unsynced: BTreeSet<String>,
    keep_previous: bool,
    /// True if a unit was enabled after the last reload. Until the next one, systemd calls a running unit disabled, and
    /// newer versions call every unit stale. That reload comes last, so that no start waits for it.
    needs_reload: bool,
    is_slow: bool,
}

fn push<const N: usize>(list: &mut Vec<String>, words: [&str; N]) {
    list.extend(words.map(str::to_owned));
}

impl Change {
    /// Keeps each file that is replaced after this call as `PATH.previous`, until `restore_previous` or `drop_previous`.
    pub fn keep_previous(&mut self) -> &mut Self {
        self.keep_previous = true;
        self
    }

    /// Creates a system user unless the user exists.
    pub fn user(&mut self, name: &str) -> &mut Self {
        push(&mut self.prepare, ["user", name]);
        self
    }

    pub fn folder(&mut self, path: &str, owner: &str, mode: u32) -> &mut Self {
        push(&mut self.prepare, ["folder", path, owner, &format!("{mode:o}")]);
        self
    }

    /// Works like `folder`, but in the second phase, for a folder that another user needs until then.
    pub fn take_over_folder(&mut self, path: &str, owner: &str, mode: u32) -> &mut Self {
        self.add_action(["folder", path, owner, &format!("{mode:o}")])
    }

    pub fn file(&mut self, file: File) -> &mut Self {
        // A shell variable cannot hold a NUL.
        if file.content.contains(['\0', END_OF_TEXT]) {
            return self.add_upload(&file.path, &file.owner, file.mode, Input::Bytes(file.content.into_bytes()));
        }
        self.texts.push((file.path.clone(), file.content));
        self.accept(&file.path, &file.owner, file.mode)
    }

    /// Copies a file of any size from the controller.
    pub fn upload(&mut self, from: &Path, to: &str, owner: &str, mode: u32) -> Result<&mut Self> {
        let input = Input::file(from)
            .map_err(|e| Error::failed(ErrorId::Io, format!("cannot read {}: {e}", from.display())))?;
        Ok(self.add_upload(to, owner, mode, input))
    }

    /// Records on the host that its programs are in `bin_dir`. Every change that installs a program does so first.
    pub fn record_bin_dir(&mut self, bin_dir: &BinDir) -> &mut Self {
        if !bin_dir.is_default() {
            push(&mut self.prepare, ["record-link", bin_dir.as_str(), BinDir::LINK]);
        }
        self
    }

    /// Removes that record, unless a unit is left whose programs are in the folder.
    pub fn forget_bin_dir(&mut self) -> &mut Self {
        self.add_action(["forget-link", BinDir::LINK, &BinDir::UNITS.replace(' ', "\n")])
    }

    /// Installs a copy of a program that is on the host already.
    pub fn copy_program(&mut self, from: &str, to: &str) -> &mut Self {
        push(&mut self.prepare, ["stage-copy", from, to]);
        self.sync_folder_of(to).add_action(["commit", to])
    }

    /// Aborts the change before any file is replaced, unless the uploaded program runs and prints this version.
    pub fn require_version(&mut self, program: &str, version: &str) -> &mut Self {
        self.require_version_by(program, "--version", version)
    }

    /// Works like `require_version`, for a program that prints its version when given `option`.
    pub fn require_version_by(&mut self, program: &str, option: &str, version: &str) -> &mut Self {
        push(&mut self.trials, ["try", program, version, option]);
        self
    }

    /// Installs a program from a file on the host that nothing else uses, and that stays as it is.
    pub fn link_program(&mut self, from: &str, to: &str) -> &mut Self {
        push(&mut self.prepare, ["stage-link", from, to]);
        self.accept(to, "root", 0o755)
    }

    fn add_upload(&mut self, path: &str, owner: &str, mode: u32, input: Input) -> &mut Self {
        push(&mut self.prepare, ["stage", path, &input.size().to_string()]);
        self.inputs.push(input);
        self.accept(path, owner, mode)
    }

    fn accept(&mut self, path: &str, owner: &str, mode: u32) -> &mut Self {
        self.uploads.entry((owner.into(), mode)).or_default().push_str(&format!("{path}\n"));
        if self.keep_previous {
            self.add_action(["keep", path]);
        }
        self.sync_folder_of(path).add_action(["commit", path])
    }

    /// Has the next `sync` cover the folder that holds `path`.
    fn sync_folder_of(&mut self, path: &str) -> &mut Self {
        self.unsynced.extend(path.rsplit_once('/').map(|(folder, _)| folder.to_owned()));
        self
    }

    /// Splits the first phase off as a change of its own, which only uploads the files. `self` keeps the second phase,
    /// which renames them.
    pub fn take_uploads(&mut self) -> Self {
        let (prepare, inputs, uploads) = (take(&mut self.prepare), take(&mut self.inputs), take(&mut self.uploads));
        let (texts, trials) = (take(&mut self.texts), take(&mut self.trials));
        Self { prepare, trials, inputs, texts, uploads, ..Self::default() }
    }

    /// Sets the owner and mode of `path` if it exists. For a folder, the owner is also set on everything inside.
    pub fn set_owner_and_mode(&mut self, path: &str, owner: &str, mode: u32) -> &mut Self {
        self.add_action(["own", path, owner, &format!("{mode:o}")])
    }

    /// Makes `path` a symbolic link to `target`.
    pub fn link(&mut self, target: &str, path: &str) -> &mut Self {
        self.add_action(["link", target, path])
    }

    /// Restores `path` from the copy that `keep_previous` kept, if there is one.
    pub fn restore_previous(&mut self, path: &str) -> &mut Self {
        self.add_action(["put-back", path])
    }

    pub fn drop_previous(&mut self, path: &str) -> &mut Self {
        self.remove(&previous(path))
    }

    pub fn remove(&mut self, path: &str) -> &mut Self {
        self.add_action(["remove", path])
    }

    /// Removes a folder with all its content. Use this only on folders of copies that quorate has made.
    pub fn remove_tree(&mut self, path: &str) -> &mut Self {
        self.add_action(["remove-tree", path])
    }

    pub fn remove_if_empty(&mut self, folder: &str) -> &mut Self {
        self.sync().add_action(["remove-if-empty", folder])
    }

    /// Renames a file or folder, and syncs the rename to disk before the next action begins.
    pub fn rename(&mut self, from: &str, to: &str) -> &mut Self {
        self.add_action(["rename", from, to])
    }

    /// Renames `path` to `PATH.aside-TIME-RANDOM`, if it exists.
    pub fn set_aside(&mut self, path: &str) -> &mut Self {
        self.add_action(["set-aside", path])
    }

    /// Works like `set_aside`, unless links or mounts make `other` the very same folder.
    pub fn set_aside_unless_same(&mut self, path: &str, other: &str) -> &mut Self {
        self.add_action(["unless-same", path, other]).set_aside(path)
    }

    /// Copies a folder, so that `to` appears only once it is complete and on disk. A folder at `to` is set aside.
    pub fn copy_folder(&mut self, from: &str, to: &str) -> &mut Self {
        let partial = format!("{to}.partial");
        self.is_slow = true;
        self.remove_tree(&partial).add_action(["copy", from, &partial]).set_aside(to).rename(&partial, to)
    }

    pub fn reload_units(&mut self) -> &mut Self {
        self.needs_reload = false;
        self.add_action(["reload"])
    }

    pub fn enable(&mut self, unit: &str) -> &mut Self {
        self.needs_reload = true;
        self.unsynced.insert(UNITS.into());
        self.add_action(["enable", unit])
    }

    /// Enables a unit that systemd has not loaded yet, and that `multi-user.target` is to want. Unlike `enable`, this
    /// needs no reload before the unit is started or observed. See `Host::reload_units_in_background`.
    pub fn enable_new(&mut self, unit: &str) -> &mut Self {
        self.unsynced.extend([UNITS.into(), WANTS.into()]);
        self.add_action(["enable-new", &format!("{UNITS}/{unit}"), WANTS])
    }

    pub fn disable(&mut self, unit: &str) -> &mut Self {
        self.add_action(["disable", unit])
    }

    /// Starts the unit without waiting for it to be ready.
    pub fn start(&mut self, unit: &str) -> &mut Self {
        self.sync().add_action(["start", unit])
    }

    /// Starts the unit and waits up to two seconds for it to be ready or to fail. Waiting on the host is faster than
    /// polling from the controller.
    pub fn start_and_wait_briefly(&mut self, unit: &str) -> &mut Self {
        self.sync().add_action(["start-and-linger", unit])
    }

    pub fn stop(&mut self, unit: &str) -> &mut Self {
        self.add_action(["stop", unit])
    }

    /// Waits up to about a second for `path` to exist, and then continues either way.
    pub fn wait_briefly_for(&mut self, path: &str) -> &mut Self {
        self.add_action(["await", path])
    }

    /// Makes sure that the files so far are on disk before the next action begins.
    pub fn sync(&mut self) -> &mut Self {
        let folders = Vec::from_iter(take(&mut self.unsynced));
        if folders.is_empty() { self } else { self.add_action(["sync", &folders.join("\n")]) }
    }

    /// Ends the first phase with the verbs that deal with many files at once.
    fn finish_uploads(&mut self) {
        if !self.texts.is_empty() {
            let paths: String = self.texts.iter().map(|(path, _)| format!("{path}\n")).collect();
            let texts: String = self.texts.iter().map(|(_, text)| format!("{text}{END_OF_TEXT}")).collect();
            push(&mut self.prepare, ["stage-texts", &paths, &texts.len().to_string(), &END_OF_TEXT.to_string()]);
            self.inputs.push(Input::Bytes(texts.into_bytes()));
        }
        for ((owner, mode), paths) in &self.uploads {
            push(&mut self.prepare, ["accept", paths, owner, &format!("{mode:o}")]);
        }
        self.prepare.append(&mut self.trials);
        push(&mut self.prepare, ["sync-uploads"]);
    }

    fn add_action<const N: usize>(&mut self, words: [&str; N]) -> &mut Self {
        push(&mut self.actions, words);
        self
    }
}

/// Returns the path at which `Change::keep_previous` keeps the old copy of a file.
pub fn previous(path: &str) -> String {
    format!("{path}.previous")
}

impl Host {
    /// Carries out `change` on this host. `progress` is called with the bytes sent so far and the total.
    pub async fn change(&self, mut change: Change, progress: impl Fn(u64, u64) + Send + Sync + 'static) -> Result<()> {
        if change.needs_reload {
            change.reload_units();
        }
        change.sync().finish_uploads();
        let script =
            Script::new("make the change", include_str!("change.sh")).args(change.prepare).args(change.actions);
        let script = change.inputs.into_iter().fold(script, Script::input);
        self.run(script.on_progress(progress).timeout(if change.is_slow { COPY_TIME_LIMIT } else { TIME_LIMIT }))
            .await
            .map(drop)
    }
}

#[cfg(test)]
#[cfg(target_os = "linux")]
mod tests {
    use std::{fs, io::Write, os::unix::fs::PermissionsExt, process::Command};

    use super::*;

    /// Runs the change in a shell on this machine, without the last `missing` bytes of its input.
    fn succeeds_in(shell: &str, mut change: Change, missing: usize) -> bool {
        change.finish_uploads();
        let mut input = Vec::new();
        for part in &change.inputs {
            let Input::Bytes(bytes) = part else { panic!("only texts are expected") };
            input.extend(bytes);
        }
        let (stdin, mut writer) = std::io::pipe().unwrap();
        writer.write_all(&input[..input.len() - missing]).unwrap();
        drop(writer);
        let mut command = Command::new(shell);
        command.args(["-euc", include_str!("change.sh"), "change"]).args(change.prepare).args(change.actions);
        command.env("LC_ALL", "C").stdin(stdin).output().unwrap().status.success()
    }

    #[test]
    fn texts_arrive_byte_for_byte_or_not_at_all() {
        let every_character: String = ('\u{1}'..='\u{24f}').filter(|&it| it != END_OF_TEXT).collect();
        let texts = ["", "\n\n", "a\0b", "-n %s \\n * $(exit 1)", "a\x1eb", &every_character, "", ""];
        for shell in ["sh", "bash"] {
            let folder = tempfile::tempdir().unwrap();
            let path = |index: usize| format!("{}/a folder/{index}", folder.path().display());
            let change = || {
                let mut change = Change::default();
                for (index, text) in texts.into_iter().enumerate() {
                    change.file(File { mode: 0o640, ..File::public(path(index), text) });
                }
                change
            };
            assert!(!succeeds_in(shell, change(), 1));
            assert_eq!(fs::read_dir(folder.path().join("a folder")).unwrap().count(), 0);

            assert!(succeeds_in(shell, change(), 0));
            for (index, text) in texts.into_iter().enumerate() {
                assert_eq!(fs::read_to_string(path(index)).unwrap(), text, "{shell}");
                assert_eq!(fs::metadata(path(index)).unwrap().permissions().mode() & 0o777, 0o640);
            }
        }
    }
}
