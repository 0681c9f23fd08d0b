//! Reads the manifest and the blobs of one image from a registry that needs no account.

use std::{collections::BTreeSet, fs::File, path::Path};

use aws_lc_rs::digest::{SHA256, digest};
use serde::{Deserialize, de::DeserializeOwned};

use super::{Fetch, Image, Product, Url, checksum, fetch::Failure};
use crate::{
    error::{Error, ErrorId, Result},
    host::Arch,
    report::Report,
};

const MANIFEST_TYPES: &str = "application/vnd.oci.image.index.v1+json, application/vnd.oci.image.manifest.v1+json, \
    application/vnd.docker.distribution.manifest.list.v2+json, application/vnd.docker.distribution.manifest.v2+json";
const IMAGES: Product = Product {
    name: "images",
    programs: &[],
    source_error: failed,
    offline_help: "or name a mirror in kubernetes.registry and calico.registry",
};

pub struct Registry<'a> {
    image: &'a Image,
    /// The URL of the image's repository, with a token once the registry has asked for one.
    repository: Url,
}

#[derive(Clone, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Descriptor {
    pub media_type: String,
    pub digest: String,
    platform: Option<Platform>,
}

#[derive(Clone, Deserialize)]
struct Platform {
    os: String,
    architecture: String,
}

/// This is either the manifest of one processor's image, or an index of such manifests.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Manifest {
    media_type: Option<String>,
    #[serde(default)]
    manifests: Vec<Descriptor>,
    config: Option<Descriptor>,
    #[serde(default)]
    layers: Vec<Descriptor>,
}

#[derive(Deserialize)]
struct Token {
    token: Option<String>,
    access_token: Option<String>,
}

impl Descriptor {
    /// Returns the path of the content in an OCI archive.
    pub fn path(&self) -> String {
        format!("blobs/{}", self.digest.replace(':', "/"))
    }
}

impl Platform {
    fn is(&self, arch: Arch) -> bool {
        self.os == "linux" && self.architecture == arch.to_string()
    }
}

impl Manifest {
    /// Returns the config and the layers, each only once.
    pub fn blobs(&self) -> impl Iterator<Item = &Descriptor> {
        let mut seen = BTreeSet::new();
        self.config.iter().chain(&self.layers).filter(move |blob| seen.insert(&blob.digest))
    }
}

impl<'a> Registry<'a> {
    /// Like containerd, this speaks plain HTTP only to a registry on this machine.
    pub fn of(image: &'a Image) -> Result<Self> {
        let host = if image.registry == "docker.io" { "registry-1.docker.io" } else { &image.registry };
        let url = |scheme: &str| Url::parse(&format!("{scheme}://{host}/v2/{}", image.repository));
        let repository = url("http").filter(|url| url.is_loopback).or_else(|| url("https"));
        Ok(Self { image, repository: repository.ok_or_else(|| failed(format!("{image} names no valid registry")))? })
    }

    /// Returns the manifest for this processor: its descriptor, its text and its content.
    pub fn manifest_for(&mut self, arch: Arch) -> Result<(Descriptor, Vec<u8>, Manifest)> {
        let image = self.image;
        let lacks_arch =
            || failed(format!("there is no {image} for {arch}")).help("name the processors of your hosts with --arch");
        let mut text = self.read(&format!("manifests/{}", image.tag), None)?;
        let index: Manifest = self.parse(&text)?;
        if !index.manifests.is_empty() {
            let fits = |entry: &&Descriptor| entry.platform.as_ref().is_some_and(|platform| platform.is(arch));
            let chosen = &index.manifests.iter().find(fits).ok_or_else(lacks_arch)?.digest;
            text = self.read(&format!("manifests/{chosen}"), Some(chosen))?;
        }
        let manifest: Manifest = self.parse(&text)?;
        // An image without an index tells its processor only in its config.
        let config = &manifest.config.as_ref().ok_or_else(lacks_arch)?.digest;
        let config = self.read(&format!("blobs/{config}"), Some(config))?;
        if !self.parse::<Platform>(&config)?.is(arch) {
            return Err(lacks_arch());
        }
        let media_type = manifest.media_type.clone().unwrap_or("application/vnd.oci.image.manifest.v1+json".into());
        Ok((Descriptor { media_type, digest: digest_of(&text), platform: None }, text, manifest))
    }

    /// Returns the blob as an unnamed temporary file in `folder`.
    pub fn blob(&mut self, blob: &Descriptor, folder: &Path, report: &Report) -> Result<File> {
        // A token may last only a minute, and this request renews one that has ended.
        self.read(&format!("manifests/{}", self.image.tag), None)?;
        let url = self.repository.join(&format!("blobs/{}", blob.digest));
        let fetched = Fetch::new(&IMAGES, &url).file(folder, &self.image.to_string(), report)?;
        let (file, sum) = fetched.ok_or_else(|| failed(format!("the registry lacks a part of {}", self.image)))?;
        checksum::require_equal(&blob.digest, &format!("sha256:{sum}"), url).map(|()| file)
    }

    /// Reads a small file of the repository, and gets a token first if the registry asks for one.
    fn read(&mut self, path: &str, wanted_digest: Option<&str>) -> Result<Vec<u8>> {
        let get = |url: Url| Fetch { accept: MANIFEST_TYPES, ..Fetch::new(&IMAGES, &url) }.bytes();
        let needs_account = |failure: Failure| match failure.challenge {
            Some(_) => {
                failure.error.help("check the image's name; quorate pulls only from a registry that needs no account")
            }
            None => *failure.error,
        };
        let answer = match get(self.repository.join(path)) {
            Err(failure) => {
                let Some(url) = failure.challenge.as_deref().and_then(token_url) else {
                    return Err(needs_account(failure));
                };
                let token: Token =
                    self.parse(&Fetch::new(&IMAGES, &url).bytes().map_err(needs_account)?.unwrap_or_default())?;
                self.repository.authorization =
                    token.token.or(token.access_token).map(|token| format!("Bearer {token}"));
                get(self.repository.join(path)).map_err(needs_account)?
            }
            Ok(answer) => answer,
        };
        let missing = || {
            failed(format!("the registry has no {}", self.image)).help("check the inventory's versions and registries")
        };
        let bytes = answer.ok_or_else(missing)?;
        wanted_digest
            .map(|wanted| checksum::require_equal(wanted, &digest_of(&bytes), self.repository.join(path)))
            .transpose()?;
        Ok(bytes)
    }

    fn parse<T: DeserializeOwned>(&self, text: &[u8]) -> Result<T> {
        // serde's own message could quote a token.
        serde_json::from_slice(text)
            .map_err(|_| failed(format!("the server of {} does not answer as a registry does", self.image)))
    }
}

/// Returns where to get a token, from a header such as `Bearer realm="URL",service="NAME",scope="SCOPE"`.
fn token_url(challenge: &str) -> Option<Url> {
    let parameter = |name: &str| challenge.split_once(&format!("{name}=\""))?.1.split('"').next();
    let query = ["service", "scope"].into_iter().filter_map(|name| Some((name, parameter(name)?)));
    let realm = parameter("realm").filter(|_| challenge.to_ascii_lowercase().starts_with("bearer "))?;
    Url::parse(url::Url::parse_with_params(realm, query).ok()?.as_str())
}

fn digest_of(bytes: &[u8]) -> String {
    format!("sha256:{}", hex::encode(digest(&SHA256, bytes)))
}

fn failed(message: String) -> Error {
    Error::preflight(ErrorId::Download, message)
}

#[cfg(test)]
mod tests {
    use std::{
        collections::BTreeMap,
        io::{BufRead, BufReader, Write},
        net::TcpListener,
        thread,
    };

    use serde_json::json;

    use super::*;

    /// Serves an image with an index, and only to a client that has fetched a token. `layer` is sent for the layer.
    fn serve(layer: &'static str) -> Image {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let address = listener.local_addr().unwrap();
        let describe = |text: &str| json!({"mediaType": "any", "digest": digest_of(text.as_bytes())});
        let config = json!({"os": "linux", "architecture": "arm64"}).to_string();
        let manifest =
            json!({"config": describe(&config), "layers": [describe("layer"), describe("layer")]}).to_string();
        let for_arch = |arch: &str, text: &str| json!({"mediaType": "any", "digest": digest_of(text.as_bytes()), "platform": {"os": "linux", "architecture": arch}});
        let index = json!({"manifests": [for_arch("s390x", "other"), for_arch("arm64", &manifest)]}).to_string();
        let files = BTreeMap::from([
            ("/token?service=lab&scope=repository%3Aa%2Fb%3Apull".to_owned(), json!({"token": "t0ken"}).to_string()),
            ("/v2/a/b/manifests/v1".into(), index),
            (format!("/v2/a/b/manifests/{}", digest_of(manifest.as_bytes())), manifest),
            (format!("/v2/a/b/blobs/{}", digest_of(config.as_bytes())), config),
            (format!("/v2/a/b/blobs/{}", digest_of(b"layer")), layer.into()),
        ]);
        thread::spawn(move || {
            for mut client in listener.incoming().flatten() {
                let head: Vec<String> =
                    BufReader::new(&client).lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
                let path = head[0].split(' ').nth(1).unwrap();
                let is_allowed = path.starts_with("/token") || head.iter().any(|line| line.ends_with("Bearer t0ken"));
                let (status, body) =
                    if is_allowed { files.get(path).map_or((404, ""), |body| (200, body)) } else { (401, "") };
                let challenge =
                    format!(r#"Bearer realm="http://{address}/token",service="lab",scope="repository:a/b:pull""#);
                let _ = write!(
                    client,
                    "HTTP/1.1 {status} Answer\r\nWWW-Authenticate: {challenge}\r\nConnection: close\r\nContent-Length: {}\r\n\r\n{body}",
                    body.len()
                );
            }
        });
        format!("{address}/a/b:v1").parse().unwrap()
    }

    #[test]
    fn an_image_is_pulled_with_a_token_for_one_processor_and_a_wrong_layer_leaves_no_archive() {
        let (folder, report) = (tempfile::tempdir().unwrap(), Report::new(true, false));
        let path = folder.path().join("a-b.tar");
        assert_eq!(serve("damaged").pull(Arch::Arm64, &path, &report).unwrap_err().id, ErrorId::Checksum);
        assert_eq!(serve("layer").pull(Arch::Amd64, &path, &report).unwrap_err().id, ErrorId::Download);
        assert_eq!(folder.path().read_dir().unwrap().count(), 0);

        serve("layer").pull(Arch::Arm64, &path, &report).unwrap();
        let mut archive = tar::Archive::new(File::open(&path).unwrap());
        let names: Vec<_> =
            archive.entries().unwrap().map(|entry| entry.unwrap().path().unwrap().into_owned()).collect();
        assert_eq!(names.len(), 5, "{names:?}");
        assert!(names[4].ends_with(&digest_of(b"layer")["sha256:".len()..]));
    }
}
