//! A one-node cluster of the tests' own. It ends, and removes its files, when they do.

use std::io::{BufRead, BufReader, Write};
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::sync::LazyLock;

use super::backend::SMALL_IMAGE;
use super::{Bench, data, output};

pub static CLUSTER: LazyLock<Cluster> = LazyLock::new(Cluster::start);

pub struct Cluster {
    _keeper: Child,
    pub dir: PathBuf,
    registry: String,
}

impl Cluster {
    fn start() -> Self {
        let mut keeper = Command::new("setsid");
        keeper.args([
            concat!(env!("CARGO_MANIFEST_DIR"), "/scripts/cluster"),
            "sh",
            "-c",
            "echo $HARNESS_REGISTRY $KUBECONFIG; read _",
        ]);
        let (mut keeper, mut line) =
            (keeper.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap(), String::new());
        BufReader::new(keeper.stdout.take().unwrap()).read_line(&mut line).unwrap();
        let (registry, config) = line.trim().split_once(' ').expect("the cluster starts");
        let cluster =
            Self { _keeper: keeper, dir: PathBuf::from(config).with_file_name(""), registry: registry.into() };
        cluster.bench().succeed(&["image", "build"]);
        cluster
    }

    /// Its user has only the Role that the project ships.
    pub fn bench(&self) -> Bench {
        let mut bench = Bench::new().settings("kubernetes.cpu = 0.1");
        bench.client = Some("kubectl");
        bench
            .env("HARNESS_SANDBOX", "kubernetes")
            .env("HARNESS_IMAGE", SMALL_IMAGE)
            .env("HARNESS_REGISTRY", &self.registry)
            .env("KUBECONFIG", self.dir.join("user.yaml").to_str().unwrap())
            .env("CONTAINERS_REGISTRIES_CONF", self.dir.join("registries.conf").to_str().unwrap())
    }

    fn kubectl(&self) -> Command {
        let mut command = Command::new(data("kubernetes/bin/kubectl"));
        command.env("KUBECONFIG", self.dir.join("admin.yaml")).env("HOME", &self.dir);
        command
    }

    /// As the cluster's administrator.
    pub fn admin(&self, args: &[&str]) -> String {
        output(self.kubectl().args(args))
    }

    /// Another namespace like the shipped one, with `more` in it.
    pub fn namespace(&self, name: &str, more: &str) {
        let shipped = include_str!("../../../deploy/kubernetes.yaml");
        let renamed = shipped.replace("namespace: harness", &format!("namespace: {name}")).replacen(
            "name: harness",
            &format!("name: {name}"),
            1,
        );
        let mut apply = self
            .kubectl()
            .args(["apply", "--namespace", name, "--filename", "-"])
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .spawn()
            .unwrap();
        apply.stdin.take().unwrap().write_all(format!("{renamed}---\n{more}").as_bytes()).unwrap();
        assert!(apply.wait().unwrap().success());
        self.admin(&["wait", "--namespace", name, "--for", "create", "serviceaccount/default"]);
    }
}
