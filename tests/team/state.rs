//! The state folder travels as one file, which the real `age` opens and makes.

use super::one_member;

#[test]
fn an_exported_state_folder_opens_with_age_and_is_imported_without_losing_another() {
    let lab = one_member("");
    lab.quorate(&["backup"]).success();
    lab.controller_sh("age-keygen -o age.key; age-keygen -o other.key; printf '# The team\r\n%s\r\n' $(age-keygen -y age.key) >team.pub");
    let ssh_key = lab.read(lab.home().join(".ssh/id_ed25519.pub"));
    lab.quorate(&["state", "export", "lab.age", "--to", "team.pub", "--to", ssh_key.trim()]).success();
    let same_as_original =
        |folder: &str| lab.controller_sh(&format!("diff -r -x logs -x backups -x .gitignore .quorate/lab {folder}"));
    for key in ["age.key", "~/.ssh/id_ed25519"] {
        lab.controller_sh(&format!(
            "rm -rf opened; mkdir opened; age -d -i {key} lab.age | tar x -C opened; test ! -e opened/backups"
        ));
        same_as_original("opened");
    }

    let private_key = lab.controller_sh("tail -n 1 age.key");
    let export = |file: &str, to: &str| lab.quorate_json(&["state", "export", file, "--to", to]);
    export("new.age", &private_key).fails_with(2, "key", &[]).never_says(&private_key);
    export("new.age", "age.key").fails_with(2, "key", &["line 3"]).never_says(&private_key);
    export("inventory.yaml", "team.pub").fails_with(2, "file-exists", &[]);

    let import =
        |file: &str, key: &str| lab.quorate_json(&["state", "import", file, "--identity", key, "--state-dir=second"]);
    lab.controller_sh("head -c -1 lab.age >cut.age; tar c -C opened . | age --armor -R team.pub >armored.age");
    import("lab.age", "other.key").fails_with(2, "state-archive", &["recipients"]);
    import("cut.age", "age.key").fails_with(2, "state-archive", &[]);
    import("lab.age", "team.pub").fails_with(2, "key", &[]);
    assert!(!lab.path("second").exists());
    import("lab.age", lab.home().join(".ssh/id_ed25519").to_str().unwrap()).success();
    same_as_original("second");
    assert_eq!(lab.controller_sh("find second -perm /077"), "");
    assert_eq!(import("armored.age", "age.key").success().json()["changed"], false);

    lab.quorate(&["certs", "renew", "--state-dir=second"]).success();
    let newer = lab.read("second/pki/admin.crt");
    import("lab.age", "age.key").fails_with(4, "not-confirmed", &[]);
    assert_eq!(lab.read("second/pki/admin.crt"), newer);
    lab.quorate(&["state", "import", "lab.age", "--identity=age.key", "--state-dir=second", "--yes"]).success();
    assert_eq!(lab.controller_sh("cat second/aside/*/pki/admin.crt"), newer.trim_end());
    lab.quorate(&["status", "--state-dir=second"]).success();
}
