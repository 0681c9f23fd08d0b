//! `quorate history`: who has changed what and when, as the members remember it.

use super::Options;
use crate::{
    difference::SettingChange,
    error::{Error, ErrorId, Result},
    history::{Entry, Histories, Outcome},
    members::MemberRefusal,
    observe::HostSelection,
    report::Report,
};

pub async fn run(options: &Options, report: &Report) -> Result<()> {
    let cluster = options.cluster(report)?;
    let observer = options.context(&cluster, report).connect(&HostSelection::members().impatient(), None).await?;
    let (observed, entries) = (observer.last(), Histories::read(&observer, report).await.all.entries);
    report.set("history", &entries);
    let silent: Vec<&Error> = observed.hosts.values().filter_map(|host| host.as_ref().err()).collect();
    if observed.our_machines().next().is_none() {
        let details =
            silent.iter().map(|error| (error.host.clone().unwrap_or_default(), error.message.clone())).collect();
        return Err(match silent.is_empty() {
            true => MemberRefusal::NoCluster.into(),
            false => Error { details, ..Error::failed(ErrorId::Ssh, "no member answers") }.help("run `quorate status`"),
        });
    }
    silent.iter().for_each(|error| report.warn(error.headline()));
    match entries.is_empty() {
        true => report.print("The members remember no change yet."),
        false => report.print(entries.iter().map(paragraph).collect::<Vec<_>>().join("\n")),
    }
    Ok(())
}

fn paragraph(Entry { time, user, machine, command, settings, outcome, .. }: &Entry) -> String {
    let outcome = if *outcome == Outcome::Done { String::new() } else { format!(" ({outcome})") };
    let settings = if settings.is_empty() { String::new() } else { format!("\n{}", SettingChange::table(settings)) };
    format!("{time}  {user}@{machine}  quorate {command}{outcome}{settings}")
}
