//! Reads the commands out of what `status` says, and runs them without a thought.

use std::time::{Duration, Instant};

use serde::Deserialize;

use super::Site;
use crate::lab::eventually_some;

/// A problem that has lasted this long is acted on. One that passes sooner was an election or a reconnection.
const PATIENCE: Duration = Duration::from_secs(3);
/// Problems that outlast their own cure by this long show that the advice goes in a circle.
const CIRCLE: Duration = Duration::from_secs(20);

#[derive(Clone, Debug, Deserialize)]
pub struct Problem {
    pub id: String,
    pub host: Option<String>,
    pub severity: String,
    pub message: String,
    pub help: String,
    pub evidence: Vec<String>,
}

impl Problem {
    /// The commands of the first cure, in their order and without the word `quorate`.
    pub fn cure(&self) -> Vec<String> {
        commands(self.help.split("; if ").next().unwrap())
    }

    /// The commands for when the first cure cannot be done.
    pub fn last_resort(&self) -> Vec<String> {
        self.help.split_once("; if ").map_or(vec![], |(_, rest)| commands(rest))
    }
}

fn commands(help: &str) -> Vec<String> {
    let quoted = help.split('`').skip(1).step_by(2);
    quoted.filter_map(|code| code.strip_prefix("quorate ")).map(str::to_owned).collect()
}

#[track_caller]
fn problems(site: &Site) -> Vec<Problem> {
    let run = site.lab.quorate_json(&["status"]);
    let problems: Vec<Problem> = match serde_json::from_value(run.json()["problems"].take()) {
        Ok(problems) => problems,
        Err(error) => panic!("cannot read the problems: {error}\n{run}"),
    };
    eprintln!("quorate status: exit code {} after {:.1?}", run.code, run.elapsed);
    for Problem { id, host, message, help, evidence, .. } in &problems {
        eprintln!("  [{id}] {}: {message}\n      {evidence:?}\n      {help}", host.as_deref().unwrap_or("cluster"));
    }
    assert_eq!(run.ok(), problems.iter().all(|problem| problem.severity == "warning"), "{run}");
    // No package has an etcd without that leak, so its cure is tested only with releases that are built by hand.
    problems.into_iter().filter(|problem| problem.id != "watch-leak").collect()
}

/// Runs `status` until `find` has a value for its problems.
#[track_caller]
pub fn wait_for<T>(site: &Site, what: &str, mut find: impl FnMut(&[Problem]) -> Option<T>) -> T {
    eventually_some(&format!("status reports {what}"), || find(&problems(site)))
}

/// Runs `status` until it reports this problem.
#[track_caller]
pub fn wait_for_problem(site: &Site, id: &str, host: Option<&str>) -> Problem {
    let is_wanted = |problem: &&Problem| problem.id == id && problem.host.as_deref() == host;
    let problem = wait_for(site, &format!("{id} on {host:?}"), |problems| problems.iter().find(is_wanted).cloned());
    assert!(!problem.evidence.is_empty(), "the problem has no evidence: {problem:?}");
    problem
}

/// Runs commands that `status` has named. Each must succeed, except `status` itself.
#[track_caller]
pub fn run(site: &Site, commands: &[String]) {
    for command in commands {
        // `--fix` may change swap, modules or the clock, which the hosts share with this machine. It is advised for
        // firewalld and ufw, which `preflight_fix` tests and no fault here uses.
        if !command.starts_with("status") && !command.contains("--fix") {
            site.quorate(command).success();
        }
    }
}

/// Runs the cure of this problem, and then follows any further advice.
#[track_caller]
pub fn follow_from(site: &Site, problem: &Problem) {
    run(site, &problem.cure());
    follow_after(site, vec![(subject(problem), problem.cure())]);
}

/// Follows the advice until `status` reports no problem and no warning.
#[track_caller]
pub fn follow(site: &Site) {
    follow_after(site, Vec::new());
}

type Subject = (String, Option<String>);

fn subject(problem: &Problem) -> Subject {
    (problem.id.clone(), problem.host.clone())
}

/// Each cure is tried once for each problem, so this ends: with a healthy cluster, or with advice that did not help.
#[track_caller]
fn follow_after(site: &Site, mut tried: Vec<(Subject, Vec<String>)>) {
    let mut since = Instant::now();
    loop {
        let untried = wait_for(site, "no problem, or new advice", |problems| {
            if problems.is_empty() {
                return Some(None);
            }
            let is_new = |it: &&Problem| !it.cure().is_empty() && !tried.contains(&(subject(it), it.cure()));
            let new = problems.iter().filter(is_new);
            // The advice for the cluster as a whole is to mend the members first.
            let next = new.min_by_key(|problem| (problem.severity == "warning", problem.host.is_none()));
            assert!(next.is_some() || since.elapsed() < CIRCLE, "the advice goes in a circle: {problems:#?}");
            next.filter(|_| since.elapsed() >= PATIENCE).cloned().map(Some)
        });
        let Some(problem) = untried else { return };
        run(site, &problem.cure());
        tried.push((subject(&problem), problem.cure()));
        since = Instant::now();
    }
}
