//! What a team needs over the years: plans, drift, the history, outside clients, chores, backups and monitoring.

mod backups;
mod chores;
mod clients;
mod drift;
mod history;
mod monitoring;
mod patroni;
mod state;
mod terminal;

use serde_json::Value;

use crate::lab::Lab;

const THREE: &[&str] = &["node1", "node2", "node3"];

/// Boots node1, and makes it a cluster with this YAML merged into the inventory.
fn one_member(extra_yaml: &str) -> Lab {
    let lab = Lab::new(1);
    lab.inventory(&["node1"], extra_yaml);
    lab.quorate(&["up"]).success();
    lab
}

/// Returns the ids of the problems of a cluster that must be healthy. The etcd of the lab may have the leak of watches.
#[track_caller]
fn problem_ids(lab: &Lab) -> Vec<String> {
    let status = lab.quorate_json(&["status"]).success().json();
    let ids = status["problems"].as_array().unwrap().iter().map(|problem| text(&problem["id"]));
    ids.filter(|id| id != "watch-leak").collect()
}

fn text(value: &Value) -> String {
    value.as_str().unwrap().into()
}
