//! Finds a release on the controller: a tarball, a folder of programs, or a folder of tarballs.

use std::{
    collections::BTreeSet,
    fs::{self, File},
    io::{ErrorKind, Seek},
    path::{Path, PathBuf},
};

use super::{
    Build, Release, archive,
    cache::{Cache, Entry},
    checksum::{self, SUMS_FILE},
    is_tarball, lacking, unreadable, version_in,
};
use crate::{error::Result, etcd::Version, host::Arch, report::list};

const ARCHES: [Arch; 2] = [Arch::Amd64, Arch::Arm64];

pub fn version(source: &Path, cache: &Cache) -> Result<Version> {
    let source = &locate(source)?;
    let programs: BTreeSet<_> = ARCHES.into_iter().filter_map(|arch| programs(source, arch)).collect();
    let told: BTreeSet<Version> = if source.is_file() {
        tarball_version(source, cache)?.into_iter().collect()
    } else if programs.is_empty() {
        tarballs(source)?.iter().filter_map(|name| version_in(name)).collect()
    } else {
        programs.iter().filter_map(|folder| folder_version(folder, source, cache)).collect()
    };
    let problem = match told.first() {
        Some(version) if told.len() == 1 => return Ok(*version),
        Some(_) => format!("{} holds etcd {}", source.display(), list(&told)),
        None => format!("cannot tell which version of etcd {} holds", source.display()),
    };
    Err(lacking(problem).help("set etcd.version in the inventory"))
}

pub fn obtain(source: &Path, build: Build, cache: &Cache) -> Result<Release> {
    let source = &locate(source)?;
    if source.is_file() {
        return from_tarball(source, build, cache);
    }
    if let Some(folder) = programs(source, build.arch) {
        return build.accept(&folder, folder_version(&folder, source, cache), folder.display());
    }
    let Build { version, arch } = build;
    if ARCHES.into_iter().any(|other| programs(source, other).is_some()) {
        return Err(lacking(format!("{} holds no etcd for {arch}", source.display()))
            .help(format!("put those programs in its folder {arch}/")));
    }
    let names = tarballs(source)?;
    let fits = |name: &&String| version_in(name) == Some(version) && name.contains(&format!("linux-{arch}"));
    let name = names.iter().find(fits).ok_or_else(|| {
        lacking(format!("{} holds no etcd {version} for {arch}, only {}", source.display(), list(&names)))
            .help(format!("put {} there", build.tarball()))
    })?;
    from_tarball(&source.join(name), build, cache)
}

fn locate(source: &Path) -> Result<PathBuf> {
    let path = fs::metadata(source).and_then(|_| std::path::absolute(source));
    path.map_err(|error| unreadable(source, &error))
}

/// The folder in which `source` keeps the programs for that processor, if it keeps programs.
fn programs(source: &Path, arch: Arch) -> Option<PathBuf> {
    [source.join(arch.to_string()), source.to_owned()].into_iter().find(|folder| folder.join("etcd").is_file())
}

fn folder_version(folder: &Path, source: &Path, cache: &Cache) -> Option<Version> {
    cache.version_of(&folder.join("etcd")).or_else(|| version_in(&file_name(&fs::canonicalize(source).ok()?)))
}

/// The names of the folder's etcd tarballs, of which there must be one at least.
fn tarballs(folder: &Path) -> Result<BTreeSet<String>> {
    let names: BTreeSet<_> = fs::read_dir(folder)
        .map_err(|error| unreadable(folder, &error))?
        .flatten()
        .map(|entry| file_name(&entry.path()))
        .filter(|name| name.starts_with("etcd") && is_tarball(name))
        .collect();
    if names.is_empty() {
        return Err(lacking(format!("{} holds neither etcd nor a tarball of it", folder.display())));
    }
    Ok(names)
}

/// The name is believed here, to spare the unpacking; `obtain` holds the contents to it.
fn tarball_version(path: &Path, cache: &Cache) -> Result<Option<Version>> {
    match version_in(&file_name(path)) {
        Some(version) => Ok(Some(version)),
        None => Ok(unpacked(path, cache)?.version),
    }
}

fn from_tarball(path: &Path, build: Build, cache: &Cache) -> Result<Release> {
    let entry = unpacked(path, cache)?;
    build.accept(&entry.folder, entry.version.or_else(|| version_in(&file_name(path))), path.display())
}

fn unpacked(path: &Path, cache: &Cache) -> Result<Entry> {
    let failed = |error| unreadable(path, &error);
    let mut file = File::open(path).map_err(failed)?;
    let sum = checksum::of(&mut file, |_| Ok(())).map_err(failed)?;
    let sums_path = path.with_file_name(SUMS_FILE);
    match fs::read(&sums_path) {
        Ok(sums) => {
            let expected = checksum::listed(&String::from_utf8_lossy(&sums), &file_name(path), sums_path.display())?;
            checksum::require(&expected, &sum, path.display())?;
        }
        Err(error) if error.kind() == ErrorKind::NotFound => {}
        Err(error) => return Err(unreadable(&sums_path, &error)),
    }
    file.rewind().map_err(failed)?;
    cache.entry(&format!("{} {sum}", path.display()), |folder| archive::unpack(file, folder, path.display()))
}

fn file_name(path: &Path) -> String {
    path.file_name().unwrap_or_default().to_string_lossy().into_owned()
}
