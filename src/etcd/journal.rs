//! Reads causes out of etcd's journal.

use serde_json::Value;

use super::config::NO_DATA;
use crate::host::JournalLine;

/// A running member repeats its complaints every few seconds, so a complaint that is older than this no longer holds.
const RECENT_SECONDS: i64 = 10;
const LONGEST_REASON: usize = 300;

/// A line of the journal, which is either etcd's JSON or plain text from Go or systemd.
struct Entry<'a> {
    text: &'a str,
    json: Value,
}

impl<'a> Entry<'a> {
    fn new(line: &'a JournalLine) -> Self {
        Self { text: &line.text, json: serde_json::from_str(&line.text).unwrap_or(Value::Null) }
    }

    fn field(&self, name: &str) -> &str {
        self.json.get(name).and_then(Value::as_str).unwrap_or_default()
    }

    fn is_from_systemd(&self) -> bool {
        self.text.starts_with("etcd.service: ") || self.text.starts_with("Failed to start")
    }

    /// Rates how well this line explains an exit.
    fn weight(&self) -> u8 {
        match self.field("level") {
            "" if self.text.contains("oom-kill") || self.text.contains("OOM killer") => 7,
            _ if self.text.contains("permanently removed") || self.text.contains(NO_DATA) => 6,
            "fatal" | "panic" => 5,
            "" if self.text.starts_with("panic: ")
                || self.text.starts_with("fatal error: ")
                || self.text.contains("Failed at step") =>
            {
                4
            }
            "error" => 3,
            "warn" if self.field("msg").starts_with("failed to verify flags") => 3,
            "" if self.text.contains("error verifying flags") => 3,
            "" if !self.is_from_systemd() => 2,
            "" if self.text.contains("process exited") => 1,
            _ => 0,
        }
    }

    fn summary(&self) -> String {
        let summary = match (self.field("msg"), self.field("error")) {
            ("", _) => self.text.to_owned(),
            (message, "") => message.to_owned(),
            // etcd logs every error at its start under one of these messages, which say nothing themselves.
            ("discovery failed" | "failed to verify flags" | "server error", error) => error.to_owned(),
            (message, error) => format!("{message}: {error}"),
        };
        // A long line is shortened in the middle, because `member count is unequal` comes after the whole member list.
        let characters: Vec<char> = summary.chars().collect();
        match characters.len().checked_sub(LONGEST_REASON / 2).filter(|_| characters.len() > LONGEST_REASON) {
            Some(end) => {
                characters.iter().take(LONGEST_REASON / 2).chain(&['…']).chain(characters.iter().skip(end)).collect()
            }
            None => summary,
        }
    }
}

/// Why etcd last exited.
pub struct ExitReason {
    pub cause: ExitCause,
    /// The line of the journal that shows the cause.
    pub text: String,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum ExitCause {
    /// The cluster has removed this member.
    Removed,
    BadConfig,
    NoMemory,
    PortInUse,
    PermissionDenied,
    NoSpace,
    /// The member started without the raft log that its peers know it to have.
    LostLog,
    DamagedData,
    Unknown,
}

/// The words by which each cause shows in the journal. The first match counts.
const CAUSES: &[(ExitCause, &[&str])] = &[
    (ExitCause::Removed, &["permanently removed"]),
    (
        ExitCause::BadConfig,
        &[
            "failed to verify flags",
            "error verifying flags",
            "unknown level",
            "unrecognized level",
            "TLS cipher suite",
            "error unmarshaling JSON",
            "error converting YAML",
            "error parsing CompactionRetention",
        ],
    ),
    (ExitCause::NoMemory, &["oom-kill", "OOM killer", "out of memory", "cannot allocate memory"]),
    (ExitCause::PortInUse, &["address already in use"]),
    (ExitCause::PermissionDenied, &["permission denied"]),
    (ExitCause::NoSpace, &["no space left", "disk quota exceeded"]),
    (ExitCause::LostLog, &["already been bootstrapped", "tocommit("]),
    (
        ExitCause::DamagedData,
        &[
            "crc mismatch",
            "wal:",
            "WAL",
            "corrupt",
            "invalid database",
            "checksum error",
            "snapshot file doesn't exist",
            "failed to recover v3 backend",
            "failed to open database",
            "snap: ",
            "freepages",
            "page ",
            "Page ",
        ],
    ),
];

pub fn exit_reason(journal: &[JournalLine]) -> Option<ExitReason> {
    let is_end = |line: &JournalLine| {
        ["Failed with result", "Deactivated successfully", "Succeeded."].iter().any(|end| line.text.contains(end))
    };
    let end = journal.iter().rposition(is_end).map_or(journal.len(), |end| end + 1);
    let last_run = journal.iter().take(end).rev().take_while(|line| !line.text.starts_with("Starting etcd"));
    let entries = last_run.filter(|line| !line.text.starts_with("Started etcd")).map(Entry::new);
    // Among lines of equal weight the earliest wins, because the later ones are its consequences.
    let entry = entries.filter(|entry| entry.weight() > 0).max_by_key(Entry::weight)?;
    let text = [entry.field("msg"), entry.field("error"), &entry.summary()].join(" ");
    let known = CAUSES.iter().find(|(_, words)| words.iter().any(|word| text.contains(word)));
    Some(ExitReason { cause: known.map_or(ExitCause::Unknown, |(cause, _)| *cause), text: entry.summary() })
}

/// Returns the line that best explains why the run with this `log` ended.
pub fn exit_reason_in(log: &str) -> Option<String> {
    let lines: Vec<JournalLine> = log.lines().map(|text| JournalLine { age: 0, text: text.into() }).collect();
    exit_reason(&lines).map(|reason| reason.text)
}

/// Returns true if the member has just met a peer of another cluster.
pub fn sees_other_cluster(journal: &[JournalLine]) -> bool {
    recent(journal).any(|entry| entry.text.contains("cluster ID mismatch"))
}

/// Returns the source address and the reason of each connection that the member has just refused for its certificate.
pub fn rejections(journal: &[JournalLine]) -> impl Iterator<Item = (std::net::IpAddr, String)> {
    recent(journal).filter(|entry| entry.field("msg").starts_with("rejected connection")).filter_map(|entry| {
        let source: std::net::SocketAddr = entry.field("remote-addr").parse().ok()?;
        let why = entry.field("error");
        (why.contains("x509") || why.contains("does not match")).then(|| (source.ip(), why.to_owned()))
    })
}

/// Returns the member's latest error in reaching the peer at this address and port.
pub fn dial_error(journal: &[JournalLine], peer: &str) -> Option<String> {
    let about_peer = format!("dial tcp {peer}: ");
    recent(journal).find_map(|entry| entry.field("error").split_once(&about_peer).map(|(_, why)| why.to_owned()))
}

/// Returns the member's latest warning or error.
pub fn last_complaint(journal: &[JournalLine]) -> Option<String> {
    recent(journal).find(|entry| matches!(entry.field("level"), "warn" | "error")).map(|entry| entry.summary())
}

/// Returns the recent lines, the newest first.
fn recent(journal: &[JournalLine]) -> impl Iterator<Item = Entry<'_>> {
    journal.iter().rev().take_while(|line| line.age <= RECENT_SECONDS).map(Entry::new)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn journal(lines: &[&str]) -> Vec<JournalLine> {
        lines.iter().map(|text| JournalLine { age: 0, text: (*text).into() }).collect()
    }

    #[test]
    fn the_reason_comes_from_the_last_run_that_ended() {
        let journal = journal(&[
            "Starting etcd.service - etcd...",
            r#"{"level":"fatal","msg":"discovery failed","error":"an older fault"}"#,
            "etcd.service: Failed with result 'exit-code'.",
            "Starting etcd.service - etcd...",
            r#"{"level":"warn","msg":"check file permission","error":"no matter"}"#,
            "panic: tocommit(31) is out of range [lastIndex(0)]",
            "goroutine 1 [running]:",
            "etcd.service: Main process exited, code=exited, status=2/INVALIDARGUMENT",
            "etcd.service: Failed with result 'exit-code'.",
            "Starting etcd.service - etcd...",
            r#"{"level":"info","msg":"starting an etcd server"}"#,
        ]);
        assert_eq!(exit_reason(&journal).unwrap().text, "panic: tocommit(31) is out of range [lastIndex(0)]");
    }

    #[test]
    fn a_setting_with_a_suspicious_name_is_not_damaged_data() {
        let cause = |line: &str| exit_reason(&journal(&[line])).unwrap().cause;
        for key in ["snapshot-count", "experimental-corrupt-check-time"] {
            let line = format!(r#"{{"level":"warn","msg":"failed to verify flags","error":"bad {key}"}}"#);
            assert_eq!(cause(&line), ExitCause::BadConfig);
        }
        assert_eq!(cause("etcd.service: Failed with result 'oom-kill'."), ExitCause::NoMemory);
        assert_eq!(
            cause(r#"{"level":"panic","msg":"failed to open database","error":"invalid database"}"#),
            ExitCause::DamagedData
        );
    }

    #[test]
    fn a_long_reason_keeps_its_end() {
        let error = format!("error validating peerURLs {}: member count is unequal", "x".repeat(2000));
        let line = serde_json::json!({"level": "fatal", "msg": "discovery failed", "error": error}).to_string();
        let reason = exit_reason(&journal(&[&line])).unwrap().text;
        assert!(reason.starts_with("error validating") && reason.ends_with("is unequal") && reason.len() < 400);
    }
}
