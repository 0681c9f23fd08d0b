//! `quorate adopt`: takes over a running cluster that another tool has installed.

use super::{Options, summary};
use crate::{
    error::Result,
    etcd::Url,
    operations::{self, Intent},
    report::Report,
};

pub async fn run(options: &Options, report: &Report) -> Result<()> {
    let cluster = options.cluster(report)?;
    let Some(outcome) = operations::run(&options.context(&cluster, report), Intent::Adopt).await? else {
        return Ok(());
    };
    let observed = outcome.observer.last();
    report.set("cluster_id", observed.cluster_id);
    report.set("endpoints", observed.endpoints());
    if !outcome.changed {
        report.print(format!("quorate looks after {} already: {}", cluster.name, summary(&observed)));
        return Ok(());
    }
    report.print(format!(
        "{} is adopted: {}\nEndpoints: {}\n\nBack up {} now.\nIt holds the cluster's CA keys, and `git clean -x` would delete it.",
        cluster.name,
        summary(&observed),
        Url::join(&observed.endpoints()),
        outcome.observer.keyring.folder.root().display()
    ));
    Ok(())
}
