//! Sandboxes that run only the user's own code, such as a teacher's tests. Each serves one slice at a
//! time. There are as many as there are jobs, and a few more workers wait ready for their turn.

use std::cell::RefCell;
use std::rc::{Rc, Weak};
use std::time::Duration;

use anyhow::{Context, Result, bail};
use futures_util::future::join_all;
use tokio::sync::{Mutex, Notify, Semaphore};
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;

use super::Lead;
use super::attempt::Attempt;
use super::conversation::Handed;
use super::line::{Close, Line, Order};
use crate::data::containment::Disturbance;
use crate::data::error::Interrupted;
use crate::data::event::{Action, Origin, Role};
use crate::data::protocol::{FromWorker, Job, ToWorker};

/// About what a pod takes to start. A referee that is free by then is the quicker way.
const WORTH_WAITING: Duration = Duration::from_secs(2);
/// With no referee left for this long, the waiting workers may be what leaves no room for one.
const STANDSTILL: Duration = Duration::from_secs(30);

pub struct Referees<'a> {
    idle: RefCell<Vec<Referee<'a>>>,
    /// Each with a handle that lasts as long as its referee.
    closes: RefCell<Vec<(Weak<()>, Close<'a>)>>,
    turns: Semaphore,
    /// Each referee holds a copy.
    alive: Rc<()>,
    freed: Notify,
    /// Held while the only one is started.
    first: Mutex<()>,
}

struct Referee<'a> {
    line: Line<'a>,
    is_ready: bool,
    _alive: [Rc<()>; 2],
}

impl<'a> Referees<'a> {
    pub fn new(jobs: usize) -> Self {
        Self {
            idle: RefCell::default(),
            closes: RefCell::default(),
            turns: Semaphore::new(jobs.min(Semaphore::MAX_PERMITS)),
            alive: Rc::default(),
            freed: Notify::new(),
            first: Mutex::default(),
        }
    }

    fn are_gone(&self) -> bool {
        Rc::strong_count(&self.alive) == 1
    }

    fn release(&self, referee: Referee<'a>) {
        self.idle.borrow_mut().push(referee);
        self.freed.notify_one();
    }

    async fn next_idle(&self) -> Referee<'a> {
        loop {
            if let Some(idle) = self.idle.borrow_mut().pop() {
                return idle;
            }
            self.freed.notified().await;
        }
    }

    async fn standstill(&self) {
        loop {
            let were_gone = self.are_gone();
            sleep(STANDSTILL).await;
            if were_gone && self.are_gone() {
                return;
            }
        }
    }

    /// One that cannot be removed now is left to the next command.
    pub(super) async fn dismiss(&self) {
        self.idle.take();
        join_all(self.closes.take().into_iter().map(|(_, close)| close)).await;
    }
}

impl<'a> Lead<'a> {
    /// While a gate holds the other slices up, their referees can get ready. Where room is short, one must exist
    /// before any worker takes it.
    pub(super) async fn call_referees(&self, attempt: &Attempt<'_>) -> Result<()> {
        if attempt.slice.refereed && self.sandbox.queues() {
            let _first = self.referees.first.lock().await;
            if attempt.alone {
                self.referees.idle.take();
            }
            if self.referees.are_gone() {
                self.referees.release(self.new_referee(attempt, &self.stop).await?);
            }
        } else if attempt.slice.gate && attempt.slice.refereed && attempt.retries == 0 {
            for _ in 0..self.jobs.min(self.plan.slices.len() / 2).max(1) {
                self.referees.release(self.new_referee(attempt, &self.stop).await?);
            }
        }
        Ok(())
    }

    async fn find_referee(&self, attempt: &Attempt<'_>) -> Result<Referee<'a>> {
        if !self.sandbox.queues() {
            // One that was started for a crowd would take a timeout for the crowd's doing.
            let idle = self.referees.idle.borrow_mut().pop().filter(|_| !attempt.alone);
            return if let Some(idle) = idle { Ok(idle) } else { self.new_referee(attempt, &self.stop).await };
        }
        if let Ok(idle) = timeout(WORTH_WAITING, self.referees.next_idle()).await {
            return Ok(idle);
        }
        let give_up = self.stop.child_token();
        let mut new = std::pin::pin!(self.new_referee(attempt, &give_up));
        let idle = tokio::select! {
            new = &mut new => return new,
            idle = self.referees.next_idle() => Some(idle),
            () = self.referees.standstill() => None,
        };
        give_up.cancel();
        new.await.into_iter().for_each(|late| self.referees.release(late));
        Ok(idle.ok_or(Disturbance { reason: "there was no room for a referee".into(), crowded: true })?)
    }

    /// All refereed slices of a plan withhold the same trees, so any referee will do.
    pub(super) async fn have_refereed(
        &self,
        attempt: &Attempt<'_>,
        worker: &mut Line<'_>,
        handed: &mut Handed,
    ) -> Result<()> {
        let _turn = self.stop.run_until_cancelled(self.referees.turns.acquire()).await.ok_or(Interrupted)??;
        let mut referee = self.find_referee(attempt).await?;
        self.stop
            .run_until_cancelled(self.umpire(attempt, &mut referee, worker, handed))
            .await
            .ok_or(Interrupted)??;
        // One whose case did not end well is never used again.
        self.referees.release(referee);
        Ok(())
    }

    async fn new_referee(&self, attempt: &Attempt<'_>, stop: &CancellationToken) -> Result<Referee<'a>> {
        let order = Order {
            image: self.setup.image.as_ref().context("the run has no image")?,
            job: Job::Referee { domain: self.setup.domain.clone() },
            mounts: attempt.slice.withheld.clone(),
            limits: attempt.slice.limits,
            alone: attempt.alone || self.jobs == 1,
            stop,
        };
        // Those that were discarded may hold the room that this one needs.
        let discarded =
            Vec::from_iter(self.referees.closes.borrow_mut().extract_if(.., |(own, _)| own.strong_count() == 0));
        join_all(discarded.into_iter().map(|(_, close)| close)).await;
        let ((line, close), own) = (Line::open(self.sandbox, self.run, order).await?, Rc::default());
        self.referees.closes.borrow_mut().push((Rc::downgrade(&own), close));
        Ok(Referee { line, is_ready: false, _alive: [self.referees.alive.clone(), own] })
    }

    /// Passes the referee's requests to the worker and its replies back. The output is the referee's alone.
    async fn umpire(
        &self,
        attempt: &Attempt<'_>,
        referee: &mut Referee<'_>,
        worker: &mut Line<'_>,
        handed: &mut Handed,
    ) -> Result<()> {
        let own = handed.evidence.take().unwrap_or_default();
        if !std::mem::replace(&mut referee.is_ready, true) {
            self.journal.record(Role::Worker, &Origin::default(), Action::Contained(referee.line.ready().await?))?;
        }
        referee.line.renew();
        referee.line.send(ToWorker::Case(attempt.slice.task.clone()));
        loop {
            match referee.line.next().await? {
                FromWorker::Relay(request) => {
                    worker.send(ToWorker::Relayed(request));
                    let FromWorker::Relay(reply) = worker.next().await? else { bail!("the worker did not reply") };
                    referee.line.send(ToWorker::Relayed(reply));
                }
                FromWorker::Tool(call) => {
                    self.journal.record(Role::Worker, &attempt.origin(), Action::ToolCall(call))?
                }
                FromWorker::Evidence(mut evidence) => {
                    evidence.claims.clone_from(&own.claims);
                    handed.evidence = Some(evidence);
                }
                FromWorker::Done { timed_out, .. } if handed.evidence.is_some() => {
                    handed.timed_out = timed_out;
                    return Ok(());
                }
                _ => bail!("the referee sent a message out of turn"),
            }
        }
    }
}
