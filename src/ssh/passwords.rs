//! Supplies SSH and sudo passwords. Each is asked for only once, and a wrong one is kept from locking the account.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex, OnceLock},
    time::Duration,
};

use tokio::sync::OwnedMutexGuard;

use super::{Failure, FailureKind, Options, Password};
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
/// How long the other hosts wait for the host that tries a password first.
const TRIAL_TIMEOUT: Duration = Duration::from_secs(10);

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

/// The first use of a password. Hosts often share a directory service that counts failed logins, so a password is sent
/// to only one host until that host has accepted it.
#[derive(Default)]
struct Trial {
    turn: Arc<tokio::sync::Mutex<()>>,
    /// Whether the password was accepted. `Err` holds the name of the host that refused it.
    outcome: OnceLock<Result<(), String>>,
}

/// A password that is about to be sent. If the attempt is dropped without an outcome, the next host may try.
pub struct Attempt {
    pub password: Secret,
    account: Account,
    host: String,
    trial: Arc<Trial>,
    _turn: Option<OwnedMutexGuard<()>>,
}

impl Attempt {
    pub fn accepted(self) {
        let _ = self.trial.outcome.set(Ok(()));
    }

    pub fn refused(self) -> Failure {
        let _ = self.trial.outcome.set(Err(self.host.clone()));
        self.account.wrong(&self.host)
    }
}

pub struct Passwords {
    report: Report,
    ssh: Option<Secret>,
    sudo: Option<Secret>,
    /// The passwords that the operator has typed. The mutex stays locked for as long as any prompt is open.
    answers: tokio::sync::Mutex<HashMap<AccountId, Option<Secret>>>,
    trials: Mutex<Vec<(AccountId, Secret, Arc<Trial>)>>,
}

impl Passwords {
    pub fn new(options: &Options, report: Report) -> Result<Self> {
        let given = |variable: &str, ask: bool, flag: &str, prompt: &str| match std::env::var(variable) {
            Ok(password) if !password.is_empty() => Ok(Some(Secret::new(password))),
            Err(std::env::VarError::NotUnicode(_)) => {
                Err(Error::usage(ErrorId::Password, format!("{variable} is not UTF-8")))
            }
            _ if ask => report.ask_secret(prompt).map(Some).ok_or_else(|| {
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
        match (&account.from_inventory, account.purpose) {
            (Some(Password::Given(password)), _) => Some(password.clone()),
            (_, Purpose::Ssh) => self.ssh.clone(),
            (_, Purpose::Sudo) => self.sudo.clone(),
        }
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

    pub async fn attempt(&self, account: &Account, host: &str) -> Result<Attempt, Failure> {
        let what = account.describe();
        let password = match self.given(account) {
            Some(password) => password,
            None => self.ask_once(account).await.ok_or_else(|| account.missing())?,
        };
        // sudo would take each line as a separate guess, and would pass the remaining lines to the shell.
        if account.purpose == Purpose::Sudo && password.expose().contains(['\n', '\r', '\0']) {
            return Err(account.failure(format!("the {what} holds a line break or NUL, which sudo cannot read")));
        }
        let trial = self.trial(account.id(), &password);
        let turn = tokio::time::timeout(TRIAL_TIMEOUT, trial.turn.clone().lock_owned()).await.ok();
        let turn = match trial.outcome.get() {
            Some(Err(refuser)) => return Err(account.wrong(refuser)),
            Some(Ok(())) => None,
            None => turn,
        };
        Ok(Attempt { password, account: account.clone(), host: host.into(), trial, _turn: turn })
    }

    fn trial(&self, account: AccountId, password: &Secret) -> Arc<Trial> {
        let mut trials = locked(&self.trials);
        if let Some((.., trial)) = trials.iter().find(|(whose, tried, _)| *whose == account && tried == password) {
            return trial.clone();
        }
        let trial = Arc::<Trial>::default();
        trials.push((account, password.clone(), trial.clone()));
        trial
    }

    /// Completes when a step of a login has taken too long. Time that the operator spends at a prompt does not count.
    pub async fn login_timeout(&self, kind: FailureKind, step: &str) -> Failure {
        for _ in 0..LOGIN_TIMEOUT.as_secs() {
            tokio::time::sleep(Duration::from_secs(1)).await;
            drop(self.answers.lock().await);
        }
        Failure::new(kind, format!("{step} did not end in {}", report::duration(LOGIN_TIMEOUT)))
    }
}
