//! Authenticates with keys, keyboard-interactive or a password, as far as the server and the ssh config allow.

use std::collections::VecDeque;

use russh::{
    MethodKind,
    client::{AuthResult, KeyboardInteractiveAuthResponse as Interactive, Prompt},
    keys::PrivateKeyWithHashAlg,
};

use super::{
    Failure, FailureKind,
    connection::{Connection, LoginError},
    keys::{Identity, KeySource, Keyring, Keys, SignError, Signer},
    passwords::{Account, Attempt, Passwords},
    settings::{Method, Settings},
};
use crate::report;

pub struct Authentication<'a> {
    pub connection: &'a mut Connection,
    pub settings: &'a Settings,
    pub passwords: &'a Passwords,
    pub account: &'a Account,
    /// The host's name, for messages.
    pub name: &'a str,
}

impl Authentication<'_> {
    pub async fn run(mut self, keyring: &Keyring) -> Result<(), LoginError> {
        let mut keys = Keys::new(keyring, self.passwords);
        keys.problems.clone_from(&self.settings.key_problems);
        let binding = self.connection.handle.agent_session_binding().cloned();
        let mut identities = VecDeque::from(keys.identities(self.settings, binding.as_ref()).await);
        let mut tried: Vec<String> = Vec::new();
        let mut untried = self.settings.methods.clone();
        // Asking the server for its methods costs a round trip, so keys are tried first. Nearly every server accepts
        // keys.
        let mut offered = vec![MethodKind::PublicKey];
        let mut asked = false;
        loop {
            // If a key could not be used, the operator is not prompted for a password. The prompt would hide the key's
            // problem.
            let has_password = if keys.problems.is_empty() {
                self.has_password()
            } else {
                self.passwords.given(self.account).is_some()
            };
            let usable = |method: &Method| match method {
                Method::Key => offered.contains(&MethodKind::PublicKey) && !identities.is_empty(),
                Method::Interactive => offered.contains(&MethodKind::KeyboardInteractive) && has_password,
                Method::Password => offered.contains(&MethodKind::Password) && has_password,
            };
            let method = untried.iter().copied().find(usable).filter(|method| asked || untried.first() == Some(method));
            untried.retain(|other| *other == Method::Key || Some(*other) != method);
            let result = match method {
                Some(Method::Key) => {
                    let Some(identity) = identities.pop_front() else { continue };
                    match self.with_key(&mut keys, identity.clone()).await {
                        Ok(result) => {
                            tried.extend((!tried.contains(&identity.name)).then_some(identity.name));
                            result
                        }
                        Err(SignError(problem)) => {
                            keys.problems.extend((!keys.problems.contains(&problem)).then_some(problem));
                            continue;
                        }
                    }
                }
                Some(Method::Interactive) => self.interactively().await?,
                Some(Method::Password) => self.with_password().await?,
                None if asked => return Err(self.denied(&offered, &tried, &keys.problems).into()),
                None => {
                    let result = self.connection.handle.authenticate_none(&self.settings.user).await;
                    result.map_err(|_| self.disconnected_error())?
                }
            };
            match result {
                AuthResult::Success => return Ok(()),
                AuthResult::Failure { remaining_methods, .. } if remaining_methods.is_empty() => {
                    // The server's disconnect message is available only after russh's task has ended.
                    let _ = (&mut self.connection.handle).await;
                    return Err(self.disconnected_error());
                }
                AuthResult::Failure { remaining_methods, .. } => (offered, asked) = (remaining_methods.to_vec(), true),
            }
        }
    }

    fn has_password(&self) -> bool {
        self.passwords.can_supply(self.account)
    }

    async fn with_key(&mut self, keys: &mut Keys<'_>, identity: Identity) -> Result<AuthResult, SignError> {
        let (handle, user) = (&mut self.connection.handle, &self.settings.user);
        let public = match (&identity.public, &identity.source) {
            (Some(public), _) => public.clone(),
            (None, KeySource::File(path)) => keys.unlock(path).await.map_err(SignError)?.public_key().clone(),
            (None, _) => return Err(SignError(format!("{} has no public key", identity.name))),
        };
        let rsa = public.algorithm().is_rsa();
        let hash = if rsa { handle.best_supported_rsa_hash().await.ok().flatten().flatten() } else { None };
        let on_a_token = public.algorithm().as_str().starts_with("sk-");
        let signer = &mut Signer { keys, identity: &identity };
        match (identity.certificate.clone(), &identity.source) {
            (Some(certificate), _) => handle.authenticate_certificate_with(user, certificate, hash, signer).await,
            // Signing without first asking whether the server accepts the key saves a round trip.
            (None, KeySource::Memory(key)) if !on_a_token => handle
                .authenticate_publickey_direct(user, PrivateKeyWithHashAlg::new(key.clone(), hash))
                .await
                .map_err(|_| russh::SendError {}.into()),
            (None, _) => handle.authenticate_publickey_with(user, public, hash, signer).await,
        }
    }

    async fn with_password(&mut self) -> Result<AuthResult, LoginError> {
        let mut attempt = self.passwords.attempt(self.account, self.name).await?;
        loop {
            let password = attempt.password().await?;
            let result = self.connection.handle.authenticate_password(&self.settings.user, password.expose()).await;
            let result = result.map_err(|_| self.disconnected_error())?;
            if !is_refusal(&result) {
                return Ok(record_acceptance(attempt, result));
            }
            attempt.refused(b"").await?;
        }
    }

    async fn interactively(&mut self) -> Result<AuthResult, LoginError> {
        let mut attempt = self.passwords.attempt(self.account, self.name).await?;
        loop {
            match self.answer_prompts(&mut attempt).await? {
                (result, false) => return Ok(result),
                (result, true) if is_refusal(&result) => attempt.refused(b"").await?,
                (result, true) => return Ok(record_acceptance(attempt, result)),
            }
        }
    }

    /// Goes through keyboard-interactive once. Also returns whether the server has asked for the password.
    async fn answer_prompts(&mut self, attempt: &mut Attempt<'_>) -> Result<(AuthResult, bool), LoginError> {
        let mut has_sent_password = false;
        let mut step = self.connection.handle.authenticate_keyboard_interactive_start(&self.settings.user, None).await;
        loop {
            let (instructions, prompts) = match step.map_err(|_| self.disconnected_error())? {
                Interactive::Success => return Ok((AuthResult::Success, has_sent_password)),
                Interactive::Failure { remaining_methods, partial_success } => {
                    return Ok((AuthResult::Failure { remaining_methods, partial_success }, has_sent_password));
                }
                Interactive::InfoRequest { instructions, prompts, .. } => (instructions, prompts),
            };
            let mut answers = Vec::new();
            for prompt in prompts {
                let answer = if !has_sent_password && self.is_for_password(&prompt) {
                    has_sent_password = true;
                    attempt.password().await?
                } else {
                    let question = format!("{instructions} {}", prompt.prompt);
                    let question = question.trim();
                    self.passwords.ask(&format!("{}: {question} ", self.name)).await.ok_or_else(|| {
                        Failure::new(FailureKind::Login, format!("the server asks {question:?}"))
                            .help("run quorate on a terminal to answer it")
                    })?
                };
                answers.push(answer.expose().to_owned());
            }
            step = self.connection.handle.authenticate_keyboard_interactive_respond(answers).await;
        }
    }

    /// Returns whether a keyboard-interactive prompt asks for the password. Without a terminal, the first hidden prompt
    /// is assumed to do so, whatever its language.
    fn is_for_password(&self, prompt: &Prompt) -> bool {
        let text = prompt.prompt.to_lowercase();
        !prompt.echo && (text.contains("passw") && !text.contains("one-time") || !self.passwords.can_ask())
    }

    fn disconnected_error(&self) -> LoginError {
        let text = self.connection.last_message();
        let failure = Failure::new(FailureKind::Login, format!("the server ended the login of {}", self.settings.user))
            .quoting(text.as_bytes());
        match DisconnectCause::parse(&text) {
            DisconnectCause::TooManyKeys => {
                failure.help("name the right key with --private-key, or set IdentitiesOnly in the ssh config").into()
            }
            DisconnectCause::Booting => LoginError::Busy(failure.help("wait until the host has booted")),
            DisconnectCause::Other => failure.help("see sshd's log on the host").into(),
        }
    }

    /// Explains why no method of authentication succeeded.
    fn denied(&self, offered: &[MethodKind], tried: &[String], problems: &[String]) -> Failure {
        let takes_password =
            offered.iter().any(|kind| matches!(kind, MethodKind::Password | MethodKind::KeyboardInteractive));
        let mut seen = problems.to_vec();
        if !offered.contains(&MethodKind::PublicKey) {
            if takes_password && !self.has_password() {
                return self.account.missing();
            }
            seen.push(format!("the server takes only {}", report::list(offered.iter().map(<&str>::from))));
        } else if !tried.is_empty() {
            seen.push(format!("the server refused {}", report::list(tried)));
        } else if seen.is_empty() {
            seen.push("there is no key to offer".into());
        }
        let password = if takes_password { "; for a password, use -k or QUORATE_SSH_PASSWORD" } else { "" };
        Failure::new(FailureKind::Login, format!("cannot log in as {}: {}", self.settings.user, seen.join("; ")))
            .help(format!("check the user (-u) and the key (--private-key, or ssh-add){password}"))
    }
}

/// Why the server ended a login, according to its disconnect message or its banner.
enum DisconnectCause {
    /// The login reached sshd's MaxAuthTries.
    TooManyKeys,
    /// pam_nologin keeps users out until the host has booted.
    Booting,
    Other,
}

impl DisconnectCause {
    fn parse(message: &str) -> Self {
        if message.contains("Too many authentication failures") {
            Self::TooManyKeys
        } else if message.contains("booting up") {
            Self::Booting
        } else {
            Self::Other
        }
    }
}

/// Returns whether the server has refused a password. That password is not sent by another method, which would only
/// count as a second failure.
fn is_refusal(result: &AuthResult) -> bool {
    matches!(result, AuthResult::Failure { partial_success: false, remaining_methods } if !remaining_methods.is_empty())
}

/// Records that the server has accepted the password, unless it has ended the login instead.
fn record_acceptance(attempt: Attempt, result: AuthResult) -> AuthResult {
    if !matches!(&result, AuthResult::Failure { remaining_methods, .. } if remaining_methods.is_empty()) {
        attempt.accepted();
    }
    result
}
