//! Outside clients get just the access that is asked for, and quorate remembers their certificates.

use serde_json::{Value, json};

use super::{one_member, problem_ids, text};
use crate::lab::{Lab, QUORATE, Run};
use crate::ssh::terminal::Terminal;

fn may(lab: &Lab, name: &str, words: &str) -> bool {
    let files = [format!("--cert={name}.crt"), format!("--key={name}.key"), "--cacert=ca.crt".into()];
    Run::of(lab.bare_etcdctl().args(files).args(["--endpoints", &lab.endpoint("node1")]).args(words.split(' '))).ok()
}

fn issue(lab: &Lab, words: &str) -> Run {
    lab.quorate_json(&[vec!["certs", "issue"], words.split(' ').collect()].concat())
}

#[test]
fn a_client_is_confined_listed_and_warned_of_until_it_is_revoked() {
    let lab = one_member("etcd: { auth: true }");
    issue(&lab, "auditor --prefix=/a/ --prefix=/b/ --read-only --days=10").success().never_warns(&["etcd role"]);
    lab.controller_sh(
        "openssl x509 -in auditor.crt -checkend 777600 && ! openssl x509 -in auditor.crt -checkend 950400",
    );
    let tried = ["get /a/x", "get /b/x", "get /c/x", "put /a/x 1", "del /b/x"].map(|words| may(&lab, "auditor", words));
    assert_eq!(tried, [true, true, false, false, false]);

    // The members remember the certificate for a state folder that has never seen it.
    lab.controller_sh("rm .quorate/lab/history.json");
    let listed = || {
        let all = lab.quorate_json(&["certs", "list"]).success().json()["certificates"].as_array().unwrap().clone();
        all.into_iter()
            .filter(|it| it["kind"] == "client")
            .map(|it| json!([it["name"], it["valid"]]))
            .collect::<Vec<_>>()
    };
    assert_eq!(listed(), [json!(["auditor", true])]);
    lab.quorate_json(&["status"]).success().has_problem(
        "client-expiry",
        None,
        &["auditor", "`quorate certs issue auditor`"],
    );
    issue(&lab, "auditor --prefix=/a/").success().warns(&["etcd role auditor", "/b/"]);
    assert_eq!(["put /a/x 1", "get /b/x"].map(|words| may(&lab, "auditor", words)), [true, false]);
    assert_eq!(problem_ids(&lab), [""; 0]);

    lab.etcdctl(&["node1"], &["role", "add", "app"]).success();
    lab.etcdctl(&["node1"], &["role", "grant-permission", "app", "write", "/by-hand"]).success();
    issue(&lab, "app --prefix=/app/ --dry-run").success().warns(&["etcd role app", "/by-hand"]);
    for prefix in ["/", "/registry/secrets/"] {
        issue(&lab, &format!("spy --prefix={prefix} --dry-run")).success().warns(&["Kubernetes"]);
    }
    issue(&lab, "spy --prefix=/registry-of-mine/ --dry-run").success().never_warns(&["Kubernetes"]);
    lab.quorate_json(&["certs", "revoke", "audtor"]).success().warns(&["no user audtor", "auditor"]);

    lab.amend_inventory("etcd: { auth: false }");
    lab.quorate(&["up", "--dry-run"]).success().warns(&["auth off", "auditor"]);
    let mut up = lab.controller(QUORATE);
    up.arg("up");
    Terminal::start(up).answer("Go ahead?", "n").screen_at_end();
    assert!(!may(&lab, "auditor", "get /c/x"));
    lab.quorate(&["up"]).success().warns(&["auth off", "auditor"]);
    assert!(may(&lab, "auditor", "get /c/x"));
    lab.amend_inventory("etcd: { auth: true }");
    lab.quorate(&["up"]).success().warns(&["gateway", "--password"]);

    issue(&lab, "auditor --prefix=/a/ --days=1").success();
    lab.quorate(&["certs", "revoke", "auditor"]).success();
    assert_eq!((listed(), problem_ids(&lab)), (vec![], vec![]));
}

/// Calls etcd's gateway as Patroni does.
fn call(lab: &Lab, path: &str, body: Value, token: &str) -> Value {
    let mut curl = lab.controller("curl");
    curl.args("-sS --noproxy * --cacert ca.crt --cert app.crt --key app.key -H Accept:".split(' '));
    curl.args(["-H", &format!("Authorization: {token}"), "-d", &body.to_string()]);
    Run::of(curl.arg(format!("{}/v3/{path}", lab.endpoint("node1")))).success().json()
}

#[test]
fn a_client_of_the_gateway_gets_its_password_before_auth_is_on_and_keeps_it() {
    let lab = one_member("");
    issue(&lab, "app --prefix=/a/ --password").success().warns(&["auth is off"]);
    lab.amend_inventory("etcd: { auth: true }");
    lab.quorate(&["up"]).success();
    let password = lab.read("app.password").trim_end().to_owned();
    let log_in = |password: &str| {
        call(&lab, "auth/authenticate", json!({"name": "app", "password": password}), "")["token"].clone()
    };
    // The keys are /a/ and /b/ in base64.
    let puts = |key: &str, token: &str| {
        call(&lab, "kv/put", json!({"key": key, "value": "MQ=="}), token).get("header").is_some()
    };
    let token = text(&log_in(&password));
    assert_eq!([puts("L2Ev", &token), puts("L2Iv", &token), puts("L2Ev", "")], [true, false, false]);
    assert_eq!(lab.controller_sh("stat -c %a app.password"), "600");

    issue(&lab, "app --prefix=/a/ --password -v").success().never_says(&password);
    assert!(puts("L2Ev", &token));
    lab.try_controller_sh(&format!("grep -r {password} .quorate")).exits(1);
    issue(&lab, "app --prefix=/a/ --password --out=elsewhere")
        .fails_with(4, "not-confirmed", &[])
        .warns(&["stops working"]);
    lab.write("elsewhere/app.password", "my own\r\n");
    issue(&lab, "app --prefix=/a/ --password --out=elsewhere --yes").success();
    assert!(log_in(&password).is_null() && log_in("my own").is_string());

    // A user that was made without a password has none to lose.
    lab.quorate(&["certs", "revoke", "app"]).success();
    assert!(log_in("my own").is_null());
    issue(&lab, "app --prefix=/a/").fails_with(2, "file-exists", &["--password"]);
    issue(&lab, "app --prefix=/a/ --out=named").success();
    issue(&lab, "app --prefix=/a/ --password").success();
    assert!(puts("L2Ev", &text(&log_in(&password))));
}
