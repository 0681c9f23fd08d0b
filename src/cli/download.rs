//! `quorate download`: all that the inventory needs in one folder, for a site without internet.

use std::path::PathBuf;

use clap::Args;
use tokio::task::block_in_place;

use super::Options;
use crate::{
    error::Result,
    host::Arch,
    operations::source_folder::Collection,
    report::{Report, count, list},
    ssh::quote,
};

#[derive(Args)]
#[command(after_help = "Example:\n  quorate download ./offline && quorate up --source ./offline")]
pub struct Arguments {
    /// The folder to fill
    #[arg(value_name = "DIR")]
    folder: PathBuf,
    /// The processors of the hosts [default: amd64 and arm64]
    #[arg(long, value_name = "ARCH", value_delimiter = ',', value_parser = parse_arch)]
    arch: Vec<Arch>,
    /// Collect Kubernetes too, as `kubernetes.install: true` does
    #[arg(long)]
    kubernetes: bool,
}

fn parse_arch(text: &str) -> Result<Arch, String> {
    Arch::from_machine(text).ok_or_else(|| "it must be amd64 or arm64".into())
}

pub async fn run(Arguments { folder, arch, kubernetes }: Arguments, options: &Options, report: &Report) -> Result<()> {
    let cluster = options.cluster_with(kubernetes, report)?;
    let collection = Collection::obtain(&cluster, &arch, report).await?;
    let arches: Vec<String> = collection.programs.keys().map(Arch::to_string).collect();
    let images: Vec<String> = collection.images.iter().map(ToString::to_string).collect();
    report.set("folder", folder.to_string_lossy());
    report.set("architectures", &arches);
    report.set("images", &images);
    let mut parts = vec![format!("etcd {}", collection.etcd_version)];
    parts.extend(
        collection
            .kubernetes_version
            .iter()
            .flat_map(|version| [format!("Kubernetes {version}"), count(images.len(), "image")]),
    );
    let (content, name) = (format!("{} for {}", list(parts), list(arches)), folder.display());
    if options.dry_run {
        report.print(format!("{name} would get {content}."));
        return Ok(());
    }
    block_in_place(|| collection.save(&folder, report))?;
    let flag = if kubernetes { " --kubernetes" } else { "" };
    report.print(format!("{name} has {content}."));
    report.print_verbatim(format!(
        "\nNext:\n  {} up{flag} --source {}",
        options.program(),
        quote(&folder.to_string_lossy())
    ));
    Ok(())
}
