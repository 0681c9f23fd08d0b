//! Supplies SSH and sudo passwords. Each is asked for once on behalf of all hosts, and a typo costs one failed login.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex},
    time::Duration,
};

use super::{
    Failure, FailureKind, Options, Password,
    trial::{Trial, Turn},
};
use crate::{
    error::{Error, ErrorId, Result},
    mutex::locked,
    report::{self, Report},
    secret::Secret,
};

pub const SSH_VARIABLE: &str = "QUORATE_SSH_PASSWORD";
pub const SUDO_VARIABLE: &str = "QUORATE_SUDO_PASSWORD";
/// The time limit for one step of a login. It is long enough for PAM to wait for a name server or D-Bus that times out.
const LOGIN_TIMEOUT: Duration = Duration::from_secs(45);
/// How long the other hosts wait for the host that tries a password first, before one more of them tries it.
const TRIAL_TIMEOUT: Duration = Duration::from_secs(30);
/// How often the operator may type a password, which is as often as sudo and ssh allow.
const MAX_TRIES: usize = 3;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Purpose {
    Ssh,
    Sudo,
}

/// A user who needs a password, either on all hosts or on one bastion.
#[derive(Clone)]
pub struct Account {
    pub purpose: Purpose,
    pub user: String,
    pub from_inventory: Option<Password>,
}

/// The purpose and the user, which are the same for an account on every host.
type AccountId = (Purpose, String);
/// An account, and its password unless the operator types that.
type TrialId = (AccountId, Option<Secret>);

impl Account {
    fn id(&self) -> AccountId {
        (self.purpose, self.user.clone())
    }

    fn describe(&self) -> String {
        format!("{} password for {}", if self.purpose == Purpose::Ssh { "SSH" } else { "sudo" }, self.user)
    }

    fn failure(&self, message: String) -> Failure {
        Failure::new(if self.purpose == Purpose::Ssh { FailureKind::Login } else { FailureKind::Sudo }, message)
    }

    fn how_to_give(&self) -> String {
        let (flag, variable) = if self.purpose == Purpose::Ssh { ("-k", SSH_VARIABLE) } else { ("-K", SUDO_VARIABLE) };
        format!("give the password with {flag} on a terminal, or in {variable}")
    }

    pub fn missing(&self) -> Failure {
        let vaulted = matches!(self.from_inventory, Some(Password::Vaulted));
        let why = if vaulted { ", and the inventory's is encrypted" } else { "" };
        self.failure(format!("the {} is needed{why}", self.describe())).help(self.how_to_give())
    }

    /// Returns the failure for a password that `host` refused. Hosts that never tried the password get the same
    /// message, so that a report can show all of them in one line.
    fn wrong(&self, host: &str) -> Failure {
        let help = match self.from_inventory {
            Some(Password::Given(_)) => "correct the password in the inventory".into(),
            _ => format!("check for a typo, and {}", self.how_to_give()),
        };
        self.failure(format!("wrong {}: {host} refused it, so it was not tried again", self.describe())).help(help)
    }
}

/// A host's permission to send a password. If it is dropped without an outcome, the next host may try.
pub struct Attempt<'a> {
    passwords: &'a Passwords,
    account: Account,
    host: &'a str,
    /// The turn for the login user's password, followed by that for the user whom sudo has named instead.
    turns: Vec<Turn>,
    password: Option<Secret>,
    refusals: usize,
}

impl Attempt<'_> {
    /// Returns the password of `user`, if it can be sent without waiting for the operator or for another host.
    pub fn at_hand(&self, user: &str) -> Option<&Secret> {
        self.password.as_ref().filter(|_| self.account.user == user)
    }

    /// Makes this an attempt with the password of `user`. Under `targetpw` or `rootpw`, sudo wants root's.
    pub async fn switch_to(&mut self, user: &str) -> Result<(), Failure> {
        if self.account.user != user {
            self.account.user = user.into();
            self.password = None;
            self.turns.truncate(1);
            self.take_turn().await?;
        }
        Ok(())
    }

    /// Returns the password, and asks the operator if it is not known yet.
    pub async fn password(&mut self) -> Result<Secret, Failure> {
        if let Some(password) = &self.password {
            return Ok(password.clone());
        }
        let answer = self.passwords.ask_once(&self.account).await;
        self.use_password(answer.ok_or_else(|| self.end(self.account.missing()))?)
    }

    pub fn accepted(self) {
        self.turns.iter().for_each(|turn| turn.decide(Ok(())));
    }

    /// Records that the host has refused the password, and quotes `output` in the failure. Succeeds if the operator has
    /// typed another password, with which the same host is to try again.
    pub async fn refused(&mut self, output: &[u8]) -> Result<(), Failure> {
        self.refusals += 1;
        let is_typed = self.passwords.stored(&self.account).is_none();
        // A password that another host has accepted has no typo.
        let is_untried = self.turns.last().is_some_and(Turn::is_undecided);
        if is_typed
            && is_untried
            && self.refusals < MAX_TRIES
            && let Some(password) = self.passwords.ask_again(&self.account, self.host).await
        {
            self.turns.iter().for_each(Turn::renew);
            return self.use_password(password).map(drop);
        }
        Err(self.end(self.account.wrong(self.host).quoting(output)))
    }

    async fn take_turn(&mut self) -> Result<(), Failure> {
        let passwords = self.passwords;
        let turn = passwords.trial(&self.account).turn(|| passwords.sleep_outside_prompts(TRIAL_TIMEOUT)).await;
        self.turns.push(turn.map_err(|failure| self.end(failure))?);
        passwords.known(&self.account).await.map(|password| self.use_password(password)).transpose().map(drop)
    }

    fn use_password(&mut self, password: Secret) -> Result<Secret, Failure> {
        // sudo would take each line as a separate guess, and would pass the remaining lines to the shell.
        if self.account.purpose == Purpose::Sudo && password.expose().contains(['\n', '\r', '\0']) {
            let message = format!("the {} holds a line break or NUL, which sudo cannot read", self.account.describe());
            return Err(self.end(self.account.failure(message)));
        }
        Ok(self.password.insert(password).clone())
    }

    /// Gives `failure` to the hosts that wait for this one.
    fn end(&self, failure: Failure) -> Failure {
        self.turns.iter().for_each(|turn| turn.decide(Err(failure.clone())));
        failure
    }
}

/// A password for all hosts.
enum Given {
    InVariable(Secret),
    /// The operator has typed it for `-k` or `-K`.
    Typed(Secret),
}

pub struct Passwords {
    report: Report,
    ssh: Option<Given>,
    sudo: Option<Given>,
    /// The passwords that the operator has typed. The mutex stays locked for as long as any prompt is open.
    answers: tokio::sync::Mutex<HashMap<AccountId, Option<Secret>>>,
    trials: Mutex<Vec<(TrialId, Arc<Trial>)>>,
}

impl Passwords {
    pub fn new(options: &Options, report: Report) -> Result<Self> {
        let given = |variable: &str, ask: bool, flag: &str, prompt: &str| match std::env::var(variable) {
            Ok(password) if !password.is_empty() => Ok(Some(Given::InVariable(Secret::new(password)))),
            Err(std::env::VarError::NotUnicode(_)) => {
                Err(Error::usage(ErrorId::Password, format!("{variable} is not UTF-8")))
            }
            _ if ask => report.ask_secret(prompt).map(Given::Typed).map(Some).ok_or_else(|| {
                Error::usage(ErrorId::Password, format!("{flag} needs a terminal to ask on"))
                    .help(format!("put the password in {variable} instead"))
            }),
            _ => Ok(None),
        };
        let ssh = given(SSH_VARIABLE, options.ask_pass, "-k", "SSH password: ")?;
        let sudo = given(SUDO_VARIABLE, options.ask_become_pass, "-K", "sudo password: ")?;
        Ok(Self { report, ssh, sudo, answers: Default::default(), trials: Mutex::default() })
    }

    /// Returns the password from the inventory, the environment, `-k` or `-K`, without prompting.
    pub fn given(&self, account: &Account) -> Option<Secret> {
        match (&account.from_inventory, self.for_all_hosts(account)) {
            (Some(Password::Given(password)), _) | (_, Some(Given::InVariable(password) | Given::Typed(password))) => {
                Some(password.clone())
            }
            (_, None) => None,
        }
    }

    /// Returns the password from the inventory or the environment.
    fn stored(&self, account: &Account) -> Option<Secret> {
        match (&account.from_inventory, self.for_all_hosts(account)) {
            (Some(Password::Given(password)), _) | (_, Some(Given::InVariable(password))) => Some(password.clone()),
            _ => None,
        }
    }

    fn for_all_hosts(&self, account: &Account) -> Option<&Given> {
        if account.purpose == Purpose::Ssh { self.ssh.as_ref() } else { self.sudo.as_ref() }
    }

    /// Returns the password without prompting. A later answer of the operator corrects the one to `-k` or `-K`.
    async fn known(&self, account: &Account) -> Option<Secret> {
        if let Some(password) = self.stored(account) {
            return Some(password);
        }
        self.answers.lock().await.get(&account.id()).cloned().unwrap_or_else(|| self.given(account))
    }

    pub fn can_ask(&self) -> bool {
        self.report.can_ask()
    }

    pub fn can_supply(&self, account: &Account) -> bool {
        self.can_ask() || self.given(account).is_some()
    }

    /// Prompts for a secret and does not remember the answer, which may be a one-time code.
    pub async fn ask(&self, prompt: &str) -> Option<Secret> {
        let _asking = self.answers.lock().await;
        self.report.ask_secret(prompt)
    }

    /// Asks the operator for the account's password, unless that has been done before.
    async fn ask_once(&self, account: &Account) -> Option<Secret> {
        let ask = || self.report.ask_secret(&format!("{}: ", account.describe()));
        self.answers.lock().await.entry(account.id()).or_insert_with(ask).clone()
    }

    /// Asks for a password in the place of the one that `host` has refused. An empty answer gives up.
    async fn ask_again(&self, account: &Account, host: &str) -> Option<Secret> {
        let mut answers = self.answers.lock().await;
        let prompt = format!("{host} refused that password. Type it again, or press Enter to give up.");
        let answer = self.report.ask_secret(&format!("{prompt}\n{}: ", account.describe()));
        let answer = answer.filter(|answer| !answer.expose().is_empty())?;
        answers.insert(account.id(), Some(answer.clone()));
        Some(answer)
    }

    /// Waits until `host` may send the account's password. Call this before anything on the host prompts for the
    /// password, because PAM counts even a prompt that gets no answer as a failed login.
    pub async fn attempt<'a>(&'a self, account: &Account, host: &'a str) -> Result<Attempt<'a>, Failure> {
        let account = account.clone();
        let mut attempt = Attempt { passwords: self, account, host, turns: Vec::new(), password: None, refusals: 0 };
        attempt.take_turn().await?;
        Ok(attempt)
    }

    fn trial(&self, account: &Account) -> Arc<Trial> {
        let (id, mut trials) = ((account.id(), self.stored(account)), locked(&self.trials));
        if let Some((_, trial)) = trials.iter().find(|(other, _)| *other == id) {
            return trial.clone();
        }
        let trial = Arc::<Trial>::default();
        trials.push((id, trial.clone()));
        trial
    }

    /// Completes when a step of a login has taken too long.
    pub async fn login_timeout(&self, kind: FailureKind, step: &str) -> Failure {
        self.sleep_outside_prompts(LOGIN_TIMEOUT).await;
        Failure::new(kind, format!("{step} did not end in {}", report::duration(LOGIN_TIMEOUT)))
    }

    /// Time that the operator spends at a prompt does not count.
    async fn sleep_outside_prompts(&self, time: Duration) {
        for _ in 0..time.as_secs() {
            tokio::time::sleep(Duration::from_secs(1)).await;
            drop(self.answers.lock().await);
        }
    }
}
