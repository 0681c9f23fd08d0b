//! `quorate init`: writes an inventory to start from.

use std::{
    fs,
    io::{self, Write},
    os::unix::fs::PermissionsExt,
    path::Path,
};

use super::Options;
use crate::{
    error::{Error, ErrorId, Result},
    report::Report,
};

const TEMPLATE: &str = include_str!("../../templates/inventory.yaml");

pub fn run(options: &Options, report: &Report) -> Result<()> {
    let path = &options.inventory;
    let shown = path.display();
    report.set_unchanged();
    if path.symlink_metadata().is_ok() {
        return Err(Error::refused(ErrorId::Exists, format!("{shown} exists, and init never overwrites"))
            .help("edit it, or name another file with -i PATH"));
    }
    report.set_steps([(None, format!("write {shown}"))]);
    if options.dry_run {
        report.print(format!("Would write {shown}."));
        return Ok(());
    }
    write_new(path).map_err(|error| {
        Error::usage(ErrorId::Inventory, format!("cannot write {shown}: {error}"))
            .help("name another file with -i PATH")
    })?;
    report.set_changed();
    let program = options.program();
    report.print(format!(
        "Wrote {shown}. Put your hosts in it, then check them and build the cluster:\n  \
         {program} preflight\n  {program} up"
    ));
    Ok(())
}

/// Writes the template. The file appears whole or not at all, and never replaces another file.
fn write_new(path: &Path) -> io::Result<()> {
    let path = std::path::absolute(path)?;
    let folder = path.parent().unwrap_or(&path);
    fs::create_dir_all(folder)?;
    let mut file = tempfile::Builder::new().permissions(fs::Permissions::from_mode(0o666)).tempfile_in(folder)?;
    file.write_all(TEMPLATE.as_bytes())?;
    file.persist_noclobber(&path)?;
    Ok(())
}
