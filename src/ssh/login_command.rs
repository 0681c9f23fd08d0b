//! The command that starts the root shell, and the markers by which it says how far it has come.

use std::{io, net::IpAddr, process::Stdio, sync::Arc, time::Duration};

use rustix::process::{Pid, Signal, kill_process};
use tokio::{io::AsyncReadExt, time::timeout};

use super::{
    Failure, FailureKind, Stream,
    connection::Connection,
    failure::reason,
    stream::{self, Process},
};
use crate::random;

/// At most this many bytes of the output of login scripts are kept.
const MAX_LOGIN_OUTPUT: usize = 1 << 20;
/// How long each way of killing sudo may take.
const SIGNAL_TIMEOUT: Duration = Duration::from_secs(1);
const KILL_TIMEOUT: Duration = Duration::from_secs(10);

/// Whether sudo may ask for a password.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Prompting {
    /// There is no password to give.
    Never,
    /// Not in this run of the command, but in a further one if this one fails.
    Later,
    Now,
}

/// The command, while it runs.
pub struct LoginCommand<'a> {
    pub stream: Stream,
    /// The output that has arrived since the last marker.
    pub unread: Vec<u8>,
    pub process: Process,
    connection: Option<&'a Arc<Connection>>,
    token: String,
    /// The command's process id on the host, which sudo takes over.
    pid: Option<Pid>,
}

impl<'a> LoginCommand<'a> {
    /// Starts the command on the host, or on the controller if there is no connection.
    pub async fn start(
        connection: Option<&'a Arc<Connection>>,
        terminal: bool,
        prompting: Prompting,
    ) -> Result<Self, Failure> {
        let token = format!("quorate-{}", random::hex::<4>()?);
        let (command, process) = (command(&token, prompting), Process::default());
        let stream = match connection {
            Some(connection) => connection.exec(&command, terminal, process.clone()).await,
            None => local(&command),
        };
        let stream = stream
            .map_err(|error| Failure::new(FailureKind::Login, format!("cannot start a shell: {}", reason(&error))))?;
        Ok(Self { stream, unread: Vec::new(), process, connection, token, pid: None })
    }

    /// Returns the next marker, or `None` once the command has ended.
    pub async fn next_marker(&mut self) -> Option<Marker> {
        let opening = format!("{}<", self.token);
        loop {
            let start = memchr::memmem::find(&self.unread, opening.as_bytes()).map(|at| at + opening.len());
            if let Some(start) = start
                && let Some(length) = memchr::memchr(b'>', self.unread.get(start..)?)
            {
                let marker = Marker::parse(&String::from_utf8_lossy(self.unread.get(start..start + length)?));
                self.unread.drain(..=start + length);
                if let Marker::LoggedIn { pid, .. } = marker {
                    self.pid = pid;
                }
                return Some(marker);
            }
            self.unread.drain(..self.unread.len().saturating_sub(MAX_LOGIN_OUTPUT));
            self.unread.reserve(4096);
            if self.stream.read_buf(&mut self.unread).await.ok()? == 0 {
                return None;
            }
        }
    }

    /// Ends a sudo that waits for a password. Only SIGKILL does that for free: after the end of its input or any other
    /// signal, PAM counts a failed login.
    pub async fn kill(mut self) {
        match self.connection {
            Some(_) => self.process.kill(),
            None => drop(self.pid.map(|pid| kill_process(pid, Signal::KILL))),
        }
        if timeout(SIGNAL_TIMEOUT, tokio::io::copy(&mut self.stream, &mut tokio::io::sink())).await.is_err()
            && let Some((connection, pid)) = self.connection.zip(self.pid)
        {
            let command = format!("exec /bin/sh -c 'kill -KILL {}; echo \"$0\"' {}", pid.as_raw_nonzero(), self.token);
            let kill = async {
                let (mut stream, mut output) =
                    (connection.exec(&command, false, Process::default()).await?, Vec::new());
                while memchr::memmem::find(&output, self.token.as_bytes()).is_none()
                    && output.len() < MAX_LOGIN_OUTPUT
                    && stream.read_buf(&mut output).await? > 0
                {}
                io::Result::Ok(())
            };
            let _ = timeout(KILL_TIMEOUT, kill).await;
        }
    }
}

/// Returns the command for the login shell, which may be fish or tcsh. Those shells treat single quotes as `sh` does
/// only if the quoted text has no backslash, newline or `!`.
/// Each step prints a marker, `TOKEN<...>`. The command never contains a marker literally, because sudo repeats the
/// command when it refuses to run it.
fn command(token: &str, prompting: Prompting) -> String {
    let asking = if prompting == Prompting::Now { r#"-S -p "$0<password %p>""# } else { "-n" };
    // Before 0.2.9, sudo-rs counts `-n` as a failed login. The command then ends, and that sudo runs in its turn.
    let spare_old_sudo = concat!(
        r#"[ "$uid" = 0 ] || { grep -qs sudo-rs "$(command -v sudo)" && "#,
        r#"case $(sudo -V 2>&1) in "sudo-rs 0.2."[0-8]) exit;; esac; } 2>/dev/null"#
    );
    // A terminal would echo the password and garble data. sudo may add a second terminal, so raw mode is set twice.
    let raw = "[ -t 0 ] && stty raw -echo -iexten";
    let as_user = [
        r#"exec 2>&1; export LC_ALL=C PATH="$PATH:/usr/bin:/bin""#,
        raw,
        r#"uid=$(id -u); echo "$0<from $uid $$ $SSH_CONNECTION>""#,
        if prompting == Prompting::Later { spare_old_sudo } else { ":" },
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

/// What the command prints, as `TOKEN<...>`.
pub enum Marker {
    /// The login shell has started the command. `server_address` is the host's own address in the SSH connection.
    LoggedIn { is_root: bool, pid: Option<Pid>, server_address: Option<IpAddr> },
    /// sudo waits for the password of this user. A sudo that does not know `%p` names nobody.
    PasswordPrompt(Option<String>),
    /// The root shell waits for its first line.
    Ready,
}

impl Marker {
    fn parse(text: &str) -> Self {
        match text.split_once(' ').unwrap_or((text, "")) {
            ("ready", _) => Self::Ready,
            ("password", "" | "%p") => Self::PasswordPrompt(None),
            ("password", user) => Self::PasswordPrompt(Some(user.chars().take(256).collect())),
            // The remaining form is `from UID PID CLIENT_ADDRESS CLIENT_PORT SERVER_ADDRESS SERVER_PORT`.
            (_, words) => {
                let word = |index| words.split(' ').nth(index);
                let address = word(4).and_then(|address| address.split('%').next()?.parse().ok());
                Self::LoggedIn {
                    is_root: word(0) == Some("0"),
                    pid: word(1).and_then(|pid| pid.parse().ok()).filter(|pid| *pid > 1).and_then(Pid::from_raw),
                    server_address: address.map(|address: IpAddr| address.to_canonical()),
                }
            }
        }
    }
}
