//! The host's end of the line to one worker. Whatever comes out of a sandbox is untrusted and bounded.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::io::Read;
use std::path::PathBuf;
use std::pin::Pin;
use std::rc::Rc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, bail, ensure};
use bytesize::ByteSize;
use futures_util::StreamExt;
use futures_util::future::LocalBoxFuture;
use futures_util::stream::LocalBoxStream;
use tokio::io::{AsyncWrite, AsyncWriteExt, BufWriter};
use tokio::sync::mpsc;
use tokio_util::codec::{Decoder, LinesCodec};
use tokio_util::sync::CancellationToken;

use crate::data::containment::{Disturbance, Proof};
use crate::data::error::{Failure, Interrupted};
use crate::data::hash::Sha;
use crate::data::name::Name;
use crate::data::plan::Limits;
use crate::data::protocol::{Assignment, FromWorker, HEARTBEAT, Job, ToWorker};
use crate::data::setup::Image;
use crate::data::{text, tree};
use crate::sandbox::{Cell, Output, Sandbox};
use crate::store::run::Run;
use crate::store::snapshot::Snapshot;

const LAST_WORDS: Duration = Duration::from_millis(200);
const LOG_CHARS: usize = 4000;
/// For a worker to prove its walls and check its mounts, with a second more for each megabyte of those.
const START_UP: Duration = Duration::from_secs(120);

/// Destroys the sandbox when awaited, after the line has been dropped.
pub type Close<'a> = LocalBoxFuture<'a, Result<()>>;

pub struct Order<'a> {
    pub image: &'a Image,
    pub job: Job,
    pub mounts: BTreeMap<Name, Sha>,
    pub limits: Limits,
    pub alone: bool,
    /// Ends a wait for room.
    pub stop: &'a CancellationToken,
}

pub struct Line<'a> {
    listener: Listener<'a>,
    /// Each message, with the file whose bytes follow it.
    outbox: mpsc::UnboundedSender<(ToWorker, Option<PathBuf>)>,
    snapshot: Rc<Snapshot>,
    mounts: BTreeMap<Name, Sha>,
}

fn lost(reason: String) -> Disturbance {
    Disturbance { reason, crowded: false }
}

impl<'a> Line<'a> {
    /// Starts a worker on the files of `run`. Await this to the end, or its sandbox may be left behind.
    pub async fn open(sandbox: &'a dyn Sandbox, run: &Run, order: Order<'_>) -> Result<(Self, Close<'a>)> {
        let Order { image, job, mounts, limits, alone, stop } = order;
        let prepare = || {
            let sizes = mounts.values().map(|mount| Ok(tree::size(&*run.snapshot.tree(mount)?)));
            anyhow::Ok((
                if sandbox.queues() { Vec::new() } else { run.mount_dirs(&mounts)? },
                sizes.sum::<Result<u64>>()?,
            ))
        };
        let (dirs, bytes) = prepare().map_err(|error| Failure::machinery(format!("{error:#}")))?;
        let ceiling = limits.ceiling(bytes);
        let is_shared = matches!(job, Job::Referee { .. });
        let session =
            match sandbox.open(&Cell { run_dir: run.dir(), image, mounts: dirs, ceiling, is_shared, stop }).await {
                Err(error) if !error.is::<Failure>() && !error.is::<Interrupted>() => {
                    bail!(Disturbance { reason: format!("{error:#}"), crowded: !sandbox.queues() })
                }
                opened => opened?,
            };
        let (outbox, to_send) = mpsc::unbounded_channel();
        // Why a worker stopped listening shows in its output.
        tokio::spawn(speak(session.input, to_send));
        let output = Rc::new(RefCell::new(session.output));
        let shared = output.clone();
        let heard = futures_util::stream::poll_fn(move |context| shared.borrow_mut().poll_next_unpin(context));
        // An engine has less to do for a worker that has ended by itself.
        let close = async move {
            let rest = futures_util::stream::poll_fn(|context| output.borrow_mut().poll_next_unpin(context));
            let _ =
                tokio::time::timeout(LAST_WORDS, rest.take_while(|chunk| std::future::ready(chunk.is_ok())).count())
                    .await;
            drop(output);
            session.close.await
        };
        let listener = Listener::new(heard.boxed_local(), limits, START_UP + Duration::from_secs(bytes >> 20));
        let line = Self { listener, outbox, snapshot: run.snapshot.clone(), mounts: mounts.clone() };
        line.send(ToWorker::Start(Box::new(Assignment { job, mounts, limits, ceiling, alone })));
        Ok((line, Box::pin(close)))
    }

    /// Waits until the worker has proved its sandbox and has its files. Only then does the slice's time begin.
    pub async fn ready(&mut self) -> Result<Proof> {
        let mut message = self.next().await?;
        if let FromWorker::Missing(names) = &message {
            self.send_files(names).map_err(|error| Failure::machinery(format!("{error:#}")))?;
            message = self.next().await?;
        }
        match message {
            FromWorker::Ready(proof) if proof.streamed.len() <= self.mounts.len() => {
                self.listener.begin();
                Ok(proof)
            }
            FromWorker::Refused(why) => bail!(
                Failure::machinery(format!("the sandbox is not safe, so nothing was run: {}", text::clip(&why, 300)))
                    .hint("`harness doctor` shows which sandboxes hold; --sandbox chooses one")
            ),
            _ => bail!("the worker sent a message out of turn"),
        }
    }

    fn send_files(&self, names: &[Name]) -> Result<()> {
        let trees = self.mounts.iter().filter(|(name, _)| names.contains(name));
        let parts = trees.map(|(_, tree)| self.snapshot.parts(tree)).collect::<Result<Vec<_>>>()?;
        for sha256 in BTreeSet::from_iter(parts.into_iter().flatten()) {
            let path = self.snapshot.path(&sha256);
            let size = path.metadata().with_context(|| format!("cannot read {sha256} from the snapshot"))?.len();
            let _ = self.outbox.send((ToWorker::File { sha256, size }, Some(path)));
        }
        self.send(ToWorker::Sent);
        Ok(())
    }

    pub fn send(&self, message: ToWorker) {
        let _ = self.outbox.send((message, None));
    }

    /// A failure of the sandbox is an error that holds a `Disturbance`.
    pub async fn next(&mut self) -> Result<FromWorker> {
        match self.listener.next().await? {
            FromWorker::Failed(reason) => bail!("{}", text::clip(&reason, LOG_CHARS)),
            FromWorker::Disturbed(trouble) => {
                bail!(Disturbance { reason: text::clip(&trouble.reason, 300), ..trouble })
            }
            // What is passed on is not kept, so only its own length is bounded.
            FromWorker::Relay(message) => {
                self.listener.left.output = self.listener.limits.output;
                Ok(FromWorker::Relay(message))
            }
            message => Ok(message),
        }
    }

    /// Gives a referee its limits anew for the next case.
    pub fn renew(&mut self) {
        self.listener.begin();
    }

    /// The end of the worker's standard error.
    pub fn log(&self) -> &str {
        &self.listener.log
    }
}

/// Sends messages and heartbeats until the line is dropped, and then ends the worker's input.
async fn speak(
    input: Pin<Box<dyn AsyncWrite + Send>>,
    mut outbox: mpsc::UnboundedReceiver<(ToWorker, Option<PathBuf>)>,
) -> Result<()> {
    let mut input = BufWriter::with_capacity(64 << 10, input);
    let mut buffer = Vec::new();
    while let Some((message, file)) =
        tokio::time::timeout(HEARTBEAT, outbox.recv()).await.unwrap_or(Some((ToWorker::Heartbeat, None)))
    {
        input.write_all(&serde_json::to_vec(&message)?).await?;
        input.write_all(b"\n").await?;
        if let Some(file) = file.map(File::open).transpose()? {
            while (&file).take(1 << 20).read_to_end(&mut buffer)? > 0 {
                input.write_all(&buffer).await?;
                buffer.clear();
            }
        }
        if outbox.is_empty() {
            input.flush().await?;
        }
    }
    Ok(input.shutdown().await?)
}

/// Reads a worker's messages, charging its time and output against its limits.
struct Listener<'a> {
    output: LocalBoxStream<'a, Result<Output>>,
    lines: LinesCodec,
    buffer: bytes::BytesMut,
    log: String,
    limits: Limits,
    left: Limits,
    has_begun: bool,
}

impl<'a> Listener<'a> {
    fn new(output: LocalBoxStream<'a, Result<Output>>, limits: Limits, start_up: Duration) -> Self {
        let left = Limits { time: start_up, ..limits };
        Self {
            output,
            lines: LinesCodec::new(),
            buffer: Default::default(),
            log: String::new(),
            limits,
            left,
            has_begun: false,
        }
    }

    fn begin(&mut self) {
        (self.left, self.has_begun) = (self.limits, true);
    }

    async fn next(&mut self) -> Result<FromWorker> {
        const MALFORMED: &str = "the worker sent a malformed message";
        loop {
            if let Some(line) = self.lines.decode(&mut self.buffer).context(MALFORMED)? {
                return serde_json::from_str(&line)
                    .map_err(|error| anyhow!("{MALFORMED}: {}", text::clip(&error.to_string(), 200)));
            }
            let chunk = self.chunk().await?;
            let (Output::Messages(bytes) | Output::Log(bytes)) = &chunk;
            self.left.output = (self.left.output.checked_sub(bytes.len() as u64)).with_context(|| {
                format!("the slice reached its output limit of {} (limits.output)", ByteSize(self.limits.output))
            })?;
            match chunk {
                Output::Messages(bytes) => self.buffer.extend(bytes),
                Output::Log(bytes) => {
                    self.log = text::tail(&format!("{}{}", self.log, text::decode(&bytes)), LOG_CHARS)
                }
            }
        }
    }

    /// Time is charged in short steps, so that a host that was asleep or stopped charges only one.
    async fn chunk(&mut self) -> Result<Output> {
        loop {
            if self.left.time.is_zero() {
                ensure!(self.has_begun, lost("the worker did not start in time".into()));
                bail!(
                    "the slice reached its time limit of {} (limits.time)",
                    humantime::format_duration(self.limits.time)
                );
            }
            let (waiting, step) = (Instant::now(), self.left.time.min(Duration::from_secs(1)));
            let heard = tokio::time::timeout(step, self.output.next()).await;
            self.left.time -= if heard.is_ok() { waiting.elapsed().min(step) } else { step };
            match heard {
                Ok(Some(chunk)) => return Ok(chunk.map_err(|error| lost(format!("{error:#}")))?),
                Ok(None) => {
                    let reason = format!("the worker ended without a result. {}", text::tail(self.log.trim(), 500));
                    bail!(lost(reason.trim().trim_end_matches('.').into()))
                }
                Err(_) => {}
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use futures_util::stream;
    use proptest::prelude::*;

    use super::*;

    fn block_on<T>(work: impl Future<Output = T>) -> T {
        tokio::runtime::Builder::new_current_thread().enable_time().build().unwrap().block_on(work)
    }

    fn hear(chunks: Vec<Vec<u8>>, output: u64) -> Result<FromWorker> {
        let chunks = stream::iter(chunks).map(|chunk| Ok(Output::Messages(chunk.into())));
        block_on(Listener::new(chunks.boxed_local(), Limits { output, ..Limits::DRILL }, START_UP).next())
    }

    #[test]
    fn a_flood_ends_at_the_output_limit() {
        assert!(hear(vec![vec![b'x'; 600]; 9], 1000).unwrap_err().to_string().contains("output limit"));
    }

    #[test]
    fn a_slow_start_is_the_sandboxs_failure_and_a_slow_slice_is_not() {
        let moment = Duration::from_millis(1);
        let mut listener =
            Listener::new(stream::pending().boxed_local(), Limits { time: moment, ..Limits::DRILL }, moment);
        assert!(block_on(listener.next()).unwrap_err().is::<Disturbance>());
        listener.begin();
        assert_eq!(
            block_on(listener.next()).unwrap_err().to_string(),
            "the slice reached its time limit of 1ms (limits.time)"
        );
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn a_message_survives_any_split(reason in ".*", size in 1..9usize) {
            let line = serde_json::to_string(&FromWorker::Failed(reason.clone())).unwrap() + "\n";
            let heard = hear(line.as_bytes().chunks(size).map(Vec::from).collect(), 1 << 20);
            prop_assert!(matches!(heard, Ok(FromWorker::Failed(same)) if same == reason));
        }

        #[test]
        fn noise_is_an_error(chunks in prop::collection::vec(any::<Vec<u8>>(), 0..5)) {
            prop_assert!(hear(chunks, 1 << 20).is_err());
        }
    }
}
