//! `quorate certs`: the cluster's own certificates, its CAs, and the certificates of other clients.

mod list;

use std::path::PathBuf;

use clap::{ArgGroup, Subcommand};

use super::{Options, summary};
use crate::{
    clients::{ClientFiles, ClientName},
    error::Result,
    etcd::{Url, User},
    inventory::Cluster,
    operations::{self, Intent, Outcome, Rotation},
    pki::TrustDomain,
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
    #[command(
        group = ArgGroup::new("access").required(true),
        after_help = "Example:\n  quorate certs issue vault --prefix /vault/ --out vault-tls"
    )]
    Issue {
        /// Also the name of its etcd user
        name: ClientName,
        /// Let it read and write only the keys that start with KEY; needs etcd.auth
        #[arg(long, value_name = "KEY", group = "access", value_parser = clap::builder::NonEmptyStringValueParser::new())]
        prefix: Option<String>,
        /// Let it do anything
        #[arg(long, group = "access")]
        admin: bool,
        /// The folder for the three files
        #[arg(long, value_name = "DIR", default_value = ".")]
        out: PathBuf,
    },
    /// Delete a client's etcd user, so that its certificates open nothing; needs etcd.auth
    #[command(after_help = "Example:\n  quorate certs revoke vault")]
    Revoke { name: ClientName },
}

pub async fn run(command: Command, options: &Options, report: &Report) -> Result<()> {
    let certs = Certs { cluster: &options.cluster(report)?, options, report };
    match command {
        Command::List => list::run(certs.cluster, options, report).await,
        Command::Renew => certs.renew().await,
        Command::RotateCa { take_over, finish } => certs.rotate(take_over, finish).await,
        Command::Issue { name, prefix, out, .. } => certs.issue(User { name: name.into(), prefix }, out).await,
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

    async fn issue(&self, user: User, folder: PathBuf) -> Result<()> {
        let files = ClientFiles { name: user.name.clone(), folder: std::path::absolute(&folder).unwrap_or(folder) };
        files.inspect(&self.options.keyring(self.cluster))?;
        let access = user.prefix.as_ref().map_or("do anything".into(), |prefix| format!("use the keys under {prefix}"));
        let intent = Intent::IssueClient { user, files: files.clone() };
        let Some(Outcome { observer, .. }) = self.operate(intent).await? else {
            return Ok(());
        };
        let endpoints = observer.last().endpoints();
        let mut lines = vec![format!("{} may {access}.", files.name)];
        for (name, path) in [("cacert", files.ca()), ("cert", files.cert()), ("key", files.key())] {
            lines.push(format!("  {name:9}  {}", path.display()));
            self.report.set(name, path.display().to_string());
        }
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
