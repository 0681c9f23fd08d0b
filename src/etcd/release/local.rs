//! Finds a release on the controller: a tarball, a folder of programs, or a folder of tarballs.

use std::{
    collections::BTreeSet,
    fs,
    path::{Path, PathBuf},
};

use super::{Build, ETCD, Release, program, source_error, unpack, version_in_name};
use crate::{
    artifact::{Cache, CacheEntry, archive::is_tarball, checksum},
    error::Result,
    etcd::Version,
    host::Arch,
    report::list,
};

pub fn version(source: &Path, cache: &Cache) -> Result<Version> {
    let source = &existing_absolute(source)?;
    let folders: BTreeSet<_> = Arch::ALL.into_iter().filter_map(|arch| program_folder(source, arch)).collect();
    let versions: BTreeSet<Version> = if source.is_file() {
        tarball_version(source, cache)?.into_iter().collect()
    } else if folders.is_empty() {
        tarball_names(source)?.iter().filter_map(|name| version_in_name(name)).collect()
    } else {
        folders.iter().filter_map(|folder| folder_version(folder, source, cache)).collect()
    };
    let problem = match versions.first() {
        Some(version) if versions.len() == 1 => return Ok(*version),
        Some(_) => format!("{} holds etcd {}", source.display(), list(&versions)),
        None => format!("cannot tell which version of etcd {} holds", source.display()),
    };
    Err(source_error(problem).help("set etcd.version in the inventory"))
}

pub fn obtain(source: &Path, build: Build, cache: &Cache) -> Result<Release> {
    let source = &existing_absolute(source)?;
    if source.is_file() {
        return from_tarball(source, build, cache);
    }
    if let Some(folder) = program_folder(source, build.arch) {
        return build.check_programs(&folder, folder_version(&folder, source, cache), folder.display());
    }
    let Build { version, arch } = build;
    if Arch::ALL.into_iter().any(|other| program_folder(source, other).is_some()) {
        return Err(source_error(format!("{} holds no etcd for {arch}", source.display()))
            .help(format!("put the programs for {arch} in its subfolder {arch}/")));
    }
    let names = tarball_names(source)?;
    let fits = |name: &&String| version_in_name(name) == Some(version) && name.contains(&format!("linux-{arch}"));
    let name = names.iter().find(fits).ok_or_else(|| {
        source_error(format!("{} holds no etcd {version} for {arch}, only {}", source.display(), list(&names)))
            .help(format!("put {} there", build.tarball_name()))
    })?;
    from_tarball(&source.join(name), build, cache)
}

fn existing_absolute(source: &Path) -> Result<PathBuf> {
    let path = fs::metadata(source).and_then(|_| std::path::absolute(source));
    path.map_err(|error| ETCD.unreadable(source, &error))
}

/// Returns the folder that holds the programs for `arch`: the subfolder named after it, or else `source` itself.
fn program_folder(source: &Path, arch: Arch) -> Option<PathBuf> {
    [source.join(arch.to_string()), source.to_owned()].into_iter().find(|folder| folder.join("etcd").is_file())
}

fn folder_version(folder: &Path, source: &Path, cache: &Cache) -> Option<Version> {
    cache
        .version_of(&folder.join("etcd"), program::version)
        .or_else(|| version_in_name(&file_name(&fs::canonicalize(source).ok()?)))
}

/// Returns the names of the etcd tarballs in `folder`. Finding none is an error.
fn tarball_names(folder: &Path) -> Result<BTreeSet<String>> {
    let names: BTreeSet<_> = fs::read_dir(folder)
        .map_err(|error| ETCD.unreadable(folder, &error))?
        .flatten()
        .map(|entry| file_name(&entry.path()))
        .filter(|name| name.starts_with("etcd") && is_tarball(name))
        .collect();
    if names.is_empty() {
        return Err(source_error(format!("{} holds neither etcd nor a tarball of it", folder.display())));
    }
    Ok(names)
}

/// Takes the version from the tarball's name if possible, which saves unpacking it. `obtain` checks the contents later.
fn tarball_version(path: &Path, cache: &Cache) -> Result<Option<Version>> {
    match version_in_name(&file_name(path)) {
        Some(version) => Ok(Some(version)),
        None => Ok(unpack_cached(path, cache)?.version),
    }
}

fn from_tarball(path: &Path, build: Build, cache: &Cache) -> Result<Release> {
    let entry = unpack_cached(path, cache)?;
    build.check_programs(&entry.folder, entry.version.or_else(|| version_in_name(&file_name(path))), path.display())
}

/// Verifies a tarball, and unpacks it into the cache unless it is there already.
fn unpack_cached(path: &Path, cache: &Cache) -> Result<CacheEntry<Version>> {
    let (file, sum) = checksum::open_verified(&ETCD, path)?;
    cache.get_or_fill(&format!("{} {sum}", path.display()), |folder| unpack(file, folder, path.display()))
}

fn file_name(path: &Path) -> String {
    path.file_name().unwrap_or_default().to_string_lossy().into_owned()
}
