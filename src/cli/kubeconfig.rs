//! `quorate kubeconfig`: a kubeconfig with a new certificate. It needs no network.

use std::time::Duration;

use clap::Args;

use super::Options;
use crate::{
    calico::HostLinks,
    error::{Error, ErrorId, Result},
    host::Address,
    inventory::{Cluster, Host, Role},
    kubernetes::{self, Keys, Record, User, layout::API_PORT},
    report::Report,
};

#[derive(Args)]
#[command(
    after_help = "Examples:\n  quorate kubeconfig\n  quorate kubeconfig --user alice --group developers --days 30"
)]
pub struct Arguments {
    /// The group of the user that --user names [default: kubeadm:cluster-admins, for the administrator]
    #[arg(long, value_name = "GROUP")]
    group: Option<String>,
    /// How long the certificate lasts; it cannot be revoked
    #[arg(long, value_name = "N", default_value_t = 365, value_parser = clap::value_parser!(u16).range(1..))]
    days: u16,
}

pub fn run(Arguments { group, days }: Arguments, options: &Options, report: &Report) -> Result<()> {
    let cluster = options.cluster(report)?;
    let folder = options.keyring(&cluster).folder;
    let Some(record) = Record::load(&folder)? else {
        return Err(Error::usage(ErrorId::NoCluster, format!("{} holds no Kubernetes", folder.root().display()))
            .help("run `quorate up --kubernetes`, or name the state folder with --state-dir"));
    };
    // This command logs in to no host, so the global --user is free to name Kubernetes' user.
    let admin = User::admin(Duration::from_secs(u64::from(days) * 86_400));
    let group = group.as_deref().or(admin.group.filter(|_| options.user.is_none()));
    let name = options.user.as_deref().unwrap_or(admin.name);
    let user = User { name, group, ..admin };
    let servers = servers(&cluster, record.settings.endpoint.as_deref(), &HostLinks::load(&folder)?);
    if servers.is_empty() {
        return Err(Error::usage(ErrorId::NoCluster, "no control plane has been set up yet").help("run `quorate up`"));
    }
    let kubeconfig =
        Keys(&folder).kubeconfig(&user, &servers, None, time::OffsetDateTime::now_utc().unix_timestamp())?;
    if options.json {
        return Err(Error::usage(ErrorId::Usage, "a kubeconfig holds a private key, which no JSON result may")
            .help("leave --json out"));
    }
    if group.is_none() {
        report.note(format!("{name} may do nothing until a RoleBinding names that user. Without --user, this prints the administrator's kubeconfig."));
    }
    report.print_verbatim(kubeconfig.expose());
    Ok(())
}

/// Returns the name and the `host:port` of each context: one for the load balancer, or else one for each control plane.
fn servers(cluster: &Cluster, endpoint: Option<&str>, links: &HostLinks) -> Vec<(String, String)> {
    let direct = |host: &Host| {
        let address = host.advertise.clone().or(Some(Address::Ip(links.hosts.get(&host.name)?.address.addr())))?;
        Some((format!("{}-{}", cluster.name, host.name), address.with_port(API_PORT)))
    };
    match endpoint {
        Some(endpoint) => vec![(cluster.name.clone(), kubernetes::with_api_port(endpoint))],
        None => cluster.hosts_with(Role::ControlPlane).filter_map(direct).collect(),
    }
}
