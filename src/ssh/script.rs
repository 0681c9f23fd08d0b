//! A script for a host, with its arguments and input, and what came of it.

use std::{borrow::Cow, path::PathBuf, time::Duration};

pub(super) type Progress = Box<dyn Fn(u64, u64) + Send + Sync>;

/// Runs as root under `sh` with `set -eu`, in `/`, with umask 022 and only `PATH`, `HOME` and `LC_ALL=C` set.
///
/// It starts once its text and arguments have arrived whole, and then runs to its end whatever becomes of the
/// connection: its stdin may end early, and it ignores SIGHUP and SIGTERM. So do its children, unless they set a
/// handler, as `timeout` does. It may leave a process in the background, with stdout and stderr redirected.
pub struct Script {
    pub(super) name: &'static str,
    pub(super) text: Cow<'static, str>,
    pub(super) arguments: Vec<String>,
    pub(super) inputs: Vec<Input>,
    pub(super) progress: Option<Progress>,
    pub(super) timeout: Duration,
}

pub enum Input {
    Bytes(Vec<u8>),
    /// Streamed from the controller's disk.
    File(PathBuf),
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Output {
    pub status: i32,
    pub stdout: Vec<u8>,
    pub stderr: String,
}

impl Script {
    pub fn new(name: &'static str, text: impl Into<Cow<'static, str>>) -> Self {
        let timeout = Duration::from_secs(60);
        Self { name, text: text.into(), arguments: Vec::new(), inputs: Vec::new(), progress: None, timeout }
    }

    pub fn name(&self) -> &'static str {
        self.name
    }

    /// Arguments are logged, and show in the host's process list. A secret goes in `input`.
    #[must_use]
    pub fn arg(self, argument: impl ToString) -> Self {
        self.args([argument])
    }

    #[must_use]
    pub fn args(mut self, arguments: impl IntoIterator<Item = impl ToString>) -> Self {
        self.arguments.extend(arguments.into_iter().map(|argument| argument.to_string()));
        self
    }

    /// Appends to the script's stdin. What the script leaves unread is discarded.
    #[must_use]
    pub fn input(mut self, input: Input) -> Self {
        self.inputs.push(input);
        self
    }

    /// Called with the bytes of input sent so far, and their total.
    #[must_use]
    pub fn on_progress(mut self, progress: impl Fn(u64, u64) + Send + Sync + 'static) -> Self {
        self.progress = Some(Box::new(progress));
        self
    }

    /// How long it may run after the last of its input, or of a download, has moved. Past that the session is lost.
    #[must_use]
    pub fn timeout(mut self, timeout: Duration) -> Self {
        self.timeout = timeout;
        self
    }
}

/// Makes any text but NUL one word of a POSIX shell.
pub fn quote(text: &str) -> String {
    let plain = |c: char| c.is_ascii_alphanumeric() || "_-+.,/:@=".contains(c);
    // zsh expands a leading `=`.
    if !text.is_empty() && !text.starts_with('=') && text.chars().all(plain) {
        text.to_owned()
    } else {
        format!("'{}'", text.replace('\'', r"'\''"))
    }
}

/// The words, quoted, with spaces between them.
pub(super) fn quote_all(words: impl IntoIterator<Item = impl AsRef<str>>) -> String {
    words.into_iter().map(|word| quote(word.as_ref())).collect::<Vec<_>>().join(" ")
}
