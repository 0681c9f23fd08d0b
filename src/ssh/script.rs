//! A script for a host, with its arguments, its input and its output.

use std::{
    borrow::Cow,
    io,
    ops::Range,
    path::{Path, PathBuf},
    time::Duration,
};

pub(super) type Progress = Box<dyn Fn(u64, u64) + Send + Sync>;

/// A script runs as root under `sh` with `set -eu`, in `/`, with umask 022 and only `PATH`, `HOME` and `LC_ALL=C` set.
///
/// The script starts once its text and arguments have arrived completely. It then runs to its end even if the
/// connection breaks: its stdin may end early, and it ignores SIGHUP and SIGTERM. Its children ignore those signals
/// too, unless they set a handler, as `timeout` does. A script may leave a process in the background if it redirects
/// that process's stdout and stderr.
///
/// The text is sent without its indentation and without the lines that begin with `#`.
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
    /// These bytes of a file are streamed from the controller's disk.
    FilePart(PathBuf, Range<u64>),
}

impl Input {
    /// Returns the whole file, at its present length.
    pub fn file(path: &Path) -> io::Result<Self> {
        Ok(Self::FilePart(path.into(), 0..path.metadata()?.len()))
    }

    pub fn size(&self) -> u64 {
        match self {
            Self::Bytes(bytes) => bytes.len() as u64,
            Self::FilePart(_, range) => range.end - range.start,
        }
    }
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

    /// Adds an argument. Arguments are logged and appear in the host's process list, so pass a secret with `input`.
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

    /// Sets a function that is called with the bytes of input sent so far, and with the total.
    #[must_use]
    pub fn on_progress(mut self, progress: impl Fn(u64, u64) + Send + Sync + 'static) -> Self {
        self.progress = Some(Box::new(progress));
        self
    }

    /// Sets how long the script may run after the last byte of its input or of a download was transferred. If the
    /// script runs longer, the session is lost.
    #[must_use]
    pub fn timeout(mut self, timeout: Duration) -> Self {
        self.timeout = timeout;
        self
    }
}

/// Quotes any text without a NUL as one word for a POSIX shell.
pub fn quote(text: &str) -> String {
    let plain = |c: char| c.is_ascii_alphanumeric() || "_-+.,/:@=".contains(c);
    // zsh expands a leading `=`.
    if !text.is_empty() && !text.starts_with('=') && text.chars().all(plain) {
        text.to_owned()
    } else {
        format!("'{}'", text.replace('\'', r"'\''"))
    }
}

/// Quotes each word, and joins the words with spaces.
pub(super) fn quote_all(words: impl IntoIterator<Item = impl AsRef<str>>) -> String {
    words.into_iter().map(|word| quote(word.as_ref())).collect::<Vec<_>>().join(" ")
}
