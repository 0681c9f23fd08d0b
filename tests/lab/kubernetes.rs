//! A real API server on a lab host, set up by real kubeadm. There is no kubelet, so systemd runs it.

use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::Value;

use super::{Lab, Run, eventually, required_path};

/// The folder with Kubernetes' programs and images.
#[track_caller]
pub(super) fn source() -> PathBuf {
    required_path("QUORATE_TEST_KUBERNETES")
}

impl Lab {
    /// Puts kubeadm and kube-apiserver on the host, and kubectl on the controller's PATH.
    pub fn install_kubernetes(&self, host: &str, programs: &Path) {
        for name in ["kubeadm", "kube-apiserver"] {
            self.put(host, &format!("/usr/bin/{name}"), std::fs::read(programs.join(name)).unwrap());
        }
        self.sh(host, "chmod +x /usr/bin/kubeadm /usr/bin/kube-apiserver");
        std::fs::create_dir_all(self.home().join("bin")).unwrap();
        std::os::unix::fs::symlink(programs.join("kubectl"), self.home().join("bin/kubectl")).unwrap();
    }

    /// Runs kubeadm with the config that quorate has put on the host. That gets kubeadm's own version added, which
    /// kubeadm would otherwise look up on the internet.
    #[track_caller]
    pub fn kubeadm(&self, host: &str, words: &str) -> Run {
        let version = r#"echo "kubernetesVersion: $(kubeadm version -o short)""#;
        let config = format!("{{ cat /etc/kubernetes/quorate-kubeadm.yaml; {version}; }} >/run/kubeadm.yaml");
        self.try_sh(host, &format!("{config}; kubeadm {words} --config /run/kubeadm.yaml"))
    }

    /// Starts the very command of the pod that kubeadm writes, and leaves `admin.conf` on the controller.
    #[track_caller]
    pub fn start_api_server(&self, host: &str) {
        for phase in ["certs all", "kubeconfig super-admin", "control-plane apiserver"] {
            self.kubeadm(host, &format!("init phase {phase}")).success();
        }
        let pod: Value =
            serde_yaml::from_str(&self.sh(host, "cat /etc/kubernetes/manifests/kube-apiserver.yaml")).unwrap();
        let command =
            pod["spec"]["containers"][0]["command"].as_array().unwrap().iter().map(|word| word.as_str().unwrap());
        Run::of(self.host(host, "systemd-run").arg("--unit=kube-apiserver").args(command)).success();
        self.write("admin.conf", self.sh(host, "cat /etc/kubernetes/super-admin.conf"));
        eventually("the API server is ready", || self.kubectl(&["get", "--raw=/readyz"]).ok());
    }

    /// Runs kubectl on the controller, with the `admin.conf` of its working folder.
    #[track_caller]
    pub fn kubectl(&self, args: &[&str]) -> Run {
        Run::of(self.kubectl_command().args(args))
    }

    #[track_caller]
    pub(super) fn kubectl_command(&self) -> Command {
        let mut command = self.controller(source().join("kubectl"));
        command.arg("--kubeconfig=admin.conf");
        command
    }
}
