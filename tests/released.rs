//! The two promises to those who use the released quorate, commit 1224dbf: what it stored still opens, and what their
//! scripts rely on is still there.

mod binary;
mod command_line;
mod fixture;
mod inventory_keys;
mod json;
mod list;
mod stored_files;
