//! One partition's state, and what each message of its log does. It has no I/O and no clock.

use std::time::Duration;

use anyhow::{Context, ensure};

use super::ClusterConfig;
use super::inquiry::Inquiry;
use super::messages::{Output, Outputs, or_too_large};
use super::names::{self, LogEntry, sender_token};
use super::reader::Message;
use super::recent_ids::RecentIds;
use super::shared_counts::{self, SharedPart};
use crate::codec;
use crate::daemon::Figures;
use crate::engine::{Code, Dependency, Engine, Invalidated, Limits, Rejection};
use crate::input::MAX_KEY_BYTES;
use crate::network::Network;
use crate::section::Section;
use crate::service::{Dispatcher, Notification, Notifications, Scope};
use crate::text::{Name, quoted};
use crate::wire::{Batch, Decoder, EmitFilter, Lines, Renderer, Service, sweep_period};

pub(super) struct Machine {
    partition: usize,
    config: ClusterConfig,
    service: Service,
    shared: SharedPart,
    /// The latest stamp in the log, since the Unix epoch.
    clock: Duration,
    recent: RecentIds,
    decoder: Decoder,
    batch: Batch,
    /// One for replies, and one that leaves the estimates out of alerts.
    renderers: [Renderer; 2],
}

impl Machine {
    pub fn new(
        partition: usize,
        config: &ClusterConfig,
        network: Network,
        snapshot: Option<&[u8]>,
    ) -> anyhow::Result<Self> {
        let (rules, usual) = (&config.rules, Limits::default());
        let cache_bytes = usual.cache_bytes / config.partitions;
        let (mut clock, mut recent, mut shared) =
            (Duration::ZERO, RecentIds::default(), SharedPart::new(&network));
        let history_bytes = (rules.max_history_mb << 20) / config.partitions;
        let limits = Limits { keys: rules.max_keys, cache_bytes, history_bytes, ..usual };
        let mut state = Dispatcher::new(Engine::with_limits(network, limits));
        if let Some(snapshot) = snapshot {
            (clock, recent) = restore(snapshot, &mut state, &mut shared)
                .context("its snapshot cannot be read")?;
        }
        state.engine.go_live();
        if rules.webhook {
            state.notify((Notifications::LIMIT / config.partitions).max(1 << 18));
        }
        state.engine.track_losses();
        let (service, filter) = (Service::around(state), EmitFilter::new(rules.emit, 0.0));
        let replies = Renderer { filter, filters_replies: true, ..Renderer::new(rules.precision) };
        Ok(Self {
            partition,
            config: config.clone(),
            batch: Batch::new(service.schema().clone()),
            service,
            shared,
            clock,
            recent,
            decoder: Decoder::new(Lines::new(rules.max_line_bytes), None),
            renderers: [replies, Renderer::brief(rules.precision)],
        })
    }

    pub fn snapshot(&self) -> Vec<u8> {
        let (mut bytes, SharedPart { own, others }) = (codec::snapshot_header(), &self.shared);
        let clock = self.clock.as_nanos() as u64;
        Section::Partition { clock, own: own.into(), others: others.into() }.put(&mut bytes);
        Section::RecentIds(self.recent.list()).put(&mut bytes);
        codec::checkpoint(&self.service.dispatcher, Default::default(), usize::MAX, &mut bytes);
        bytes
    }

    /// Its accepted events, its keys, and what it has itself counted on shared nodes.
    pub fn totals(&self) -> (u64, usize, Vec<f64>) {
        let engine = &self.service.dispatcher.engine;
        (engine.stats().events, engine.stats().keys, self.shared.own_now(engine))
    }

    /// The changes that wait for a webhook, oldest first.
    pub fn notifications(&self) -> impl Iterator<Item = &Notification> {
        self.service.dispatcher.notifications.waiting()
    }

    pub fn has_pending_replays(&self) -> bool {
        self.service.dispatcher.engine.has_pending_replays()
    }

    pub fn figures(&self) -> Figures {
        Figures::of(&self.service.dispatcher)
    }

    /// Carries its state over to another model, as one server would.
    pub fn reload(&mut self, network: &Network, reset: &[Name]) -> Result<(), Invalidated> {
        // What the other partitions have counted on shared nodes is carried over apart from the sums.
        let engine = self.service.engine_mut();
        let mut others = Engine::new(Network::clone(engine.network()));
        SharedPart::new(engine.network()).merge(&mut others, self.shared.others.clone());
        engine.set_time(self.clock);
        self.service.reload(network.clone(), reset)?;
        others.reload(network.clone(), reset)?;
        self.shared = SharedPart::subtract_others(&self.service.dispatcher.engine, &others);
        Ok(())
    }

    /// The sum of what some partitions have counted.
    pub fn sum<'a>(&self, parts: impl Iterator<Item = &'a [f64]>) -> Vec<f64> {
        let network = self.service.dispatcher.engine.network();
        let mut sums = vec![0.0; self.shared.others.len()];
        parts.for_each(|part| shared_counts::add(network, &mut sums, part, 1.0));
        sums
    }

    /// What it takes the other partitions to have counted.
    pub fn others(&self) -> &[f64] {
        &self.shared.others
    }

    /// When time alone will next change something.
    pub fn due(&mut self) -> Option<Duration> {
        let sweep = self.next_sweep().filter(|_| self.service.engine_mut().stats().keys > 0);
        let tick = self.service.engine_mut().next_tick();
        tick.map(|nanos| Duration::from_nanos(nanos.max(0) as u64)).into_iter().chain(sweep).min()
    }

    fn next_sweep(&self) -> Option<Duration> {
        let period = sweep_period(self.config.rules.forget_idle?).as_millis() as u64;
        Some(Duration::from_millis((self.clock.as_millis() as u64 / period + 1) * period))
    }

    /// Takes the log's next message.
    pub fn apply(&mut self, message: &Message) -> Vec<Output> {
        let (mut outputs, payload) = (Outputs::default(), &message.inner.payload);
        self.pass_time(message.time, &mut outputs);
        if self.recent.is_repeat(message.id(), self.clock) {
            return outputs.list;
        }
        let (partition, partitions) = (self.partition, self.config.partitions);
        match LogEntry::of(&message.inner.subject) {
            LogEntry::Keyed(token) => {
                let key = names::key(token);
                let text =
                    self.answer(payload, key.as_deref(), &mut outputs, self.key_check(token));
                let key = key.filter(|key| key.len() <= MAX_KEY_BYTES);
                if !text.is_empty() {
                    outputs.add_lines("replies", &names::token(key.as_deref()), text);
                }
            }
            LogEntry::Batch(sender) => {
                let text = self.answer(payload, None, &mut outputs, |key| {
                    match names::partition(&names::token(key), partitions) == partition {
                        true => Ok(()),
                        false => Err(
                            "this key is in another partition than the line's first; send its event on a line of its own"
                                .into(),
                        ),
                    }
                });
                outputs.add_lines("replies", &sender_token(sender), text);
            }
            LogEntry::Merge => {
                let others = serde_json::from_slice(payload).unwrap_or_default();
                self.shared.merge(self.service.engine_mut(), others);
            }
            LogEntry::Posted => {
                let (settled, queue) = (
                    serde_json::from_slice::<Vec<_>>(payload),
                    &mut self.service.dispatcher.notifications,
                );
                settled
                    .into_iter()
                    .flatten()
                    .for_each(|(id, was_delivered)| queue.settle(id, was_delivered));
            }
            LogEntry::Tick => {}
        }
        outputs.list
    }

    /// Gives one turn to some questions that are not in the log, and returns their answer once it is
    /// whole. So that they change nothing, their present stops short of whatever is due next.
    pub fn ask(&mut self, now: Duration, inquiry: &mut Inquiry) -> Option<Vec<u8>> {
        // Only the log may start a replay, so they wait for the tick that does.
        if self
            .service
            .dispatcher
            .engine
            .is_blocked(names::key(&inquiry.token).as_deref(), Dependency::Counts)
        {
            return None;
        }
        let limit = self.due().map_or(now, |due| due.saturating_sub(Duration::from_nanos(1)));
        self.service.engine_mut().set_time(now.min(limit).max(self.clock));
        let (token, clock) = (inquiry.token.clone(), self.clock.as_nanos() as i64);
        let admit = admitting(Scope::Question, self.key_check(&token));
        inquiry.take_turn(&mut self.service, &mut self.renderers[0], clock, admit).map(or_too_large)
    }

    pub fn inquiry(&self, token: &str, payload: &[u8]) -> Inquiry {
        Inquiry::new(
            Batch::new(self.service.schema().clone()),
            self.config.rules.max_line_bytes,
            token,
            payload,
        )
    }

    fn pass_time(&mut self, time: Duration, outputs: &mut Outputs) {
        let sweep = self.config.rules.forget_idle.filter(|_| self.next_sweep() <= Some(time));
        self.clock = self.clock.max(time);
        self.service.engine_mut().set_time(self.clock);
        let now = self.clock.as_nanos() as i64;
        while self.service.engine_mut().next_tick().is_some_and(|due| due < now) {
            outputs.add_silence(&mut self.renderers, &self.service.tick());
        }
        let mut next = sweep.map(|idle| (idle, 0));
        while let Some((idle, cursor)) = next {
            let (batch, cursor) = self.service.forget_idle(idle, cursor);
            outputs.add_silence(&mut self.renderers, &batch);
            next = cursor.map(|cursor| (idle, cursor));
        }
    }

    /// Says why a key does not belong on the subject that ends in `token`, if it does not.
    fn key_check<'a>(
        &self,
        token: &'a str,
    ) -> impl Fn(Option<&str>) -> Result<(), String> + use<'a> {
        let is_here = names::partition(token, self.config.partitions) == self.partition;
        move |given| match names::token(given) {
            wanted if wanted == token && is_here => Ok(()),
            wanted if wanted == token => {
                Err("the subject is not UTF-8, or is not for events".into())
            }
            wanted => Err(format!(
                "the key {} belongs on a subject that ends in {}, not {}",
                quoted(given.unwrap_or_default()),
                quoted(&wanted),
                quoted(token)
            )),
        }
    }

    fn answer(
        &mut self,
        payload: &[u8],
        key: Option<&str>,
        outputs: &mut Outputs,
        belongs: impl Fn(Option<&str>) -> Result<(), String>,
    ) -> Vec<u8> {
        let Self { service, decoder, batch, renderers: [renderer, brief], clock, .. } = self;
        let admit = admitting(Scope::Change, belongs);
        decoder.restart(payload);
        let fill = |batch: &mut Batch| {
            decoder.fill(batch, clock.as_nanos() as i64).inspect(|_| batch.confine(key, &admit))
        };
        let mut text = Vec::new();
        let answered = service.answer_all(batch, fill, |batch| {
            outputs.add_alerts(brief, batch);
            while renderer.render(batch, &mut text) {}
        });
        answered.map(|()| text).expect("only a table can fail")
    }
}

/// Takes in a snapshot of any version, and returns its clock and its recent ids.
fn restore(
    snapshot: &[u8],
    state: &mut Dispatcher,
    shared: &mut SharedPart,
) -> anyhow::Result<(Duration, RecentIds)> {
    let sections = codec::upgrade_snapshot(snapshot)?;
    let rest = &mut &sections[..];
    let Section::Partition { clock, own, others } = Section::take(rest)? else {
        anyhow::bail!("it does not start with its partition");
    };
    ensure!(
        [&own, &others].iter().all(|counts| shared.fits(state.engine.network(), counts)),
        "its shared counts do not fit the model"
    );
    *shared = SharedPart { own: own.into(), others: others.into() };
    let (mut after, mut recent) = (*rest, RecentIds::default());
    if let Ok(Section::RecentIds(list)) = Section::take(&mut after) {
        (*rest, recent) = (after, RecentIds::new(list));
    }
    codec::restore(state, rest)?;
    codec::finish(state)?;
    Ok((Duration::from_nanos(clock), recent))
}

/// Lets in the requests up to a scope, for the keys that belong.
fn admitting(
    most: Scope,
    belongs: impl Fn(Option<&str>) -> Result<(), String>,
) -> impl Fn(Option<&str>, Scope) -> Result<(), Rejection> {
    move |key, scope| {
        allow(scope, most).and_then(|()| belongs(key).map_err(|cause| Code::BadKey.because(cause)))
    }
}

fn allow(scope: Scope, most: Scope) -> Result<(), Rejection> {
    match scope {
        _ if scope <= most => Ok(()),
        Scope::Fleet => Err(
            "a cluster takes only operations on one key; for totals, request its `stats` subject",
        ),
        _ => Err("a request can only ask; publish what changes a key on its `events` subject"),
    }
    .map_err(|cause| Code::BadOp.because(cause))
}
