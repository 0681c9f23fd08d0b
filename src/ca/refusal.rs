//! Why the CAs stand in the way of a plan, and the error that tells the operator.

use crate::{
    error::{Error, ErrorId},
    host::HostName,
    pki::TrustDomain,
    plan::Refusal,
    report::{list, list_is_or_are},
};

pub enum CaRefusal {
    /// These hosts are under a CA that the state folder does not have.
    OtherCa(Vec<HostName>),
    NoKey(TrustDomain),
    /// The inventory names another CA than the cluster's, and the key of the cluster's CA is not at hand.
    Changed,
    Expired(TrustDomain),
    /// These members serve, and would refuse what the state folder's CA signs.
    Distrusted(Vec<HostName>),
}

impl From<CaRefusal> for Refusal {
    fn from(refusal: CaRefusal) -> Self {
        let cannot_sign = |id, why: String, help: &str| {
            Self::CannotSign(Error::refused(id, format!("a certificate must be signed, but {why}")).help(help).into())
        };
        let whose = |domain: TrustDomain| domain.pick("clients'", "peers'");
        let rotate = "run `quorate certs rotate-ca`";
        match refusal {
            CaRefusal::OtherCa(hosts) => {
                let message = format!("{} under a CA that the state folder does not have", list_is_or_are(hosts));
                let help = "bring the cluster's state folder back, or name it with --state-dir; if that folder is lost, \
                            run `quorate certs rotate-ca --take-over`";
                Error::refused(ErrorId::OtherCa, message).help(help).into()
            }
            CaRefusal::NoKey(domain) => cannot_sign(
                ErrorId::NoCaKey,
                format!("the key of the {} CA is missing", whose(domain)),
                "put the key back in the state folder; if the key is lost, run `quorate certs rotate-ca --take-over`",
            ),
            CaRefusal::Changed => cannot_sign(
                ErrorId::CaChanged,
                "pki.ca_cert is not the cluster's CA".into(),
                "name the cluster's CA again, or run `quorate certs rotate-ca` to move to the new one",
            ),
            CaRefusal::Expired(domain) => {
                cannot_sign(ErrorId::CaExpired, format!("the {} CA has expired", whose(domain)), rotate)
            }
            CaRefusal::Distrusted(hosts) => cannot_sign(
                ErrorId::CaDistrusted,
                format!("{} would refuse a certificate from the CA that signs now", list(hosts)),
                rotate,
            ),
        }
    }
}
