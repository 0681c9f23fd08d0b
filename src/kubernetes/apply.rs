//! Performs the steps that concern Kubernetes.

use async_trait::async_trait;

use super::{KubernetesStep, layout};
use crate::{
    apply::{Apply, Perform},
    error::Result,
};

#[async_trait(?Send)]
impl Perform for KubernetesStep {
    async fn perform(&self, apply: &Apply<'_>) -> Result<()> {
        match self {
            Self::WriteKubeadmConfig(settings) => {
                let config = settings.kubeadm_config()?.content;
                apply.observer.keyring.folder.write(layout::KUBEADM_CONFIG_COPY, config.as_bytes()).map(drop)
            }
        }
    }
}
