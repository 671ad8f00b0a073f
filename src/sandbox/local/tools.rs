//! The host's interpreters, and nothing else of it. None is run to find out, since the one on the
//! user's PATH may lie in the input.

use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf};

use crate::data::protocol::WRITABLE_DIRS;
use crate::sandbox::Variables;

/// The parts of a prefix that programs need. People keep their own files in `src`, and in a home folder.
const PARTS: [&str; 8] = ["bin", "sbin", "lib", "lib32", "lib64", "libexec", "include", "pyvenv.cfg"];
const SYSTEM: [&str; 3] = ["/", "/usr", "/usr/local"];
const SYSTEM_PATH: [&str; 3] = ["/usr/local/bin", "/usr/bin", "/bin"];
const SHARED: [&str; 4] = ["/usr/share", "/usr/local/share", "/usr/local/go", "/nix/store"];

/// Those in /etc whose names start like this. None holds a secret.
const CONFIGURATION: [&str; 11] = [
    "alternatives",
    "crypto-policies",
    "fonts",
    "java",
    "ld.so.cache",
    "mime.types",
    "os-release",
    "perl",
    "protocols",
    "python",
    "services",
];
const CERTIFICATES: [&str; 3] = ["/etc/ssl/certs", "/etc/pki/tls/certs", "/etc/pki/ca-trust"];

/// These are often installed for one user.
const INTERPRETERS: [&str; 4] = ["python3", "node", "ruby", "perl"];

#[derive(Default)]
pub struct Tools {
    /// Paths of the host, and where the sandbox shows them.
    pub shown: Vec<(PathBuf, PathBuf)>,
    /// The prefixes that are not the system's.
    pub private: Vec<PathBuf>,
    pub path: OsString,
    pub python: Option<PathBuf>,
    /// Where the sandbox shows what `pip install --user` installed.
    pub user_base: Option<PathBuf>,
}

impl Tools {
    pub fn find(variables: Variables<'_>) -> Self {
        let mut tools = Self::default();
        let parts = SYSTEM.iter().flat_map(|prefix| PARTS.map(|part| Path::new(prefix).join(part)));
        let etc = fs::read_dir("/etc").into_iter().flatten().flatten();
        let etc =
            etc.filter(|entry| CONFIGURATION.iter().any(|name| entry.file_name().to_string_lossy().starts_with(name)));
        let system =
            parts.chain(SHARED.into_iter().chain(CERTIFICATES).map(Into::into)).chain(etc.map(|entry| entry.path()));
        tools.shown.extend(system.filter(|path| path.exists()).map(|path| (path.clone(), path)));

        let folders = variables("PATH").unwrap_or_default();
        let folders: Vec<_> = std::env::split_paths(&folders)
            .filter(|dir| dir.is_absolute())
            .map(|dir| unshimmed(dir, variables))
            .collect();
        let mut path = Vec::new();
        for name in INTERPRETERS {
            let mut candidates = folders.iter().cloned().chain(SYSTEM_PATH.map(Into::into)).map(|dir| dir.join(name));
            let Some((program, prefixes)) = candidates.find_map(|program| Some((program.clone(), prefixes(&program)?)))
            else {
                continue;
            };
            path.extend(prefixes.first().filter(|prefix| !is_system(prefix)).map(|prefix| place(prefix).join("bin")));
            prefixes.iter().for_each(|prefix| tools.show(prefix));
            tools.python = tools.python.or((name == "python3").then_some(program));
        }
        if let Some(base) = variables("HOME").map(|home| Path::new(&home).join(".local")) {
            let libraries = fs::read_dir(base.join("lib")).into_iter().flatten().flatten();
            for library in
                libraries.map(|entry| entry.file_name()).filter(|name| name.to_string_lossy().starts_with("python3"))
            {
                let shown = tools.user_base.insert("/host/user".into());
                tools.shown.push((base.join("lib").join(&library), shown.join("lib").join(library)));
            }
        }
        tools.path = std::env::join_paths(path.into_iter().chain(SYSTEM_PATH.map(Into::into))).unwrap_or_default();
        tools
    }

    fn show(&mut self, prefix: &Path) {
        if !is_system(prefix) && !self.private.contains(&place(prefix)) {
            // The input may have put a link to any folder there.
            let is_inside = |part: PathBuf| prefix.canonicalize().is_ok_and(|prefix| part.starts_with(prefix));
            let of_conda = ["share", "ssl"].iter().filter(|_| prefix.join("conda-meta").is_dir());
            let parts =
                PARTS.iter().chain(of_conda).filter(|part| prefix.join(part).canonicalize().is_ok_and(is_inside));
            self.shown.extend(parts.map(|part| (prefix.join(part), place(prefix).join(part))));
            self.private.push(place(prefix));
        }
    }

    /// The folders that change when a package is installed.
    pub fn package_folders(&self) -> Vec<PathBuf> {
        let libraries =
            self.shown.iter().filter_map(|(source, _)| source.ancestors().take(2).find(|dir| dir.ends_with("lib")));
        let pythons = libraries.flat_map(fs::read_dir).flatten().flatten();
        let pythons = pythons.filter(|entry| entry.file_name().to_string_lossy().starts_with("python"));
        let packages = pythons.flat_map(|entry| ["site-packages", "dist-packages"].map(|name| entry.path().join(name)));
        let mut folders: Vec<_> = self.shown.iter().map(|(source, _)| source.clone()).chain(packages).collect();
        folders.sort();
        folders
    }
}

fn is_system(prefix: &Path) -> bool {
    SYSTEM.iter().any(|system| prefix == Path::new(system))
}

/// Scripts name their interpreter by its path, so a prefix keeps that unless a scratch folder covers it.
fn place(prefix: &Path) -> PathBuf {
    match WRITABLE_DIRS.iter().any(|dir| prefix.starts_with(dir)) {
        true => Path::new("/host").join(prefix.strip_prefix("/").unwrap_or(prefix)),
        false => prefix.to_owned(),
    }
}

/// pyenv's shims are scripts that would run the version that it has been told to.
fn unshimmed(dir: PathBuf, variables: Variables<'_>) -> PathBuf {
    let version = |root: &Path| {
        let chosen = variables("PYENV_VERSION").or_else(|| fs::read_to_string(root.join("version")).ok())?;
        let chosen = chosen.split([':', '\n', '\r']).next()?;
        // 3.12 stands for the newest 3.12.x.
        let patch = |name: &str| {
            if name == chosen { Some(u32::MAX) } else { name.strip_prefix(chosen)?.strip_prefix('.')?.parse().ok() }
        };
        let installed = fs::read_dir(root.join("versions")).ok()?.flatten();
        Some(
            installed
                .filter_map(|entry| Some((patch(entry.file_name().to_str()?)?, entry.path())))
                .max()?
                .1
                .join("bin"),
        )
    };
    dir.parent().filter(|_| dir.ends_with("shims")).and_then(version).unwrap_or(dir)
}

/// The prefixes that hold a real interpreter: its virtual environment first, if it has one.
fn prefixes(program: &Path) -> Option<Vec<PathBuf>> {
    let prefix = |program: &Path| Some(program.parent().filter(|dir| dir.ends_with("bin"))?.parent()?.to_owned());
    let home = |environment: &Path| {
        let settings = fs::read_to_string(environment.join("pyvenv.cfg")).ok()?;
        settings
            .lines()
            .find_map(|line| Some(PathBuf::from(line.strip_prefix("home")?.trim_start().strip_prefix('=')?.trim())))
    };
    let name = program.file_name()?;
    // A link or a setting that the input wrote must not make just any folder an interpreter's.
    let is_installed = |prefix: &PathBuf| {
        let has_library = |entry: fs::DirEntry| {
            let library = entry.file_name().to_string_lossy().into_owned();
            library.starts_with(name.to_string_lossy().as_ref())
                && (name != "python3" || entry.path().join("os.py").exists())
        };
        is_system(prefix) || fs::read_dir(prefix.join("lib")).is_ok_and(|entries| entries.flatten().any(has_library))
    };
    let real = prefix(&program.canonicalize().ok()?)?;
    match prefix(program).and_then(|environment| Some((prefix(&home(&environment)?.join(name))?, environment))) {
        // The environment's link may lead through one that names the version loosely.
        Some((base, environment)) => {
            Some([environment].into_iter().chain([base, real].into_iter().filter(is_installed)).collect())
        }
        None => is_installed(&real).then(|| vec![real]),
    }
}
