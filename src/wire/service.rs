//! Takes each request of a batch to the dispatcher, in rounds, and follows changes to the model.

use std::io;
use std::sync::Arc;
use std::time::Instant;

use foldhash::HashSet;
use tracing::{info, warn};

use super::decode::{DEFAULT_LINE_LIMIT, MOST_UNKNOWN_FIELDS};
use super::encode::notifications;
use super::line::{Action, MISDATED};
use super::{Batch, Decoder, Dialect, Lines, Parser, Precision, Renderer, Schema, Stream};
use crate::engine::{Engine, Invalidated};
use crate::input::{Mapping, reload_engine, set_engine_zone};
use crate::network::{Nanos, Network};
use crate::service::{Dispatcher, Reply};
use crate::text::{Name, nearest, quoted};

/// How many lines' keys are fetched from memory at a time.
const LOOKAHEAD: usize = 64;
const MOST_SKIPPED_TOPICS: usize = 20;

/// An engine that speaks the line protocol.
#[derive(Debug)]
pub struct Service {
    pub(crate) dispatcher: Dispatcher,
    schema: Arc<Schema>,
    /// For lines that were parsed before the model changed.
    parser: Parser,
    /// The buffers of [`answer`](Self::answer).
    stream: Option<Box<Stream>>,
    /// The time that it last gave the engine. If the engine has another, its owner is keeping time.
    clock: Option<Nanos>,
    logged: Logged,
}

/// What has been logged, since each is worth saying only once.
#[derive(Debug, Default)]
struct Logged {
    unknown_fields: HashSet<Name>,
    overshadowing: bool,
    /// The topics of skipped lines, or the empty text for those that have none.
    skipped: HashSet<Name>,
    misdating: bool,
    unread_time: bool,
}

impl Service {
    /// Wraps an engine.
    pub fn new(engine: Engine) -> Self {
        Self::around(Dispatcher::new(engine))
    }

    pub(crate) fn around(mut dispatcher: Dispatcher) -> Self {
        set_engine_zone(&mut dispatcher.engine);
        let schema = Schema::new(dispatcher.engine.network().clone());
        let (parser, stream, clock, logged) = Default::default();
        let mut service = Self { dispatcher, schema, parser, stream, clock, logged };
        service.catch_up();
        service
    }

    /// The engine.
    pub fn engine_mut(&mut self) -> &mut Engine {
        &mut self.dispatcher.engine
    }

    /// Goes on with an edited model, as [`Engine::reload`] allows.
    pub fn reload(&mut self, network: Network, reset: &[Name]) -> Result<(), Invalidated> {
        reload_engine(self.engine_mut(), network, reset).inspect(|()| self.catch_up())
    }

    /// Answers some lines on this thread, and appends the replies to `out`. They arrive at the
    /// machine's time, unless the engine has been [given one](Engine::set_time).
    ///
    /// ```
    /// use beliefd::wire::{Precision, Service};
    ///
    /// let network = beliefd::formats::parse("nodes.door.states = ['open', 'shut']")?;
    /// let mut service = Service::new(beliefd::engine::Engine::new(network));
    /// let mut reply = Vec::new();
    /// service.answer(br#"{"door": "shut"}"#, Precision::Single, &mut reply);
    /// assert!(reply.starts_with(br#"{"seq":1,"beliefs":{"door":{"open":0.0,"shut":1.0}}"#));
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn answer(&mut self, text: &[u8], precision: Precision, out: &mut Vec<u8>) {
        let new = |service: &Self| Box::new(service.stream(None, DEFAULT_LINE_LIMIT, precision));
        let kept = self.stream.take().filter(|stream| stream.renderer.precision() == precision);
        let mut stream = kept.unwrap_or_else(|| new(self));
        stream.decoder.restart(text);
        self.feed(&mut stream, &[], out).expect("only a table can fail");
        self.stream = Some(stream);
    }

    /// Starts a stream of JSON lines or, with a dialect, of CSV or TSV. A line that is longer than
    /// `line_limit` bytes will be rejected.
    pub fn stream(
        &self,
        table: Option<Dialect>,
        line_limit: usize,
        precision: Precision,
    ) -> Stream {
        let decoder = Decoder::new(Lines::new(line_limit), table);
        Stream {
            decoder,
            batch: Batch::new(self.schema.clone()),
            renderer: Renderer::new(precision),
        }
    }

    /// Answers the whole lines that a stream has once `bytes` have come. No bytes end it. An error
    /// means that a table cannot be read at all.
    pub fn feed(&mut self, stream: &mut Stream, bytes: &[u8], out: &mut Vec<u8>) -> io::Result<()> {
        if self.dispatcher.engine.get_time() == self.clock {
            self.engine_mut().set_time(crate::clock::now());
            self.clock = self.dispatcher.engine.get_time();
        }
        let Stream { decoder, batch, renderer } = stream;
        let now = self.dispatcher.engine.get_time().unwrap_or_default();
        renderer.style.show_messages = self.dispatcher.engine.shows_messages();
        decoder.room().extend_from_slice(bytes);
        decoder.arrived(bytes.len());
        let fill = |batch: &mut Batch| decoder.fill(batch, now);
        self.answer_all(batch, fill, |batch| while renderer.render(batch, out) {})
    }

    /// Answers batches on this thread for as long as `fill` gives one, and shows each round.
    pub(crate) fn answer_all<E>(
        &mut self,
        batch: &mut Batch,
        mut fill: impl FnMut(&mut Batch) -> Result<bool, E>,
        mut show: impl FnMut(&mut Batch),
    ) -> Result<(), E> {
        batch.adopt(&self.schema);
        while fill(batch)? {
            while !batch.is_finished() {
                self.apply(batch);
                show(batch);
            }
        }
        Ok(())
    }

    /// The model as it stands, for a new [`Batch`].
    pub(crate) fn schema(&self) -> &Arc<Schema> {
        &self.schema
    }

    /// Answers the next round of a batch's lines, in place of the last round's replies.
    pub(crate) fn apply(&mut self, batch: &mut Batch) {
        batch.start_round();
        // Making a whole schema after each of many added nodes would take quadratic time.
        let mut mapping = None;
        let deadline =
            batch.bounds.turn.filter(|_| batch.len() > 1).map(|turn| Instant::now() + turn);
        while !batch.is_finished() && batch.report.size() < batch.bounds.numbers {
            let index = batch.round_start + batch.replies.len();
            let network = self.dispatcher.engine.network();
            if !Arc::ptr_eq(&batch.parsed_with.network, network) {
                mapping.take_if(|_| matches!(batch.replies.last(), Some(Reply::Added(_))));
                let mapping = mapping.get_or_insert_with(|| Mapping::new(network));
                self.parser.again((network, mapping), batch, index);
            }
            if index.is_multiple_of(LOOKAHEAD) {
                let coming =
                    batch.lines[index..].iter().take(LOOKAHEAD).filter(|line| line.is_event());
                self.dispatcher
                    .engine
                    .prefetch_keys(coming.filter_map(|line| line.key(&batch.text)));
            }
            // A round that takes turns with other clients runs a long replay one slice at a time.
            if batch.bounds.turn.is_some()
                && self.dispatcher.engine.has_pending_replays()
                && batch.run_blocking_slice(index, &mut self.dispatcher)
            {
                break;
            }
            batch.answer(index, &mut self.dispatcher);
            // Reading the clock costs too much to do after every quick event.
            if let Some(deadline) = deadline
                && (batch.answered().is_power_of_two()
                    || index.is_multiple_of(LOOKAHEAD)
                    || !batch.lines[index].is_event())
                && Instant::now() > deadline
            {
                break;
            }
        }
        self.catch_up();
        batch.answered_with = self.schema.clone();
        self.queue_notifications(batch);
        self.logged.log(batch);
    }

    /// Queues a round's changes of alerts, if a webhook wants them.
    pub(super) fn queue_notifications(&mut self, batch: &Batch) {
        let Dispatcher { engine, notifications: queue, .. } = &mut self.dispatcher;
        let (now, before) = (engine.get_time().unwrap_or_default(), queue.dropped);
        if queue.limit > 0 {
            batch
                .news()
                .flat_map(|news| notifications(news, &batch.answered_with, now))
                .for_each(|change| queue.push(change));
        }
        if queue.dropped.checked_ilog2() > before.checked_ilog2() {
            warn!(
                "the webhook's queue is full, so its oldest changes are dropped: {} so far",
                queue.dropped
            );
        }
    }

    /// Follows a change to the network, and logs the engine's warnings.
    fn catch_up(&mut self) {
        let engine = &mut self.dispatcher.engine;
        if !Arc::ptr_eq(&self.schema.network, engine.network()) {
            self.schema = Schema::new(engine.network().clone());
        }
        engine.take_notices().into_iter().for_each(|notice| warn!("{notice}"));
    }
}

impl Logged {
    fn log_skipped(&mut self, batch: &Batch) {
        for line in batch.lines.iter().filter(|line| matches!(line.action, Action::Skipped)) {
            let text = &batch.text[line.text.range()];
            let topic = match batch.origins.get((line.number as usize).wrapping_sub(1)) {
                Some(origin) => origin.topic(text),
                None if self.skipped.contains("") || self.skipped.len() >= MOST_SKIPPED_TOPICS => {
                    return;
                }
                None => {
                    text.split_once(r#""topic":""#).and_then(|(_, rest)| rest.split('"').next())
                }
            };
            if self.skipped.len() < MOST_SKIPPED_TOPICS
                && self.skipped.insert(topic.unwrap_or_default().into())
            {
                let what = topic.map_or(format!("line {}", line.number), |topic| {
                    format!("a message on {}", quoted(topic))
                });
                info!(
                    "skipped {what}, and will skip others like it: [input] leaves it out, or it names no node"
                );
            }
        }
    }

    fn log(&mut self, batch: &mut Batch) {
        if !batch.is_finished() {
            return;
        }
        let network = &*batch.answered_with.network;
        if batch.overshadowed && !std::mem::replace(&mut self.overshadowing, true) {
            warn!(
                "a line with `node` and `value` is that one reading, so its other readings were \
                 ignored; to send several, give each a field of its own"
            );
        }
        if batch.has_misdated && !std::mem::replace(&mut self.misdating, true) {
            warn!("{MISDATED}");
        }
        if let Some(why) = &batch.unread_time
            && !std::mem::replace(&mut self.unread_time, true)
        {
            warn!(
                "events whose time cannot be read are taken to have none, and so in the order that they come: {why}"
            );
        }
        let input = &network.input;
        if input.skip_unknown
            || input.only.is_some()
            || input.except.is_some()
            || input.batch.is_some()
            || input.senml
        {
            self.log_skipped(batch);
        }

        let is_read = |name: &str| {
            network
                .id(name)
                .is_some_and(|id| network.field(id).is_none() && !network.program.is_derived(id))
        };
        for name in batch.unknown_fields.drain(..).filter(|name| !is_read(name)) {
            if self.unknown_fields.len() < MOST_UNKNOWN_FIELDS
                && self.unknown_fields.insert(name.clone())
            {
                let is_derived = network.id(&name).is_some_and(|id| network.program.is_derived(id));
                let near = nearest(&name, network.read_fields().take(1000).map(Name::as_str));
                let hint = near.map(|node| format!("; did you mean {}?", quoted(node)));
                let (name, hint) = (quoted(&name), hint.unwrap_or_default());
                match is_derived {
                    true => warn!("ignoring the field {name}, since that node is derived"),
                    false => warn!("ignoring the field {name}, which names no node{hint}"),
                }
            }
        }
    }
}
