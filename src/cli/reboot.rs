//! `quorate reboot`.

use std::time::Duration;

use clap::Args;

use super::{Options, options::parse_timeout, rolling};
use crate::{
    error::Result,
    host::HostName,
    operations::{Intent, Reboot},
    report::Report,
};

#[derive(Args)]
#[command(after_help = "Example:\n  quorate reboot node1 node2 node3")]
pub struct Arguments {
    #[arg(required = true, value_name = "HOST")]
    hosts: Vec<HostName>,
    /// How long a host may take until it accepts logins again
    #[arg(long, value_name = "DURATION", default_value = "15m", value_parser = parse_timeout)]
    boot_timeout: Duration,
}

pub async fn run(Arguments { hosts, boot_timeout }: Arguments, options: &Options, report: &Report) -> Result<()> {
    report.set_advice_after_interrupt(
        "run `quorate up`, which lets pods onto a drained node again, then reboot only the hosts that are left",
    );
    rolling::run(Intent::Reboot(Reboot { hosts, boot_timeout }), options, report).await
}
