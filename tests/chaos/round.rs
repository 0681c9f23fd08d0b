//! One round of a history. It starts with a healthy cluster of three or four members, and must end with one.

use std::fmt;

use fastrand::Rng;

use crate::faults::{Fault, Site, advice, catalogue};

pub enum Round {
    Fault(&'static Fault, String),
    /// A fault of every member but the leader, which alone is sure to have every acknowledged write.
    LostQuorum(&'static Fault),
    Command(Command),
    /// The command is killed when this percentage of its steps has begun.
    Kill(Command, usize),
}

pub enum Command {
    /// `up` with this value of `snapshot-count`.
    Up(u64),
    Add(String),
    Remove(String),
    ReplaceWith(String, String),
    /// A command that needs no change to the inventory.
    Plain(String),
}

impl Round {
    /// The draw depends only on `random` and on the inventory, so a seed always gives the same history.
    pub fn draw(random: &mut Rng, site: &Site) -> Self {
        match random.u8(..100) {
            0..55 => {
                let fault = random.choice(catalogue::ALL).unwrap();
                let mut victims = site.members();
                victims.retain(|host| fault.id != catalogue::WRONG_NAME.id || Site::advertises_name(host));
                Self::Fault(fault, random.choice(victims).unwrap().to_owned())
            }
            55..62 => Self::LostQuorum(random.choice(catalogue::OF_A_MAJORITY).unwrap()),
            62..78 => Self::Command(Command::draw(random, site)),
            _ => Self::Kill(Command::draw(random, site), random.u8(..100).into()),
        }
    }

    pub fn loses_quorum(&self) -> bool {
        matches!(self, Self::LostQuorum(_))
    }

    pub fn play(&self, site: &mut Site) {
        match self {
            Self::Fault(fault, victim) => fault.inflict_and_cure(site, &[victim]),
            Self::LostQuorum(fault) => fault.inflict_and_cure(site, &site.followers()),
            Self::Command(command) => {
                command.edit_inventory(site);
                site.quorate(&command.to_string()).success();
                advice::follow(site);
            }
            Self::Kill(command, percent) => {
                command.edit_inventory(site);
                kill(site, &command.to_string(), *percent);
                advice::follow(site);
            }
        }
    }
}

fn kill(site: &Site, command: &str, percent: usize) {
    let words: Vec<_> = command.split(' ').chain(["--yes"]).collect();
    let plan = site.lab.planned(&words);
    let (step, mut begun) = (plan.len() * percent / 100, 0);
    let mut quorate = site.lab.spawn_quorate(&words);
    let is_reached = quorate.wait_for_line(|line| {
        begun += usize::from(plan.iter().any(|step| step == line));
        begun > step
    });
    let run = quorate.kill();
    eprintln!("{run}");
    // The last step can end before the signal arrives.
    assert!(run.ok() || is_reached && run.code == 137, "the command failed by itself");
}

impl Command {
    fn draw(random: &mut Rng, site: &Site) -> Self {
        let member = random.choice(site.members()).unwrap().to_owned();
        match (random.u8(..10), site.spare().map(str::to_owned)) {
            (0, _) => Self::Up(random.u64(500..50_000)),
            (1, _) => Self::Plain("restart".into()),
            (2, _) => Self::Plain("defrag".into()),
            (3, _) => Self::Plain("certs renew".into()),
            (4, _) => Self::Plain("backup".into()),
            (5, _) => Self::Plain(format!("member replace {member}")),
            (6 | 7, Some(spare)) => Self::ReplaceWith(member, spare),
            (_, Some(spare)) => Self::Add(spare),
            (_, None) => Self::Remove(member),
        }
    }

    /// The inventory says beforehand what the operator wants, so the advice after a kill leads there too.
    fn edit_inventory(&self, site: &mut Site) {
        match self {
            Self::Up(count) => site.set("etcd.config.snapshot-count", *count),
            Self::Add(host) => site.list(host),
            Self::Remove(host) => site.unlist(host),
            Self::ReplaceWith(old, new) => {
                site.unlist(old);
                site.list(new);
            }
            Self::Plain(_) => {}
        }
    }
}

impl fmt::Display for Command {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Up(_) => write!(f, "up"),
            Self::Add(host) => write!(f, "member add {host}"),
            Self::Remove(host) => write!(f, "member remove {host}"),
            Self::ReplaceWith(old, new) => write!(f, "member replace {old} --with {new}"),
            Self::Plain(command) => write!(f, "{command}"),
        }
    }
}

impl fmt::Display for Round {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Fault(fault, victim) => write!(f, "{} on {victim}", fault.name),
            Self::LostQuorum(fault) => write!(f, "{} on every follower", fault.name),
            Self::Command(command) => write!(f, "`{command}`"),
            Self::Kill(command, percent) => write!(f, "`{command}`, killed at {percent}% of its steps"),
        }
    }
}
