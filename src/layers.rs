//! Tests that each module uses only those that `main.rs` lists before it, so that no two depend on each other.

use std::{
    collections::BTreeSet,
    fs,
    path::{Path, PathBuf},
};

fn rust_files(path: &Path) -> Vec<PathBuf> {
    match fs::read_dir(path) {
        Ok(entries) => entries.flat_map(|entry| rust_files(&entry.unwrap().path())).collect(),
        Err(_) => Vec::from_iter(Some(path.with_extension("rs")).filter(|file| file.is_file())),
    }
}

/// Returns the first name of each path that starts with `crate::`, also within `crate::{a::b, c}`.
fn used_modules(source: &str) -> BTreeSet<&str> {
    fn first_name(text: &str) -> &str {
        text.trim_start().split(|c: char| !c.is_alphanumeric() && c != '_').next().unwrap()
    }
    let mut used = BTreeSet::new();
    for rest in source.split("crate::").skip(1) {
        used.insert(first_name(rest));
        let mut depth = 0;
        for (index, c) in rest.char_indices() {
            depth += i32::from(c == '{') - i32::from(c == '}');
            match (depth, c) {
                (0, _) => break,
                (1, '{' | ',') => drop(used.insert(first_name(&rest[index + 1..]))),
                _ => {}
            }
        }
    }
    used.remove("");
    used
}

#[test]
fn nested_imports_are_found() {
    let used = used_modules("use crate::{a::{b, c}, d,\n};\nfn f() { crate::e::g(h, i) }");
    assert_eq!(used, ["a", "d", "e"].into());
}

#[test]
fn each_module_uses_only_those_before_it() {
    let main = fs::read_to_string("src/main.rs").unwrap();
    let modules: Vec<&str> = main.lines().filter_map(|line| line.strip_prefix("mod ")?.strip_suffix(';')).collect();
    for (position, module) in modules.iter().enumerate().filter(|(_, module)| **module != "layers") {
        let files = rust_files(&Path::new("src").join(module));
        assert!(!files.is_empty(), "{module} has no files");
        for file in files {
            let source = fs::read_to_string(&file).unwrap();
            for used in used_modules(&source) {
                assert!(
                    modules[..=position].contains(&used),
                    "{} uses {used}, which is listed after {module}",
                    file.display()
                );
            }
        }
    }
}
