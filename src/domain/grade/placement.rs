//! Puts a student's files where the tests look for them.

use std::sync::LazyLock;

use regex::Regex;

use crate::data::text::some_of;
use crate::data::tree::{file_name, join, parent};

#[derive(Debug, Default, PartialEq)]
pub struct Placement {
    /// From, to.
    pub copies: Vec<(String, String)>,
    pub notes: Vec<String>,
    /// Why a failure may only mean that the right file was not found.
    pub doubt: Option<String>,
    pub is_incomplete: bool,
}

fn extension(path: &str) -> String {
    let name = file_name(path).to_lowercase();
    name.strip_suffix(".py.txt").map_or(name.rsplit('.').next().unwrap_or_default(), |_| "py").to_owned()
}

/// Without what a browser, an editor or a platform adds to a name.
fn plain(path: &str) -> String {
    static ADDED: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"(?-u)(?: ?\(\d+\)|-\d+| - copy| copy)+(\.\w+)$").unwrap());
    let name = file_name(path).to_lowercase();
    let name = name.strip_suffix(".txt").filter(|name| name.ends_with(".py")).unwrap_or(&name);
    ADDED.replace(name, "$1").replace([' ', '-'], "_")
}

pub fn place(files: &[String], unreadable: &[String], wanted: &[String]) -> Placement {
    let mut placement = Placement::default();
    let has = |name: &str, copies: &[(String, String)]| {
        let package = name.strip_suffix(".py").map(|stem| format!("{stem}/"));
        let is_it = |path: &String| {
            path == name || package.as_ref().is_some_and(|package| path.starts_with(package) && path.ends_with(".py"))
        };
        let is_wrapped = package.as_ref().is_some_and(|package| {
            files.contains(&format!("{package}{name}")) && !files.contains(&format!("{package}__init__.py"))
        });
        files.iter().filter(|_| !is_wrapped).chain(copies.iter().map(|(_, to)| to)).any(is_it)
            || files.iter().any(|path| path == name)
    };
    for name in wanted {
        if has(name, &placement.copies) {
            let stem = plain(name).split('.').next().unwrap_or_default().to_owned();
            let is_a_version = |path: &&String| {
                ["final", "v2", "new", "fixed", "updated"]
                    .iter()
                    .any(|word| plain(path).starts_with(&format!("{stem}_{word}.")))
            };
            placement.doubt = placement.doubt.or(files
                .iter()
                .find(is_a_version)
                .map(|other| format!("{name} was graded, but there is also {other}")));
            continue;
        }
        let readable = || files.iter().filter(|path| !unreadable.contains(path));
        let is_free = |path: &&String| {
            extension(path) == extension(name)
                && !wanted.iter().any(|other| other != name && plain(other) == plain(path))
        };
        let free: Vec<_> = readable().filter(is_free).collect();
        let rank = |path: &&String| (file_name(path) != file_name(name), path.matches('/').count());
        let alike: Vec<_> = free.iter().copied().filter(|path| plain(path) == plain(name)).collect();
        let best: Vec<_> =
            alike.iter().copied().filter(|path| Some(rank(path)) == alike.iter().map(rank).min()).collect();
        let package = name
            .strip_suffix(".py")
            .and_then(|stem| files.iter().find_map(|path| path.strip_suffix(&format!("/{stem}/__init__.py"))));
        let is_lone = free.len() == 1 && readable().filter(|path| extension(path) == extension(name)).count() == 1;
        let (found, folder) = match (&best[..], package) {
            ([found], _) => (Some(*found), parent(found)),
            ([], Some(folder)) => (None, folder),
            ([], _) if is_lone => (Some(free[0]), parent(free[0])),
            _ => {
                let may_hold_it = |path: &&String| {
                    !wanted.contains(path)
                        && (extension(path) != "md" || unreadable.contains(path))
                        && !file_name(path).starts_with('.')
                };
                let others: Vec<_> = files.iter().filter(may_hold_it).collect();
                placement.is_incomplete = true;
                placement.notes.push(format!("There is no {name}."));
                placement.doubt =
                    placement.doubt.or((!others.is_empty())
                        .then(|| format!("there is no {name}, but there is {}", some_of(&others, 3))));
                continue;
            }
        };
        // What lies beside it comes along.
        let beside = files
            .iter()
            .filter(|path| Some(*path) != found)
            .filter_map(|path| Some((path, path.strip_prefix(folder)?.strip_prefix('/')?)));
        let beside: Vec<_> = beside.map(|(from, rest)| (from.clone(), join(parent(name), rest))).collect();
        placement.copies.extend(found.map(|found| (found.clone(), name.clone())).into_iter().chain(beside));
        placement.notes.extend(
            found
                .filter(|found| file_name(found) != file_name(name))
                .map(|found| format!("{found} was graded as {name}.")),
        );
    }
    placement
}

#[cfg(test)]
mod tests {
    use super::*;

    fn placed(files: &[&str], wanted: &[&str]) -> (Vec<String>, bool) {
        let owned = |names: &[&str]| names.iter().map(|name| name.to_string()).collect::<Vec<_>>();
        let unreadable: Vec<_> = owned(files).into_iter().filter(|name| name.ends_with(".pdf")).collect();
        let placement = place(&owned(files), &unreadable, &owned(wanted));
        (placement.copies.iter().map(|(from, to)| format!("{from}>{to}")).collect(), placement.doubt.is_some())
    }

    #[test]
    fn the_wanted_file_is_found_under_the_names_that_students_give_it() {
        for name in ["HW.py", "hw-1.py", "hw (2).py", "hw.py.txt", "hw.PY"] {
            assert_eq!(placed(&[name, "util.py"], &["hw.py"]), (vec![format!("{name}>hw.py")], false));
        }
        assert_eq!(placed(&["mine.py", "a.md"], &["hw.py"]).0, ["mine.py>hw.py"]);
        assert_eq!(placed(&["a.md", "src/hw.py", "src/u.py"], &["hw.py"]).0, ["src/hw.py>hw.py", "src/u.py>u.py"]);
        assert_eq!(placed(&["a.md", "hw/hw.py"], &["hw.py"]).0, ["hw/hw.py>hw.py"]);
        assert_eq!(placed(&["hw/__init__.py", "hw/hw.py"], &["hw.py"]), (vec![], false));
    }

    #[test]
    fn a_file_that_may_be_elsewhere_is_a_doubt_and_one_that_is_absent_is_not() {
        for files in [&["a.py", "b.py"][..], &["hw.pdf"], &["a/hw.py", "b/hw.py"]] {
            assert_eq!(placed(files, &["hw.py"]), (vec![], true));
        }
        assert_eq!(placed(&["a.py", "notes.md"], &["a.py", "b.py"]), (vec![], false));
    }
}
