//! Recognises sudo's error messages. sudo runs with `LC_ALL=C`, so they are in English.

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum SudoError {
    WrongPassword,
    PasswordRequired,
    NotInstalled,
    TerminalRequired,
    /// sudoers or the state of the account forbids the command, whatever the password.
    NotAllowed,
}

/// The phrases of both sudo and sudo-rs.
const PHRASES: [(&str, SudoError); 13] = [
    ("incorrect password", SudoError::WrongPassword),
    ("incorrect authentication", SudoError::WrongPassword),
    ("password is required", SudoError::PasswordRequired),
    ("authentication is required", SudoError::PasswordRequired),
    ("sudo: not found", SudoError::NotInstalled),
    ("must have a tty", SudoError::TerminalRequired),
    ("not allowed to", SudoError::NotAllowed),
    ("not in the sudoers", SudoError::NotAllowed),
    ("may not run sudo", SudoError::NotAllowed),
    ("afraid I can't do that", SudoError::NotAllowed),
    ("account validation failure", SudoError::NotAllowed),
    ("expired", SudoError::NotAllowed),
    ("unable to execute", SudoError::NotAllowed),
];

impl SudoError {
    /// Returns `None` if `output` holds none of the known messages.
    pub fn parse(output: &[u8]) -> Option<Self> {
        let text = String::from_utf8_lossy(output);
        PHRASES.iter().find(|(phrase, _)| text.contains(phrase)).map(|(_, error)| *error)
    }
}

#[cfg(test)]
mod tests {
    use super::{SudoError::*, *};

    #[test]
    fn the_messages_of_sudo_are_told_apart() {
        for (output, expected) in [
            ("sudo: 1 incorrect password attempt", Some(WrongPassword)),
            ("sudo: a password is required", Some(PasswordRequired)),
            ("sudo-rs: interactive authentication is required", Some(PasswordRequired)),
            ("sh: 1: exec: sudo: not found", Some(NotInstalled)),
            ("sudo: sorry, you must have a tty to run sudo", Some(TerminalRequired)),
            ("ops is not in the sudoers file.", Some(NotAllowed)),
            ("sudo-rs: maximum 1 incorrect authentication attempts", Some(WrongPassword)),
            ("sudo: PAM authentication error: Module is unknown", None),
        ] {
            assert_eq!(SudoError::parse(output.as_bytes()), expected, "{output}");
        }
    }
}
