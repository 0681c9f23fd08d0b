//! Logs in to hosts.

use std::{
    io::Write,
    path::PathBuf,
    sync::{Arc, Mutex, PoisonError},
    time::Duration,
};

use futures::StreamExt;
use russh::{
    client::{Config, Handler},
    keys::{PrivateKeyWithHashAlg, PublicKeyOrCertificate},
};

use super::{Failure, Session, Stage, Target, shell::Shell};
use crate::report::Report;

#[derive(Clone, Default)]
pub struct Options {
    pub user: Option<String>,
    pub private_key: Option<PathBuf>,
    pub config: Option<PathBuf>,
    pub ask_pass: bool,
    pub ask_become_pass: bool,
    pub accept_new_host_keys: bool,
    pub parallel: usize,
    pub connect_timeout: Duration,
}

/// The lines so far, until there is a file for them.
#[derive(Clone)]
pub struct Log(Arc<Mutex<(Vec<String>, Option<std::fs::File>)>>, Report);

impl Log {
    pub fn write(&self, line: String) {
        self.1.debug(&line);
        match &mut *self.0.lock().unwrap_or_else(PoisonError::into_inner) {
            (_, Some(file)) => drop(writeln!(file, "{line}")),
            (lines, None) => lines.push(line),
        }
    }
}

pub struct Verifier(String, u16);

impl Handler for Verifier {
    type Error = russh::Error;

    async fn check_server_key(&mut self, key: &PublicKeyOrCertificate) -> Result<bool, Self::Error> {
        Ok(russh::keys::check_known_hosts(&self.0, self.1, &key.public_key()).unwrap_or(false))
    }
}

pub struct Client {
    options: Options,
    log: Log,
}

impl Client {
    pub fn new(options: Options, report: Report) -> crate::error::Result<Self> {
        Ok(Self { options, log: Log(Arc::default(), report) })
    }

    pub fn log_to(&self, mut file: std::fs::File) {
        let mut log = self.log.0.lock().unwrap_or_else(PoisonError::into_inner);
        log.0.drain(..).for_each(|line| drop(writeln!(file, "{line}")));
        log.1 = Some(file);
    }

    /// In the order of `targets`.
    pub async fn connect_all(&self, targets: &[Target]) -> Vec<Result<Session, Failure>> {
        futures::stream::iter(targets)
            .map(|target| self.connect(target))
            .buffered(self.options.parallel)
            .collect()
            .await
    }

    async fn connect(&self, target: &Target) -> Result<Session, Failure> {
        let (address, port) = (target.address.clone(), target.login.port.unwrap_or(22));
        let user = target
            .login
            .user
            .clone()
            .or(self.options.user.clone())
            .or(std::env::var("USER").ok())
            .unwrap_or("root".into());
        let config = Config {
            nodelay: true,
            keepalive_interval: Some(Duration::from_secs(3)),
            keepalive_max: 3,
            ..Config::default()
        };
        let connecting =
            russh::client::connect(Arc::new(config), (address.as_str(), port), Verifier(address.clone(), port));
        let mut handle = match tokio::time::timeout(self.options.connect_timeout, connecting).await {
            Ok(Ok(handle)) => handle,
            Ok(Err(russh::Error::UnknownKey)) => {
                return Err(Failure::new(Stage::HostKey, "its host key is not in known_hosts"));
            }
            Ok(Err(error)) => return Err(Failure::new(Stage::Connect, format!("cannot connect: {error}"))),
            Err(_) => return Err(Failure::new(Stage::Connect, "cannot connect: no answer")),
        };
        let login =
            |error: &dyn std::fmt::Display| Failure::new(Stage::Login, format!("cannot log in as {user}: {error}"));
        let default = || dirs::home_dir().unwrap_or_default().join(".ssh/id_ed25519");
        let key = target.login.key.clone().or(self.options.private_key.clone()).unwrap_or_else(default);
        let key =
            PrivateKeyWithHashAlg::new(Arc::new(russh::keys::load_secret_key(key, None).map_err(|e| login(&e))?), None);
        if !handle.authenticate_publickey(&user, key).await.map_err(|e| login(&e))?.success() {
            return Err(login(&"the key was refused"));
        }
        let (shell, greeting) = Shell::open(handle.channel_open_session().await.map_err(|e| login(&e))?).await?;
        let arrived_on =
            greeting.lines().find_map(|line| line.strip_prefix("arrived ")?.split(' ').nth(2)?.parse().ok());
        let as_root = vec!["ssh".into(), format!("-p{port}"), format!("{user}@{address}"), "sudo".into()];
        Ok(Session {
            handle: Arc::new(handle),
            shell,
            log: self.log.clone(),
            name: target.name.clone(),
            address,
            arrived_on,
            as_root,
        })
    }
}
