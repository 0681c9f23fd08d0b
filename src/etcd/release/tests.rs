//! Tests with releases that tar packs, sha256sum sums, and a server on loopback serves.

use std::{
    fs,
    io::{BufRead, BufReader, Read, Write},
    net::{TcpListener, TcpStream},
    process::Command,
    sync::{Arc, Mutex},
    thread,
    time::Duration,
};

use super::*;
use crate::{
    artifact::{Checksum, Download, Url, http},
    error::Exit,
};

const V: Version = Version::v3(5, 33);
const BUILD: Build = Build { version: V, arch: Arch::Arm64 };
const TARBALL: &str = "etcd-v3.5.33-linux-arm64.tar.gz";

/// A folder for sources, with a cache of its own.
struct Site {
    dir: tempfile::TempDir,
    cache: Cache,
}

impl Site {
    fn new() -> Self {
        let dir = tempfile::tempdir().unwrap();
        Self { cache: Cache { root: dir.path().join("cache"), product: &ETCD }, dir }
    }

    fn sh(&self, script: &str) {
        assert!(Command::new("sh").args(["-ec", script]).current_dir(&self.dir).status().unwrap().success());
    }

    /// Writes fake programs that have an ELF header and Go's build info, but cannot run.
    fn programs(&self, folder: &str, arch: Arch, version: &str) {
        let mut program = b"\x7fELF\x02\x01".to_vec();
        program.resize(32, 0);
        program[18] = if arch == Arch::Amd64 { 62 } else { 183 };
        program.extend(b"\xff Go buildinf:");
        program.extend(format!("\ndep\tgo.etcd.io/etcd/api/v3\t{version}\n").bytes());
        let folder = self.dir.path().join(folder);
        fs::create_dir_all(&folder).unwrap();
        PROGRAMS.iter().for_each(|name| fs::write(folder.join(name), &program).unwrap());
    }

    /// Publishes `v3.5.33/TARBALL` with its checksum. The programs in it have the given processor and version.
    fn publish(&self, arch: Arch, version: &str) {
        self.programs("top", arch, version);
        self.sh(&format!(
            "mkdir -p v{V} top/docs/etcd; tar czf v{V}/{TARBALL} top; cd v{V}; sha256sum ./{TARBALL} >SHA256SUMS"
        ));
    }

    /// Serves the folder, and returns its URL and the list of requests received.
    fn serve(&self) -> (String, Arc<Mutex<Vec<String>>>) {
        let (root, requests) = (self.dir.path().to_owned(), Arc::new(Mutex::new(Vec::new())));
        let seen = Arc::clone(&requests);
        let url = listen(move |request, stream| {
            let file = fs::read(root.join(&request.split([' ', '?']).nth(1).unwrap()[1..]));
            seen.lock().unwrap().push(request);
            let (status, body) = file.map_or((404, Vec::new()), |body| (200, body));
            let head = format!("HTTP/1.1 {status} X\r\nContent-Length: {}\r\nConnection: close\r\n\r\n", body.len());
            let _ = stream.write_all(&[head.into_bytes(), body].concat());
        });
        (url, requests)
    }

    fn local(&self, path: &str) -> Source {
        Source::parse(path, self.dir.path())
    }

    fn obtain(&self, source: &str, build: Build) -> Result<Release> {
        obtain(&self.local(source), build, &self.cache, &Report::new(false, false))
    }

    fn version(&self, source: &str) -> Result<Option<Version>> {
        version(&self.local(source), &self.cache)
    }
}

fn listen(answer: impl Fn(String, &mut TcpStream) + Send + 'static) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    thread::spawn(move || {
        for mut stream in listener.incoming().flatten() {
            let head = BufReader::new(&stream).lines().map_while(Result::ok).take_while(|line| !line.is_empty());
            let head = head.collect::<Vec<_>>().join("\n");
            answer(head, &mut stream);
        }
    });
    url
}

#[track_caller]
fn assert_fails<T: std::fmt::Debug>(result: Result<T>, exit: Exit, id: &str, words: &str) {
    let error = result.unwrap_err();
    assert!((error.exit, error.id.to_string().as_str()) == (exit, id) && error.message.contains(words), "{error:?}");
}

#[track_caller]
fn assert_source_error<T: std::fmt::Debug>(result: Result<T>, words: &str) {
    assert_fails(result, Exit::Usage, "etcd-source", words);
}

#[test]
fn overlapping_runs_download_once_and_later_ones_not_at_all() {
    let site = Site::new();
    site.publish(Arch::Arm64, "v3.5.33");
    let (url, requests) = site.serve();
    let releases = thread::scope(|scope| {
        [(); 4].map(|()| scope.spawn(|| site.obtain(&url, BUILD).unwrap())).map(|run| run.join().unwrap())
    });
    let release = site.obtain(&url, BUILD).unwrap();
    assert!(releases.iter().all(|other| *other == release));
    assert_eq!(requests.lock().unwrap().len(), 2);
    assert_eq!(release.programs.iter().map(|(name, _)| name).collect::<Vec<_>>(), PROGRAMS);

    let etcdutl = &release.programs[2].1;
    fs::remove_file(etcdutl).unwrap();
    assert_eq!(site.obtain(&url, BUILD).unwrap(), release);
    assert_eq!(fs::read(etcdutl).unwrap(), fs::read(site.dir.path().join("top/etcdutl")).unwrap());
    assert_ne!(site.obtain(&site.serve().0, BUILD).unwrap(), release, "another mirror has its own entry");
}

#[test]
fn the_cache_keeps_the_location_and_the_form_that_earlier_versions_use() {
    assert_eq!(Cache::of_user(&ETCD).unwrap().root, dirs::cache_dir().unwrap().join("quorate/etcd"));
    let site = Site::new();
    site.publish(Arch::Arm64, "v3.5.33");
    let (url, _) = site.serve();
    site.obtain(&(url.replace("//", "//ops:hush@") + "/?token=1"), BUILD).unwrap();
    let size = fs::metadata(site.dir.path().join("top/etcd")).unwrap().len();
    site.sh(&format!(
        r#"entry=cache/$(printf %s '{url}/v{V}/{TARBALL}?token=1 ' | sha256sum | cut -c1-32)
        [ "$(cat "$entry/contents.json")" = '{{"version":"3.5.33","sizes":[{size},{size},{size}]}}' ]"#
    ));
}

#[test]
fn nothing_of_a_bad_mirror_is_kept() {
    let site = Site::new();
    let (url, _) = site.serve();
    assert_source_error(site.obtain(&url, BUILD), "there is no etcd 3.5.33 for arm64");
    site.publish(Arch::Amd64, "v3.5.33");
    assert_source_error(site.obtain(&url, BUILD), "built for amd64");
    site.publish(Arch::Arm64, "v3.5.32");
    assert_source_error(site.obtain(&url, BUILD), "holds etcd 3.5.32");
    for (damage, words) in [
        (format!("echo >>{TARBALL}"), "wrong SHA-256"),
        ("echo '<html>' >SHA256SUMS".into(), "has no SHA-256"),
        ("rm SHA256SUMS".into(), "cannot be verified"),
    ] {
        site.sh(&format!("cd v{V}; {damage}"));
        assert_fails(site.obtain(&url, BUILD), Exit::Refused, "checksum", words);
    }
    assert!(fs::read_dir(&site.cache.root).unwrap().all(|entry| entry.unwrap().metadata().unwrap().len() == 0));
    site.publish(Arch::Arm64, "v3.5.33");
    site.obtain(&url, BUILD).unwrap();
}

#[test]
fn the_default_release_is_pinned_and_a_pin_outranks_the_servers_sums() {
    let default = Build { version: Version::DEFAULT, arch: Arch::Amd64 };
    let official = remote::official(default).unwrap();
    assert!(official.url.to_string().ends_with("/releases/download/v3.6.14/etcd-v3.6.14-linux-amd64.tar.gz"));
    assert!(matches!(remote::official(Build { arch: Arch::Arm64, ..default }).unwrap().checksum, Checksum::Pinned(_)));

    let site = Site::new();
    site.publish(Arch::Arm64, "v3.5.33");
    let (url, _) = site.serve();
    assert!(matches!(remote::mirrored(&url, default).unwrap().checksum, Checksum::PinnedOrInListBeside(_)));
    let download = Download { checksum: official.checksum, ..remote::mirrored(&url, BUILD).unwrap() };
    assert_fails(
        remote::obtain(&download, BUILD, &site.cache, &Report::new(false, false)),
        Exit::Refused,
        "checksum",
        "wrong",
    );
}

#[test]
fn a_mirror_needs_no_sums_for_the_pinned_file_and_may_list_a_build_of_its_own() {
    let site = Site::new();
    site.publish(Arch::Arm64, "v3.5.33");
    let (url, _) = site.serve();
    let sum: &str = fs::read_to_string(site.dir.path().join("v3.5.33/SHA256SUMS")).unwrap().leak();
    let fetch = |pin| {
        let download =
            Download { checksum: Checksum::PinnedOrInListBeside(pin), ..remote::mirrored(&url, BUILD).unwrap() };
        download.fetch(site.dir.path(), &Report::new(false, false)).map(drop)
    };
    assert_eq!(fetch("another sum"), Ok(()));
    site.sh("rm v*/SHA256SUMS");
    assert_eq!(fetch(&sum[..64]), Ok(()));
    assert_fails(fetch("another sum"), Exit::Refused, "checksum", "wrong");
}

#[test]
fn a_download_goes_on_after_passing_failures_whether_or_not_the_server_knows_ranges() {
    for knows_ranges in [true, false] {
        let site = Site::new();
        site.publish(Arch::Arm64, "v3.5.33");
        let (root, starts) = (site.dir.path().to_owned(), Arc::new(Mutex::new(Vec::new())));
        let seen = Arc::clone(&starts);
        let url = listen(move |request, stream| {
            let file = fs::read(root.join(&request.split(' ').nth(1).unwrap()[1..])).unwrap();
            let wanted =
                request.split_once("range: bytes=").map(|(_, rest)| rest.split('-').next().unwrap().parse().unwrap());
            let (start, mut seen) = (wanted.filter(|_| knows_ranges), seen.lock().unwrap());
            seen.push(wanted);
            // The sums are refused once. The tarball breaks off, and is then refused once.
            let (status, end) = match seen.len() {
                1 | 4 => (503, start.unwrap_or(0)),
                3 => (200, 100),
                _ => (if start.is_some() { 206 } else { 200 }, file.len()),
            };
            let start = start.unwrap_or(0);
            let head = format!("HTTP/1.1 {status} X\r\nContent-Length: {}\r\n\r\n", file.len() - start);
            let _ = stream.write_all(&[head.as_bytes(), &file[start..end]].concat());
        });
        site.obtain(&url, BUILD).unwrap();
        assert_eq!(*starts.lock().unwrap(), [None, None, None, Some(100), Some(100)]);
    }
}

#[test]
fn a_url_may_name_the_tarball() {
    let site = Site::new();
    site.publish(Arch::Arm64, "v3.5.33");
    let (mirror, _) = site.serve();
    let url = format!("{mirror}/v{V}/{TARBALL}?token=1");
    assert_eq!([site.version(&mirror), site.version(&url)], [Ok(None), Ok(Some(V))]);
    site.obtain(&url, BUILD).unwrap();
    assert_source_error(site.obtain(&url, Build { version: Version::DEFAULT, ..BUILD }), "holds etcd 3.5.33");
}

#[test]
fn credentials_are_sent_and_never_shown() {
    let site = Site::new();
    let (url, requests) = site.serve();
    for login in ["ops:hush%2F@", "ops:hush/hush@", "ops:1/hush@", "ops:hush#@", "ops:hush?@"] {
        let url = url.replace("//", &format!("//{login}")) + "/etcd?token=hush";
        let error = site.obtain(&url, BUILD).unwrap_err();
        assert!(!format!("{error:?}").contains("hush"), "{error:?}");
    }
    let requests = requests.lock().unwrap();
    assert_eq!(requests.len(), 2);
    assert!(requests.iter().all(|head| head.contains("Basic b3BzOmh1c2gv") && head.contains("?token=hush ")));
}

#[test]
fn a_download_that_breaks_off_or_stalls_is_a_failed_download() {
    let site = Site::new();
    for answer in ["", "HTTP/1.1 503 X\r\n\r\n", "HTTP/1.1 200 X\r\nContent-Length: 9\r\n\r\nhalf"] {
        let url = listen(move |_, stream| stream.write_all(answer.as_bytes()).unwrap());
        assert_fails(site.obtain(&url, BUILD), Exit::Preflight, "download", "cannot download");
    }
    let stalling = listen(|_, stream| {
        stream.write_all(b"HTTP/1.1 200 X\r\nContent-Length: 9\r\n\r\nhalf").unwrap();
        let _ = stream.read(&mut [0]);
    });
    let body = http::get(&Url::parse(&stalling).unwrap(), "*/*", 0, None, Duration::from_millis(200));
    let read = body.map(|body| std::io::read_to_string(body.unwrap().reader).unwrap_err().to_string());
    assert!(read.unwrap_or_else(|error| error.to_string()).contains("timeout"));
}

#[test]
fn a_local_tarball_is_held_to_the_sums_beside_it_on_every_run() {
    let site = Site::new();
    site.publish(Arch::Arm64, "v3.5.33");
    let tarball = format!("v{V}/{TARBALL}");
    site.obtain(&tarball, BUILD).unwrap();
    site.sh(&format!("head -c -4 {tarball} >cut; mv cut {tarball}"));
    assert_fails(site.obtain(&tarball, BUILD), Exit::Refused, "checksum", "wrong SHA-256");
    site.sh("rm v*/SHA256SUMS");
    assert_source_error(site.obtain(&tarball, BUILD), "cannot unpack");
}

#[test]
fn only_regular_files_come_out_of_a_tarball() {
    let site = Site::new();
    site.programs("top", Arch::Arm64, "v3.5.33");
    site.sh("ln -sf etcd top/etcdutl; touch top/README; tar czf linked.tgz top; tar czf half.tgz top/etcd");
    let release = site.obtain("linked.tgz", BUILD).unwrap();
    assert_eq!(release.programs.len(), 2);
    assert!(!release.programs[0].1.with_file_name("README").exists());
    assert_source_error(site.obtain("half.tgz", BUILD), "holds no etcdctl");
}

#[test]
fn the_version_is_told_without_running_the_programs() {
    let site = Site::new();
    site.programs("built", Arch::Arm64, "v3.5.33");
    site.programs("etcd-3.5.33/arm64", Arch::Arm64, "(devel)");
    site.programs("unknown", Arch::Arm64, "(devel)");
    site.sh(&format!("tar czf a.tgz built; tar czf b.tgz etcd-3.5.33; tar czf {TARBALL} unknown"));
    for source in ["built", "etcd-3.5.33", "a.tgz", "b.tgz", TARBALL, "."] {
        assert_eq!(site.version(source), Ok(Some(V)), "{source}");
        site.obtain(source, BUILD).unwrap();
        assert_source_error(site.obtain(source, Build { version: Version::DEFAULT, ..BUILD }), "3.5.33");
    }
    assert!(site.version("unknown").unwrap_err().help.unwrap().contains("set etcd.version"));
    site.obtain("unknown", BUILD).unwrap();

    site.programs("built", Arch::Arm64, "v3.6.1");
    assert_eq!(site.version("built"), Ok(Some(Version::v3(6, 1))), "a replaced program is looked at again");
    site.sh("touch etcd-v3.6.1-linux-arm64.tar.gz");
    assert_source_error(site.version("."), "3.5.33 and 3.6.1");
}

#[test]
fn a_folder_gives_each_processor_its_own_programs_in_place() {
    let site = Site::new();
    let amd64 = Build { arch: Arch::Amd64, ..BUILD };
    site.programs("both/arm64", Arch::Arm64, "v3.5.33");
    assert_source_error(site.obtain("both", amd64), "no etcd for amd64");
    assert_source_error(site.obtain("both/arm64", amd64), "built for arm64");
    site.programs("both/amd64", Arch::Amd64, "v3.5.33");
    for build in [BUILD, amd64] {
        let etcd = site.dir.path().join(format!("both/{}/etcd", build.arch));
        assert_eq!(site.obtain("both", build).unwrap().programs[0].1, etcd);
    }
    site.sh("echo '#!/bin/sh' >both/amd64/etcdctl; mkdir empty");
    assert_source_error(site.obtain("both", amd64), "not a Linux program");
    assert_source_error(site.obtain("empty", amd64), "neither etcd nor a tarball");
    assert_source_error(site.version("missing"), "cannot read");
}
