//! Finds out how OpenSSH would reach a host. `ssh -G` reads the ssh config, so Include, Match and every other keyword
//! mean the same as in OpenSSH.

use std::{
    fmt, io,
    path::{Path, PathBuf},
    process::Stdio,
    time::Duration,
};

use super::{
    Failure, FailureKind,
    failure::reason,
    stream,
    tokens::{self, expand, expand_command, expand_path},
    without_openssh,
};

/// `ssh -G` needs a time limit, because `Match exec` may run any program.
const CONFIG_TIMEOUT: Duration = Duration::from_secs(30);

/// A host, with the options that `ssh` would be given on its command line.
#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub struct Destination {
    pub host: String,
    pub user: Option<String>,
    pub port: Option<u16>,
    pub key: Option<PathBuf>,
    pub config: Option<PathBuf>,
    pub arguments: Vec<String>,
    /// Whether the host is a bastion. A bastion is offered its own keys first, and then the key of the host behind it.
    pub is_bastion: bool,
}

impl Destination {
    /// Parses the ProxyJump value `jumps` into the bastions that lead to this host, outermost first.
    pub fn bastions(&self, jumps: &str) -> Result<Vec<Self>, Failure> {
        let bastion = |hop: &str| {
            let hop = hop.trim().trim_start_matches("ssh://");
            let (user, place) = hop.rsplit_once('@').map_or((None, hop), |(user, place)| (Some(user.into()), place));
            let (host, port) = match place.rsplit_once(':') {
                Some((host, port)) if !host.contains(':') || host.ends_with(']') => (host, Some(port.parse().ok()?)),
                _ => (place, None),
            };
            let host = host.trim_matches(['[', ']']).into();
            let (key, config) = (self.key.clone(), self.config.clone());
            Some(Self { host, user, port, key, config, arguments: Vec::new(), is_bastion: true })
        };
        let bastions = jumps.split(',').map(bastion).collect::<Option<_>>();
        bastions.ok_or_else(|| {
            Failure::new(FailureKind::Connect, format!("the bastion {jumps:?} is not [user@]host[:port]"))
        })
    }

    pub fn user_and_host(&self) -> String {
        self.user.as_ref().map_or_else(|| self.host.clone(), |user| format!("{user}@{}", self.host))
    }

    pub async fn resolve(&self) -> Result<Settings, Failure> {
        check_host(&self.host)?;
        let mut command = stream::command("ssh");
        command.arg("-G").stdin(Stdio::null()).kill_on_drop(true);
        // What `%C` covers depends on the version of OpenSSH, which shows its own value in this otherwise unused option.
        command.args(["-o", "ControlPath=%C"]);
        command.args(self.config.iter().flat_map(|config| [Path::new("-F"), config]));
        command.args(self.user.iter().flat_map(|user| ["-l", user]));
        command.args(self.port.iter().flat_map(|port| ["-p".into(), port.to_string()]));
        let output = command.args(&self.arguments).arg("--").arg(&self.host).output();
        let output = tokio::time::timeout(CONFIG_TIMEOUT, output).await.unwrap_or_else(|late| Err(late.into()));
        let failure = |message: &str| Failure::new(FailureKind::Connect, message);
        let options = match output {
            Ok(output) if output.status.success() => String::from_utf8_lossy(&output.stdout)
                .lines()
                .filter_map(|line| line.split_once(' '))
                .map(|(name, value)| (name.into(), value.into()))
                .collect(),
            Ok(output) => {
                let failure = failure("ssh rejects the settings").quoting(&output.stderr);
                return Err(failure.help("correct the ssh config, or ansible_ssh_common_args"));
            }
            Err(error) if error.kind() != io::ErrorKind::NotFound => {
                return Err(failure(&format!("cannot run `ssh -G`: {}", reason(&error))));
            }
            Err(_) if self.config.is_some() => {
                return Err(failure("an ssh config can only be read with OpenSSH's client")
                    .help("install it, or put the settings in the inventory"));
            }
            Err(_) => without_openssh::options(self),
        };
        Settings::new(self, &Options(options))
    }
}

/// Formats the destination as ProxyJump takes it.
impl fmt::Display for Destination {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.user.iter().try_for_each(|user| write!(f, "{user}@"))?;
        if self.host.contains(':') { write!(f, "[{}]", self.host) } else { f.write_str(&self.host) }?;
        self.port.iter().try_for_each(|port| write!(f, ":{port}"))
    }
}

/// Refuses a host name with special characters, because the name goes into the arguments of `ssh`, into the user's
/// ProxyCommand and into known_hosts.
fn check_host(host: &str) -> Result<(), Failure> {
    let allowed = |c: char| c.is_ascii_alphanumeric() || "._-:%+/".contains(c);
    if host.is_empty() || host.starts_with('-') || !host.chars().all(allowed) {
        return Err(Failure::new(FailureKind::Connect, format!("{host:?} is neither a host name nor an address")));
    }
    Ok(())
}

/// The options that `ssh -G` printed, with their names in lower case. If a name repeats, its first value counts.
struct Options(Vec<(String, String)>);

impl Options {
    fn all(&self, name: &'static str) -> impl Iterator<Item = &str> {
        self.0.iter().filter(move |(found, _)| found == name).map(|(_, value)| value.as_str())
    }

    fn get(&self, name: &'static str) -> Option<&str> {
        self.all(name).next().filter(|value| *value != "none")
    }

    fn flag(&self, name: &'static str) -> Option<bool> {
        self.get(name).map(|value| !matches!(value.to_lowercase().as_str(), "no" | "false" | "off"))
    }

    /// `ssh -G` does not quote a path that has spaces, so a word starts a new path only if it looks like one.
    fn paths(&self, name: &'static str) -> Vec<String> {
        let mut paths: Vec<String> = Vec::new();
        for word in self.get(name).into_iter().flat_map(|list| list.split(' ')) {
            match paths.last_mut() {
                Some(path) if !word.starts_with(['/', '~']) => *path += &format!(" {word}"),
                _ => paths.push(word.into()),
            }
        }
        paths
    }
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Proxy {
    None,
    Jump(String),
    /// A ProxyCommand, which `sh` runs.
    Command(String),
}

/// What StrictHostKeyChecking says to do with a key that is not known.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum NewKeys {
    Accept,
    Ask,
    Refuse,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Method {
    Key,
    Interactive,
    Password,
}

#[derive(Clone)]
pub struct Settings {
    pub host: String,
    pub port: u16,
    pub user: String,
    pub proxy: Proxy,
    pub connect_timeout: Option<Duration>,
    /// The methods of authentication, in the order in which to try them.
    pub methods: Vec<Method>,
    /// The key that the inventory or the command line names. Unlike the other keys, this key must exist.
    pub named_key: Option<PathBuf>,
    /// For a bastion, the named key of the host behind it, unless the bastion's own settings already list that key.
    pub inherited_key: Option<PathBuf>,
    pub keys: Vec<PathBuf>,
    pub certificates: Vec<PathBuf>,
    /// Why some of the configured keys and certificates cannot be found.
    pub key_problems: Vec<String>,
    pub identities_only: bool,
    pub agent: Option<PathBuf>,
    pub host_key_alias: Option<String>,
    /// The user's known_hosts files. New keys are added to the first file.
    pub user_known_hosts: Vec<PathBuf>,
    pub global_known_hosts: Vec<PathBuf>,
    pub hash_known_hosts: bool,
    pub new_keys: NewKeys,
}

impl Settings {
    fn new(destination: &Destination, options: &Options) -> Result<Self, Failure> {
        let host = options.get("hostname").unwrap_or(&destination.host);
        check_host(host)?;
        let local_user = std::env::var("USER").or_else(|_| std::env::var("LOGNAME")).unwrap_or_else(|_| "root".into());
        let user = options.all("user").next().unwrap_or(&local_user);
        let port = options.get("port").unwrap_or("22");
        let home = dirs::home_dir().unwrap_or_default();
        let alias = options.get("hostkeyalias");
        let system = rustix::system::uname();
        let local_host = system.nodename().to_string_lossy();
        let bastions = options.get("proxyjump").and_then(|jumps| destination.bastions(jumps).ok());
        let jump = bastions.as_ref().and_then(|hops| hops.last()).map_or("", |hop| &hop.host);
        let hash = match options.get("controlpath") {
            Some(hash) if hash.len() == 40 && hex::decode(hash).is_ok() => hash.into(),
            _ => tokens::connection_hash([&local_host, host, port, user, jump]),
        };
        let tokens = [
            ('h', host),
            ('p', port),
            ('r', user),
            ('n', &destination.host),
            ('k', alias.unwrap_or(&destination.host)),
            ('u', &local_user),
            ('d', &home.to_string_lossy()),
            ('i', &rustix::process::getuid().as_raw().to_string()),
            ('l', &local_host),
            ('L', local_host.split('.').next().unwrap_or_default()),
            ('j', jump),
            ('C', &hash),
        ];
        let unknown_token =
            |file: &str| tokens::unknown(file, &tokens).map(|letter| format!("{file} has the unknown token %{letter}"));
        let key_files = options.all("identityfile").chain(options.all("certificatefile"));
        let path = |text: &str| expand_path(text, &tokens, &home);
        let keys: Vec<PathBuf> = options.all("identityfile").map(path).collect();
        let (named_key, inherited_key) = match destination.key.clone() {
            key if destination.is_bastion => (None, key.filter(|key| !keys.contains(key))),
            key => (key, None),
        };
        Ok(Self {
            host: host.into(),
            port: port.parse().map_err(|_| Failure::new(FailureKind::Connect, format!("{port:?} is not a port")))?,
            user: user.into(),
            proxy: match (options.get("proxycommand"), options.get("proxyjump")) {
                (Some(command), _) => Proxy::Command(expand_command(command, &tokens)?),
                (None, Some(jumps)) => Proxy::Jump(expand(jumps, &tokens)),
                (None, None) => Proxy::None,
            },
            connect_timeout: (options.get("connecttimeout").and_then(|seconds| seconds.parse().ok()))
                .filter(|seconds| *seconds > 0)
                .map(Duration::from_secs),
            methods: methods(options),
            named_key,
            inherited_key,
            keys,
            certificates: options.all("certificatefile").map(path).collect(),
            key_problems: key_files.filter_map(unknown_token).collect(),
            identities_only: options.flag("identitiesonly").unwrap_or(false),
            agent: match options.all("identityagent").next().unwrap_or("SSH_AUTH_SOCK") {
                "none" => None,
                "SSH_AUTH_SOCK" => std::env::var_os("SSH_AUTH_SOCK").map(PathBuf::from),
                socket => match socket.strip_prefix('$').filter(|name| !name.starts_with('{')) {
                    Some(variable) => std::env::var_os(variable).map(PathBuf::from),
                    None => Some(path(socket)),
                },
            },
            host_key_alias: alias.map(str::to_owned),
            user_known_hosts: options.paths("userknownhostsfile").iter().map(|file| path(file)).collect(),
            global_known_hosts: options.paths("globalknownhostsfile").iter().map(|file| path(file)).collect(),
            hash_known_hosts: options.flag("hashknownhosts").unwrap_or(false),
            new_keys: match options.get("stricthostkeychecking").map(str::to_lowercase).as_deref() {
                Some("no" | "false" | "off" | "accept-new") => NewKeys::Accept,
                Some("yes" | "true") => NewKeys::Refuse,
                _ => NewKeys::Ask,
            },
        })
    }

    /// Returns the host and the port as messages show them.
    pub fn host_and_port(&self) -> String {
        format!("{} port {}", self.host, self.port)
    }
}

fn methods(options: &Options) -> Vec<Method> {
    let preferred = options.get("preferredauthentications").unwrap_or("publickey,keyboard-interactive,password");
    let method = |name| match name {
        "publickey" => Some((Method::Key, "pubkeyauthentication")),
        "keyboard-interactive" => Some((Method::Interactive, "kbdinteractiveauthentication")),
        "password" => Some((Method::Password, "passwordauthentication")),
        _ => None,
    };
    let known = preferred.split(',').filter_map(method);
    known.filter(|(_, switch)| options.flag(switch).unwrap_or(true)).map(|(method, _)| method).collect()
}
