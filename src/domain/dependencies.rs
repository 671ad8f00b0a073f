//! A Python project's dependencies, read from its files without running any of them.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use anyhow::Result;
use regex::Regex;
use toml::Value;

use crate::data::error::Failure;
use crate::data::tree;
use crate::store::inputs::Mount;

/// Names of extras and groups, with those that are sure to be for tests first.
const TEST_GROUPS: [&[&str]; 2] = [&["test", "tests", "testing"], &["dev", "develop", "development"]];
/// The default image has these.
const PRESENT: [&str; 4] = ["pip", "pytest", "setuptools", "wheel"];

#[derive(Debug, Default, PartialEq)]
pub struct Dependencies {
    /// What the code and its build need.
    pub runtime: Vec<String>,
    pub tests: Vec<String>,
    pub constraints: Vec<String>,
    /// Lines that name a path, an address or an index.
    pub ignored: Vec<String>,
}

/// A requirement's package, spelled as an index spells it.
pub fn package(requirement: &str) -> String {
    let name =
        requirement.trim().split(|c: char| !c.is_ascii_alphanumeric() && !"-_.".contains(c)).next().unwrap_or_default();
    name.to_lowercase().replace(['_', '.'], "-")
}

impl Dependencies {
    pub fn packages(&self) -> BTreeSet<String> {
        self.runtime.iter().chain(&self.tests).map(|requirement| package(requirement)).collect()
    }

    /// The packages that are new, or have another version, by their requirement or their lock.
    pub fn changed_since(&self, before: &Self) -> Vec<String> {
        let lines = |all: &Self| -> BTreeSet<_> {
            all.runtime.iter().chain(&all.tests).chain(&all.constraints).cloned().collect()
        };
        lines(self).difference(&lines(before)).map(|line| package(line)).collect::<BTreeSet<_>>().into_iter().collect()
    }

    pub fn read(files: &Mount) -> Result<Self> {
        let mut reader = Reader {
            files,
            pyproject: toml_file(files, "pyproject.toml")?,
            seen: BTreeSet::new(),
            constraints: Vec::new(),
        };
        let mut runtime = reader.runtime()?;
        // hatchling asks for this only when it makes an editable install, which is offline.
        if runtime.iter().any(|line| package(line) == "hatchling") {
            runtime.push("editables".into());
        }
        let mut tests = Vec::new();
        for names in TEST_GROUPS {
            if tests.is_empty() {
                tests = names.iter().map(|name| reader.group(name)).collect::<Result<Vec<_>>>()?.concat();
            }
        }
        if tests.is_empty() {
            tests = reader.tox()?;
        }
        let constraints = [std::mem::take(&mut reader.constraints), reader.locked()?].concat();
        let mut ignored = Vec::new();
        let mut sift = |lines: Vec<String>| {
            static NAMED: LazyLock<Regex> = LazyLock::new(|| {
                Regex::new(
                    r#"^[A-Za-z0-9][\w.-]* *(\[[\w ,.-]*\])? *(\(?[<>=!~][\w<>=!~.,*+ )]*)?(;[\w<>=!~.*'" ()]*)?$"#,
                )
                .unwrap()
            });
            let (named, others): (Vec<_>, Vec<_>) = lines
                .into_iter()
                .partition(|line| NAMED.is_match(line) && !line.ends_with(".whl") && !line.ends_with(".gz"));
            ignored.extend(others);
            named.into_iter().collect::<BTreeSet<_>>().into_iter().collect::<Vec<_>>()
        };
        let (runtime, tests, constraints) = (sift(runtime), sift(tests), sift(constraints));
        Ok(Self { runtime, tests, constraints, ignored })
    }
}

/// Whether installing `requirements` would add anything to the default image.
pub fn adds_anything(requirements: &[String]) -> bool {
    // Debian 12's versions. A project that asks for a later one, or for an exact one, gets its layer.
    static SATISFIED: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(
            r"^(\w+|pytest ?>=? ?([1-6](\.[\d.]*)?|7(\.[01][.\d]*)?)|setuptools ?>=? ?([1-5]\d|6[0-5])(\.[\d.]*)?)$",
        )
        .unwrap()
    });
    requirements.iter().any(|line| !PRESENT.contains(&&*package(line)) || !SATISFIED.is_match(line))
}

fn toml_file(files: &Mount, path: &str) -> Result<Value> {
    let table = toml::from_str(&files.text(path)?.unwrap_or_default())
        .map_err(|error| Failure::input(format!("{path} is not valid: {error}")))?;
    Ok(Value::Table(table))
}

fn at<'a>(value: &'a Value, path: &str) -> Option<&'a Value> {
    path.split('.').try_fold(value, |value, key| value.get(key))
}

fn items<'a>(value: &'a Value, path: &str) -> impl Iterator<Item = &'a Value> + use<'a> {
    at(value, path).and_then(Value::as_array).into_iter().flatten()
}

struct Reader<'a> {
    files: &'a Mount,
    pyproject: Value,
    /// Files and groups that were read, since they can include each other.
    seen: BTreeSet<String>,
    constraints: Vec<String>,
}

impl Reader<'_> {
    fn runtime(&mut self) -> Result<Vec<String>> {
        Ok([
            self.list("project.dependencies")?,
            self.list("build-system.requires")?,
            self.poetry("tool.poetry.dependencies"),
            self.setup("install_requires")?,
            self.requirements("requirements.txt")?,
            self.requirements("requirements/base.txt")?,
            self.pipfile("default")?,
        ]
        .concat())
    }

    fn group(&mut self, name: &str) -> Result<Vec<String>> {
        let mut lines = [
            self.list(&format!("project.optional-dependencies.{name}"))?,
            self.list(&format!("dependency-groups.{name}"))?,
            self.list(&format!("tool.uv.{name}-dependencies"))?,
            self.poetry(&format!("tool.poetry.group.{name}.dependencies")),
            self.poetry(&format!("tool.poetry.{name}-dependencies")),
            self.setup(name)?,
            self.pipfile(name)?,
        ]
        .concat();
        for pattern in [
            "requirements-*.txt",
            "requirements_*.txt",
            "*-requirements.txt",
            "*_requirements.txt",
            "requirements/*.txt",
            "*/requirements.txt",
        ] {
            lines.extend(self.requirements(&pattern.replace('*', name))?);
        }
        Ok(lines)
    }

    /// A list in pyproject.toml, with the groups and the project's own extras that it includes.
    fn list(&mut self, path: &str) -> Result<Vec<String>> {
        let mut lines = Vec::new();
        if !self.seen.insert(path.to_owned()) {
            return Ok(lines);
        }
        let own = at(&self.pyproject, "project.name").and_then(Value::as_str).map(package);
        for item in items(&self.pyproject, path).cloned().collect::<Vec<_>>() {
            match (item.as_str(), item.get("include-group").and_then(Value::as_str)) {
                (Some(line), _) if Some(package(line)) == own => {
                    for extra in line.split(['[', ']']).nth(1).unwrap_or_default().split(',') {
                        lines.extend(self.list(&format!("project.optional-dependencies.{}", extra.trim()))?);
                    }
                }
                (Some(line), _) => lines.push(line.trim().to_owned()),
                (_, Some(group)) => lines.extend(self.list(&format!("dependency-groups.{group}"))?),
                _ => {}
            }
        }
        Ok(lines)
    }

    /// Poetry's version syntax is its own, so only the names are taken. Its lock file pins them.
    fn poetry(&self, path: &str) -> Vec<String> {
        let table = at(&self.pyproject, path).and_then(Value::as_table).into_iter().flatten();
        let from_an_index = |spec: &Value| ["path", "git", "url"].iter().all(|key| spec.get(key).is_none());
        table.filter(|(name, spec)| *name != "python" && from_an_index(spec)).map(|(name, _)| name.clone()).collect()
    }

    /// The list under `key` in setup.cfg, or in setup.py where it is written out.
    fn setup(&self, key: &str) -> Result<Vec<String>> {
        static STRING: LazyLock<Regex> = LazyLock::new(|| Regex::new(r#"#.*|"([^"]*)"|'([^']*)'"#).unwrap());
        let (config, script) =
            (self.files.text("setup.cfg")?.unwrap_or_default(), self.files.text("setup.py")?.unwrap_or_default());
        let sections = config.split("\n[").map(|section| section.trim_start_matches('['));
        let options: String = sections
            .filter(|section| section.starts_with("options]") || section.starts_with("options.extras_require]"))
            .collect();
        let in_config = Regex::new(&format!(r"(?m)^{key}[ \t]*=(.*(?:\n[ \t]+.*)*)"))?
            .captures(&options)
            .map(|found| found[1].to_owned());
        let in_script = Regex::new(&format!(r#"\b{key}['"]?\s*[=:]\s*\[((?:#.*|"[^"]*"|'[^']*'|[^\]])*)\]"#))?
            .captures(&script)
            .map(|found| found[1].to_owned());
        let listed = in_config.iter().flat_map(|list| list.lines()).filter_map(|line| line.split('#').next());
        let quoted = in_script
            .iter()
            .flat_map(|list| STRING.captures_iter(list))
            .filter_map(|found| Some(found.get(1).or(found.get(2))?.as_str()));
        Ok(listed.chain(quoted).map(str::trim).filter(|line| !line.is_empty()).map(String::from).collect())
    }

    fn requirements(&mut self, path: &str) -> Result<Vec<String>> {
        static INCLUDE: LazyLock<Regex> =
            LazyLock::new(|| Regex::new(r"^(?:-([rc])|--([rc])(?:equirement|onstraint))[\s=]*(\S+)$").unwrap());
        static NOISE: LazyLock<Regex> =
            LazyLock::new(|| Regex::new(r"(^|\s)#.*|\s--hash[=\s]\S+|^\s*(-e\s*)?\./?(\[.*\])?\s*$").unwrap());
        let mut lines = Vec::new();
        let Some(text) = self.files.text(path)?.filter(|_| self.seen.insert(path.to_owned())) else { return Ok(lines) };
        for line in text.replace("\r\n", "\n").replace('\r', "\n").replace("\\\n", " ").lines() {
            let line = NOISE.replace_all(line, "");
            match INCLUDE.captures(line.trim()).map(|found| found.extract()) {
                Some((_, [kind, other])) => {
                    let step = |folder: String, part| match part {
                        "." => folder,
                        ".." => tree::parent(&folder).to_owned(),
                        _ => tree::join(&folder, part),
                    };
                    let included = self.requirements(&other.split('/').fold(tree::parent(path).to_owned(), step))?;
                    if kind == "r" { &mut lines } else { &mut self.constraints }.extend(included);
                }
                None if line.trim().is_empty() => {}
                None => lines.push(line.trim().to_owned()),
            }
        }
        Ok(lines)
    }

    /// What tox installs in every environment.
    fn tox(&self) -> Result<Vec<String>> {
        static DEPS: LazyLock<Regex> = LazyLock::new(|| {
            Regex::new(r"(?m)^\[testenv\](?:\n(?:[^\[\n].*)?)*?\ndeps[ \t]*=(.*(?:\n[ \t]+.*)*)").unwrap()
        });
        let config = self.files.text("tox.ini")?.unwrap_or_default().replace('\r', "");
        let lines = DEPS
            .captures(&config)
            .and_then(|found| found.get(1))
            .map_or("", |list| list.as_str())
            .lines()
            .map(str::trim);
        Ok(lines
            .filter(|line| line.starts_with(char::is_alphanumeric) && !line.contains([':', '{', '#']))
            .map(String::from)
            .collect())
    }

    fn pipfile(&self, section: &str) -> Result<Vec<String>> {
        let Some(text) = self.files.text("Pipfile.lock")? else { return Ok(Vec::new()) };
        let lock: serde_json::Value = serde_json::from_str(&text)
            .map_err(|error| Failure::input(format!("Pipfile.lock is not valid: {error}")))?;
        let pinned = |(name, spec): (&String, &serde_json::Value)| {
            let markers = spec["markers"].as_str().map(|markers| format!("; {markers}")).unwrap_or_default();
            Some(format!("{name}{}{markers}", spec["version"].as_str()?))
        };
        Ok(lock[section].as_object().into_iter().flatten().filter_map(pinned).collect())
    }

    /// A package locked at several versions, one for each platform, is left to pip.
    fn locked(&self) -> Result<Vec<String>> {
        let Some(path) =
            ["uv.lock", "poetry.lock", "pdm.lock", "pylock.toml"].into_iter().find(|path| self.files.has(path))
        else {
            return Ok(Vec::new());
        };
        let lock = toml_file(self.files, path)?;
        let mut versions = std::collections::BTreeMap::<_, Vec<_>>::new();
        for package in items(&lock, "package").chain(items(&lock, "packages")) {
            let is_local = ["source.editable", "source.virtual"].iter().any(|key| at(package, key).is_some());
            if let [Some(name), Some(version)] =
                ["name", "version"].map(|key| package.get(key).and_then(Value::as_str).filter(|_| !is_local))
            {
                versions.entry(name).or_default().push(version);
            }
        }
        Ok(versions
            .into_iter()
            .filter(|(_, versions)| versions.len() == 1)
            .map(|(name, versions)| format!("{name}=={}", versions[0]))
            .collect())
    }
}

#[cfg(test)]
mod tests {
    use std::rc::Rc;

    use proptest::prelude::*;

    use super::*;
    use crate::data::tree::{Kind, Tree};
    use crate::store::snapshot::Snapshot;

    fn read(files: &[(&str, &str)]) -> Dependencies {
        let dir = tempfile::tempdir().unwrap();
        let snapshot = Rc::new(Snapshot::at(dir.path().to_owned()));
        let tree: Tree = files
            .iter()
            .map(|(path, text)| (path.to_string(), snapshot.put_entry(text.as_bytes(), Kind::File).unwrap()))
            .collect();
        Dependencies::read(&Mount::new(&snapshot, &snapshot.put_json(&tree).unwrap()).unwrap()).unwrap()
    }

    #[test]
    fn requirement_files_include_each_other() {
        let found = read(&[
            (
                "requirements.txt",
                "\u{feff}six==1.16.0 \\\r\n  --hash=sha256:00  # why\r\n-e .\r\n--index-url http://elsewhere\r\nx @ git+https://h/x\r\n",
            ),
            ("requirements/test.txt", "-r ../requirements.txt\n-c pins.txt\nmock; python_version < '4'\n"),
            ("requirements/pins.txt", "mock==5.0\n"),
            ("requirements-dev.txt", "sphinx\n"),
        ]);
        assert_eq!(found.runtime, ["six==1.16.0"]);
        assert_eq!(found.tests, ["mock; python_version < '4'"]);
        assert_eq!(found.constraints, ["mock==5.0"]);
        assert_eq!(found.ignored, ["--index-url http://elsewhere", "x @ git+https://h/x"]);
    }

    #[test]
    fn pyproject_gives_names_and_the_lock_file_pins_them() {
        let pyproject = "[project]\nname = 'my_app'\ndependencies = ['attrs>=22']\noptional-dependencies.fast = ['orjson']\n\
                         [dependency-groups]\nbase = ['pytest']\ndev = [{include-group = 'base'}, 'my-app[fast]']";
        let lock = "[[package]]\nname = 'attrs'\nversion = '23.1.0'\n[[package]]\nname = 'my-app'\nversion = '1'\nsource.editable = '.'";
        let found = read(&[("pyproject.toml", pyproject), ("uv.lock", lock)]);
        assert_eq!(
            [found.runtime, found.tests, found.constraints],
            [vec!["attrs>=22"], vec!["orjson", "pytest"], vec!["attrs==23.1.0"]]
        );
    }

    #[test]
    fn setup_files_are_read_without_being_run() {
        let script = "setup(install_requires=['a[x]>=1',  # it's needed\n \"b\"], extras_require={'test': ['c']})";
        let found = read(&[
            ("setup.py", script),
            ("setup.cfg", "[aliases]\ntest = nose\n[options]\ninstall_requires =\n  d\n"),
        ]);
        assert_eq!([found.runtime, found.tests], [vec!["a[x]>=1", "b", "d"], vec!["c"]]);
    }

    #[test]
    fn tox_and_hatchling_bring_what_they_need() {
        let tox = "[testenv]\ncommands = pytest\ndeps =\n  freezegun\n  py38: mock\n[testenv:docs]\ndeps = sphinx\n";
        let found = read(&[("tox.ini", tox), ("pyproject.toml", "build-system.requires = ['hatchling']")]);
        assert_eq!([found.runtime, found.tests], [vec!["editables", "hatchling"], vec!["freezegun"]]);
    }

    #[test]
    fn no_layer_is_built_for_what_the_image_has() {
        assert!(!adds_anything(&["pytest>=7".into(), "setuptools>=61.0".into(), "wheel".into()]));
        assert!(
            ["pytest>=8", "pytest==7.0", "setuptools>=77", "six"].iter().all(|line| adds_anything(&[line.to_string()]))
        );
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn no_option_path_or_address_reaches_pip(text in r"(-|--index-url|-e|a|1|==|/|\.|@| |\n|\r|\\|#|git\+h:)*") {
            for line in read(&[("requirements.txt", &text)]).runtime {
                prop_assert!(!line.starts_with(['-', '.']) && !line.contains(['/', '@', '\n', '\r']) && !line.contains(" -"), "{line:?}");
            }
        }
    }
}
