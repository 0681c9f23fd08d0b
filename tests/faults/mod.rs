//! Faults on real hosts, and an operator who does what `status` says about them. `cures` and `chaos` both use these.

pub mod advice;
pub mod catalogue;
mod site;

use advice::Problem;
pub use site::Site;

use crate::lab::Lab;

/// Something that is done to one host of a lab.
type Action = fn(&Lab, &str);

pub struct Fault {
    pub name: &'static str,
    /// The problem that `status` must report.
    pub id: &'static str,
    kind: Kind,
    inflict: Action,
    /// What a person must do on the host. It is done only once `status` has named the problem.
    remedy: Action,
    /// Takes away what the fault needed as a stage, such as a small volume, once the cluster is healthy again.
    tear_down: Action,
}

#[derive(PartialEq)]
enum Kind {
    /// The member is down and its data is sound, so no cure may replace it.
    Outage,
    /// The member's data is of no use any more.
    DataLoss,
    /// The member is cut off. `status` may report that for either end of a link.
    Network,
    /// The member serves on.
    Harmless,
}

impl Fault {
    /// Inflicts the fault on these members, waits until `status` names it for each, and follows the advice until
    /// `status` has no more.
    pub fn inflict_and_cure(&self, site: &Site, victims: &[&str]) {
        eprintln!("=== {} on {victims:?}", self.name);
        let members = site.lab.members();
        victims.iter().for_each(|victim| (self.inflict)(&site.lab, victim));
        let loses_quorum = self.kind != Kind::Harmless && victims.len() * 2 >= members.len();
        let problem = advice::wait_for(site, &format!("{} on {victims:?}", self.id), |problems| {
            self.assert_harmless(problems);
            let is_about_quorum = |problem: &Problem| ["no-quorum", "unknown-quorum"].contains(&problem.id.as_str());
            let named = victims.iter().map(|victim| problems.iter().find(|problem| self.is_named_by(problem, victim)));
            let named: Vec<_> = named.collect::<Option<_>>()?;
            (!loses_quorum || problems.iter().any(is_about_quorum)).then(|| named[0].clone())
        });
        assert!(!problem.evidence.is_empty(), "the problem comes without evidence: {problem:?}");

        victims.iter().for_each(|victim| (self.remedy)(&site.lab, victim));
        advice::follow_from(site, &problem);
        if self.kind != Kind::DataLoss {
            assert_eq!(site.lab.members(), members, "the cure of {} replaced a member with sound data", self.name);
        }
        victims.iter().for_each(|victim| (self.tear_down)(&site.lab, victim));
    }

    pub fn inflict_only(&self, lab: &Lab, host: &str) {
        (self.inflict)(lab, host);
    }

    fn is_named_by(&self, problem: &Problem, victim: &str) -> bool {
        let is_at_other_end = self.kind == Kind::Network && problem.message.contains(victim);
        let has_severity = self.kind == Kind::Harmless || problem.severity == "error";
        problem.id == self.id && has_severity && (problem.host.as_deref() == Some(victim) || is_at_other_end)
    }

    /// An operator may look at any moment, so even a passing problem must not give up sound data as its first cure.
    fn assert_harmless(&self, problems: &[Problem]) {
        for problem in problems.iter().filter(|_| self.kind != Kind::DataLoss) {
            let gives_up_data = |command: &String| {
                ["member replace", "member remove", "restore", "reset"].iter().any(|it| command.starts_with(it))
            };
            assert!(!problem.cure().iter().any(gives_up_data), "for {}, status says {problem:?}", self.name);
        }
    }
}
