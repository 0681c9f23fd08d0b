//! Kubernetes' own keys in the state folder. Every control plane gets the same ones, and etcd trusts none of them.

use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use super::{layout, record::FOLDER};
use crate::{
    error::{Error, ErrorId, Result},
    host::File,
    pki::{self, Authority, CaId, Certificate, Identity},
    random,
    secret::Secret,
    state::Folder,
    templates::to_yaml,
};

/// The files that kubeadm finds under the same names in its folder of certificates.
const KUBEADM_FILES: [&str; 6] = ["ca.crt", "ca.key", "front-proxy-ca.crt", "front-proxy-ca.key", "sa.key", "sa.pub"];
const ENCRYPTION_KEY: &str = "encryption.key";

pub struct Keys<'a>(pub &'a Folder);

impl Keys<'_> {
    /// Makes a new set of keys. The caller saves the record afterwards, so a set that is cut short is never used.
    pub(super) fn create(&self, now: i64) -> Result<()> {
        for (name, common_name) in [("ca", "kubernetes"), ("front-proxy-ca", "front-proxy-ca")] {
            let Identity { cert, key } = Authority::generate(common_name, now)?.identity();
            self.write(&format!("{name}.key"), key.expose())?;
            self.write(&format!("{name}.crt"), &cert)?;
        }
        let (private, public) = pki::generate_key_pair()?;
        self.write("sa.key", private.expose())?;
        self.write("sa.pub", &public)?;
        self.write(ENCRYPTION_KEY, &BASE64_STANDARD.encode(random::bytes::<32>()?))
    }

    pub(super) fn ca_id(&self) -> Result<Option<CaId>> {
        Ok(self.ca_certificates()?.iter().find(|(name, _)| *name == "ca").map(|(_, ca)| CaId::from(ca)))
    }

    /// Returns the certificates of Kubernetes' CAs that the state folder has, each with kubeadm's name for it.
    pub fn ca_certificates(&self) -> Result<Vec<(&'static str, Certificate)>> {
        let mut cas = Vec::new();
        for name in ["ca", "front-proxy-ca"] {
            let text = self.0.read(&format!("{FOLDER}/{name}.crt"))?;
            cas.extend(text.and_then(|text| Some((name, Certificate::parse(&text)?))));
        }
        Ok(cas)
    }

    pub(super) fn authority(&self, now: i64) -> Result<Authority> {
        Authority::load(&self.read("ca.crt")?, &Secret::new(self.read("ca.key")?), now)
    }

    /// Returns a kubeconfig with a new certificate for `user`, and a context for each of the named `servers`.
    /// `server_name` is the name to expect in their certificates, if that is not the one by which they are reached.
    pub fn kubeconfig(
        &self,
        user: &User,
        servers: &[(String, String)],
        server_name: Option<&str>,
        now: i64,
    ) -> Result<Secret> {
        let authority = self.authority(now)?;
        let identity = authority.issue_to_user(user.name, user.group, user.lifetime, now)?;
        let [cert, key] = [&identity.cert, identity.key.expose()].map(|pem| BASE64_STANDARD.encode(pem));
        let credentials = json!({"client-certificate-data": cert, "client-key-data": key});
        kubeconfig(&authority, user.name, &credentials, servers, server_name).map(Secret::new)
    }

    /// Returns a kubeconfig that names the file in which a kubelet keeps and renews its certificate.
    pub(super) fn kubelet_kubeconfig(&self, user: &str, server: String, now: i64) -> Result<String> {
        let file = layout::KUBELET_CERTIFICATE;
        let credentials = json!({"client-certificate": file, "client-key": file});
        kubeconfig(&self.authority(now)?, user, &credentials, &[("kubernetes".into(), server)], None)
    }

    /// Returns a new certificate for `user` and its key in one text, as a kubelet stores its own.
    pub(super) fn certificate_with_key(&self, user: &User, now: i64) -> Result<Secret> {
        let Identity { cert, key } = self.authority(now)?.issue_to_user(user.name, user.group, user.lifetime, now)?;
        Ok(Secret::new(cert + key.expose()))
    }

    pub(super) fn control_plane_files(&self) -> Result<Vec<File>> {
        let file = |name: &str| {
            let (path, text) = (format!("{}/{name}", layout::PKI), self.read(name)?);
            Ok(if name.ends_with(".key") { File::private(path, "root", text) } else { File::public(path, text) })
        };
        // The first provider encrypts. `identity` reads what was stored before, such as in a restored snapshot.
        let secretbox = json!({"keys": [{"name": "key1", "secret": self.read(ENCRYPTION_KEY)?.trim()}]});
        let encryption = json!({
            "apiVersion": "apiserver.config.k8s.io/v1",
            "kind": "EncryptionConfiguration",
            "resources": [{"resources": ["secrets"], "providers": [{"secretbox": secretbox}, {"identity": {}}]}],
        });
        let encryption = File::private(layout::ENCRYPTION_CONFIG, "root", to_yaml(&encryption)?);
        KUBEADM_FILES.into_iter().map(file).chain([Ok(encryption)]).collect()
    }

    fn read(&self, name: &str) -> Result<String> {
        let relative = format!("{FOLDER}/{name}");
        self.0.read(&relative)?.ok_or_else(|| {
            Error::refused(ErrorId::NoCaKey, format!("{} is missing", self.0.path(&relative).display())).help(format!(
                "put the file back from a copy of the state folder, or from {} on a control plane",
                layout::PKI
            ))
        })
    }

    fn write(&self, name: &str, text: &str) -> Result<()> {
        self.0.write(&format!("{FOLDER}/{name}"), text.as_bytes()).map(drop)
    }
}

fn kubeconfig(
    authority: &Authority,
    user: &str,
    credentials: &Value,
    servers: &[(String, String)],
    server_name: Option<&str>,
) -> Result<String> {
    let ca = BASE64_STANDARD.encode(authority.certificate().pem());
    let clusters = servers.iter().map(|(name, server)| {
        let settings = [
            ("server", Some(&*format!("https://{server}"))),
            ("certificate-authority-data", Some(&ca)),
            ("tls-server-name", server_name),
        ]
        .map(|(key, value)| Some((key, value?.to_owned())));
        json!({"name": name, "cluster": Value::from_iter(settings.into_iter().flatten())})
    });
    let contexts = servers.iter().map(|(name, _)| json!({"name": name, "context": {"cluster": name, "user": user}}));
    to_yaml(&json!({
        "apiVersion": "v1",
        "kind": "Config",
        "current-context": servers.first().map(|(name, _)| name),
        "clusters": clusters.collect::<Vec<_>>(),
        "contexts": contexts.collect::<Vec<_>>(),
        "users": [{"name": user, "user": credentials}],
    }))
}

/// Whom a client certificate is for. Kubernetes reads the name and the group from the certificate.
pub struct User<'a> {
    pub name: &'a str,
    pub group: Option<&'a str>,
    pub lifetime: Duration,
}

impl User<'_> {
    /// kubeadm lets this user's group do everything. Unlike that of `system:masters`, its right can be taken away again.
    pub fn admin(lifetime: Duration) -> Self {
        Self { name: "kubernetes-admin", group: Some("kubeadm:cluster-admins"), lifetime }
    }
}
