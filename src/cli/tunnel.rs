//! `quorate tunnel`: runs a program here, with ports on this machine that lead to etcd and the API servers through SSH.

use std::{
    ffi::OsString,
    io::Write,
    net::{IpAddr, Ipv4Addr},
    os::unix::process::ExitStatusExt,
    time::Duration,
};

use clap::Args;
use tempfile::NamedTempFile;
use tokio::{net::TcpListener, process::Command};

use super::Options;
use crate::{
    calico::HostLinks,
    error::{Error, ErrorId, Result},
    etcd::Url,
    host::{Address, Host},
    inventory::Role,
    kubernetes::{Keys, Record, User, layout::API_PORT},
    observe::{HostSelection, Member, Observer},
    report::Report,
    storage::cannot,
};

const LOOPBACK: IpAddr = IpAddr::V4(Ipv4Addr::LOCALHOST);
const CERTIFICATE_LIFETIME: Duration = Duration::from_secs(86_400);

#[derive(Args)]
#[command(
    after_help = "Examples:\n  quorate tunnel -- etcdctl member list\n  quorate tunnel -- kubectl get nodes\n  quorate tunnel -- bash"
)]
pub struct Arguments {
    /// The program and its arguments; it gets the ETCDCTL_* variables, and KUBECONFIG where quorate has installed Kubernetes
    #[arg(required = true, trailing_var_arg = true, value_name = "COMMAND")]
    command: Vec<OsString>,
}

pub async fn run(Arguments { command }: Arguments, options: &Options, report: &Report) -> Result<()> {
    let Some((program, arguments)) = command.split_first().filter(|_| !options.json) else {
        return Err(Error::usage(ErrorId::Usage, "stdout belongs to the program, so it cannot take JSON")
            .help("leave --json out"));
    };
    let cluster = options.cluster(report)?;
    let context = options.context(&cluster, report);
    let files = super::env::admin_files(&context.keyring)?;
    let observer = context.connect(&HostSelection::with_handoff().impatient(), None).await?;
    let (endpoints, kubeconfig) = (open_members(&observer, report).await?, open_api_servers(&observer, report).await?);
    if options.dry_run {
        report.print(format!("Would run {} with a tunnel to the cluster.", program.display()));
        return Ok(());
    }

    let mut child = Command::new(program);
    child.args(arguments).env("ETCDCTL_ENDPOINTS", Url::join(&endpoints));
    child.envs(["ETCDCTL_CACERT", "ETCDCTL_CERT", "ETCDCTL_KEY"].into_iter().zip(files));
    child.envs(kubeconfig.iter().map(|file| ("KUBECONFIG", file.path())));
    report.leave_interrupts_to_child();
    let status = child.status().await.map_err(|why| {
        Error::usage(ErrorId::Tunnel, format!("cannot run {}: {why}", program.display()))
            .help("install that program on this machine, or give its path")
    })?;
    let code = status.code().or(status.signal().map(|signal| 128 + signal));
    report.set_exit_code(code.and_then(|code| code.try_into().ok()).unwrap_or(1));
    Ok(())
}

/// Opens a port for each voter that serves. Without a quorum, each voter that runs gets one, for a look at the damage.
async fn open_members(observer: &Observer<'_>, report: &Report) -> Result<Vec<Url>> {
    let (observed, mut endpoints) = (observer.last(), Vec::new());
    let is_useful = |voter: &&Member| if observed.has_quorum() { voter.serves() } else { voter.live().is_some() };
    for voter in observed.voters().filter(is_useful) {
        let Some(settings) = observed.machine_of(voter).and_then(|machine| machine.etcd.settings()) else { continue };
        let port = open(observer.fleet.host(&voter.host)?, (settings.ip, settings.client_port), report).await?;
        endpoints.push(Url::https(&LOOPBACK.into(), port));
    }
    match endpoints.is_empty() {
        true => Err(Error::failed(ErrorId::Tunnel, "no member answers").help("run `quorate status` to see why")),
        false => Ok(endpoints),
    }
}

/// Returns a kubeconfig with a context for each control plane that answers. The file is deleted when it is dropped.
async fn open_api_servers(observer: &Observer<'_>, report: &Report) -> Result<Option<NamedTempFile>> {
    let (cluster, folder, mut servers) = (&observer.cluster, &observer.keyring.folder, Vec::new());
    if Record::load(folder)?.is_none() {
        return Ok(None);
    }
    let addresses = HostLinks::load(folder)?.addresses();
    for listed in cluster.hosts_with(Role::ControlPlane) {
        let Some((host, ip)) = observer.fleet.host(&listed.name).ok().zip(addresses.get(&listed.name)) else {
            continue;
        };
        let is_listening = host.session.tunnel(&ip.to_string(), API_PORT).await.is_ok();
        let port = open(host, (*ip, API_PORT), report).await?;
        servers
            .push((!is_listening, (format!("{}-{}", cluster.name, host.name), Address::Ip(LOOPBACK).with_port(port))));
    }
    // The first context is the current one.
    servers.sort_by_key(|(is_down, _)| *is_down);
    let servers: Vec<_> = servers.into_iter().map(|(_, server)| server).collect();
    let (user, now) = (User::admin(CERTIFICATE_LIFETIME), observer.peek(|last| last.now));
    let text = Keys(folder).kubeconfig(&user, &servers, Some("kubernetes"), now)?;
    let file = NamedTempFile::new().and_then(|mut file| file.write_all(text.expose().as_bytes()).map(|()| file));
    file.map(Some).map_err(|why| cannot("write a kubeconfig in", &std::env::temp_dir(), &why))
}

/// Listens on a free port of the loopback address, and passes each connection on to `to`. Returns the port.
async fn open(host: &Host, (ip, port): (IpAddr, u16), report: &Report) -> Result<u16> {
    let failed = |why| Error::failed(ErrorId::Tunnel, format!("cannot listen on {LOOPBACK}: {why}"));
    let listener = TcpListener::bind((LOOPBACK, 0)).await.map_err(failed)?;
    let (own_port, host, report) = (listener.local_addr().map_err(failed)?.port(), host.clone(), report.clone());
    tokio::spawn(async move {
        while let Ok((mut near, _)) = listener.accept().await {
            let (host, report, _) = (host.clone(), report.clone(), near.set_nodelay(true));
            tokio::spawn(async move {
                match host.session.tunnel(&ip.to_string(), port).await {
                    Ok(mut far) => drop(tokio::io::copy_bidirectional(&mut near, &mut far).await),
                    Err(why) => report.warn(format!("{}: cannot reach port {port}: {why}", host.name)),
                }
            });
        }
    });
    Ok(own_port)
}
