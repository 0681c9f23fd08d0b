//! Tests the planner and the gate against simulated hosts, over many seeded histories.
//!
//! `world` models the hosts, systemd and etcd, and `perform` says what each step does to them. Neither uses a step's
//! prediction, so a wrong prediction shows as a plan that fails or never converges. `run` carries out a command, and
//! has `invariants` check every step. `histories` generates the commands and the faults, and checks how they end.

mod histories;
mod invariants;
mod late_answers;
mod perform;
mod risks;
mod run;
mod setup;
mod world;
