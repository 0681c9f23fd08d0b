//! Reads each host's addresses and SSH settings from its Ansible variables.

use std::{
    path::{Path, PathBuf},
    sync::Arc,
};

use super::{
    scope::{Inventory, Scope},
    template::RenderError,
};
use crate::{
    inventory::{
        Host,
        file::absolute,
        findings::Findings,
        host_list::{ListedHost, Places},
        values,
    },
    secret::Secret,
    ssh::{Login, Password},
};

// Each list starts with the name that takes precedence. In Ansible an old name overrides the new one, wherever each is
// set.
pub const ADDRESS: &[&str] = &["ansible_ssh_host", "ansible_host"];
const USER: &[&str] = &["ansible_ssh_user", "ansible_user"];
const PORT: &[&str] = &["ansible_ssh_port", "ansible_port"];
const KEY: &[&str] = &["ansible_ssh_private_key_file", "ansible_private_key_file"];
const PASSWORD: &[&str] = &["ansible_ssh_password", "ansible_ssh_pass", "ansible_password"];
const SUDO_PASSWORD: &[&str] =
    &["ansible_sudo_pass", "ansible_become_pass", "ansible_become_password", "ansible_sudo_password"];
const ARGUMENTS: [&str; 3] = ["ansible_ssh_args", "ansible_ssh_common_args", "ansible_ssh_extra_args"];

/// Returns the name of every variable that says where a host is or how to log in to it.
pub fn variable_names() -> Vec<&'static str> {
    let others = ["ansible_connection", "ip", "ip6", "access_ip", "access_ip6", "etcd_member_name"];
    [ADDRESS, USER, PORT, KEY, PASSWORD, SUDO_PASSWORD, &ARGUMENTS, &others].concat()
}

/// kubespray uses the host of this name as the bastion for all other hosts.
pub const BASTION: &str = "bastion";

/// Returns the hosts, and the SSH settings for a member that the inventory does not list.
pub fn read(
    inventory: &Arc<Inventory>,
    scopes: &[Scope],
    shared: &Login,
    findings: &Findings,
) -> (Vec<ListedHost>, Login) {
    let bastion = inventory.scope(BASTION).map(|scope| proxy_jump(&scope, findings));
    let login = |scope: &Scope, findings: &Findings| {
        let mut login = login(scope, shared, findings);
        // kubespray routes through the bastion with a default for `ansible_ssh_common_args`, so a host that sets that
        // variable does not use the bastion.
        if !login.local && &*scope.host().name != BASTION && scope.node("ansible_ssh_common_args").is_none() {
            login.bastion = login.bastion.or_else(|| bastion.clone());
        }
        login
    };
    let hosts = scopes.iter().filter_map(|scope| host(scope, login(scope, findings), findings)).collect();
    (hosts, Login { local: false, ..login(&inventory.unlisted(), &Findings::default()) })
}

fn host(scope: &Scope, login: Login, findings: &Findings) -> Option<ListedHost> {
    let listed = scope.host();
    let [ip, advertise] = if is_ipv6_only(scope, findings) { ["ip6", "access_ip6"] } else { ["ip", "access_ip"] };
    let place =
        |names: &[&str]| names.iter().find_map(|name| scope.node(name)).map_or(&listed.place, |n| &n.place).clone();
    let places = Places {
        address: place(ADDRESS),
        ip: place(&[ip]),
        advertise: place(&[advertise, ip]),
        member_name: place(&["etcd_member_name"]),
    };
    let address = scope.get(ADDRESS, values::ssh_address, findings);
    let ip = scope.get(&[ip], values::ip, findings);
    let advertise = scope.get(&[advertise], values::reachable_address, findings);
    let member_name = scope.get(&["etcd_member_name"], values::member_name, findings);
    let name = listed.name.parse().map_err(|why| findings.error(&listed.place, why)).ok()?;
    Some(ListedHost { host: Host { name, roles: scope.roles(), address, ip, advertise, member_name, login }, places })
}

pub fn is_ipv6_only(scope: &Scope, findings: &Findings) -> bool {
    scope.get(&["ipv4_stack"], values::boolean, findings) == Some(false)
}

fn login(scope: &Scope, shared: &Login, findings: &Findings) -> Login {
    let key = |text: &str| key_path(text, &scope.inventory.folder);
    let arguments = ARGUMENTS.iter().filter_map(|&name| scope.get(&[name], arguments, findings));
    if let Some(method) = scope.variable(&["ansible_become_method"])
        && method.text.as_ref().is_ok_and(|method| !method.ends_with("sudo"))
    {
        findings.warn(method.place, "ansible_become_method is ignored: quorate logs in as root, or uses sudo");
    }
    Login {
        user: get_unless_vaulted(scope, USER, "-u", values::user, findings).or_else(|| shared.user.clone()),
        port: scope.get(PORT, values::port, findings).or(shared.port),
        key: get_unless_vaulted(scope, KEY, "--private-key", key, findings).or_else(|| shared.key.clone()),
        bastion: shared.bastion.clone(),
        arguments: arguments.flatten().collect(),
        password: password(scope, PASSWORD, findings),
        sudo_password: password(scope, SUDO_PASSWORD, findings),
        local: scope.get(&["ansible_connection"], is_local, findings).unwrap_or(false),
    }
}

fn proxy_jump(bastion: &Scope, findings: &Findings) -> String {
    let address = bastion.get(ADDRESS, values::ssh_address, findings);
    let user = get_unless_vaulted(bastion, USER, "the ssh config", values::user, findings);
    values::proxy_jump(user, address.as_deref().unwrap_or(BASTION), bastion.get(PORT, values::port, findings))
}

/// Reads a variable whose value the user can also give with `option`. A vaulted value is therefore only a warning.
fn get_unless_vaulted<T>(
    scope: &Scope,
    names: &[&'static str],
    option: &str,
    parse: impl Fn(&str) -> Result<T, String>,
    findings: &Findings,
) -> Option<T> {
    let variable = scope.variable(names)?;
    if let Err(RenderError::Vaulted) = variable.text {
        findings.warn(variable.place, format!("{} comes from a vault: give it with {option} instead", variable.name));
        return None;
    }
    variable.read(parse, findings)
}

fn password(scope: &Scope, names: &[&'static str], findings: &Findings) -> Option<Password> {
    let Some(variable) = scope.variable(names) else { return scope.has_vault().then_some(Password::Vaulted) };
    let (name, place) = (variable.name, variable.place);
    match variable.text {
        // The line break that ends a YAML block is not part of the password. Any other line break is refused, because
        // sudo would stop reading there.
        Ok(text) if text.trim_end_matches('\n').contains(['\n', '\r', '\0']) => {
            findings.error(place, format!("{name}: a password is one line"));
            None
        }
        Ok(text) => Some(Password::Given(Secret::new(text.trim_end_matches('\n')))),
        Err(RenderError::Vaulted) => {
            findings.warn(place, format!("{name} comes from a vault: it is asked for if it is needed"));
            Some(Password::Vaulted)
        }
        Err(unknown) => {
            findings.error(place, format!("{name}: {unknown}"));
            None
        }
    }
}

/// Resolves the path of an SSH key. Ansible starts at the current folder, but people also write the path relative to
/// the inventory, so the inventory's folder is tried second.
fn key_path(text: &str, folder: &Path) -> Result<PathBuf, String> {
    let here = values::local_path(text, &absolute(Path::new(".")))?;
    let beside = values::local_path(text, folder)?;
    Ok(if here != beside && here.exists() { here } else { beside })
}

fn arguments(text: &str) -> Result<Vec<String>, String> {
    let words = shlex::split(text).ok_or("a quote is not closed")?;
    words.iter().try_for_each(|word| values::single_line(word).map(drop))?;
    match words.first() {
        Some(first) if !first.starts_with('-') => Err("expected options of ssh, such as `-o ProxyJump=HOST`".into()),
        _ => Ok(words),
    }
}

fn is_local(connection: &str) -> Result<bool, String> {
    match connection.to_ascii_lowercase().trim_start_matches("ansible.builtin.") {
        "local" => Ok(true),
        "ssh" | "smart" | "paramiko" | "paramiko_ssh" => Ok(false),
        _ => Err(format!("quorate cannot connect with {connection:?}: use ssh or local")),
    }
}
