//! What is wrong between an API server and etcd.

use super::{ApiServer, layout};
use crate::{
    diagnose::{Problem, ProblemId},
    etcd::Url,
    host::HostName,
    observe::Observed,
};

/// Reports an API server whose endpoints are not the present members. Only a quorum can say who those are.
pub fn api_server_problem(observed: &Observed, host: &HostName, server: &ApiServer) -> Option<Problem> {
    let endpoints = observed.endpoints();
    (observed.has_quorum() && server.etcd_endpoints != endpoints.iter().cloned().collect()).then(|| {
        let message = "the etcd endpoints of its API server are not the present members";
        let help = format!("set --etcd-servers={} in {}", Url::join(&endpoints), layout::API_SERVER_POD);
        Problem::warning(ProblemId::ApiServerOutdated, Some(host), message, help)
    })
}
