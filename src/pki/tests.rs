//! Checks quorate's certificates with openssl, and checks that quorate can use CAs that openssl made.

use std::{
    fs,
    io::{BufRead, BufReader, Read, Write},
    net::TcpStream,
    process::{Command, Stdio},
    sync::Arc,
};

use super::*;
use crate::error::ErrorId;

const DAY: i64 = 86_400;
const P256: &str = "genpkey -algorithm EC -pkeyopt ec_paramgen_curve:P-256";
const CA: &str = "-addext basicConstraints=critical,CA:TRUE";

/// A folder in which openssl runs.
struct OpensslFolder(tempfile::TempDir);

impl OpensslFolder {
    fn new() -> Self {
        let folder = Self(tempfile::tempdir().unwrap());
        folder.write("plain.cnf", "[req]\ndistinguished_name=dn\n[dn]\n");
        folder.write("printable.cnf", "[req]\ndistinguished_name=dn\nstring_mask=pkix\nutf8=yes\n[dn]\n");
        folder
    }

    fn command(&self, line: &str) -> Command {
        let mut command = Command::new("openssl");
        command.args(line.split_whitespace()).current_dir(&self.0).env("OPENSSL_CONF", "plain.cnf");
        command
    }

    fn accepts(&self, line: &str) -> bool {
        self.command(line).output().unwrap().status.success()
    }

    fn openssl(&self, line: &str) -> String {
        let output = self.command(line).output().unwrap();
        assert!(output.status.success(), "openssl {line}: {}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8(output.stdout).unwrap()
    }

    fn write(&self, name: &str, text: &str) {
        fs::write(self.0.path().join(name), text).unwrap();
    }

    fn save(&self, name: &str, identity: &Identity) {
        self.write(&format!("{name}.crt"), &identity.cert);
        self.write(&format!("{name}.key"), identity.key.expose());
    }

    /// Makes `NAME.key` with one command, and `NAME.crt` with further options of `openssl req`.
    fn make(&self, name: &str, keygen: &str, options: &str) -> Identity {
        let key = self.openssl(keygen);
        self.write(&format!("{name}.key"), &key);
        let cert = self.openssl(&format!("req -x509 -days 30 -key {name}.key {options}"));
        self.write(&format!("{name}.crt"), &cert);
        Identity { cert, key: Secret::new(key) }
    }
}

fn now() -> i64 {
    time::OffsetDateTime::now_utc().unix_timestamp()
}

fn load(identity: &Identity) -> crate::error::Result<Authority> {
    Authority::load(&identity.cert, &identity.key, now())
}

fn request(usage: Usage) -> Request {
    let sans = ["127.0.0.1", "2001:db8::1", "node1.example.com", "*.etcd.example.com"];
    Request { common_name: "member:node1".into(), sans: sans.iter().map(|san| san.parse().unwrap()).collect(), usage }
}

fn member(ca: &Authority) -> Identity {
    ca.issue(&request(Usage::ServerAndClient), None, now()).unwrap()
}

#[test]
fn a_member_certificate_serves_and_dials_under_each_of_its_names() {
    let (folder, now) = (OpensslFolder::new(), now());
    let ca = Authority::generate("prod", now).unwrap();
    let asked = Request { common_name: format!("member:{}", "n".repeat(253)), ..request(Usage::ServerAndClient) };
    let leaf = ca.issue(&asked, None, now).unwrap();
    folder.save("ca", &ca.identity());
    folder.save("leaf", &leaf);
    for check in [
        "-purpose sslserver -verify_ip 127.0.0.1",
        "-purpose sslclient -verify_ip 2001:db8::1",
        "-verify_hostname node1.example.com",
        "-verify_hostname a.etcd.example.com",
        &format!("-attime {}", now - 3_500),
        &format!("-attime {}", now + 364 * DAY),
    ] {
        folder.openssl(&format!("verify -x509_strict -CAfile ca.crt {check} leaf.crt"));
    }
    assert!(!folder.accepts("verify -CAfile ca.crt -verify_ip 127.0.0.2 leaf.crt"));
    assert!(!folder.accepts(&format!("verify -CAfile ca.crt -attime {} leaf.crt", now + 366 * DAY)));
    assert!(folder.openssl("pkey -in leaf.key -noout -text").contains("P-256"));

    let cert = Certificate::parse(&leaf.cert).unwrap();
    let printed = folder.openssl("x509 -in leaf.crt -noout -fingerprint -sha256").replace(':', "").to_lowercase();
    assert!(printed.trim().ends_with(&cert.fingerprint()));
    assert_eq!((&cert.common_name, &cert.sans), (&asked.common_name, &asked.sans));
    assert!(cert.server_auth && cert.client_auth && !cert.is_ca);
    assert_eq!(cert.pem(), leaf.cert);
}

#[test]
fn a_client_certificate_cannot_serve() {
    let (folder, ca) = (OpensslFolder::new(), Authority::generate("prod", now()).unwrap());
    let leaf = ca.issue(&request(Usage::Client), None, now()).unwrap();
    folder.save("ca", &ca.identity());
    folder.save("leaf", &leaf);
    folder.openssl("verify -CAfile ca.crt -purpose sslclient leaf.crt");
    assert!(!folder.accepts("verify -CAfile ca.crt -purpose sslserver leaf.crt"));
    assert!(!Certificate::parse(&leaf.cert).unwrap().server_auth);
}

#[test]
fn a_renewal_keeps_the_key_and_changes_the_serial() {
    let (folder, ca) = (OpensslFolder::new(), Authority::generate("prod", now()).unwrap());
    let old = member(&ca);
    let new = ca.issue(&request(Usage::ServerAndClient), Some(&old.key), now()).unwrap();
    folder.save("old", &old);
    folder.save("new", &new);
    let both = |what| ["old", "new"].map(|name| folder.openssl(&format!("x509 -in {name}.crt -noout {what}")));
    assert_eq!(both("-pubkey")[0], both("-pubkey")[1]);
    assert_ne!(both("-serial")[0], both("-serial")[1]);
    let cert = Certificate::parse(&new.cert).unwrap();
    assert!(cert.matches(&old.key) && !cert.matches(&member(&ca).key));
}

#[test]
fn leaves_verify_under_any_kind_of_key_and_subject() {
    let folder = OpensslFolder::new();
    for (keygen, subject) in [
        ("genrsa -traditional 2048", "/DC=com/DC=example/OU=a/OU=b/CN=ca"),
        ("genrsa 2048", "/C=DE/O=Büro/CN=ca -config printable.cnf"),
        ("ecparam -genkey -name prime256v1", "/O=a+OU=b/emailAddress=ca@example.com -multivalue-rdn"),
        ("ecparam -genkey -name secp384r1 -noout", "/CN=ca -addext subjectKeyIdentifier=none"),
        ("genpkey -algorithm EC -pkeyopt ec_paramgen_curve:P-521", "/CN=ca -addext subjectKeyIdentifier=0102"),
    ] {
        let ca = load(&folder.make("ca", keygen, &format!("{CA} -subj {subject}"))).unwrap();
        let leaf = member(&load(&ca.identity()).unwrap());
        folder.save("leaf", &leaf);
        folder.openssl("verify -CAfile ca.crt leaf.crt");
        let name = |args| folder.openssl(&format!("x509 -noout -nameopt dump_all,dump_der,sep_comma_plus -in {args}"));
        assert_eq!(name("leaf.crt -issuer").strip_prefix("issuer"), name("ca.crt -subject").strip_prefix("subject"));
        let cert = Certificate::parse(&leaf.cert).unwrap();
        assert!(cert.is_signed_by(ca.certificate()), "{keygen}");
        assert_eq!(cert.not_after, ca.certificate().not_after, "a leaf ends with its CA");
    }
}

#[test]
fn a_leaf_of_an_intermediate_carries_its_chain_without_the_root() {
    let folder = OpensslFolder::new();
    let root = folder.make("root", P256, &format!("{CA} -subj /CN=root"));
    let upper = folder.make("upper", P256, &format!("{CA} -subj /CN=upper -CA root.crt -CAkey root.key"));
    let lower = folder.make("lower", P256, &format!("{CA} -subj /CN=lower -CA upper.crt -CAkey upper.key"));
    let ca = load(&Identity { cert: root.cert + &lower.cert + &upper.cert, key: lower.key }).unwrap();
    let leaf = member(&load(&ca.identity()).unwrap());
    let names: Vec<_> = Certificate::parse_all(&leaf.cert).into_iter().map(|cert| cert.common_name).collect();
    assert_eq!(names, ["member:node1", "lower", "upper"]);
    folder.save("leaf", &leaf);
    folder.openssl("verify -CAfile root.crt -untrusted leaf.crt leaf.crt");
}

#[test]
fn a_ca_of_the_same_name_is_not_the_signer() {
    let folder = OpensslFolder::new();
    let [real, namesake] =
        ["a", "b"].map(|name| load(&folder.make(name, P256, &format!("{CA} -subj /CN=ca"))).unwrap());
    assert!(!Certificate::parse(&member(&real).cert).unwrap().is_signed_by(namesake.certificate()));
    let [a, b] = [(); 2].map(|()| Authority::generate("prod", now()).unwrap().certificate().common_name.clone());
    assert_ne!(a, b);
}

#[test]
fn an_unusable_ca_is_refused_with_the_reason() {
    let folder = OpensslFolder::new();
    let good = folder.make("good", P256, &format!("{CA} -subj /CN=ca"));
    let with_key = |line| Identity { cert: good.cert.clone(), key: Secret::new(folder.openssl(line)) };
    let with_options = |options: &str| folder.make("bad", P256, &format!("-subj /CN=ca {options}"));
    for (identity, reason) in [
        (with_key(P256), "does not belong"),
        (with_key("pkey -in good.key -aes128 -passout pass:word"), "encrypted"),
        (with_key("ec -in good.key -aes128 -passout pass:word"), "encrypted"),
        (with_key("pkey -in good.key -pubout"), "no private key"),
        (with_key("genrsa 1024"), "cannot use"),
        (Identity { cert: good.key.expose().into(), key: good.key.clone() }, "no certificate"),
        (with_options("-addext basicConstraints=CA:FALSE"), "not a CA"),
        (with_options(&format!("{CA} -addext keyUsage=digitalSignature")), "may not sign"),
        (with_options(&format!("{CA} -addext extendedKeyUsage=serverAuth")), "both servers and clients"),
    ] {
        let error = load(&identity).err().expect(reason);
        assert!(error.message.contains(reason) && error.id == ErrorId::Ca, "{reason}: {error}");
    }
    for (shift, reason) in [(31 * DAY, "expired"), (-DAY, "not valid until")] {
        let error = Authority::load(&good.cert, &good.key, now() + shift).err().expect(reason);
        assert!(error.message.contains(reason), "{error}");
    }
}

#[test]
fn names_outside_the_constraints_of_the_ca_are_refused() {
    let options = format!("{CA} -subj /CN=ca -addext nameConstraints=critical,permitted;DNS:example.org");
    let ca = load(&OpensslFolder::new().make("ca", P256, &options)).unwrap();
    let error = ca.issue(&request(Usage::ServerAndClient), None, now()).err().unwrap();
    assert!(error.to_string().contains("node1.example.com"), "{error}");
    let inside = Request { sans: ["a.example.org".parse().unwrap()].into(), ..request(Usage::ServerAndClient) };
    assert!(ca.issue(&inside, None, now()).is_ok());
}

#[test]
fn damaged_blocks_of_a_bundle_are_left_out() {
    let cert = Authority::generate("prod", now()).unwrap().certificate().clone();
    let pem = cert.pem();
    let bundle = format!("note\n{}\n{pem}{}{}", &pem[..100], pem.replace("MII", "é!"), pem.replace('\n', "\r\n"));
    assert_eq!(Certificate::parse_all(&bundle), [cert.clone(), cert]);
}

#[test]
fn the_client_speaks_mutual_tls_with_a_server_under_a_trusted_intermediate_and_no_other() {
    let folder = OpensslFolder::new();
    folder.make("root", P256, &format!("{CA} -subj /CN=root"));
    let options = format!("{CA} -subj /DC=com/DC=example/CN=ca -CA root.crt -CAkey root.key");
    let ca = load(&folder.make("ca", P256, &options)).unwrap();
    folder.save("server", &member(&ca));
    let mut server = folder
        .command("s_server -accept 127.0.0.1:0 -naccept 2 -www -cert server.crt -CAfile root.crt")
        .args(["-key", "server.key", "-Verify", "3", "-verify_return_error"])
        .stdout(Stdio::piped())
        .stderr(Stdio::null())
        .spawn()
        .unwrap();
    let mut lines = BufReader::new(server.stdout.take().unwrap()).lines();
    let address = lines.find_map(|line| Some(line.ok()?.strip_prefix("ACCEPT ")?.to_owned())).unwrap();
    let admin = Request { common_name: "admin".into(), ..request(Usage::Client) };
    let admin = ca.issue(&admin, None, now()).unwrap();
    let get = |trusted: &Authority| {
        let config = client_config(&admin, std::slice::from_ref(trusted.certificate())).unwrap();
        let client = rustls::ClientConnection::new(Arc::new(config), "127.0.0.1".try_into().unwrap()).unwrap();
        let mut stream = rustls::StreamOwned::new(client, TcpStream::connect(&address)?);
        stream.write_all(b"GET / HTTP/1.0\r\n\r\n")?;
        let mut page = String::new();
        stream.read_to_string(&mut page).map(|_| page)
    };
    let (trusting, doubting) = (get(&ca), get(&Authority::generate("other", now()).unwrap()));
    server.kill().unwrap();
    server.wait().unwrap();
    assert!(trusting.unwrap().contains("CN=admin"));
    assert!(doubting.unwrap_err().to_string().contains("UnknownIssuer"));
}
