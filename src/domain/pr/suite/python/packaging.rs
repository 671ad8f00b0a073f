//! How a Python project is laid out: where its imports start, and whether it must be built.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use anyhow::Result;
use regex::Regex;

use crate::data::tree::{file_name, join, parent};
use crate::domain::dependencies::{self, Dependencies};
use crate::domain::pr::layout::Layout;
use crate::domain::pr::project::Project;
use crate::domain::pr::suite::Checkout;

/// Folders that hold top-level packages by convention.
const CONTAINERS: [&str; 4] = ["src", "lib", "python", "source"];
const PROJECT_FILES: [&str; 3] = ["pyproject.toml", "setup.py", "setup.cfg"];
const NOT_THE_PRODUCT: [&str; 7] = ["doc", "docs", "example", "examples", "benchmarks", "node_modules", "vendor"];

/// The folders to put on Python's path: the top, each project's own folder, and their `src`.
pub fn import_roots<'a>(paths: impl Iterator<Item = &'a String> + Clone, layout: &Layout) -> Vec<String> {
    let product =
        paths.filter(|path| !layout.may_be_test(path) && !path.split('/').any(|part| NOT_THE_PRODUCT.contains(&part)));
    let packages: BTreeSet<_> =
        product.clone().filter(|path| file_name(path) == "__init__.py").map(|path| parent(path)).collect();
    let python: BTreeSet<_> = product.clone().filter(|path| path.ends_with(".py")).cloned().collect();
    let has_python = |folder: &str| {
        python.range(format!("{folder}/")..).next().is_some_and(|path| path.starts_with(&format!("{folder}/")))
    };
    let mut projects: BTreeSet<_> =
        product.filter(|path| PROJECT_FILES.contains(&file_name(path))).map(|path| parent(path)).collect();
    projects.retain(|folder| !packages.contains(folder));
    projects.insert("");
    let roots = projects.into_iter().flat_map(|project| {
        // A `src` that is itself a package is imported by that name, unless packages lie in it too.
        let is_container = |folder: &String| {
            has_python(folder)
                && (!packages.contains(folder.as_str())
                    || (file_name(folder) == "src" && packages.iter().any(|package| parent(package) == folder)))
        };
        CONTAINERS
            .map(|name| join(project, name))
            .into_iter()
            .filter(is_container)
            .chain([project.to_owned()])
            .collect::<Vec<_>>()
    });
    roots.filter(|root| !root.contains(':')).collect()
}

fn top_level_modules<'a>(paths: impl Iterator<Item = &'a String>, roots: &[String]) -> BTreeSet<&'a str> {
    let within = |path: &'a String| roots.iter().filter_map(move |root| path.strip_prefix(&join(root, "")));
    let module = |path: &'a str| {
        path.strip_suffix("/__init__.py").or(path.strip_suffix(".py")).filter(|name| !name.contains('/'))
    };
    paths.flat_map(within).filter_map(module).collect()
}

/// Top-level modules of the base that the checkout lacks. A copy in the image must not stand in for them.
pub fn removed_modules<'a>(project: &'a Project<'_>, checkout: &Checkout, roots: &[String]) -> Vec<&'a str> {
    let gone = project
        .changes
        .iter()
        .filter_map(|change| change.old.as_ref())
        .filter(|path| !checkout.files.contains_key(*path));
    let mut removed = top_level_modules(gone, roots);
    if !removed.is_empty() {
        // A vendored module may give way to the package that it was copied from.
        let declared = Dependencies::read(project.head).unwrap_or_default().packages();
        removed.retain(|name| !declared.contains(&dependencies::package(name)));
    }
    removed.into_iter().collect()
}

/// Pure Python runs from the tree as it is, which saves a second or two on every run.
pub fn needs_building(checkout: &Checkout, layout: &Layout) -> Result<bool> {
    static GENERATES: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"ext[-_]modules|cffi_modules|rust_extensions|maturin|scikit.build|mesonpy|write_to|version[-_]file|pytest11").unwrap()
    });
    static SCRIPTS: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"\.scripts\]|console_scripts").unwrap());
    static ASKS_FOR_METADATA: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"importlib[._]metadata|from importlib import .*metadata|pkg_resources").unwrap());
    let description = PROJECT_FILES.iter().map(|path| checkout.text(path)).collect::<Result<String>>()?;
    let is_installable = checkout.files.contains_key("setup.py")
        || ["[project]", "[build-system]"].iter().any(|table| description.contains(table));
    if !is_installable || GENERATES.is_match(&description) {
        return Ok(is_installable);
    }
    let has_scripts = SCRIPTS.is_match(&description);
    for path in checkout.files.keys().filter(|path| path.ends_with(".py") && !path.starts_with("doc")) {
        let source = checkout.text(path)?;
        if ASKS_FOR_METADATA.is_match(&source)
            || (has_scripts && layout.may_be_test(path) && source.contains("subprocess"))
        {
            return Ok(true);
        }
    }
    Ok(false)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn roots(paths: &[&str]) -> Vec<String> {
        import_roots(paths.iter().map(|path| path.to_string()).collect::<Vec<_>>().iter(), &Layout::new(&[]).unwrap())
    }

    #[test]
    fn imports_start_where_the_packages_are() {
        assert_eq!(roots(&["app/__init__.py", "tests/test_a.py"]), [""]);
        assert_eq!(roots(&["src/app/__init__.py", "docs/src/conf.py"]), ["src", ""]);
        assert_eq!(roots(&["lib/__init__.py", "lib/json.py"]), [""]);
        assert_eq!(roots(&["api/pyproject.toml", "api/src/api/x.py", "examples/a/setup.py"]), ["", "api/src", "api"]);
    }
}
