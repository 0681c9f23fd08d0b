//! `quorate completions` and `quorate man`: what a package installs beside the binary.

use clap_complete::Shell;

use crate::{
    error::{Error, ErrorId, Result},
    report::Report,
};

pub fn run(shell: Shell, mut command: clap::Command, report: &Report) -> Result<()> {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut command, "quorate", &mut script);
    let script = String::from_utf8_lossy(&script);
    report.print_verbatim(&script);
    report.set("script", script);
    Ok(())
}

/// Writes one man page for each command.
pub fn manual(folder: &std::path::Path, command: clap::Command) -> Result<()> {
    clap_mangen::generate_to(command, folder)
        .map_err(|error| Error::failed(ErrorId::File, format!("cannot write to {}: {error}", folder.display())))
}
