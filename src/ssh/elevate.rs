//! Gets from the user's login shell to a root `sh`, through sudo where the user is not root.
//!
//! PAM counts a prompt that gets no answer as a failed login. So sudo first runs with `-n`, a sudo that may prompt
//! starts only when it is this host's turn, and no sudo waits for the operator.

use std::{net::IpAddr, sync::Arc};

use tokio::io::AsyncWriteExt;
use zeroize::Zeroizing;

use super::{
    Failure, FailureKind, Stream,
    connection::Connection,
    login_command::{LoginCommand, Marker, Prompting},
    passwords::{Account, Attempt, Passwords},
    sudo_error::SudoError,
};

/// More runs of sudo than a terminal, a password of another user and every typo together can need.
const MAX_RUNS: usize = 10;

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

/// How one run of the login command has ended.
enum Outcome {
    Root(RootShell),
    /// sudo has asked for the password of this user, which was not at hand.
    Asked(String),
    /// sudo has asked again after the password.
    AskedAgain,
    /// The command has ended with this output.
    Ended {
        output: Vec<u8>,
        has_password: bool,
    },
}

impl Elevation<'_> {
    /// Starts the root shell. A terminal is slow, so one is requested only after sudo has refused to run without it.
    pub async fn run(&self) -> Result<RootShell, Failure> {
        let (mut terminal, mut attempt) = (false, None::<Attempt>);
        for _ in 0..MAX_RUNS {
            let outcome = self.run_once(terminal, attempt.as_ref()).await;
            match (outcome.map_err(|failure| if terminal { with_terminal(failure) } else { failure })?, &mut attempt) {
                (Outcome::Root(mut root), _) => {
                    // The password is proven only if sudo has asked for it.
                    attempt.filter(|_| root.terminal).into_iter().for_each(Attempt::accepted);
                    root.terminal |= terminal;
                    return Ok(root);
                }
                (Outcome::Asked(user), Some(attempt)) => {
                    attempt.switch_to(&user).await?;
                    attempt.password().await?;
                }
                (Outcome::AskedAgain, Some(attempt)) => attempt.refused(b"").await?,
                (Outcome::Asked(_) | Outcome::AskedAgain, None) => return Err(self.account.missing()),
                (Outcome::Ended { output, has_password }, sent) => match (SudoError::parse(&output), sent) {
                    (Some(SudoError::TerminalRequired), _) if !terminal && self.connection.is_some() => terminal = true,
                    (Some(SudoError::WrongPassword), Some(sent)) if has_password => sent.refused(b"").await?,
                    // Unknown words may be a refusal too, so no other host gets this password.
                    (None, Some(sent)) if has_password => sent.refused(&output).await?,
                    (Some(SudoError::PasswordRequired) | None, None) if self.passwords.can_supply(self.account) => {
                        attempt = Some(self.passwords.attempt(self.account, self.name).await?);
                    }
                    (error, _) => return Err(self.refusal(error, &output)),
                },
            }
        }
        Err(self.refusal(None, b"sudo keeps asking for other passwords"))
    }

    /// Runs the login command. Its sudo may prompt only if there is an `attempt`.
    async fn run_once(&self, terminal: bool, attempt: Option<&Attempt<'_>>) -> Result<Outcome, Failure> {
        let prompting = match attempt {
            Some(_) => Prompting::Now,
            None if self.passwords.can_supply(self.account) => Prompting::Later,
            None => Prompting::Never,
        };
        let mut command = LoginCommand::start(self.connection, terminal, prompting).await?;
        let Some(marker) = self.wait_for_marker(&mut command, FailureKind::Login).await? else {
            return Err(Failure::new(FailureKind::Login, "the login shell ran no command")
                .quoting(&[command.unread, command.process.stderr.bytes()].concat())
                .help("the account needs a shell, a password that has not expired, and no forced command"));
        };
        let (sudo, server_address) = match marker {
            Marker::LoggedIn { is_root, server_address, .. } => (!is_root, server_address),
            Marker::PasswordPrompt(_) | Marker::Ready => (true, None),
        };

        // The password is sent only in answer to sudo's prompt, so it can never end up as the shell's input.
        let mut has_password = false;
        let outcome = loop {
            let user = match self.wait_for_marker(&mut command, FailureKind::Sudo).await {
                Ok(Some(Marker::Ready)) => {
                    let root = RootShell { stream: command.stream, server_address, sudo, terminal: has_password };
                    return Ok(Outcome::Root(root));
                }
                Ok(None) if self.connection.is_some_and(|connection| connection.handle.is_closed()) => {
                    return Err(Failure::new(FailureKind::Lost, "the connection was closed while sudo ran"));
                }
                Ok(None) => return Ok(Outcome::Ended { output: command.unread, has_password }),
                Ok(Some(Marker::LoggedIn { .. })) => continue,
                Ok(Some(Marker::PasswordPrompt(_))) if has_password => break Ok(Outcome::AskedAgain),
                Ok(Some(Marker::PasswordPrompt(user))) => user.unwrap_or_else(|| self.account.user.clone()),
                Err(failure) => break Err(failure),
            };
            let Some(password) = attempt.and_then(|attempt| attempt.at_hand(&user)) else {
                break Ok(Outcome::Asked(user));
            };
            let line = Zeroizing::new([password.expose(), "\n"].concat());
            // If sudo has exited in the meantime, the next read returns its error message.
            let _ = command.stream.write_all(line.as_bytes()).await;
            has_password = true;
        };
        command.kill().await;
        outcome
    }

    async fn wait_for_marker(
        &self,
        command: &mut LoginCommand<'_>,
        kind: FailureKind,
    ) -> Result<Option<Marker>, Failure> {
        let step = if kind == FailureKind::Sudo { "sudo" } else { "the start of the login shell" };
        tokio::select! {
            marker = command.next_marker() => Ok(marker),
            failure = self.passwords.login_timeout(kind, step) => Err(failure.quoting(&command.unread)),
        }
    }

    /// Explains why the command ended before it reached the root shell.
    fn refusal(&self, error: Option<SudoError>, output: &[u8]) -> Failure {
        let user = &self.account.user;
        match error {
            Some(SudoError::PasswordRequired) => self.account.missing(),
            Some(SudoError::NotInstalled) => {
                Failure::new(FailureKind::Sudo, format!("{user} is not root, and sudo is not installed"))
                    .help("install sudo, or log in as root")
            }
            _ => Failure::new(FailureKind::Sudo, format!("{user} cannot become root"))
                .quoting(output)
                .help(format!("let {user} run /bin/sh as root in sudoers, or log in as root")),
        }
    }
}

/// Explains a failure of the login command that was run with a terminal, after it had started without one.
fn with_terminal(failure: Failure) -> Failure {
    match failure.kind {
        FailureKind::Login => Failure::new(FailureKind::Sudo, format!("sudo needs a terminal, and with one {failure}"))
            .help("allow a terminal in sshd_config (PermitTTY), or add `Defaults !requiretty` to sudoers"),
        _ => failure,
    }
}
