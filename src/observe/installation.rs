//! The etcd on one host: its files, unit and data.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use base64::prelude::{BASE64_STANDARD, Engine};

use super::{Backups, Drift, Space, Staging, Unadopted, Volume};
use crate::{
    error::{Error, ErrorId, Result},
    etcd::{Adoption, ClusterGeneration, Config, EnvFile, Installer, Marker, Settings, Url, Version, layout, wal},
    host::{Activity, BinDir, Facts, File, Files, Host, JournalLine, Unit, previous},
    pki::{Authority, CaId, Certificate, Identity, Leaf, PerTrustDomain, TrustDomain, Usage},
    secret::Secret,
    ssh::Script,
    storage::format::Unreadable,
};

/// In the place of a stamp, this word says that the version of whichever programs are there is known.
const ANY_STAMP: &str = "any";

/// This is what was observed of etcd on one host: its programs, unit, files and data.
#[derive(Debug, Clone, Default)]
pub struct Installation {
    pub marker: Option<Marker>,
    /// True if the marker file does not say what `marker` does, which follows from the ids in the data instead.
    pub marker_is_inferred: bool,
    /// The traces of an etcd that quorate did not install, or whose marker it cannot read.
    pub foreign: Option<String>,
    /// True if a process named etcd runs on a host without a marker.
    pub has_foreign_process: bool,
    /// The record of an adoption that is not finished.
    pub adoption: Option<Adoption>,
    /// True if that adoption has begun to replace the host's files.
    pub is_conversion_begun: bool,
    /// Set while another installer's unit runs the member. The other fields then describe that unit and its etcd.
    pub unadopted: Option<Unadopted>,
    /// The files that show another installer to be on the host.
    pub other_installers: Vec<(Installer, &'static str)>,
    pub config: Option<Config>,
    /// The text of the config, the units and `etcdctl.env`, by their paths.
    pub texts: Arc<BTreeMap<String, String>>,
    /// True if the config file began as quorate's, whatever has been edited in it since.
    pub config_has_our_header: bool,
    pub unit_has_our_header: bool,
    /// True if the config file and the unit are exactly what quorate writes for `config`.
    pub intact: bool,
    /// Describes each of etcd's files and folders that has another owner or mode than quorate gives it.
    pub wrong_permissions: Vec<String>,
    /// `etcdctl.env`, if that file is as quorate writes it.
    pub env: Option<EnvFile>,
    /// The version of the installed programs, if they are all there and can run.
    pub version: Option<Version>,
    /// This text changes when the programs do. It spares asking them for their version again, which costs more than all
    /// the rest of an observation.
    pub stamp: String,
    pub trusted: PerTrustDomain<BTreeSet<CaId>>,
    /// The CAs that the client port trusts because an adopted cluster has inherited them. They are not among `trusted`.
    pub further_cas: BTreeSet<CaId>,
    pub leaves: PerTrustDomain<Option<Leaf>>,
    pub etcdctl_leaf: Option<Leaf>,
    /// True if files from before a change are still kept, because nobody has seen the member work with the new ones.
    pub has_previous: bool,
    pub unit: Unit,
    /// The data folder that the host's config names, or else the inventory's.
    pub data_dir: String,
    /// True if there is a raft log to start from.
    pub has_data: bool,
    pub has_database: bool,
    /// True if a file in the data is another user's. That is looked for only after etcd has crashed.
    pub has_data_of_another_user: bool,
    /// The size of `member/`, if that folder exists, even without a raft log.
    pub data_bytes: Option<u64>,
    /// The cluster and the member that the raft log belongs to.
    pub metadata: Option<wal::Metadata>,
    pub may_start_empty: bool,
    pub volume: Volume,
    pub resident_pages: u64,
    /// True if the process is stopped by a signal or a debugger.
    pub is_suspended: bool,
    pub has_kubeadm: bool,
    /// True if quorate has installed Kubernetes on the host, or has begun to.
    pub is_installed_node: bool,
    pub backups: Backups,
    pub staging: Option<Staging>,
    /// The end of etcd's journal, which is read only to explain a problem.
    pub journal: Vec<JournalLine>,
    /// Where the raft log ends, which is read only when the quorum is lost.
    pub log_position: Option<wal::LogPosition>,
    /// This is read only for `status` and `upgrade`.
    pub drift: Drift,
}

/// A member's own certificates and keys, which stay out of `Observed`.
#[derive(Clone, Default)]
pub struct Credentials {
    pub trusted: Vec<Certificate>,
    /// The certificate and its key, if the two match.
    pub identity: Option<Identity>,
    /// The same for etcdctl, which only the client trust domain has.
    pub etcdctl: Option<Identity>,
    /// The CA that signed the certificate of a member that is not adopted yet, if the host has its key.
    pub signer: Option<Authority>,
}

impl Installation {
    /// Returns the generation that this etcd belongs to. A retired host keeps its marker, but belongs to none.
    pub fn generation(&self) -> Option<&ClusterGeneration> {
        let in_use = self.data_bytes.is_some() || !self.trusted.client.is_empty() || self.unit.is_running();
        self.marker.as_ref().filter(|_| in_use).map(|marker| &marker.generation)
    }

    pub fn unit_name(&self) -> &str {
        self.unadopted.as_ref().map_or(layout::UNIT, |unadopted| &unadopted.unit_name)
    }

    pub fn settings(&self) -> Option<&Settings> {
        self.config.as_ref().map(|config| &config.settings)
    }

    pub fn peer_url(&self) -> Option<Url> {
        self.settings().map(Settings::peer_url)
    }

    /// Returns true if the host has neither a unit nor data, so that no etcd can start there by itself.
    pub fn is_wiped(&self) -> bool {
        self.unit.path.is_none() && !self.has_data
    }

    /// Returns true if anything is left of a membership: a process, an enabled unit, data or keys.
    pub fn needs_retiring(&self) -> bool {
        self.marker.is_some() && (self.generation().is_some() || self.unit.enabled || self.may_start_empty)
    }

    /// Returns true if etcdctl on this host is set up with a certificate of its own.
    pub fn has_etcdctl_certificate(&self) -> bool {
        self.etcdctl_leaf.is_some() && self.env.as_ref().is_some_and(|env| env.has_own_certificate)
    }

    /// Returns true if `etcd.service` starts something other than an etcd with quorate's config file.
    pub fn has_foreign_unit(&self) -> bool {
        self.unit.command.as_ref().is_some_and(|command| !command.contains(layout::CONFIG))
    }

    pub fn runs_foreign_etcd(&self) -> bool {
        self.has_foreign_process || self.foreign.is_some() && self.unit.is_running()
    }

    /// Returns why the member's certificate for `domain` cannot work.
    pub fn flaw(&self, domain: TrustDomain, now: i64) -> Option<&'static str> {
        match self.leaves.get(domain) {
            Some(leaf) => leaf.flaw(Usage::ServerAndClient, self.trusted.get(domain), now),
            None => Some("is missing or unreadable"),
        }
    }

    /// Has the next reading take the programs that it finds for this version, without running etcd.
    pub fn vouch_for(&mut self, version: Version) {
        (self.version, self.stamp) = (Some(version), ANY_STAMP.into());
    }

    /// Reads the installation in one round trip. `data_dir` is the inventory's data folder, and `bin_dir` the folder
    /// for programs if the host has none in use.
    pub(super) async fn read(
        host: &Host,
        facts: impl Future<Output = Result<Facts>>,
        data_dir: &str,
        bin_dir: Option<&BinDir>,
        earlier: &Self,
    ) -> Result<(Self, PerTrustDomain<Credentials>)> {
        let kept: Vec<String> = layout::revertible_configs().map(previous).collect();
        let (paths, mut etcd) = (paths(data_dir), Self { data_dir: data_dir.into(), ..Self::default() });
        let programs = Script::new("read etcd's version", BinDir::prefix_script(bin_dir, include_str!("programs.sh")))
            .arg(&earlier.stamp)
            .args(kept);
        let (mut files, programs, ()) = futures::try_join!(host.files(&paths), host.run(programs), etcd.refresh(host))?;
        etcd.config = files.get(layout::CONFIG).and_then(|file| Config::parse(&file.content));
        if let Some(configured) =
            etcd.settings().map(|settings| settings.data_dir.clone()).filter(|dir| dir != data_dir)
        {
            let elsewhere = Self::read_folder(host, &configured).await?;
            let is_in_unit = files
                .get(layout::UNIT_FILE)
                .is_some_and(|unit| Settings::data_dir_of_unit(&unit.content) == Some(data_dir));
            if is_in_unit && etcd.has_data && !elsewhere.has_data {
                // The unit, the inventory and the data agree, so it is the config that is damaged.
                etcd.config = None;
            } else {
                files.extend(host.files([&configured, &layout::data(&configured)]).await?);
                etcd = Self { config: etcd.config, ..elsewhere };
            }
        }
        (etcd.backups, etcd.staging) = futures::try_join!(Backups::read(host, &files), Staging::read(host, &files))?;
        etcd.take_programs(&programs, earlier);
        etcd.take_files(&files, &facts.await?).map_err(|why| {
            Error::refused(ErrorId::Format, format!("cannot use {} or {}: {why}", layout::MARKER, layout::ADOPTION))
                .on(&host.name)
                .help("use the newer quorate that wrote it")
        })?;
        let credentials = PerTrustDomain::from_fn(|domain| etcd.take_credentials(&files, domain));
        Ok((etcd, credentials))
    }

    /// Reads the unit, and the data in a folder that the host's config need not name.
    pub async fn read_folder(host: &Host, data_dir: &str) -> Result<Self> {
        let mut etcd = Self { data_dir: data_dir.into(), ..Self::default() };
        etcd.refresh(host).await.map(|()| etcd)
    }

    /// Reads the unit and the data again, which change even when quorate does nothing.
    pub async fn refresh(&mut self, host: &Host) -> Result<()> {
        let script = Script::new("read etcd's unit and data", include_str!("data.sh"))
            .args([&self.data_dir, &layout::start_permit(&self.data_dir)])
            .args([Unit::PROPERTIES, self.unit_name()]);
        let output = host.run(script).await?;
        let (unit, data) = output.split_once("\n\n").unwrap_or_default();
        let field = |name: &str| data.lines().find_map(|line| line.strip_prefix(name)).map(str::trim);
        let number =
            |name: &str| field(name).map(|text| text.split('\t').next().and_then(|n| n.parse().ok()).unwrap_or(0));
        self.unit = Unit::parse(unit);
        self.data_bytes = number("data");
        self.has_data = field("wal").is_some();
        self.has_database = field("has-database").is_some();
        self.has_data_of_another_user = field("other-owner").is_some();
        self.metadata = field("wal").and_then(|head| wal::metadata(&BASE64_STANDARD.decode(head).ok()?));
        self.may_start_empty = field("permit").is_some();
        self.volume = Volume {
            space: field("space").and_then(Space::parse),
            read_only: field("read-only").is_some(),
            unmounted: inactive_mount_point(data),
        };
        self.resident_pages = number("resident").unwrap_or(0);
        self.is_suspended = matches!(field("state"), Some("T" | "t"));
        (self.journal, self.log_position) = (Vec::new(), None);
        Ok(())
    }

    fn take_programs(&mut self, output: &str, earlier: &Self) {
        let is_known = output.lines().any(|line| line == "known");
        self.stamp = output.lines().next().unwrap_or_default().into();
        self.version = if is_known { earlier.version } else { Version::from_version_output(output) };
        self.has_kubeadm = output.lines().any(|line| line == "kubeadm");
        self.is_installed_node = output.lines().any(|line| line == "installed-node");
        self.has_foreign_process = output.lines().any(|line| line == "foreign-process");
        self.has_previous = output.lines().any(|line| line == "previous");
    }

    fn take_files(&mut self, files: &Files, facts: &Facts) -> Result<(), Unreadable> {
        // A retired host keeps its marker but no keys, so an etcd that has appeared there since is somebody else's.
        let is_reused = !layout::pki_files().any(|path| files.contains_key(path))
            && (self.has_foreign_unit() || self.has_data || self.unit.activity == Activity::Ready);
        let marker = files.get(layout::MARKER).map(|file| Marker::parse(&file.content));
        self.adoption = files.get(layout::ADOPTION).map(|file| Adoption::parse(&file.content)).transpose()?;
        self.is_conversion_begun = (self.adoption.as_ref().zip(marker.iter().flatten().next()))
            .is_some_and(|(adoption, marker)| adoption.generation == marker.generation);
        self.other_installers = Installer::TRACES.into_iter().filter(|(_, path)| files.contains_key(*path)).collect();
        self.unit_has_our_header = files.get(layout::UNIT_FILE).is_some_and(|file| Config::has_header(&file.content));
        match marker {
            Some(Ok(_)) if is_reused => self.foreign = self.trace_of_etcd(files),
            Some(Ok(marker)) => self.marker = Some(marker),
            Some(Err(newer @ Unreadable::Newer(_))) => return Err(newer),
            Some(Err(damaged)) => self.foreign = Some(format!("{}: {damaged}", layout::MARKER)),
            None => self.foreign = self.trace_of_etcd(files),
        }
        self.wrong_permissions = wrong_permissions(files, &self.data_dir);
        self.config_has_our_header = files.get(layout::CONFIG).is_some_and(|file| Config::has_header(&file.content));
        self.intact = self.config.as_ref().zip(files.get(layout::CONFIG)).is_some_and(|(config, file)| {
            let unit = config.settings.unit_file(facts).ok();
            let is_adopted = self.marker.as_ref().is_some_and(|marker| marker.inherited.is_some());
            let has_our_urls =
                is_adopted || config.settings.other_urls.is_none() && !config.settings.has_plain_peer_url;
            has_our_urls
                && config.matches(&file.content)
                && directives(unit.as_ref()).eq(directives(files.get(layout::UNIT_FILE)))
        });
        self.env = files.get(layout::ENV).and_then(EnvFile::parse);
        let shown =
            [layout::CONFIG, layout::UNIT_FILE, layout::ENV, layout::BACKUP_SERVICE_FILE, layout::BACKUP_TIMER_FILE]
                .into_iter();
        self.texts = Arc::new(shown.filter_map(|path| Some((path.into(), files.get(path)?.content.clone()))).collect());
        Ok(())
    }

    fn trace_of_etcd(&self, files: &Files) -> Option<String> {
        let unit = self.unit.path.as_ref().filter(|_| !self.unit.masked).map(|path| format!("the unit {path}"));
        let data = self.data_bytes.map(|_| format!("etcd data in {}", layout::data(&self.data_dir)));
        let file = layout::pki_files().chain([layout::CONFIG]).find(|path| files.contains_key(*path));
        let traces: Vec<String> =
            [unit, data, file.map(|path| format!("the file {path}"))].into_iter().flatten().collect();
        (!traces.is_empty()).then(|| crate::report::list(traces))
    }

    fn take_credentials(&mut self, files: &Files, domain: TrustDomain) -> Credentials {
        let text = |path: &str| files.get(path).map(|file| file.content.as_str());
        let trusted = Certificate::parse_all(text(layout::ca(domain)).unwrap_or_default());
        let read_pair = |cert: &str, key: &str| {
            let key = text(key).map(Secret::new);
            let leaf =
                text(cert).and_then(Certificate::parse).map(|cert| Leaf::new(&cert, key.as_ref(), trusted.iter()));
            let pair = text(cert).zip(key).filter(|_| leaf.as_ref().is_some_and(|leaf| leaf.has_key));
            (leaf, pair.map(|(cert, key)| Identity { cert: cert.into(), key }))
        };
        let ((leaf, identity), mut etcdctl) = (read_pair(layout::cert(domain), layout::key(domain)), None);
        *self.leaves.get_mut(domain) = leaf;
        if domain == TrustDomain::Client {
            (self.etcdctl_leaf, etcdctl) = read_pair(layout::ETCDCTL_CERT, layout::ETCDCTL_KEY);
        }
        *self.trusted.get_mut(domain) = trusted.iter().map(CaId::from).collect();
        Credentials { trusted, identity, etcdctl, signer: None }
    }
}

fn paths(data_dir: &str) -> Vec<String> {
    let fixed = [layout::MARKER, layout::CONFIG, layout::UNIT_FILE, layout::ENV, layout::FOLDER, layout::PKI];
    fixed
        .into_iter()
        .chain(layout::pki_files())
        .chain(layout::BACKUP_FILES)
        .chain([layout::RESTORE, layout::ADOPTION])
        .chain(Installer::TRACES.map(|(_, path)| path))
        .map(str::to_owned)
        .chain([data_dir.into(), layout::data(data_dir)])
        .collect()
}

/// Finds the first mount unit that exists and is not active. `systemctl show` gives each unit a paragraph.
fn inactive_mount_point(units: &str) -> Option<String> {
    let has = |unit: &str, property: &str| unit.lines().any(|line| line == property);
    let inactive =
        units.split("\n\n").find(|unit| has(unit, "LoadState=loaded") && !has(unit, "ActiveState=active"))?;
    inactive.lines().find_map(|line| line.strip_prefix("Where=")).map(str::to_owned)
}

fn wrong_permissions(files: &Files, data_dir: &str) -> Vec<String> {
    let data = layout::data(data_dir);
    let fixed = [
        (layout::FOLDER, "root", 0o755),
        (layout::PKI, "root", 0o755),
        (layout::CONFIG, "root", 0o644),
        (layout::ETCDCTL_KEY, "root", 0o600),
        (data_dir, layout::USER, 0o700),
        (&data, layout::USER, 0o700),
    ];
    let of_domain = |domain| {
        [
            (layout::key(domain), layout::USER, 0o600),
            (layout::cert(domain), "root", 0o644),
            (layout::ca(domain), "root", 0o644),
        ]
    };
    let wanted = fixed.into_iter().chain(TrustDomain::BOTH.into_iter().flat_map(of_domain));
    let wrong = wanted
        .filter_map(|(path, owner, mode)| files.get(path).filter(|file| file.owner != owner || file.mode != mode));
    wrong.map(|file| format!("{} belongs to {} with mode {:o}", file.path, file.owner, file.mode)).collect()
}

/// Returns the lines of a unit file without its comments, because a reworded comment is no reason for a restart.
fn directives(unit: Option<&File>) -> impl Iterator<Item = &str> {
    unit.into_iter().flat_map(|file| file.content.lines()).filter(|line| !line.is_empty() && !line.starts_with('#'))
}
