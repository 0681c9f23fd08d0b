//! The sizes past which an inventory is refused. docs/inventory.md states them.

pub const HOSTS: usize = 10_000;
pub const FILE_BYTES: usize = 16 << 20;
/// Of YAML, of Ansible's groups, and of variables that refer to each other.
pub const NESTING: usize = 64;
/// How many values aliases, ranges and groups may stand for once they are written out.
pub const EXPANSION: usize = 2_000_000;

pub fn too_many_hosts() -> String {
    format!("there are more hosts than the limit of {HOSTS}")
}
