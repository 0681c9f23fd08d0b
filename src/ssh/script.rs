//! A shell script for a host, with its arguments and input.

use std::{borrow::Cow, path::PathBuf, sync::Arc, time::Duration};

pub type Progress = Arc<dyn Fn(u64, u64) + Send + Sync>;

/// It runs as root under `sh -eu`. Secrets belong in its input, never in its arguments, which are logged.
pub struct Script {
    name: &'static str,
    text: Cow<'static, str>,
    arguments: Vec<String>,
    pub(super) inputs: Vec<Input>,
    pub(super) progress: Option<Progress>,
    pub(super) timeout: Duration,
}

pub enum Input {
    Bytes(Vec<u8>),
    File(PathBuf),
}

pub struct Output {
    pub status: i32,
    pub stdout: Vec<u8>,
    pub stderr: String,
}

impl Script {
    /// `name` completes "cannot ...".
    pub fn new(name: &'static str, text: impl Into<Cow<'static, str>>) -> Self {
        Self {
            name,
            text: text.into(),
            arguments: vec![],
            inputs: vec![],
            progress: None,
            timeout: Duration::from_secs(60),
        }
    }

    pub fn name(&self) -> &'static str {
        self.name
    }

    pub fn arg(self, argument: impl ToString) -> Self {
        self.args([argument])
    }

    pub fn args(mut self, arguments: impl IntoIterator<Item = impl ToString>) -> Self {
        self.arguments.extend(arguments.into_iter().map(|argument| argument.to_string()));
        self
    }

    /// Appends to its stdin.
    pub fn input(mut self, input: Input) -> Self {
        self.inputs.push(input);
        self
    }

    /// `progress` hears the bytes of input sent, and their total.
    pub fn on_progress(self, progress: impl Fn(u64, u64) + Send + Sync + 'static) -> Self {
        Self { progress: Some(Arc::new(progress)), ..self }
    }

    /// How long it may run once its input is sent.
    pub fn timeout(self, timeout: Duration) -> Self {
        Self { timeout, ..self }
    }

    pub(super) fn quoted_arguments(&self) -> String {
        self.arguments.iter().map(|argument| quote(argument)).collect::<Vec<_>>().join(" ")
    }

    pub(super) fn source(&self) -> String {
        format!("set -- {}\n{}", self.quoted_arguments(), self.text.trim_end())
    }
}

/// One word of a POSIX shell.
pub fn quote(text: &str) -> String {
    let is_plain = !text.is_empty() && text.chars().all(|c| c.is_ascii_alphanumeric() || "_-./:@,+".contains(c));
    if is_plain { text.into() } else { format!("'{}'", text.replace('\0', "").replace('\'', r"'\''")) }
}
