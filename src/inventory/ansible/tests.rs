//! Tests of Ansible inventories, for behaviour that `quorate inventory` does not show or `tests/inventory/cases` does
//! not cover.

use std::fs;

use crate::{
    inventory::{CalicoMode, Cluster, Datastore, Encapsulation, load},
    ssh::Password,
};

const VAULT: &str = "$ANSIBLE_VAULT;1.1;AES256\n3031\n";

/// Writes `files` to a temporary folder and loads the first one.
fn read(files: &[(&str, &str)]) -> Result<Cluster, String> {
    let folder = tempfile::tempdir().unwrap();
    for (name, text) in files {
        let path = folder.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, text).unwrap();
    }
    load(&folder.path().join(files[0].0)).map_err(|error| error.to_string())
}

/// Loads an inventory in which the host oak is an etcd member and a worker, and has the variables `vars`.
fn oak(vars: &str) -> Result<Cluster, String> {
    read(&[("hosts", "[etcd]\noak\n[kube_node]\noak\n[db]\nelm.lan ansible_host=192.0.2.9"), ("group_vars/etcd", vars)])
}

#[test]
fn kubesprays_tuning_and_names_reach_etcd() {
    let vars = "etcd_quota_backend_bytes: \"6442450944\"\netcd_heartbeat_interval: 250\netcd_compaction_retention: 8\n\
                etcd_tls_cipher_suites: [A, B]\netcd_cert_alt_names: ['etcd.{{ domain }}']\netcd_cert_alt_ips: []\ndomain: lan";
    let cluster = oak(vars).unwrap();
    let expected = serde_json::json!({
        "quota-backend-bytes": 6_442_450_944_u64,
        "heartbeat-interval": 250,
        "election-timeout": 5000,
        "auto-compaction-retention": "8",
        "cipher-suites": ["A", "B"],
    });
    assert_eq!(serde_json::json!(cluster.etcd.config), expected);
    assert_eq!((cluster.pki.sans, cluster.warnings), (vec!["etcd.lan".parse().unwrap()], vec![]));
}

#[test]
fn a_variable_that_is_not_used_is_named_and_refuses_no_inventory() {
    let unused = [
        "etcd_snapshot_count: 10k",
        "etcd_election_timeout: 60000",
        "etcd_max_wals: '{{ undefined }}'",
        "etcd_cert_alt_names: ['a b']",
        "etcd_events_cluster_enabled: true",
        "etcd_extra_vars: { ETCD_MAX_TXN_OPS: 9 }",
        "bin_dir: /opt/bin",
        "loadbalancer_apiserver: { address: 192.0.2.100 }",
        "kube_proxy_mode: ipvs",
        "calico_wireguard_enabled: true",
        "nat_outgoing: false",
    ];
    for line in unused {
        let (cluster, name) = (oak(line).unwrap(), line.split(':').next().unwrap());
        assert!(matches!(&cluster.warnings[..], [warning] if warning.contains(name)), "{line}: {:?}", cluster.warnings);
        assert!(cluster.etcd.config.is_empty() && cluster.pki.sans.is_empty(), "{line}");
    }
    let harmless =
        "bin_dir: /usr/local/bin\ntypha_enabled: false\netcd_extra_vars: {}\netcd_owner: etcd\nntp_enabled: true";
    assert_eq!(oak(harmless).unwrap().warnings, [""; 0]);
}

fn shown(password: Option<&Password>) -> Option<&str> {
    password.map(|password| match password {
        Password::Given(secret) => secret.expose(),
        Password::Vaulted => "(vaulted)",
    })
}

#[track_caller]
fn refused(result: Result<Cluster, String>, words: &str) {
    let error = result.err().expect("the inventory is refused");
    assert!(error.contains(words), "{error}");
}

#[test]
fn passwords_keep_every_character() {
    let ini = "[etcd]\noak ansible_password='a b#$(c)' ansible_become_password=new ansible_sudo_pass=1.10";
    let cluster = read(&[("hosts", ini)]).unwrap();
    let login = &cluster.hosts[0].login;
    assert_eq!([shown(login.password.as_ref()), shown(login.sudo_password.as_ref())], [Some("a b#$(c)"), Some("1.10")]);
    let cluster = oak("ansible_password: !unsafe ' {{ x'").unwrap();
    assert_eq!(shown(cluster.hosts[0].login.password.as_ref()), Some(" {{ x"));
}

#[test]
fn a_password_from_a_vault_is_left_to_be_asked_for() {
    let inline = oak("hidden: !vault |\n  3031\nansible_become_password: '{{ hidden }}'");
    let behind_a_file = |vars| read(&[("hosts", "[etcd]\noak"), ("host_vars/oak", vars), ("group_vars/all", VAULT)]);
    for cluster in [inline, behind_a_file("ansible_become_pass: '{{ hidden }}'"), behind_a_file("")] {
        let cluster = cluster.unwrap();
        assert_eq!(shown(cluster.hosts[0].login.sudo_password.as_ref()), Some("(vaulted)"));
        assert!(cluster.warnings.concat().contains("vault"));
    }
    assert!(oak("ansible_user: !vault 3031").unwrap().warnings.concat().contains("-u"));
    refused(oak("ansible_host: !vault 3031"), "ansible_host: it comes from a vault");
}

#[test]
fn ssh_arguments_are_split_like_a_shells() {
    let vars = r#"
ansible_ssh_common_args: "-o ProxyCommand='ssh -W %h:%p gate {% if key is defined %}-i {{ key }}{% endif %}'"
ansible_ssh_extra_args: -4
key: id"#;
    assert_eq!(oak(vars).unwrap().hosts[0].login.arguments, ["-o", "ProxyCommand=ssh -W %h:%p gate -i id", "-4"]);
}

#[test]
fn the_host_named_bastion_is_the_way_in_unless_arguments_name_another() {
    let ini = "bastion ansible_host=2001:db8::5 ansible_user=gate ansible_port=2222\n\
        [etcd]\noak\nelm ansible_ssh_common_args=-4\nash ansible_connection=local\n[etcd:vars]\nansible_user=ops";
    let cluster = read(&[("hosts", ini)]).unwrap();
    let bastions: Vec<_> = cluster.hosts.iter().map(|host| host.login.bastion.as_deref()).collect();
    assert_eq!(bastions, [Some("gate@[2001:db8::5]:2222"), None, None]);
    assert!(cluster.hosts[2].login.local);
    assert_eq!((cluster.login.user.as_deref(), cluster.login.bastion.as_deref()), (Some("ops"), bastions[0]));
}

#[test]
fn templates_see_other_variables_hosts_and_groups() {
    for (template, address) in [
        ("{{ hostvars[groups['db'][0]].ansible_host }}", "192.0.2.9"),
        ("{{ addresses[inventory_hostname] }}", "192.0.2.7"),
        ("{{ alias.oak }}", "192.0.2.7"),
        ("192.0.2.{{ first + groups.etcd.index(inventory_hostname) }}", "192.0.2.10"),
        ("{{ groups.db[0].split('.')[0] | upper }}", "ELM"),
        ("{{ broken | default('spare') }}", "spare"),
        ("{% if 'kube_node' in group_names and not flag %}yes{% else %}no{% endif %}", "yes"),
        ("{{ lookup('env', 'CARGO_PKG_NAME') }}", "quorate"),
    ] {
        let vars =
            "addresses: { oak: 192.0.2.7, elm: '{{ broken }}' }\nalias: '{{ addresses }}'\nfirst: 10\nflag: no\n";
        let cluster = oak(&format!("{vars}broken: '{{{{ nowhere }}}}'\nansible_host: \"{template}\"")).unwrap();
        assert_eq!(cluster.hosts[0].address.as_deref(), Some(address), "{template}");
    }
}

#[test]
fn a_template_that_cannot_be_worked_out_names_the_variable_and_the_cause() {
    refused(oak("ip: '{{ ansible_default_ipv4.address }}'"), "ip: it needs `ansible_default_ipv4`");
    refused(oak("ip: '{{ net }}.5'\nnet: '{{ site }}'"), "ip: it needs `site`");
    refused(oak("ip: '{{ site | default(other) }}'"), "ip: it needs `other`");
    refused(oak("ip: \"{{ site | replace('a', 'b') }}\""), "ip: it needs `site`");
    refused(oak("ip: '{{ 1 | ipaddr }}'"), "ipaddr");
    refused(oak("ip: '{{ a }}'\na: '{{ ip }}'"), "refer to themselves");
    refused(oak("ip: '{% for a in b %}{% endfor %}'"), "only `if`");
    refused(oak("ip: \"{{ lookup('pipe', 'true') }}\""), "only `env`");
    let doubling: String = (0..60).map(|n| format!("a{n}: '{{{{ a{0} }}}}{{{{ a{0} }}}}'\n", n + 1)).collect();
    refused(oak(&format!("{doubling}a60: x\nip: '{{{{ a0 }}}}'")), "ip: cannot work out");
}

#[test]
fn deeper_groups_then_priority_then_the_alphabet_win() {
    let user = |more: &str| {
        let ini =
            format!("[etcd]\noak\n[a]\noak\n[b]\noak\n[b:vars]\nansible_user=b\n[a:vars]\nansible_user=a\n{more}");
        read(&[("hosts", &ini)]).unwrap().hosts[0].login.user.clone().unwrap()
    };
    let cases = ["", "ansible_group_priority=2", "[top:children]\na", "[all:vars]\nansible_ssh_user=old"];
    assert_eq!(cases.map(user), ["b", "a", "a", "old"]);
}

#[test]
fn kubesprays_settings_become_ours() {
    let cluster = oak("etcd_version: v3.5.21\ncalico_datastore: kdd\ncalico_ipip_mode: Always").unwrap();
    assert_eq!(cluster.etcd.version.unwrap().to_string(), "3.5.21");
    assert_eq!((cluster.calico.datastore, cluster.calico.encapsulation), (Datastore::Kubernetes, Encapsulation::Ipip));
    assert_eq!(oak("calico_vxlan_mode: Never").unwrap().calico.encapsulation, Encapsulation::None);
    assert_eq!(oak("kube_network_plugin: cilium\ncalico_datastore: x").unwrap().calico.mode, CalicoMode::Off);
    refused(oak("calico_ipip_mode: Always\ncalico_vxlan_mode: CrossSubnet"), "both on");
    refused(oak("etcd_version: v3.3.12"), "etcd_version: etcd 3.3.12 is not supported");

    let cluster = oak("ipv4_stack: false\nip: 192.0.2.1\nip6: 2001:db8::1\nkube_pods_subnet_ipv6: fd00::/64").unwrap();
    assert_eq!(format!("{} {}", cluster.hosts[0].ip.unwrap(), cluster.calico.pod_cidr), "2001:db8::1 fd00::/64");
}

#[test]
fn a_native_file_overrides_settings_and_fills_in_the_login() {
    let native = "hosts_from: k/hosts\nssh: { user: ops, port: 2200 }\netcd: { version: 3.6.14 }";
    let ini = "[etcd]\noak ansible_user=own etcd_version={{unknown}} etcd_data_dir=/srv/etcd";
    let cluster = read(&[("prod.yaml", native), ("k/hosts", ini)]).unwrap();
    let (login, etcd) = (&cluster.hosts[0].login, &cluster.etcd);
    assert_eq!((login.user.as_deref(), login.port), (Some("own"), Some(2200)));
    assert_eq!(format!("{} {} {}", cluster.name, etcd.version.unwrap(), etcd.data_dir), "prod 3.6.14 /srv/etcd");
    refused(read(&[("prod.yaml", "hosts_from: prod.yaml")]), "is not an Ansible inventory");
}

#[test]
fn mistakes_that_ansible_passes_over_are_named() {
    for (text, warning) in [
        ("[etcd]\noak\n[kube_master]\noak", "`kube-master`"),
        ("[etcd]\noak\nn[3:1]", "backwards"),
        ("[etcd]\noak ANSIBLE_USER=ops", "`ansible_user`"),
        ("[etcd]\noak ansible_hots=elm", "`ansible_host`"),
        ("etcd: { hosts: { oak: { ip:192.0.2.1 } } }", "space after its colon"),
        ("[etcd]\noak ansible_become_method=su", "ansible_become_method"),
        ("[etcd]\noak\n[bastion]\ngate", "named bastion"),
        ("all:\n  kube_node: { hosts: elm }\netcd: { hosts: oak }", "\"kube_node\" in the group all is ignored"),
        ("etcd:\n  hosts:\n    oak:\n    oak:", "already given on line 3"),
    ] {
        let warnings = read(&[("hosts", text)]).unwrap().warnings.concat();
        assert!(warnings.contains(warning), "{warnings}");
    }
}

#[test]
fn broken_files_are_refused_with_the_cause() {
    for (text, cause) in [
        ("[ETCD]\noak", "exactly `etcd`"),
        ("[ etcd ]\noak", "without spaces"),
        ("[etcd\noak", "header"),
        ("[etcd:childs]\noak", "did you mean `children`"),
        ("[etcd]\noak ip = 192.0.2.1", "no spaces around"),
        ("[etcd]\noak ; first", "not `;`"),
        ("[etcd]\noak\n[etcd:vars]\nansible_user=ops # me", "comment is part of the value"),
        ("[etcd]\noak ansible_user=ops\u{a0}ip=192.0.2.1", "no-break space"),
        ("etcd:\n  vars:\u{a0}{}\n  hosts: oak", "hosts:2  not valid YAML: it has a no-break space"),
        ("{\n// mine\n\"etcd\": {}}", "starts with `#`"),
        ("[etcd]\noak\nansible_user=ops", "[GROUP:vars]"),
        ("[etcd]\noak\n[etdc:vars]\na=b", "there is no group etdc"),
        ("[etcd]\noak\n[etcd:children]\na\n[a:children]\netcd", "among its own children"),
        ("[etcd]\noak ansible_connection=winrm", "use ssh or local"),
        ("etcd:\n  hosts: [oak, elm]", "found a list"),
        ("etcd:\n  hosts:\n    oak\n    elm", "`name:`"),
        ("#!/bin/sh\necho {}", "script"),
        ("plugin: aws_ec2", "plugin"),
        (VAULT, "ansible-vault"),
    ] {
        refused(read(&[("hosts", text)]), cause);
    }
}
