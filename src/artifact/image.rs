//! A container image: its reference, and the OCI archive from which containerd can import it.

use std::{
    fmt,
    io::{self, BufWriter, Read, Write},
    path::Path,
    str::FromStr,
};

use serde_json::json;

use super::registry::Registry;
use crate::{
    error::Result,
    host::Arch,
    report::Report,
    storage::{PendingFile, cannot},
};

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Image {
    /// The registry's host, with its port if the reference has one.
    pub registry: String,
    pub repository: String,
    pub tag: String,
}

impl Image {
    /// Returns the name of the image's archive. The name has no tag, so that a newer image replaces an older one.
    pub fn archive_name(&self) -> String {
        format!("{}.tar", self.repository.replace('/', "-"))
    }

    /// Pulls the image for one processor, and writes it as an archive at `path`. Each part is held to its digest.
    pub fn pull(&self, arch: Arch, path: &Path, report: &Report) -> Result<()> {
        report.phase(format!("pull {self} for {arch}"));
        let mut registry = Registry::of(self)?;
        let (descriptor, text, manifest) = registry.manifest_for(arch)?;
        let (file, failed) = (PendingFile::create(path)?, |error: io::Error| cannot("write", path, &error));
        let mut archive = tar::Builder::new(BufWriter::new(file.handle().map_err(failed)?));

        let names =
            json!({"io.containerd.image.name": self.to_string(), "org.opencontainers.image.ref.name": self.tag});
        let entry = json!({"mediaType": descriptor.media_type, "digest": descriptor.digest, "size": text.len(), "annotations": names});
        let small = [
            ("oci-layout".into(), json!({"imageLayoutVersion": "1.0.0"}).to_string().into_bytes()),
            ("index.json".into(), json!({"schemaVersion": 2, "manifests": [entry]}).to_string().into_bytes()),
            (descriptor.path(), text),
        ];
        for (name, bytes) in small {
            append(&mut archive, &name, bytes.len() as u64, bytes.as_slice()).map_err(failed)?;
        }
        for blob in manifest.blobs() {
            let content = registry.blob(blob, path.parent().unwrap_or(path), report)?;
            let size = content.metadata().map_err(failed)?.len();
            append(&mut archive, &blob.path(), size, content).map_err(failed)?;
        }
        archive.into_inner().and_then(|mut out| out.flush()).map_err(failed)?;
        file.commit()
    }
}

fn append(archive: &mut tar::Builder<impl Write>, name: &str, size: u64, content: impl Read) -> io::Result<()> {
    let mut header = tar::Header::new_gnu();
    header.set_size(size);
    header.set_mode(0o444);
    archive.append_data(&mut header, name, content)
}

/// Parses `REGISTRY/REPOSITORY:TAG`.
impl FromStr for Image {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let is_plain =
            |part: &str| !part.is_empty() && part.chars().all(|c| c.is_ascii_alphanumeric() || "._-/".contains(c));
        let parts = text.split_once('/').and_then(|(registry, rest)| Some((registry, rest.split_once(':')?)));
        let (registry, (repository, tag)) = parts
            .filter(|(_, (repository, tag))| is_plain(repository) && is_plain(tag))
            .ok_or_else(|| format!("{text:?} is not an image of the form REGISTRY/NAME:TAG"))?;
        Ok(Self { registry: registry.into(), repository: repository.into(), tag: tag.into() })
    }
}

impl fmt::Display for Image {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}:{}", self.registry, self.repository, self.tag)
    }
}
