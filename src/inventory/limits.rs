//! The sizes past which an inventory is refused. docs/inventory.md states them.

pub const HOSTS: usize = 10_000;
pub const FILE_BYTES: usize = 16 << 20;
/// The greatest depth of YAML values, of Ansible groups, and of variables that refer to each other.
pub const NESTING: usize = 64;
/// The most values that YAML aliases, host ranges and groups may expand to.
pub const EXPANSION: usize = 2_000_000;

pub fn too_many_hosts() -> String {
    format!("there are more hosts than the limit of {HOSTS}")
}
