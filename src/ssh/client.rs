//! Logs in to many hosts at once. Hosts share their bastions, and the operator is asked once about all new host keys.

use std::{
    collections::HashMap,
    path::PathBuf,
    sync::{Arc, Mutex},
    time::{Duration, Instant},
};

use futures::{
    FutureExt,
    future::{BoxFuture, join_all},
};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio::sync::{OnceCell, Semaphore};

use super::{
    Failure, FailureKind, Password, Session, Target,
    auth::Authentication,
    command_line::CommandLine,
    connection::{Connection, LoginError},
    dial::dial,
    elevate::Elevation,
    failure::reason,
    keys::Keyring,
    known_hosts::{KnownHosts, NewKey},
    log::Log,
    passwords::{Account, Passwords, Purpose},
    session::SessionState,
    settings::{Destination, Proxy, Settings},
    shell::Shell,
};
use crate::{
    error::{Error, ErrorId, Result},
    mutex::locked,
    random,
    report::{self, Report},
};

/// A longer chain of bastions is taken to be a loop in the ssh config.
const MAX_BASTIONS: usize = 8;

#[derive(Clone, Default)]
pub struct Options {
    pub user: Option<String>,
    pub private_key: Option<PathBuf>,
    pub config: Option<PathBuf>,
    pub ask_pass: bool,
    pub ask_become_pass: bool,
    pub accept_new_host_keys: bool,
    /// How many logins may be under way at once.
    pub parallel: usize,
    /// The time limit for the TCP connection, and again for the server's greeting. The login that follows may take
    /// longer.
    pub connect_timeout: Duration,
}

#[derive(Clone)]
pub struct Client(Arc<Shared>);

/// The connection to a bastion, and the settings with which it was made.
#[derive(Clone)]
struct Bastion {
    connection: Arc<Connection>,
    settings: Settings,
}

type BastionSlot = Arc<OnceCell<Result<Bastion, LoginError>>>;

struct Shared {
    options: Options,
    report: Report,
    log: Log,
    passwords: Passwords,
    keyring: Keyring,
    known_hosts: KnownHosts,
    logins: Semaphore,
    /// The shared bastions. The key is the route to a bastion, which ends with that bastion.
    bastions: Mutex<HashMap<Vec<Destination>, BastionSlot>>,
    last_login: Mutex<Instant>,
}

impl Client {
    pub fn new(options: Options, report: Report) -> Result<Self> {
        let config = options.config.as_ref().filter(|path| path.as_os_str() != "none");
        if let Some((path, Err(error))) = config.map(|path| (path, std::fs::File::open(path))) {
            return Err(Error::usage(
                ErrorId::SshConfig,
                format!("cannot read {}: {}", path.display(), reason(&error)),
            ));
        }
        allow_open_files();
        Ok(Self(Arc::new(Shared {
            log: Log::new(report.clone()),
            passwords: Passwords::new(&options, report.clone())?,
            keyring: Keyring::default(),
            known_hosts: KnownHosts::default(),
            logins: Semaphore::new(options.parallel.clamp(1, Semaphore::MAX_PERMITS)),
            bastions: Mutex::default(),
            last_login: Mutex::new(Instant::now()),
            options,
            report,
        })))
    }

    /// Logs in to every target, and returns the outcomes in the order of `targets`.
    pub async fn connect_all(&self, targets: &[Target]) -> Vec<Result<Session, Failure>> {
        let mut outcomes = self.log_in_to_all(targets.iter()).await;
        // Once a bastion's key is accepted, the hosts behind the bastion may show further unknown keys.
        while self.0.ask_about_keys(&outcomes) {
            let undecided = |outcome: &Result<Session, LoginError>| matches!(outcome, Err(LoginError::UnknownKey(_)));
            let (again, slots): (Vec<_>, Vec<_>) =
                targets.iter().zip(&mut outcomes).filter(|(_, outcome)| undecided(outcome)).unzip();
            for (slot, outcome) in slots.into_iter().zip(self.log_in_to_all(again.into_iter()).await) {
                *slot = outcome;
            }
        }
        let failure = |error| match error {
            LoginError::Failed(failure) | LoginError::Busy(failure) => failure,
            LoginError::UnknownKey(key) => key.refused(),
        };
        outcomes.into_iter().map(|outcome| outcome.map_err(failure)).collect()
    }

    /// Logs one line to `file` for each script that has already run, and for each script that runs later.
    pub fn log_to(&self, file: std::fs::File) {
        self.0.log.write_to(file);
    }

    async fn log_in_to_all(&self, targets: impl Iterator<Item = &Target>) -> Vec<Result<Session, LoginError>> {
        let alive = |slot: &BastionSlot| matches!(slot.get(), Some(Ok(up)) if !up.connection.handle.is_closed());
        locked(&self.0.bastions).retain(|_, slot| alive(slot));
        let logins = targets.map(|target| {
            let (shared, target) = (self.0.clone(), target.clone());
            tokio::spawn(async move { shared.session(&target).await })
        });
        let crashed = |error| Err(Failure::new(FailureKind::Connect, format!("the login broke off: {error}")).into());
        join_all(logins.collect::<Vec<_>>()).await.into_iter().map(|login| login.unwrap_or_else(crashed)).collect()
    }
}

/// Raises the limit on open files, which is only 256 by default on macOS.
fn allow_open_files() {
    let limit = getrlimit(Resource::Nofile);
    let wanted = limit.maximum.unwrap_or(u64::MAX).min(10_240);
    if limit.current.is_some_and(|current| current < wanted) {
        let _ = setrlimit(Resource::Nofile, Rlimit { current: Some(wanted), ..limit });
    }
}

impl Shared {
    async fn session(&self, target: &Target) -> Result<Session, LoginError> {
        let _turn = self.logins.acquire().await;
        let Target { name, address, login } = target;
        let elevate = async |connection: Option<&Arc<Connection>>, user: String| {
            let account = Account { purpose: Purpose::Sudo, user, from_inventory: login.sudo_password.clone() };
            Elevation { connection, passwords: &self.passwords, account: &account, name }.run().await
        };
        let (root, command_line, connection) = if login.local {
            let root = elevate(None, std::env::var("USER").unwrap_or_else(|_| "this user".into())).await?;
            let command_line = CommandLine::local(root.sudo);
            (root, command_line, None)
        } else {
            let destination = Destination {
                host: address.clone(),
                user: login.user.clone().or_else(|| self.options.user.clone()),
                port: login.port,
                key: login.key.clone().or_else(|| self.options.private_key.clone()),
                config: self.options.config.clone(),
                arguments: login.arguments.clone(),
                is_bastion: false,
            };
            let settings = destination.resolve().await?;
            let hops = match (&login.bastion, &settings.proxy) {
                (Some(jumps), _) | (None, Proxy::Jump(jumps)) => destination.bastions(jumps)?,
                _ => Vec::new(),
            };
            let bastions = self.bastions(&hops, 0).await?;
            let via = bastions.last().map(|bastion| &bastion.connection);
            let connection = self.connect(&settings, via, name, &settings.user, login.password.clone()).await?;
            let root = elevate(Some(&connection), settings.user.clone()).await?;
            connection.expect_keepalives();
            let named = hops.into_iter().zip(bastions.iter().map(|bastion| &bastion.settings));
            let named: Vec<_> = named.filter(|_| login.bastion.is_some()).collect();
            let command_line = CommandLine::remote(&destination, &named, root.sudo, root.terminal);
            (root, command_line, Some(connection))
        };
        Ok(Session(Arc::new(SessionState {
            name: name.clone(),
            address: connection.as_ref().map_or(address.as_str(), |connection| connection.host()).into(),
            server_address: root.server_address,
            command_line,
            shell: Shell::start(root.stream, connection.clone())?,
            connection,
            log: self.log.clone(),
        })))
    }

    /// Returns a connection for each of `hops`. The first host that needs a bastion connects to it, and the others
    /// share it.
    fn bastions<'a>(
        &'a self,
        hops: &'a [Destination],
        depth: usize,
    ) -> BoxFuture<'a, Result<Vec<Bastion>, LoginError>> {
        async move {
            let (mut route, mut bastions) = (Vec::new(), Vec::<Bastion>::new());
            for hop in hops {
                route.push(hop.clone());
                let connect = || self.bastion(hop, bastions.last(), depth);
                // A bastion's own bastions are not shared. If they were, a loop in the ssh config could make logins
                // wait for each other.
                let slot = if depth == 0 {
                    locked(&self.bastions).entry(route.clone()).or_default().clone()
                } else {
                    Arc::default()
                };
                let bastion = slot.get_or_init(connect).await.clone()?;
                bastions.push(bastion);
            }
            Ok(bastions)
        }
        .boxed()
    }

    async fn bastion(&self, hop: &Destination, before: Option<&Bastion>, depth: usize) -> Result<Bastion, LoginError> {
        let name_bastion = |error| match error {
            LoginError::Failed(failure) | LoginError::Busy(failure) => {
                LoginError::Failed(Failure { message: format!("bastion {hop}: {failure}"), ..failure })
            }
            unknown => unknown,
        };
        let settings = hop.resolve().await.map_err(|failure| name_bastion(failure.into()))?;
        let before = match (before, &settings.proxy) {
            (None, Proxy::Jump(_)) if depth == MAX_BASTIONS => {
                return Err(
                    Failure::new(FailureKind::Connect, format!("the ProxyJump of {hop} leads in a circle")).into()
                );
            }
            (None, Proxy::Jump(jumps)) => self.bastions(&hop.bastions(jumps)?, depth + 1).await?.pop(),
            (before, _) => before.cloned(),
        };
        let via = before.as_ref().map(|bastion| &bastion.connection);
        let whose = format!("{}@{}", settings.user, hop.host);
        let connection = self.connect(&settings, via, &hop.host, &whose, None).await.map_err(name_bastion)?;
        Ok(Bastion { connection, settings })
    }

    /// Logs in, and retries while the server is busy. The time limit restarts whenever another login succeeds, because
    /// quorate's own logins may be what keeps the server busy.
    async fn connect(
        &self,
        settings: &Settings,
        via: Option<&Arc<Connection>>,
        name: &str,
        whose_password: &str,
        from_inventory: Option<Password>,
    ) -> Result<Arc<Connection>, LoginError> {
        let account = Account { purpose: Purpose::Ssh, user: whose_password.into(), from_inventory };
        let (began, mut pause) = (Instant::now(), Duration::from_millis(50));
        loop {
            let outcome = tokio::select! {
                outcome = self.log_in(settings, via, name, &account) => outcome,
                failure = self.passwords.login_timeout(FailureKind::Login, "the login") => {
                    Err(failure.help("see sshd's log on the host, and whether the agent waits for you").into())
                }
            };
            let waited = began.max(*locked(&self.last_login)).elapsed();
            if !matches!(outcome, Err(LoginError::Busy(_))) || waited >= self.options.connect_timeout {
                return outcome;
            }
            let [jitter] = random::bytes().map_err(Failure::from)?;
            tokio::time::sleep(pause.mul_f32(0.5 + f32::from(jitter) / 255.0)).await;
            pause = (pause * 2).min(Duration::from_secs(1));
        }
    }

    async fn log_in(
        &self,
        settings: &Settings,
        via: Option<&Arc<Connection>>,
        name: &str,
        account: &Account,
    ) -> Result<Arc<Connection>, LoginError> {
        let expected = self.known_hosts.expected(settings, self.options.accept_new_host_keys)?;
        let dialled = dial(settings, via, self.options.connect_timeout).await?;
        via.inspect(|bastion| bastion.expect_keepalives());
        let (mut connection, new_key) = Connection::handshake(dialled, settings, via.cloned(), expected).await?;
        if let Some(key) = new_key.filter(|key| self.accept(key)) {
            self.report.note(format!("accepted the new host key of {}: {}", key.name, key.fingerprint()));
        }
        let passwords = &self.passwords;
        Authentication { connection: &mut connection, settings, passwords, account, name }.run(&self.keyring).await?;
        *locked(&self.last_login) = Instant::now();
        Ok(Arc::new(connection))
    }

    /// Asks the operator about all unknown host keys at once. Returns true if there were any and the operator accepted
    /// them.
    fn ask_about_keys(&self, outcomes: &[Result<Session, LoginError>]) -> bool {
        let mut keys: Vec<&NewKey> = Vec::new();
        for outcome in outcomes {
            if let Err(LoginError::UnknownKey(key)) = outcome
                && !keys.contains(&&**key)
            {
                keys.push(key);
            }
        }
        let rows: Vec<_> = keys.iter().map(|key| vec![format!("  {}", key.name), key.fingerprint()]).collect();
        let question = format!("These host keys are not known yet:\n{}\nTrust them?", report::table(&rows));
        let agreed = !keys.is_empty() && self.report.confirm(&question) == Some(true);
        agreed && keys.into_iter().filter(|key| self.accept(key)).count() > 0
    }

    /// Trusts a host key, and returns false if this run had already accepted it.
    fn accept(&self, key: &NewKey) -> bool {
        self.known_hosts.accept(key).unwrap_or_else(|error| {
            self.report.warn(format!("cannot add the key of {} to known_hosts: {}", key.name, reason(&error)));
            true
        })
    }
}
