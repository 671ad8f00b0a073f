//! A folder to run harness in, which checks the standing promises after every run.

#[cfg(target_os = "linux")]
pub mod backend;
pub mod browser;
#[cfg(target_os = "linux")]
pub mod cluster;
pub mod model;
pub mod repo;

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Output, Stdio};
use std::rc::Rc;
use std::sync::LazyLock;

use serde_json::Value;
use tempfile::TempDir;

/// Built once, rather than by every test at the same time.
pub static IMAGE: LazyLock<String> = LazyLock::new(|| Bench::new().succeed(&["image", "build"]).trim().to_owned());

pub fn sample(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("inputs").join(name)
}

/// Where `scripts/test` puts what it makes.
pub fn data(name: &str) -> PathBuf {
    let home = || std::env::home_dir().unwrap().join(".local/share");
    let path = std::env::var_os("XDG_DATA_HOME").map_or_else(home, PathBuf::from).join("harness").join(name);
    assert!(path.exists(), "{name} is missing; scripts/test makes it");
    path
}

/// What a command that must succeed prints.
pub fn output(command: &mut Command) -> String {
    let output = command.output().unwrap_or_else(|error| panic!("{command:?}: {error}; scripts/test installs it"));
    assert!(output.status.success(), "{command:?}: {}{}", text(&output.stdout), text(&output.stderr));
    text(&output.stdout)
}

pub fn text(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes).into_owned()
}

pub fn podman(args: &[&str]) -> String {
    output(Command::new("podman").args(args))
}

/// The filter for a run's containers. Tests that start in the same millisecond share a run id.
pub fn label_of(run_dir: &Path) -> String {
    let runs = run_dir.parent().unwrap().canonicalize().unwrap();
    format!("label=harness.run={}", runs.join(run_dir.file_name().unwrap()).display())
}

pub fn containers(run_dir: &Path) -> Vec<String> {
    Bench::new().containers(run_dir)
}

/// Every file under `dir`, with its bytes or its link's target.
pub fn contents(dir: &Path) -> BTreeMap<PathBuf, Vec<u8>> {
    let entries = ignore::WalkBuilder::new(dir).standard_filters(false).build().map(Result::unwrap);
    let read = |path: &Path| {
        fs::read_link(path)
            .map_or_else(|_| fs::read(path).unwrap(), |target| target.into_os_string().into_encoded_bytes())
    };
    entries
        .filter(|entry| !entry.file_type().unwrap().is_dir())
        .map(|entry| (entry.path().to_owned(), read(entry.path())))
        .collect()
}

pub fn trace(run_dir: &Path) -> Vec<Value> {
    let text = fs::read_to_string(run_dir.join("trace.jsonl")).unwrap_or_default();
    text.split_inclusive('\n')
        .filter(|line| line.ends_with('\n'))
        .map(|line| serde_json::from_str(line).unwrap())
        .collect()
}

/// Copies a run as a mail or an archive would: new files, and no shared ones.
pub fn copy_run(run: &Path, bench: &Bench) -> PathBuf {
    let target = bench.path().join("runs").join(run.file_name().unwrap());
    for (path, bytes) in contents(run) {
        let path = target.join(path.strip_prefix(run).unwrap());
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, bytes).unwrap();
    }
    target
}

pub fn eventually<T>(what: &str, mut attempt: impl FnMut() -> Option<T>) -> T {
    for _ in 0..12_000 {
        if let Some(found) = attempt() {
            return found;
        }
        std::thread::sleep(std::time::Duration::from_millis(10));
    }
    panic!("gave up waiting until {what}");
}

pub struct Bench {
    dir: Rc<TempDir>,
    env: Vec<(String, String)>,
    pub program: PathBuf,
    /// The user and group who run everything, in place of ours.
    pub user: Option<(u32, u32)>,
    /// The engine's own client, where there is an engine.
    pub client: Option<&'static str>,
}

impl Bench {
    pub fn new() -> Self {
        Self::within(&std::env::temp_dir())
    }

    pub fn within(dir: &Path) -> Self {
        let (dir, program) = (tempfile::tempdir_in(dir).unwrap().into(), env!("CARGO_BIN_EXE_harness").into());
        Self { dir, env: Vec::new(), program, user: None, client: Some("podman") }
    }

    pub fn containers(&self, run_dir: &Path) -> Vec<String> {
        if self.client == Some("kubectl") {
            let run = harness::data::hash::Sha::of(label_of(run_dir).trim_start_matches("label=harness.run=")).short();
            let mut kubectl = self.tool(data("kubernetes/bin/kubectl"));
            let pods = output(kubectl.args([
                "get",
                "pods",
                "--output",
                "name",
                "--cache-dir",
                "",
                "--selector",
                &format!("harness.run={run}"),
            ]));
            return pods.lines().map(String::from).collect();
        }
        let filter = label_of(run_dir);
        let list = |client| output(self.tool(client).args(["ps", "--all", "--quiet", "--filter", &filter]));
        self.client.map(list).unwrap_or_default().lines().map(String::from).collect()
    }

    pub fn path(&self) -> &Path {
        self.dir.path()
    }

    pub fn env(mut self, name: &str, value: &str) -> Self {
        self.env.push((name.into(), value.into()));
        self
    }

    /// Writes the user's own harness.toml.
    pub fn settings(self, text: &str) -> Self {
        repo::write(self.path(), &[("config/harness/harness.toml", text)]);
        self
    }

    pub fn command(&self, args: &[&str]) -> Command {
        let mut command = self.tool(&self.program);
        command.args(args);
        command
    }

    /// Any program, as this bench's user.
    pub fn tool(&self, program: impl AsRef<std::ffi::OsStr>) -> Command {
        let mut command = Command::new(program);
        if let Some((user, group)) = self.user {
            command.uid(user).gid(group);
        }
        let is_a_setting = |name: &str| ["HARNESS_", "DOCKER_", "COLIMA_"].iter().any(|start| name.starts_with(start));
        for (name, _) in std::env::vars().filter(|(name, _)| is_a_setting(name)) {
            command.env_remove(name);
        }
        // A test must fail, not find another sandbox, when its own is missing.
        command.env("HARNESS_SANDBOX", "podman");
        // Never the user's own Ollama.
        command.env("OLLAMA_HOST", model::free_address());
        // Each bench is a user of its own, to whom every other bench's runs are a stranger's.
        command.env("XDG_STATE_HOME", self.path().join("state"));
        command.current_dir(self.path()).env("XDG_CONFIG_HOME", self.path().join("config")).envs(self.env.clone());
        let last = BTreeMap::from_iter(self.env.clone());
        last.iter().filter(|(_, value)| value.is_empty()).for_each(|(name, _)| _ = command.env_remove(name));
        command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
        command
    }

    pub fn call(&self, args: &[&str]) -> Output {
        self.command(args).output().unwrap()
    }

    pub fn succeed(&self, args: &[&str]) -> String {
        let output = self.call(args);
        assert!(output.status.success(), "harness {args:?}: {}", text(&output.stderr));
        text(&output.stdout)
    }

    /// The message of a command that must be refused as bad input.
    pub fn refuse(&self, args: &[&str]) -> String {
        let output = self.call(args);
        assert_eq!(output.status.code(), Some(2), "{}", text(&output.stderr));
        text(&output.stderr)
    }

    pub fn run_dirs(&self) -> Vec<PathBuf> {
        let entries = fs::read_dir(self.path().join("runs")).into_iter().flatten().map(|entry| entry.unwrap().path());
        let mut dirs: Vec<_> = entries
            .filter(|path| !path.file_name().unwrap().to_str().unwrap().starts_with('.') && path.is_dir())
            .collect();
        dirs.sort();
        dirs
    }

    /// `harness run` with a model only if the bench has one.
    pub fn run(&self, input: &Path, flags: &[&str]) -> Run {
        if self.env.iter().all(|(name, _)| name != "HARNESS_SANDBOX") {
            LazyLock::force(&IMAGE);
        }
        let before = contents(input);
        let no_model = self.env.iter().all(|(name, _)| name != "OLLAMA_HOST").then_some("--no-model");
        let run = self.report(&[&["run", input.to_str().unwrap()], flags, no_model.as_slice()].concat());
        assert!(before == contents(input), "the input was changed");
        run
    }

    /// A command that makes a run and prints its report.
    pub fn report(&self, args: &[&str]) -> Run {
        let output = self.call(&[args, &["--json"]].concat());
        let report: Value =
            serde_json::from_slice(&output.stdout).unwrap_or_else(|_| panic!("no report: {}", text(&output.stderr)));
        let dir = self.path().join(report["run_dir"].as_str().unwrap());
        let run = Run {
            stderr: text(&output.stderr),
            exit: output.status.code().unwrap(),
            trace: trace(&dir),
            report,
            dir,
            _bench: self.dir.clone(),
        };

        assert_eq!(self.containers(&run.dir), [""; 0], "a container was left behind: {}", run.report["notes"]);
        assert!(run.trace.iter().zip(1..).all(|(event, seq)| event["seq"] == seq), "the trace has a gap");
        let is_finished = run.report["finished"] == true;
        assert_eq!(self.succeed(&["verify", run.id()]).contains(&format!("{} is intact:", run.id())), is_finished);
        let host_path = self.path().to_str().unwrap();
        assert!(
            contents(&run.dir).values().all(|bytes| !text(bytes).contains(host_path)),
            "the run holds a path of the host"
        );
        assert_eq!(
            self.succeed(&["show", run.id(), "--json"]),
            if is_finished { fs::read_to_string(run.dir.join("report.json")).unwrap() } else { text(&output.stdout) },
            "the trace does not give the report"
        );
        run
    }
}

pub struct Run {
    pub exit: i32,
    pub stderr: String,
    pub report: Value,
    pub trace: Vec<Value>,
    pub dir: PathBuf,
    _bench: Rc<TempDir>,
}

impl Run {
    pub fn id(&self) -> &str {
        self.report["run_id"].as_str().unwrap()
    }

    pub fn headline(&self) -> &str {
        self.report["headline"].as_str().unwrap()
    }

    /// Each finding as "basis rule file:line", with its end where it has several lines.
    pub fn findings(&self) -> Vec<String> {
        let describe = |finding: &Value| {
            let [basis, rule, file] = ["basis", "rule", "file"].map(|key| finding[key].as_str().unwrap());
            let end = if finding["end_line"] == finding["line"] {
                String::new()
            } else {
                format!("-{}", finding["end_line"])
            };
            format!("{basis} {rule} {file}:{}{end}", finding["line"])
        };
        self.report["findings"].as_array().unwrap().iter().map(describe).collect()
    }

    /// Where the regressions are.
    pub fn pinned(&self) -> Vec<String> {
        self.findings()
            .iter()
            .filter_map(|finding| finding.strip_prefix("executed regression ").map(String::from))
            .collect()
    }

    pub fn slice(&self, id: &str) -> &Value {
        self.report["slices"]
            .as_array()
            .unwrap()
            .iter()
            .find(|slice| slice["id"] == id)
            .unwrap_or_else(|| panic!("no slice {id}"))
    }

    pub fn events(&self, action: &str) -> Vec<&Value> {
        self.trace.iter().filter(|event| event["action"] == action).collect()
    }

    /// The model calls that are no part of an audition.
    pub fn calls(&self) -> Vec<&Value> {
        self.events("model_call")
            .into_iter()
            .filter(|call| !call["kind"].as_str().unwrap().starts_with("audition"))
            .collect()
    }

    /// The message of each test that fails at head, by its id.
    pub fn failures(&self) -> BTreeMap<String, String> {
        let finished =
            self.events("slice_finished").into_iter().find(|event| event["slice_id"] == "tests-head").unwrap();
        let output = finished["result"]["output"].as_str().unwrap_or_else(|| panic!("{}", self.stderr));
        let output = fs::read(self.dir.join("snapshot").join(output)).unwrap();
        let output: Value = serde_json::from_slice(&output).unwrap();
        let failure =
            |test: &Value| Some((test["id"].as_str()?.into(), test["outcome"]["failed"]["message"].as_str()?.into()));
        output["results"]["tests"].as_array().unwrap().iter().filter_map(failure).collect()
    }

    /// Asserts that the part of the report at `pointer` holds `words`.
    #[track_caller]
    pub fn says(&self, pointer: &str, words: &str) {
        let part = self.report.pointer(pointer).map(Value::to_string).unwrap_or_default();
        assert!(part.contains(words), "{pointer} lacks {words:?} in {:#}", self.report);
    }
}
