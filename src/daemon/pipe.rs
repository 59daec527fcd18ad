//! A feed in, and replies out, on as many cores as can help.
//!
//! ```text
//! lane 1:  parse 1 | apply 1 | render 1 | write 1 | parse 3 | ...
//! lane 2:            parse 2 | apply 2 | render 2 | write 2 | ...
//! ```
//!
//! Each lane is a thread that takes a batch through every step, so the batch stays in one core's
//! cache and a busy lane seldom waits. The feed, the engine and the output each go round the lanes
//! in the same order, through channels, which keeps the replies in order.

use std::io::{ErrorKind, Write};
use std::sync::{Arc, Mutex};

use anyhow::{Context, Result, anyhow};
use crossbeam_channel::{Receiver, Sender};
use tracing::warn;

use super::commit::{Changes, Commit, commit_all};
use super::source::FULL_BATCH;
use super::{Feed, Tally};
use crate::store::{Journal, Store};
use crate::wire::{Batch, Emit, Renderer, Service, readable};

/// Parsing and the engine are each one lane's work at a time, so more would only wait.
const MOST_LANES: usize = 4;
/// Batches are sized to give about this much text, which stays in a core's cache.
const TEXT_BYTES: usize = 384 << 10;
/// The most rounds that may wait for the store, which then commits them together.
const BACKLOG: usize = 32;

const UNWRITTEN: &str = "cannot write the replies";

/// What answers a feed.
pub struct Pipe {
    pub service: Service,
    /// Where its changes go, if they are kept. No reply is written before its event is stored.
    pub state: Option<(Journal, Store)>,
    pub renderer: Renderer,
    /// Whether replies are then turned into text for people.
    pub readable: bool,
}

enum Sink {
    Direct(Box<dyn Write + Send>),
    /// To the thread that stores a round's changes, and then writes its text.
    Stored(Sender<Commit<Vec<u8>>>),
}

/// A lane's place in the round that something goes.
struct Turn<T> {
    from: Receiver<Box<T>>,
    to: Sender<Box<T>>,
}

impl<T> Turn<T> {
    /// A place for each lane, of which the first has `item` waiting.
    fn ring(lanes: usize, item: T) -> impl Iterator<Item = Self> {
        let (mut senders, receivers): (Vec<_>, Vec<_>) =
            (0..lanes).map(|_| crossbeam_channel::bounded(1)).unzip();
        _ = senders[0].send(Box::new(item));
        senders.rotate_left(1);
        receivers.into_iter().zip(senders).map(|(from, to)| Self { from, to })
    }

    /// `None` once the lane before has ended.
    fn take(&self) -> Option<Box<T>> {
        self.from.recv().ok()
    }

    fn pass(&self, item: Box<T>) {
        _ = self.to.send(item);
    }
}

struct Lane {
    feed: Turn<Feed>,
    engine: Turn<(Service, Option<Journal>)>,
    /// With the renderer for a filter that has to see every update in order.
    output: Turn<(Sink, Renderer)>,
    renderer: Renderer,
    readable: bool,
    tally: Arc<Mutex<Tally>>,
}

impl Pipe {
    /// Answers every line. It stops when whoever reads `output` has had enough, which is an error
    /// only if state is kept, and may then leave a thread waiting for input.
    pub fn run(self, feed: Feed, output: impl Write + Send + 'static) -> Result<Tally> {
        let Self { service, state, renderer, readable } = self;
        let ((journal, store), (commits, waiting)) =
            (state.unzip(), crossbeam_channel::bounded(BACKLOG));
        let (sink, keeper) = match store {
            Some(store) => (Sink::Stored(commits), Some((store, output))),
            None => (Sink::Direct(Box::new(output)), None),
        };
        let count = std::thread::available_parallelism().map_or(1, |n| n.get().min(MOST_LANES));
        let (batch, tally) = (Batch::new(service.schema().clone()), Arc::<Mutex<Tally>>::default());
        let (end, ends) = crossbeam_channel::unbounded();
        let turns = Turn::ring(count, feed).zip(Turn::ring(count, (service, journal)));
        for ((feed, engine), output) in turns.zip(Turn::ring(count, (sink, renderer.clone()))) {
            let (renderer, tally) = (renderer.clone(), tally.clone());
            let lane = Lane { feed, engine, output, renderer, readable, tally };
            let (batch, end) = (batch.clone(), end.clone());
            std::thread::Builder::new()
                .name("lane".into())
                .spawn(move || end.send(lane.work(batch)))?;
        }
        if let Some((store, mut output)) = keeper {
            let cut_short = |error| {
                anyhow!("{UNWRITTEN}: {error}; the state has only a first part of the input")
            };
            // A pipe never reloads its model, so it sends no `Changes::Rewrite`.
            let rewrites = crossbeam_channel::never();
            commit_all(store, &waiting, rewrites, |text| {
                output.write_all(&text).map_err(cut_short)
            })?;
        }
        // If the feed fails, what it gave before is still answered.
        let mut outcome = Ok(());
        for error in ends.iter().take(count).filter_map(Result::err) {
            let is_unwritten = error.downcast_ref() == Some(&UNWRITTEN);
            match error.downcast_ref::<std::io::Error>().filter(|_| is_unwritten) {
                Some(cause) if cause.kind() == ErrorKind::BrokenPipe => break,
                Some(_) => return Err(error),
                None => outcome = Err(error),
            }
        }
        outcome.map(|()| *tally.lock().expect("no holder panics"))
    }
}

impl Lane {
    fn work(mut self, mut batch: Batch) -> Result<()> {
        let (mut text, mut wanted) = (Vec::new(), 256);
        while let Some(mut feed) = self.feed.take() {
            let mut held = None;
            let latest = || {
                held = held.take().or_else(|| self.engine.take());
                held.as_deref().map(|(service, _)| service.schema().clone())
            };
            if !feed.fill(&mut batch, wanted, latest)? {
                return match held.or_else(|| self.engine.take()) {
                    Some(engine) => self.report_revealed_alerts(*engine),
                    None => Ok(()),
                };
            }
            self.feed.pass(feed);
            let (mut held, mut outlet, mut written) =
                (held.or_else(|| self.engine.take()), None, 0);
            while let Some((service, journal)) = held.as_deref_mut() {
                service.engine_mut().set_time(crate::clock::now());
                service.apply(&mut batch);
                let entries = journal.as_mut().map(|j| j.entries(&mut service.dispatcher));
                if let Some(engine) = held.take_if(|_| batch.is_finished()) {
                    self.engine.pass(engine);
                }
                self.tally.lock().expect("no holder panics").add(&batch);

                let (is_ordered, readable) = (self.renderer.remembers(), self.readable);
                if !is_ordered {
                    render(&mut self.renderer, &mut batch, readable, &mut text);
                }
                outlet = outlet.or_else(|| self.output.take());
                let Some((sink, ordered)) = outlet.as_deref_mut() else { return Ok(()) };
                if is_ordered {
                    render(ordered, &mut batch, readable, &mut text);
                }
                written += text.len();
                match sink {
                    Sink::Direct(output) => output.write_all(&text).context(UNWRITTEN)?,
                    Sink::Stored(commits) => {
                        let next = Vec::with_capacity(text.len());
                        let full = std::mem::replace(&mut text, next);
                        commits.send((Changes::Entries(entries.unwrap_or_default()), full))?;
                    }
                }
            }
            outlet.into_iter().for_each(|outlet| self.output.pass(outlet));
            wanted = FULL_BATCH.min(TEXT_BYTES * batch.len() / written.max(1));
        }
        Ok(())
    }

    /// At the end of the input, reports the alerts that deferred replays have revealed and that no
    /// reply has carried.
    fn report_revealed_alerts(&self, engine: (Service, Option<Journal>)) -> Result<()> {
        let (mut service, mut journal) = engine;
        let emit = self.renderer.get_emit();
        // `Emit::All` promises one reply for each line. Stored alerts wait for the next run.
        if emit == Emit::None || (emit == Emit::All && journal.is_some()) {
            return Ok(());
        }
        let mut batch = service.report_revealed_alerts();
        if batch.is_empty() {
            return Ok(());
        }
        let Some(mut outlet) = self.output.take() else { return Ok(()) };
        let (sink, renderer) = &mut *outlet;
        let mut text = Vec::new();
        render(renderer, &mut batch, self.readable, &mut text);
        match sink {
            Sink::Direct(_) if emit == Emit::All => {
                let updates = String::from_utf8_lossy(&text);
                warn!("late events revealed alerts after the last reply: {}", updates.trim_end());
            }
            Sink::Direct(output) => output.write_all(&text).context(UNWRITTEN)?,
            Sink::Stored(commits) => {
                let entries = journal.as_mut().map(|j| j.entries(&mut service.dispatcher));
                commits.send((Changes::Entries(entries.unwrap_or_default()), text))?;
            }
        }
        Ok(())
    }
}

fn render(renderer: &mut Renderer, batch: &mut Batch, for_people: bool, text: &mut Vec<u8>) {
    text.clear();
    while renderer.render(batch, text) {}
    if for_people {
        *text = readable(text);
    }
}
