//! The message of a finding.

use std::fmt;

use serde::{Serialize, Serializer};

use crate::host::HostName;

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum Message {
    Plain(String),
    /// A message that names the source host of a flow. The name is kept apart from the text, so that the report can
    /// put several sources in its place.
    WithSource {
        before: String,
        source: HostName,
        after: String,
    },
}

impl Message {
    /// Makes the message "BEFORE SOURCE AFTER".
    pub fn with_source(before: impl Into<String>, source: &HostName, after: impl Into<String>) -> Self {
        Self::WithSource { before: before.into(), source: source.clone(), after: after.into() }
    }

    /// Returns the text, with `sources` in place of the source host if the message names one.
    pub fn text_for(&self, sources: &str) -> String {
        match self {
            Self::Plain(text) => text.clone(),
            Self::WithSource { before, after, .. } => format!("{before} {sources} {after}"),
        }
    }

    pub fn push_str(&mut self, suffix: &str) {
        let (Self::Plain(end) | Self::WithSource { after: end, .. }) = self;
        end.push_str(suffix);
    }
}

impl<T: Into<String>> From<T> for Message {
    fn from(text: T) -> Self {
        Self::Plain(text.into())
    }
}

impl fmt::Display for Message {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Plain(text) => f.write_str(text),
            Self::WithSource { source, .. } => f.write_str(&self.text_for(source.as_str())),
        }
    }
}

impl Serialize for Message {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}
