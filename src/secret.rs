//! Text that must never reach a log, an error or JSON.

use std::sync::LazyLock;

use aws_lc_rs::digest::{SHA256, digest};
use regex_lite::Regex;
use zeroize::Zeroizing;

/// This text is shown in the place of a secret.
pub const HIDDEN: &str = "(hidden)";

/// Each pattern matches a secret, and its first group is the text before the secret.
const PATTERNS: [&str; 7] = [
    r"(?s)()-----BEGIN [A-Z ]*PRIVATE KEY-----.*?(?:-----END [A-Z ]*PRIVATE KEY-----|\z)",
    r#"(?i)((?:pass(?:word|wd|phrase)?|secret|token|credentials?|(?:api|access|secret)[-_]?key|key-data)\\?["']?[ \t]*[:=][ \t]*)(?:"[^"\n]*"|'[^'\n]*'|\S+)"#,
    r"(?i)(--[\w-]*(?:password|secret|token)[ \t]+|bearer[ \t]+|ETCDCTL_USER=|--user[= ][^\s:]+:)\S+",
    // A Kubernetes list of variables or arguments has the name of a value in the line above it.
    r#"(?i)(name"?: *"?[\w.-]*(?:password|secret|token|key)[\w.-]*"?,?\s+"?value"?: *)(?:"[^"\n]*"|\S.*)"#,
    // containerd's config has a registry's login in one of these forms.
    r#"(?im)((?:^[ \t]*"?auth"?[ \t]*=|authorization"?[ \t]*[:=])[ \t]*)\S.*"#,
    // This is the form of kubeadm's bootstrap tokens.
    r"\b([a-z0-9]{6}\.)[a-z0-9]{16}\b",
    r"(://)[^\s/@:]*:[^\s/]*@",
];

/// A password or a private key. It has no `Debug`, `Display` or `Serialize`, and is wiped when dropped.
#[derive(Clone, PartialEq, Eq)]
pub struct Secret(Zeroizing<String>);

impl Secret {
    pub fn new(text: impl Into<String>) -> Self {
        Self(Zeroizing::new(text.into()))
    }

    pub fn expose(&self) -> &str {
        &self.0
    }
}

/// Hides the private keys, the logins in URLs, and the values with a secret's name in text that others have written.
pub fn redact(text: &str) -> String {
    static SECRETS: LazyLock<Vec<Regex>> = LazyLock::new(|| PATTERNS.iter().flat_map(|it| Regex::new(it)).collect());
    let replacement = format!("${{1}}{HIDDEN}");
    SECRETS.iter().fold(text.into(), |text, secret| secret.replace_all(&text, &replacement).into_owned())
}

/// Returns the program of a command, and only a checksum of its arguments, any of which may be a secret.
pub fn without_arguments(command: &str) -> String {
    let sum = |arguments: &str| hex::encode(digest(&SHA256, arguments.as_bytes()));
    command
        .split_once(' ')
        .map_or_else(|| command.into(), |(program, rest)| format!("{program} (arguments {:.6})", sum(rest)))
}

/// Returns true if the name or the value of a setting suggests a secret.
pub fn is_secret(name: &str, value: &str) -> bool {
    let assignment = format!("{name}={value}");
    redact(&assignment) != assignment
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn secrets_are_hidden_in_every_usual_spelling() {
        for text in [
            "discovery-password: \"hunter2 too\"",
            "Environment=AWS_SECRET_ACCESS_KEY=hunter2",
            r#"{"msg":"starting","token":"hunter2"}"#,
            r#"{\"password\":\"hunter2\"}"#,
            "ship --api-token hunter2 file",
            "etcdctl --user root:hunter2 get a",
            "Authorization: Bearer hunter2",
            "HTTPS_PROXY=http://alice:hunter2@proxy:3128",
            "a\n-----BEGIN EC PRIVATE KEY-----\nhunter2\n-----END EC PRIVATE KEY-----\nb",
            "cut short\n-----BEGIN PRIVATE KEY-----\nhunter2",
        ] {
            let redacted = redact(text);
            assert!(
                redacted.contains(HIDDEN) && !redacted.contains("hunter2") && !redacted.contains("too"),
                "{redacted}"
            );
        }
    }

    #[test]
    fn other_text_stays() {
        let text = "auth-token-ttl: 300\nkey-file: /etc/etcd/pki/server.key\nlisten: https://[::1]:2379/a@b";
        assert_eq!(redact(text), text);
    }
}
