//! `quorate certs`: the cluster's own certificates, its CAs, and the certificates of other clients.

mod list;

use std::{path::PathBuf, time::Duration};

use clap::{ArgGroup, Args, Subcommand};

use super::{Options, summary};
use crate::{
    clients::{ClientFiles, ClientName},
    error::Result,
    etcd::{Access, Url, User},
    inventory::Cluster,
    operations::{self, Intent, Outcome, Rotation},
    pki::{TrustDomain, date},
    report::Report,
};

#[derive(Subcommand)]
pub enum Command {
    /// Show the CAs and certificates, and when each expires
    #[command(after_help = "Example:\n  quorate certs list --json")]
    List,
    /// Renew the cluster's certificates without a restart, even when they have expired
    #[command(after_help = "Example:\n  quorate certs renew")]
    Renew,
    /// Move to new CAs, one member at a time; the old ones stay trusted until --finish
    #[command(after_help = "Example:\n  quorate certs rotate-ca\n  quorate certs rotate-ca --finish")]
    RotateCa {
        /// Regain control over SSH alone, when the state folder is lost
        #[arg(long)]
        take_over: bool,
        /// Drop the old CAs, and with them every certificate that they signed
        #[arg(long)]
        finish: bool,
    },
    /// Write NAME.crt, NAME.key and ca.crt for another client
    Issue(Issue),
    /// Delete a client's etcd user, so that its certificates open nothing; needs etcd.auth
    #[command(after_help = "Example:\n  quorate certs revoke vault")]
    Revoke { name: ClientName },
}

#[derive(Args)]
#[command(
    group = ArgGroup::new("access").required(true),
    after_help = "Examples:\n  quorate certs issue vault --prefix /vault/ --out vault-tls\n  \
                  quorate certs issue patroni --prefix /service/ --password --out patroni-tls"
)]
pub struct Issue {
    /// Also the name of its etcd user
    name: ClientName,
    /// Let it use only the keys that start with KEY; may be repeated, and needs etcd.auth
    #[arg(long, value_name = "KEY", group = "access", value_parser = clap::builder::NonEmptyStringValueParser::new())]
    prefix: Vec<String>,
    /// Let it do anything
    #[arg(long, group = "access")]
    admin: bool,
    /// Let it read those keys, and not write them
    #[arg(long, conflicts_with = "admin")]
    read_only: bool,
    /// How long the certificate lasts
    #[arg(long, value_name = "N", default_value_t = 365, value_parser = clap::value_parser!(u16).range(1..))]
    days: u16,
    /// For a client of etcd's HTTP gateway, such as Patroni: write NAME.password, and a certificate without a name
    #[arg(long)]
    password: bool,
    /// The folder for the files
    #[arg(long, value_name = "DIR", default_value = ".")]
    out: PathBuf,
}

pub async fn run(command: Command, options: &Options, report: &Report) -> Result<()> {
    let certs = Certs { cluster: &options.cluster(report)?, options, report };
    match command {
        Command::List => list::run(certs.cluster, options, report).await,
        Command::Renew => certs.renew().await,
        Command::RotateCa { take_over, finish } => certs.rotate(take_over, finish).await,
        Command::Issue(arguments) => certs.issue(arguments).await,
        Command::Revoke { name } => certs.revoke(name.into()).await,
    }
}

struct Certs<'a> {
    cluster: &'a Cluster,
    options: &'a Options,
    report: &'a Report,
}

impl<'a> Certs<'a> {
    async fn operate(&self, intent: Intent) -> Result<Option<Outcome<'a>>> {
        operations::run(&self.options.context(self.cluster, self.report), intent).await
    }

    async fn renew(&self) -> Result<()> {
        if let Some(Outcome { observer, .. }) = self.operate(Intent::RenewCertificates).await? {
            self.report.print(format!("Renewed: {}", summary(&observer.last())));
        }
        Ok(())
    }

    async fn rotate(&self, take_over: bool, finish: bool) -> Result<()> {
        let outcome = self.operate(Intent::RotateCa(Rotation { take_over, finish })).await?;
        let Some(Outcome { observer, steps, changed, .. }) = outcome else { return Ok(()) };
        let (observed, folder, program) = (observer.last(), &observer.keyring.folder, self.options.program());
        let keys = observer.keyring.keys()?;
        self.report.set("finished", finish);
        let verdict = match (changed, finish) {
            (false, true) => "No rotation is open",
            (false, false) => "Nothing to change",
            (true, true) => "Only the new CAs are trusted",
            (true, false) => "The old and the new CAs are trusted",
        };
        let mut lines = vec![format!("{verdict}: {}", summary(&observed))];
        if keys.is_rotating(TrustDomain::Client) {
            lines.push(format!(
                "\nGive these files to each client that quorate does not manage, and restart those that read them only at start:\n  \
                 - both CAs to trust: {}\n  \
                 - a certificate from the new CA: `{program} certs issue NAME ...` writes it, with that ca.crt",
                folder.path("pki/ca.crt").display()
            ));
        } else if !finish {
            lines.push("\nClients have nothing to do: they stay under your CA until pki.ca_cert names another.".into());
        }
        if !finish {
            lines.push(format!("\nThen drop the old CAs:\n  {program} certs rotate-ca --finish"));
        }
        if !steps.is_empty() {
            lines.push(format!("\nBack up {} again: it holds new keys.", folder.root().display()));
        }
        self.report.print(lines.join("\n"));
        Ok(())
    }

    async fn issue(&self, Issue { name, prefix, admin, read_only, days, password, out }: Issue) -> Result<()> {
        let access =
            if admin { Access::Root } else { Access::Keys { prefixes: prefix.into_iter().collect(), read_only } };
        let files = ClientFiles {
            name: name.into(),
            folder: std::path::absolute(&out).unwrap_or(out),
            lifetime: Duration::from_secs(u64::from(days) * 86_400),
            has_password: password,
        };
        files.inspect(&self.options.keyring(self.cluster))?;
        let user = User { name: files.name.clone(), access: access.clone() };
        let Some(Outcome { observer, .. }) = self.operate(Intent::IssueClient { user, files: files.clone() }).await?
        else {
            return Ok(());
        };
        let (endpoints, expires) = (observer.last().endpoints(), files.certificate().map(|it| date(it.not_after)));
        let mut lines = vec![format!("{} has {access}.", files.name)];
        let paths = [("cacert", files.ca()), ("cert", files.cert()), ("key", files.key())];
        for (name, path) in paths.into_iter().chain(password.then(|| ("password_file", files.password()))) {
            lines.push(format!("  {:9}  {}", name.trim_end_matches("_file"), path.display()));
            self.report.set(name, path.display().to_string());
        }
        lines.extend(expires.iter().map(|time| format!("  expires    {time}")));
        self.report.set("expires", expires);
        lines.push(format!("  endpoints  {}", Url::join(&endpoints)));
        self.report.set("endpoints", endpoints);
        self.report.print(lines.join("\n"));
        Ok(())
    }

    async fn revoke(&self, name: String) -> Result<()> {
        match self.operate(Intent::RevokeClient(name.clone())).await? {
            Some(outcome) if outcome.steps.is_empty() => {
                self.report.print(format!("Nothing to change: etcd has no user {name}."));
            }
            Some(_) => self.report.print(format!(
                "The certificates of {name} can no longer read or write any key. They would work again if a certificate with that name were issued."
            )),
            None => {}
        }
        Ok(())
    }
}
