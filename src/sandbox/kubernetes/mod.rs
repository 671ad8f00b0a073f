//! A pod for each worker. An engine on this machine builds the image, and the user's registry takes it to the nodes.

mod pod;
pub mod pods;

use std::cell::RefCell;
use std::collections::HashSet;
use std::future::ready;
use std::rc::Rc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, bail};
use async_trait::async_trait;
use bytes::BytesMut;
use futures_util::stream::{self, LocalBoxStream};
use futures_util::{FutureExt, StreamExt};
use kube::api::{AttachParams, AttachedProcess, ListParams, PostParams};
use tokio::io::AsyncWriteExt;
use tokio::sync::{Mutex, Notify};
use tokio::time::{sleep, timeout};
use tokio_util::io::ReaderStream;

use self::pod::{Blueprint, Standing};
use self::pods::{Pods, REPLY};
use super::engine::Engine;
use super::lease::Lease;
use super::{Capacity, Cell, Output, PackageAccess, Sandbox, Session};
use crate::data::error::{Failure, Interrupted};
use crate::data::pod::{Key, Veil};
use crate::data::settings::Kubernetes;
use crate::data::setup::{Image, Recipe};
use crate::data::text::{clip, one_line};

/// The Role cannot see the nodes, so `--jobs` is the user's to raise.
const JOBS: usize = 16;
const BUFFER_BYTES: usize = 128 << 10;
/// A pod's status can overtake its last output.
const LAST_OUTPUT: Duration = Duration::from_secs(3);
/// How often a pod that never ran is made again before that counts as a try of its slice.
const FALSE_STARTS: u32 = 3;

pub struct Cluster {
    pods: Pods,
    blueprint: Blueprint,
    builder: Engine,
    lease: Lease,
    tell: fn(&str),
    /// The pods that may exist.
    unremoved: RefCell<HashSet<String>>,
    /// Each worker that runs, and that will make room by ending, holds a copy.
    at_work: Rc<()>,
    last_start: std::cell::Cell<Instant>,
    /// Pods are made one at a time, so that a full quota is asked by one of them and not by all.
    door: Mutex<()>,
    room: Notify,
    has_told: std::cell::Cell<bool>,
}

impl Drop for Cluster {
    /// A lease that stays tells the next command to clean up.
    fn drop(&mut self) {
        if self.unremoved.borrow().is_empty() {
            self.lease.release();
        }
    }
}

impl Cluster {
    /// `tell` is for a line to the user.
    pub async fn new(pods: Pods, settings: &Kubernetes, builder: Engine, lease: Lease, tell: fn(&str)) -> Result<Self> {
        let (command, architecture) = (builder.entrypoint(), builder.architecture().into());
        let cluster = Self {
            blueprint: Blueprint { settings: settings.clone(), owner: lease.token.clone(), command, architecture },
            last_start: Instant::now().into(),
            unremoved: RefCell::default(),
            at_work: Rc::default(),
            door: Mutex::default(),
            room: Notify::new(),
            has_told: false.into(),
            pods,
            builder,
            lease,
            tell,
        };
        cluster.pods.delete_stale().await.map(|()| cluster)
    }

    /// A lack of room is no fault for as long as any worker gets on.
    fn keep_waiting(&self, since: Instant, why: &str) -> Result<()> {
        let (why, patience) = (clip(&one_line(why), 300), self.blueprint.settings.patience);
        if Rc::strong_count(&self.at_work) > 1 {
            self.last_start.set(Instant::now());
        }
        let waited = since.max(self.last_start.get()).elapsed();
        if waited > patience {
            let cause = format!("no worker could start for {}: {why}", humantime::format_duration(patience));
            bail!(
                Failure::machinery(cause).hint(
                    "each needs kubernetes.cpu and a quarter of limits.memory, and grading needs two pods at once"
                )
            );
        }
        if waited > Duration::from_secs(10) && !self.has_told.replace(true) {
            (self.tell)(&format!("Waiting for the cluster: {why}"));
        }
        Ok(())
    }

    async fn create(&self, name: &str, cell: &Cell<'_>) -> Result<()> {
        let (pod, since) = (self.blueprint.pod(name, cell)?, Instant::now());
        let mut door = None;
        loop {
            // A referee does not queue behind the workers that wait for it.
            if door.is_none() && !cell.is_shared {
                door = Some(cell.stop.run_until_cancelled(self.door.lock()).await.ok_or(Interrupted)?);
            }
            let why = match timeout(REPLY, self.pods.api.create(&PostParams::default(), &pod)).await {
                Ok(Ok(_)) => return Ok(()),
                Ok(Err(error)) => match pods::status(&error) {
                    // An earlier call got through after all.
                    Some((409, why)) if why.contains("already exists") => return Ok(()),
                    Some((403, why)) if why.contains("exceeded quota") || why.contains("status unknown for quota") => {
                        why.to_owned()
                    }
                    Some((409 | 429 | 500.., _)) | None => self.pods.refusal(&error).cause,
                    Some(_) => bail!(self.pods.refusal(&error)),
                },
                Err(_) => "the API server does not answer".into(),
            };
            self.keep_waiting(since, &why)?;
            let _ = cell
                .stop
                .run_until_cancelled(timeout(Duration::from_millis(500), self.room.notified()))
                .await
                .ok_or(Interrupted)?;
        }
    }

    async fn until_running(&self, standings: &mut LocalBoxStream<'_, Standing>, image: &Image) -> Result<()> {
        let (since, mut why) = (Instant::now(), None);
        loop {
            match timeout(Duration::from_secs(1), standings.next()).await.ok().flatten() {
                Some(Standing::Running) => return Ok(()),
                Some(Standing::Lost(how)) => bail!(how),
                Some(Standing::NoImage(how, false)) => {
                    let fix = match self.blueprint.settings.registry {
                        Some(_) => "the nodes must reach that registry; a private one needs kubernetes.pull_secret",
                        None => {
                            "set kubernetes.registry or HARNESS_REGISTRY to a registry that the nodes reach, and harness pushes the image there"
                        }
                    };
                    bail!(
                        Failure::machinery(format!("the cluster cannot pull {}: {}", image.name, clip(&how, 400)))
                            .hint(fix)
                    )
                }
                Some(Standing::NoImage(how, true)) => why = Some(how),
                Some(Standing::Pending(how)) => why = how,
                None => {}
            }
            self.keep_waiting(
                since,
                why.as_deref().unwrap_or("the pod is starting; `kubectl describe pods` shows more"),
            )?;
        }
    }

    async fn start(&self, name: &str, cell: &Cell<'_>) -> Result<(AttachedProcess, LocalBoxStream<'static, Standing>)> {
        self.create(name, cell).await?;
        let mut standings = self.pods.follow(name);
        cell.stop.run_until_cancelled(self.until_running(&mut standings, cell.image)).await.ok_or(Interrupted)??;
        let params = AttachParams::default()
            .container("worker")
            .stdin(true)
            .max_stdin_buf_size(BUFFER_BYTES)
            .max_stdout_buf_size(BUFFER_BYTES);
        match timeout(REPLY, self.pods.api.attach(name, &params)).await.context("cannot attach to the pod")? {
            Err(error) if error.to_string().contains("403") => {
                bail!(
                    Failure::machinery(format!("you may not attach to pods in {}", self.pods.place))
                        .hint("deploy/kubernetes.yaml has the Role that harness needs")
                )
            }
            attached => Ok((attached.context("cannot attach to the pod")?, standings)),
        }
    }

    async fn remove(&self, name: &str) -> Result<()> {
        self.pods.delete(name).await?;
        self.unremoved.borrow_mut().remove(name);
        self.room.notify_waiters();
        Ok(())
    }
}

/// What the worker says, until it ends or its pod is lost. A lost node closes no connection.
fn output(
    mut attached: AttachedProcess,
    key: Key,
    standings: LocalBoxStream<'static, Standing>,
) -> Result<LocalBoxStream<'static, Result<Output>>> {
    let (out, err, mut veil) =
        (attached.stdout().context("it has an output")?, attached.stderr().context("it has a log")?, Veil::new(key));
    let messages = ReaderStream::with_capacity(out, 16 << 10).map(move |chunk| {
        let _attached = &attached;
        let mut bytes = BytesMut::from(chunk?);
        veil.turn(&mut bytes);
        Ok(Output::Messages(bytes.freeze()))
    });
    let log = ReaderStream::new(err).map(|chunk| Ok(Output::Log(chunk?)));
    let losses = standings.filter_map(async |standing| {
        let Standing::Lost(how) = standing else { return None };
        sleep(LAST_OUTPUT).await;
        Some(Some(Err(anyhow!(how))))
    });
    let said = stream::select(messages, log).map(Some).chain(stream::once(ready(None)));
    Ok(stream::select(said, losses).take_while(|chunk| ready(chunk.is_some())).filter_map(ready).boxed_local())
}

#[async_trait(?Send)]
impl Sandbox for Cluster {
    fn name(&self) -> &'static str {
        "kubernetes"
    }

    fn describe(&self) -> String {
        format!("kubernetes, in {}", self.pods.place)
    }

    fn capacity(&self) -> Capacity {
        Capacity { cpus: JOBS, memory: u64::MAX }
    }

    fn queues(&self) -> bool {
        true
    }

    async fn prepare(&self, recipe: &Recipe, access: &PackageAccess, progress: &dyn Fn(&str)) -> Result<Image> {
        let image = self.builder.prepare(recipe, access, progress).await?;
        // Without a registry, the user has loaded it into the nodes.
        let Some(registry) = &self.blueprint.settings.registry else { return Ok(image) };
        progress(&format!("pushing the image to {registry}"));
        self.builder.push(&image, registry).await
    }

    async fn has(&self, recipe: &Recipe) -> Result<bool> {
        self.builder.has(recipe).await
    }

    async fn ping(&self) -> Result<()> {
        // An API server that restarts is back in seconds.
        for pause in [1, 2, 4, 8, 15] {
            if self.pods.list(&ListParams::default().limit(1)).await.is_ok() {
                return Ok(());
            }
            sleep(Duration::from_secs(pause)).await;
        }
        self.pods.list(&ListParams::default().limit(1)).await.map(drop)
    }

    async fn open(&self, cell: &Cell<'_>) -> Result<Session<'_>> {
        let mut false_starts = 0..FALSE_STARTS;
        let (name, (mut attached, standings)) = loop {
            let name = format!("harness-worker-{:016x}", getrandom::u64()?);
            self.unremoved.borrow_mut().insert(name.clone());
            let error = match self.start(&name, cell).await {
                Ok(started) => break (name, started),
                Err(error) => error,
            };
            let _ = self.remove(&name).await;
            if error.is::<Failure>() || error.is::<Interrupted>() || false_starts.next().is_none() {
                return Err(error);
            }
        };
        self.last_start.set(Instant::now());
        let (mut input, mut key) = (attached.stdin().context("it has an input")?, Key::default());
        getrandom::fill(&mut key)?;
        input.write_all(&key).await?;
        let at_work = (!cell.is_shared).then(|| self.at_work.clone());
        let close = async move {
            self.last_start.set(Instant::now());
            drop(at_work);
            self.remove(&name).await
        };
        Ok(Session { input: Box::pin(input), output: output(attached, key, standings)?, close: close.boxed_local() })
    }
}
