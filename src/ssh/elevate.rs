//! Gets from the user's login shell to a root `sh`, through sudo where the user is not root.

use std::{io, net::IpAddr, process::Stdio, sync::Arc};

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use zeroize::Zeroizing;

use super::{
    Failure, FailureKind, Stream,
    connection::Connection,
    failure::reason,
    passwords::{Account, Attempt, Passwords},
    stream::{self, Stderr},
    sudo_error::SudoError,
};
use crate::random;

/// At most this many bytes of the output of login scripts are kept.
const MAX_LOGIN_OUTPUT: usize = 1 << 20;

/// A root `sh` that is about to evaluate one line.
pub struct RootShell {
    pub stream: Stream,
    pub server_address: Option<IpAddr>,
    pub sudo: bool,
    /// Whether the operator would need `ssh -t` to run sudo on this host.
    pub terminal: bool,
}

pub struct Elevation<'a> {
    /// The connection to the host, or `None` if the host is the controller.
    pub connection: Option<&'a Arc<Connection>>,
    pub passwords: &'a Passwords,
    pub account: &'a Account,
    /// The host's name, for messages.
    pub name: &'a str,
}

impl Elevation<'_> {
    /// Starts the root shell. A terminal is slow, so one is requested only after sudo has refused to run without it.
    pub async fn run(&self) -> Result<RootShell, Failure> {
        let outcome = match self.attempt(false).await {
            Err(AttemptError::NeedsTerminal(_)) if self.connection.is_some() => self.attempt(true).await,
            outcome => return outcome.map_err(AttemptError::into_failure),
        };
        outcome.map_err(AttemptError::into_failure).map_err(|failure| match failure.kind {
            FailureKind::Login => {
                Failure::new(FailureKind::Sudo, format!("sudo needs a terminal, and with one {failure}"))
                    .help("allow a terminal in sshd_config (PermitTTY), or add `Defaults !requiretty` to sudoers")
            }
            _ => failure,
        })
    }

    async fn attempt(&self, terminal: bool) -> Result<RootShell, AttemptError> {
        let token = format!("quorate-{}", random::hex::<4>().map_err(Failure::from)?);
        let command = command(&token, self.passwords.can_supply(self.account));
        let stderr = Stderr::default();
        let stream = match self.connection {
            Some(connection) => connection.exec(&command, terminal, stderr.clone()).await,
            None => local(&command),
        };
        let stream = stream
            .map_err(|error| Failure::new(FailureKind::Login, format!("cannot start a shell: {}", reason(&error))))?;
        let mut reader = MarkerReader { stream, token, unread: Vec::new() };

        let Some(marker) = self.wait_for_marker(&mut reader, FailureKind::Login).await? else {
            return Err(Failure::new(FailureKind::Login, "the login shell ran no command")
                .quoting(&[reader.unread, stderr.bytes()].concat())
                .help("the account needs a shell, a password that has not expired, and no forced command")
                .into());
        };
        let (sudo, server_address) = match marker {
            Marker::LoggedIn { is_root, server_address } => (!is_root, server_address),
            Marker::PasswordPrompt | Marker::Ready => (true, None),
        };

        // The password is sent only in answer to sudo's prompt, so it can never end up as the shell's input.
        let mut attempt: Option<Attempt> = None;
        loop {
            match (self.wait_for_marker(&mut reader, FailureKind::Sudo).await?, attempt.take()) {
                (Some(Marker::Ready), sent) => {
                    let terminal = terminal || sent.is_some();
                    sent.into_iter().for_each(Attempt::accepted);
                    return Ok(RootShell { stream: reader.stream, server_address, sudo, terminal });
                }
                (Some(_), Some(sent)) => return Err(sent.refused().into()),
                (Some(_), None) => {
                    let password = &attempt.insert(self.passwords.attempt(self.account, self.name).await?).password;
                    let line = Zeroizing::new([password.expose(), "\n"].concat());
                    // If sudo has exited in the meantime, the next read returns its error message.
                    let _ = reader.stream.write_all(line.as_bytes()).await;
                }
                (None, sent) => return Err(self.refusal(&reader.unread, sent)),
            }
        }
    }

    async fn wait_for_marker(&self, reader: &mut MarkerReader, kind: FailureKind) -> Result<Option<Marker>, Failure> {
        let step = if kind == FailureKind::Sudo { "sudo" } else { "the start of the login shell" };
        tokio::select! {
            marker = reader.next_marker() => Ok(marker),
            failure = self.passwords.login_timeout(kind, step) => Err(failure.quoting(&reader.unread)),
        }
    }

    /// Explains why the command ended before it reached the root shell. `sent` is the password that sudo was given.
    fn refusal(&self, output: &[u8], sent: Option<Attempt>) -> AttemptError {
        let user = &self.account.user;
        let not_allowed = || {
            Failure::new(FailureKind::Sudo, format!("{user} cannot become root"))
                .quoting(output)
                .help(format!("let {user} run /bin/sh as root in sudoers, or log in as root"))
        };
        match (SudoError::parse(output), sent) {
            (Some(SudoError::WrongPassword), Some(sent)) => sent.refused().into(),
            (Some(SudoError::PasswordRequired), None) => self.account.missing().into(),
            (Some(SudoError::NotInstalled), _) => {
                Failure::new(FailureKind::Sudo, format!("{user} is not root, and sudo is not installed"))
                    .help("install sudo, or log in as root")
                    .into()
            }
            (Some(SudoError::TerminalRequired), _) => AttemptError::NeedsTerminal(not_allowed()),
            _ => not_allowed().into(),
        }
    }
}

/// Why one attempt to become root failed.
enum AttemptError {
    /// sudoers has `requiretty`, so an attempt with a terminal may succeed.
    NeedsTerminal(Failure),
    Failed(Failure),
}

impl AttemptError {
    fn into_failure(self) -> Failure {
        let (Self::NeedsTerminal(failure) | Self::Failed(failure)) = self;
        failure
    }
}

impl From<Failure> for AttemptError {
    fn from(failure: Failure) -> Self {
        Self::Failed(failure)
    }
}

/// Returns the command for the login shell, which may be fish or tcsh. Those shells treat single quotes as `sh` does
/// only if the quoted text has no backslash, newline or `!`.
/// Each step prints a marker, `TOKEN<...>`. The command never contains a marker literally, because sudo repeats the
/// command when it refuses to run it.
fn command(token: &str, has_password: bool) -> String {
    // Without a password sudo must not prompt, because even an unanswered prompt can count as a failed login.
    let asking = if has_password { r#"-S -p "$0<password>""# } else { "-n" };
    // A terminal would echo the password and garble data. sudo may add a second terminal, so raw mode is set twice.
    let raw = "[ -t 0 ] && stty raw -echo -iexten";
    let as_user = [
        r#"exec 2>&1; export LC_ALL=C PATH="$PATH:/usr/bin:/bin""#,
        raw,
        r#"uid=$(id -u); echo "$0<from $uid $SSH_CONNECTION>""#,
        &format!(r#"[ "$uid" = 0 ] || exec sudo {asking} -u root /bin/sh -c "$1" "$0""#),
        r#"eval "$1""#,
    ]
    .join("; ");
    let as_root = format!(r#"{raw}; printf %s "$0<ready>"; read -r line && eval "$line""#);
    format!("exec /bin/sh -c '{as_user}' {token} '{as_root}'")
}

fn local(line: &str) -> io::Result<Stream> {
    let mut command = stream::command("/bin/sh");
    let stream = stream::from_command(&mut command)?;
    // In its own process group, sudo does not use the operator's terminal and does not receive Ctrl-C.
    command.args(["-c", line]).env_remove("SSH_CONNECTION").stderr(Stdio::null()).process_group(0).spawn()?;
    Ok(stream)
}

/// What the login command prints, as `TOKEN<...>`, to say how far it has come.
enum Marker {
    /// The login shell has started the command. `server_address` is the host's own address in the SSH connection.
    LoggedIn { is_root: bool, server_address: Option<IpAddr> },
    /// sudo waits for the password.
    PasswordPrompt,
    /// The root shell waits for its first line.
    Ready,
}

impl Marker {
    fn parse(text: &str) -> Self {
        match text {
            "ready" => Self::Ready,
            "password" => Self::PasswordPrompt,
            // The remaining form is `from UID CLIENT_ADDRESS CLIENT_PORT SERVER_ADDRESS SERVER_PORT`.
            _ => {
                let address = text.split(' ').nth(4).and_then(|address| address.split('%').next()?.parse().ok());
                let server_address = address.map(|address: IpAddr| address.to_canonical());
                Self::LoggedIn { is_root: text.split(' ').nth(1) == Some("0"), server_address }
            }
        }
    }
}

/// Finds the markers among everything else that the login prints.
struct MarkerReader {
    stream: Stream,
    token: String,
    /// The output that has arrived since the last marker.
    unread: Vec<u8>,
}

impl MarkerReader {
    /// Returns the next marker, or `None` once the command has ended.
    async fn next_marker(&mut self) -> Option<Marker> {
        let opening = format!("{}<", self.token);
        loop {
            let start = memchr::memmem::find(&self.unread, opening.as_bytes()).map(|at| at + opening.len());
            if let Some(start) = start
                && let Some(length) = memchr::memchr(b'>', self.unread.get(start..)?)
            {
                let marker = Marker::parse(&String::from_utf8_lossy(self.unread.get(start..start + length)?));
                self.unread.drain(..=start + length);
                return Some(marker);
            }
            self.unread.drain(..self.unread.len().saturating_sub(MAX_LOGIN_OUTPUT));
            self.unread.reserve(4096);
            if self.stream.read_buf(&mut self.unread).await.ok()? == 0 {
                return None;
            }
        }
    }
}
