//! The clients whose certificates quorate puts on hosts.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use crate::{
    etcd::{Access, Url, User},
    pki::{Request, Usage},
};

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum ClientRole {
    Calico,
    ApiServer,
}

impl ClientRole {
    /// Returns the name in the client's certificate, which is also its etcd user.
    pub fn name(self) -> &'static str {
        match self {
            Self::Calico => "calico",
            Self::ApiServer => "kube-apiserver",
        }
    }

    pub fn user(self) -> User {
        match self {
            Self::Calico => User {
                name: self.name().into(),
                access: Access::Keys { prefixes: ["/calico/".into()].into(), read_only: false },
            },
            // The API server compacts etcd's history, which only the role root may do.
            Self::ApiServer => User::root(self.name()),
        }
    }

    pub fn request(self) -> Request {
        Request { common_name: self.name().into(), sans: BTreeSet::new(), usage: Usage::Client }
    }

    /// Returns the paths on a host of the trusted CAs, the certificate and the key.
    pub fn paths(self) -> [&'static str; 3] {
        match self {
            Self::Calico => ["/etc/calico/pki/ca.crt", "/etc/calico/pki/calico.crt", "/etc/calico/pki/calico.key"],
            Self::ApiServer => [
                "/etc/kubernetes/pki/etcd/ca.crt",
                "/etc/kubernetes/pki/apiserver-etcd-client.crt",
                "/etc/kubernetes/pki/apiserver-etcd-client.key",
            ],
        }
    }

    /// Returns the values with which a template points this client at etcd.
    pub fn template_values(self, endpoints: &[Url]) -> Value {
        let [ca, cert, key] = self.paths();
        json!({"endpoints": endpoints, "ca": ca, "cert": cert, "key": key})
    }
}
