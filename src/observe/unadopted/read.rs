//! Finds the etcd that runs on a host, and reads its settings from its process.

use std::{collections::BTreeMap, net::SocketAddr, path::Path};

use base64::prelude::{BASE64_STANDARD, Engine};
use futures::future::try_join_all;

use super::{OldTls, Process, Start, Unadopted};
use crate::{
    error::Result,
    etcd::{Config, Launch, Url, layout},
    host::{BinDir, Host},
    observe::{Credentials, Installation},
    pki::{Authority, CaId, Leaf, PerTrustDomain, TrustDomain},
    ssh::Script,
};

/// The output of a script in which each line begins with a label.
struct Labelled<'a>(&'a str);

impl<'a> Labelled<'a> {
    fn all(&self, label: &'a str) -> impl Iterator<Item = &'a str> + use<'a> {
        self.0.lines().filter_map(move |line| line.strip_prefix(label)?.strip_prefix(' '))
    }

    fn list(&self, label: &'a str) -> Vec<String> {
        self.all(label).map(str::to_owned).collect()
    }

    fn text(&self, label: &'a str) -> &'a str {
        self.all(label).next().unwrap_or_default()
    }

    fn has(&self, line: &str) -> bool {
        self.0.lines().any(|it| it == line)
    }

    /// Decodes a list of words as the kernel gives it.
    fn words(&self, label: &'a str) -> Vec<String> {
        let bytes = BASE64_STANDARD.decode(self.text(label)).unwrap_or_default();
        String::from_utf8_lossy(&bytes).split_terminator('\0').map(str::to_owned).collect()
    }
}

/// One of the etcd processes of a host.
struct Candidate<'a> {
    found: Labelled<'a>,
    config_file: Option<String>,
    launch: Result<Launch, String>,
}

impl<'a> Candidate<'a> {
    async fn read(host: &Host, paragraph: &'a str) -> Result<Self> {
        let found = Labelled(paragraph);
        let launch =
            Launch::of_process(found.words("arguments").get(1..).unwrap_or_default(), &found.words("environment"));
        let mut candidate = Self { found, config_file: None, launch: Ok(launch.clone()) };
        if let Some(path) = launch.config_file().map(|path| candidate.absolute(path)) {
            let files = host.files([&path]).await?;
            candidate.launch =
                files.get(&path).and_then(|file| Launch::of_config_file(&file.content)).ok_or(path.clone());
            candidate.config_file = Some(path);
        }
        Ok(candidate)
    }

    fn absolute(&self, path: &str) -> String {
        let path = Path::new(self.found.text("working-folder")).join(path);
        path.components().collect::<std::path::PathBuf>().to_string_lossy().into_owned()
    }

    /// Of the two hierarchies that systemd may use, the one that it does use has the longer path.
    fn cgroup(&self) -> &'a str {
        self.found.all("cgroup").max_by_key(|path| path.len()).unwrap_or_default()
    }

    /// Returns the last part of the process's cgroup, which for a service is the name of its unit.
    fn unit_name(&self) -> &'a str {
        self.cgroup().rsplit('/').next().unwrap_or_default()
    }

    fn client_port(&self) -> Option<u16> {
        self.launch.as_ref().ok()?.urls().listen_client.iter().find_map(Url::address_and_port).map(|(_, port)| port)
    }

    fn start(&self, etcd: &Installation, surroundings: &Labelled) -> Start {
        let (cgroup, unit) = (self.cgroup(), self.unit_name());
        let is_own_unit = etcd.unit.pid == self.found.text("pid").parse().ok() || unit.contains("etcd");
        let has_unit_file = etcd.unit.path.as_ref().is_some_and(|path| !path.starts_with("/run/"));
        if surroundings.has("static-pod") || cgroup.contains("kubepods") {
            Start::StaticPod
        } else if self.found.has("contained") {
            Start::Container
        } else if unit.ends_with(".service") && !cgroup.contains("/user.slice/") && is_own_unit && has_unit_file {
            Start::Service
        } else {
            Start::Other
        }
    }
}

/// Reads the etcd that `installed` is not, if one runs or an adoption has recorded one. Of several, it takes the one
/// on `client_port`. `own_ca` is the CA that the inventory names.
pub async fn read(
    host: &Host,
    installed: &Installation,
    bin_dir: &BinDir,
    client_port: u16,
    own_ca: Option<&Authority>,
) -> Result<Option<(Installation, PerTrustDomain<Credentials>)>> {
    let output = host.run(Script::new("find etcd's process", include_str!("processes.sh"))).await?;
    let mut candidates = try_join_all(output.split_terminator("\n\n").map(|it| Candidate::read(host, it))).await?;
    candidates.sort_by_key(|it| (it.client_port() != Some(client_port), it.found.has("contained")));
    let recorded = installed.adoption.as_ref();
    let position = candidates.iter().position(|it| recorded.is_none_or(|record| record.old_unit == it.unit_name()));
    let chosen = position.map(|position| candidates.remove(position));

    let Some(unit_name) = recorded.map(|record| record.old_unit.as_str()).or(chosen.as_ref().map(Candidate::unit_name))
    else {
        return Ok(None);
    };
    let config = recorded.and_then(|record| Config::parse(&record.old_config));
    let in_use = chosen.as_ref().and_then(|it| Some(it.absolute(&it.launch.as_ref().ok()?.data_dir())));
    let data_dir = in_use.or(config.as_ref().map(|config| config.settings.data_dir.clone()));
    let unit_name = if unit_name.ends_with(".service") { unit_name } else { layout::UNIT };
    let mut etcd = Installation {
        foreign: Some(format!("the etcd of {unit_name}")),
        unadopted: Some(Unadopted { unit_name: unit_name.into(), process: None }),
        data_dir: data_dir.unwrap_or(installed.data_dir.clone()),
        config,
        adoption: installed.adoption.clone(),
        is_conversion_begun: installed.is_conversion_begun,
        other_installers: installed.other_installers.clone(),
        backups: installed.backups.clone(),
        ..Installation::default()
    };
    etcd.refresh(host).await?;
    let Some(chosen) = chosen else { return Ok(Some((etcd, PerTrustDomain::default()))) };

    let mut process = read_process(host, &chosen, &etcd, bin_dir).await?;
    process.other_etcds = candidates.iter().map(|other| other.unit_name().to_owned()).collect();
    let mut credentials = PerTrustDomain::<Credentials>::default();
    for domain in TrustDomain::BOTH {
        let Some(files) = chosen.launch.as_ref().ok().and_then(|launch| launch.tls_files(domain)) else { continue };
        let (tls, own) = OldTls::read(host, domain, &files, |path| chosen.absolute(path), own_ca).await?;
        let key = own.identity.as_ref().map(|identity| &identity.key);
        *etcd.leaves.get_mut(domain) = tls.certificate.as_ref().map(|cert| Leaf::new(cert, key, own.trusted.iter()));
        *etcd.trusted.get_mut(domain) = own.trusted.iter().map(CaId::from).collect();
        (*process.tls.get_mut(domain), *credentials.get_mut(domain)) = (Some(tls), own);
    }
    // The old server key may be another program's too, so the new certificate gets a key of its own.
    credentials.client.identity = None;
    etcd.unadopted = Some(Unadopted { unit_name: unit_name.into(), process: Some(process) });
    Ok(Some((etcd, credentials)))
}

async fn read_process(host: &Host, chosen: &Candidate<'_>, etcd: &Installation, bin_dir: &BinDir) -> Result<Process> {
    let pid = chosen.found.text("pid");
    let script = Script::new("look around etcd", include_str!("surroundings.sh"))
        .args([pid, etcd.unit_name(), &etcd.data_dir, chosen.config_file.as_deref().unwrap_or_default()])
        .arg(chosen.client_port().unwrap_or(0))
        .arg(bin_dir);
    let output = host.run(script).await?;
    let around = Labelled(&output);
    let mut clients = BTreeMap::new();
    for client in around.all("client").filter_map(|client| client.parse::<SocketAddr>().ok()) {
        *clients.entry(client.ip().to_canonical()).or_default() += 1;
    }
    let with_destination = |from: &str| {
        let name = from.rsplit('/').next().filter(|name| *name != "exe").unwrap_or("etcd");
        (from.to_owned(), bin_dir.join(name))
    };
    Ok(Process {
        pid: pid.parse().unwrap_or(0),
        program: chosen.found.text("program").trim_end_matches(" (deleted)").into(),
        start: chosen.start(etcd, &around),
        main_pid: etcd.unit.pid,
        launch: chosen.launch.clone(),
        is_config_file_newer: around.has("newer-config"),
        data_owner: around.text("owner").into(),
        tls: PerTrustDomain::default(),
        clients,
        programs_to_copy: around.all("copy").map(with_destination).collect(),
        has_etcdctl: around.has("has etcdctl"),
        dependents: around.list("dependent"),
        overriding_drop_ins: around.list("drop-in"),
        unprotected_keys: around.list("unprotected-key"),
        closed_jwt_keys: closed_jwt_keys(host, chosen).await?,
        strangers_in_data_dir: around.list("stranger"),
        other_etcds: Vec::new(),
    })
}

/// quorate's unit runs etcd as its own user, in another working folder, and hides the home and temporary folders from it.
async fn closed_jwt_keys(host: &Host, chosen: &Candidate<'_>) -> Result<Vec<String>> {
    let paths: Vec<&str> = chosen.launch.iter().flat_map(Launch::jwt_keys).collect();
    if paths.is_empty() {
        return Ok(Vec::new());
    }
    let files = host.files(paths.iter().filter(|path| path.starts_with('/'))).await?;
    let is_open = |path: &str| {
        files.get(path).is_some_and(|file| file.owner == layout::USER || file.mode & 0o004 != 0)
            && !["/home/", "/root/", "/tmp/", "/var/tmp/"].iter().any(|hidden| path.starts_with(hidden))
    };
    Ok(paths.into_iter().filter(|path| !is_open(path)).map(String::from).collect())
}
