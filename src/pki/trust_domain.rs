//! etcd's two trust domains: the client port and the peer port.

/// Each port has its own CA, so a client's certificate cannot be used to pose as a member.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum TrustDomain {
    Client,
    Peer,
}

impl TrustDomain {
    pub const BOTH: [Self; 2] = [Self::Client, Self::Peer];

    /// Returns the name of the certificate that a member presents in this domain.
    pub fn leaf_name(self) -> &'static str {
        self.pick("server", "peer")
    }

    /// Returns the argument that belongs to this domain.
    pub fn pick<T>(self, client: T, peer: T) -> T {
        match self {
            Self::Client => client,
            Self::Peer => peer,
        }
    }
}

/// One value for each trust domain.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct PerTrustDomain<T> {
    pub client: T,
    pub peer: T,
}

impl<T> PerTrustDomain<T> {
    pub fn from_fn(mut value: impl FnMut(TrustDomain) -> T) -> Self {
        Self { client: value(TrustDomain::Client), peer: value(TrustDomain::Peer) }
    }

    pub fn get(&self, domain: TrustDomain) -> &T {
        domain.pick(&self.client, &self.peer)
    }

    pub fn get_mut(&mut self, domain: TrustDomain) -> &mut T {
        domain.pick(&mut self.client, &mut self.peer)
    }
}
