//! The `runtime` check: no other container runtime or Kubernetes runs, and a containerd that is there can be used as it
//! is.

use super::MARKER;
use crate::{
    preflight::{CheckResult, Evidence, SurveyedHost, or_pass, survey::Survey},
    report::list,
};

const RIVALS: [&str; 9] = [
    "crio",
    "cri-docker",
    "k0scontroller",
    "k0sworker",
    "k3s",
    "k3s-agent",
    "rke2-agent",
    "rke2-server",
    "snap.microk8s.daemon-kubelite",
];
const CHANGE_IT: &str = "in /etc/containerd/config.toml, and restart containerd; quorate does not change a containerd that it did not install";

pub fn check(_: &Evidence, host: &SurveyedHost) -> Vec<CheckResult> {
    let survey = &host.survey;
    if survey.get(MARKER).is_some() {
        return vec![CheckResult::pass("quorate has set up the runtime")];
    }
    let rivals = RIVALS.into_iter().chain(["kubelet"]).filter(|service| survey.runs(service)).map(|service| {
        CheckResult::fail(
            format!("{service}.service runs, and quorate did not install it"),
            "remove it, or use another host",
        )
    });
    let has_containerd = !survey.lists("containerd-unit", "LoadState=not-found");
    let rivals = rivals.chain(files_in_the_way(survey, has_containerd));
    if !has_containerd {
        let stray = survey.get("containerd-version").map(|_| {
            CheckResult::fail(
                "the host has a containerd that containerd.service does not run",
                "remove that program, or give it that unit",
            )
        });
        return or_pass(rivals.chain(stray), "no container runtime is installed yet");
    }
    or_pass(rivals.chain(misfits(survey)), "the host's own containerd can be used")
}

/// quorate would replace these files, and `reset` would delete them.
fn files_in_the_way(survey: &Survey, has_containerd: bool) -> Option<CheckResult> {
    const KUBE: [&str; 3] = ["/kubeadm", "/kubelet", "/kubectl"];
    let is_written = |path: &&str| !has_containerd || KUBE.iter().any(|program| path.ends_with(program));
    let files: Vec<&str> = survey.lines("files-in-the-way").filter(is_written).collect();
    let message = format!("quorate would replace {}, which it did not install", list(&files));
    (!files.is_empty()).then(|| CheckResult::fail(message, "move away what you want to keep, and delete the rest"))
}

/// Returns each way in which the host's own containerd cannot serve a kubelet.
fn misfits(survey: &Survey) -> Vec<CheckResult> {
    let Some(version) = survey.text("containerd-version").split_whitespace().nth(2) else {
        return vec![CheckResult::fail(
            "containerd.service exists, but its program cannot be found",
            "repair or remove that unit",
        )];
    };
    let setting = |key: &'static str| survey.lines("containerd-config").filter(move |line| line.starts_with(key));
    let mut numbers = version.trim_start_matches('v').split('.').map_while(|number| number.parse::<u32>().ok());
    let misfits = [
        (
            numbers.next().zip(numbers.next()) < Some((1, 7)),
            format!("is {version}, and 1.7 or later is needed"),
            "upgrade containerd".to_owned(),
        ),
        (
            setting("disabled_plugins").any(|line| line.contains("cri")),
            "has its CRI plugin disabled, as Docker's package leaves it".into(),
            format!("take cri out of disabled_plugins {CHANGE_IT}"),
        ),
        (
            !setting("SystemdCgroup").any(|line| line.ends_with("true")),
            "does not leave cgroups to systemd".into(),
            format!("set SystemdCgroup = true for runc {CHANGE_IT}"),
        ),
        (
            !setting("bin_dir").any(|line| line.contains("/opt/cni/bin")),
            "does not look for CNI plugins in /opt/cni/bin".into(),
            format!("name that folder for the CNI {CHANGE_IT}"),
        ),
    ];
    let found = misfits.into_iter().filter(|(holds, ..)| *holds);
    found.map(|(_, what, help)| CheckResult::fail(format!("the host's containerd {what}"), help)).collect()
}
