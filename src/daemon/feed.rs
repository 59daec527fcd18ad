//! Several sources as one stream of batches: in turn, or in order of time.

use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use foldhash::HashMap;
use tracing::{info, warn};

use super::sorter::{Sorted, Sorter};
use super::source::{FULL_BATCH, Reader};
use super::{Reading, Source, Tally};
use crate::clock;
use crate::network::{EARLY, Nanos, Network};
use crate::text::{Name, listing};
use crate::wire::{Batch, Parser, SavedKind, Schema, Service};

pub struct Feed {
    reading: Reading,
    waiting: std::vec::IntoIter<Source>,
    current: Option<Current>,
    /// The model for requests that cannot be parsed again.
    schema: Option<Arc<Schema>>,
    /// How many requests it has given.
    requests: usize,
}

enum Current {
    AsGiven(Box<Reader>),
    ByTime(Box<ByTime>),
}

impl Feed {
    /// Unless they are merged, no source is opened before its turn.
    pub fn new(sources: Vec<Source>, reading: Reading) -> Self {
        Self { reading, waiting: sources.into_iter(), current: None, schema: None, requests: 0 }
    }

    /// Applies every line on this thread in order of time, for a command that wants results and not
    /// replies, and shows each answered round. Rejections are logged.
    pub fn through(mut self, service: &mut Service, mut show: impl FnMut(&Batch)) -> Result<Tally> {
        let (mut batch, mut tally) = (Batch::new(service.schema().clone()), Tally::default());
        service.engine_mut().set_time(clock::now());
        (self.reading.all_recorded, self.reading.sorts) = (true, true);
        let is_one = self.waiting.len() == 1;
        let fill = |batch: &mut Batch| {
            self.fill(batch, FULL_BATCH, || None).inspect(|_| batch.unknown_fields.clear())
        };
        service.answer_all(&mut batch, fill, |batch| {
            tally.add(batch);
            for (line, file, why) in batch.rejections_by_file() {
                let file =
                    file.filter(|_| !is_one).map_or(String::new(), |file| format!(" of {file}"));
                warn!("line {line}{file}: {}", why.message);
            }
            show(batch);
        })?;
        Ok(tally)
    }

    /// Shows every batch in order of time, as a model reads it, and applies none.
    pub fn each(mut self, network: &Network, mut show: impl FnMut(&Batch)) -> Result<()> {
        let mut batch = Batch::new(Schema::new(Arc::new(network.clone())));
        (self.reading.all_recorded, self.reading.sorts) = (true, true);
        while self.fill(&mut batch, FULL_BATCH, || None)? {
            show(&batch);
        }
        Ok(())
    }

    /// Refills `batch` with about `wanted` requests as soon as there is one, and says whether there was.
    ///
    /// A table's rows cannot be parsed again. So before one, `latest` gives the model as it will be
    /// after all earlier requests, unless `batch` is sure to have that.
    pub(super) fn fill(
        &mut self,
        batch: &mut Batch,
        wanted: usize,
        mut latest: impl FnMut() -> Option<Arc<Schema>>,
    ) -> Result<bool> {
        loop {
            self.schema.iter().for_each(|schema| batch.adopt(schema));
            let is_filled = match &mut self.current {
                Some(Current::AsGiven(reader)) => reader.fill(batch, wanted)?,
                Some(Current::ByTime(sorted)) => sorted.fill(batch, wanted)?,
                None => false,
            };
            if is_filled {
                self.requests += batch.len();
                return Ok(true);
            }
            self.current = None;
            let Some(source) = self.waiting.next() else { return Ok(false) };
            let Self { reading, requests, .. } = *self;
            let open = |source: &Source| Reader::new(source.clone(), reading, requests);
            let mut first = open(&source)?;
            let is_table = first.is_table();
            self.schema = (is_table || reading.sorts).then(&mut latest).flatten();
            let schema = self.schema.clone().unwrap_or_else(|| batch.next_schema().clone());
            let mut sources = vec![source];
            sources.extend(self.waiting.by_ref().take(if reading.sorts { usize::MAX } else { 0 }));

            let needs_sorting = match reading.sorts {
                // Replies name their lines whatever the order turns out to be.
                true if !reading.all_recorded || sources.len() > 1 || !first.is_file() => true,
                true => first_out_of_order(&mut first, &schema, false)?.is_some(),
                false if is_table && first.is_file() && schema.network.minds_order() => {
                    let line = first_out_of_order(&mut first, &schema, true)?;
                    let source = &sources[0];
                    line.inspect(|line| info!("line {line} of {source} is out of order, so the file is read in order of time")).is_some()
                }
                false => false,
            };
            self.current = Some(match needs_sorting {
                false => Current::AsGiven(Box::new(first)),
                true => {
                    let readers = [Ok(first)].into_iter().chain(sources[1..].iter().map(open));
                    self.schema = Some(schema.clone());
                    Current::ByTime(Box::new(ByTime::new(&sources, readers, &schema)?))
                }
            });
        }
    }
}

/// The first line of a file that is earlier than one before it, of any key or of its own. The
/// reader is then at the start again.
fn first_out_of_order(
    reader: &mut Reader,
    schema: &Arc<Schema>,
    by_key: bool,
) -> Result<Option<u64>> {
    let (mut batch, mut clocks) = (Batch::new(schema.clone()), HashMap::<Name, Nanos>::default());
    let (mut latest, mut found) = (Nanos::MIN, None);
    while found.is_none() && reader.may_have_times() && reader.fill(&mut batch, FULL_BATCH)? {
        found = batch.times().find_map(|(line, key, time)| {
            let clock = match key.filter(|_| by_key) {
                Some(key) => clocks.entry(key.into()).or_insert(Nanos::MIN),
                None => &mut latest,
            };
            let time = time.filter(|&time| time >= EARLY || *clock < EARLY)?;
            (time < std::mem::replace(clock, time)).then_some(line)
        });
    }
    reader.rewind().map(|()| found)
}

/// The requests of some sources in order of time. One that has no time keeps its place after the
/// event before it, and an operation comes after all that was before it.
struct ByTime {
    requests: Sorted,
    files: Arc<[Option<Arc<str>>]>,
    parser: Parser,
    unknown_fields: Vec<Name>,
    unread_time: Option<String>,
}

impl ByTime {
    fn new(
        sources: &[Source],
        readers: impl Iterator<Item = Result<Reader>>,
        schema: &Arc<Schema>,
    ) -> Result<Self> {
        ensure!(sources.len() <= u16::MAX.into(), "at most {} files can be merged", u16::MAX);
        let (mut sorter, mut batch) = (Sorter::default(), Batch::new(schema.clone()));
        let (mut latest, mut untimed) = ((Nanos::MIN, false), None);
        for ((file, reader), source) in (0..).zip(readers).zip(sources) {
            let (mut reader, mut last, mut has_events) = (reader?, None, false);
            while reader.fill(&mut batch, FULL_BATCH)? {
                batch.save(|mut saved| {
                    saved.file = file;
                    last = saved.time.filter(|&time| time >= EARLY || last < Some(EARLY)).or(last);
                    let time = last.unwrap_or(Nanos::MIN);
                    let rank = match saved.kind {
                        // A label in a file of its own is about the readings of its time.
                        SavedKind::Event { only_labels, .. } => {
                            has_events = true;
                            (time, only_labels && last.is_some() && sources.len() > 1)
                        }
                        SavedKind::Operation => latest,
                        SavedKind::Rejected(..) | SavedKind::Skipped => (time, false),
                    };
                    latest = latest.max(rank);
                    let write = |out: &mut Vec<u8>| _ = postcard::to_io(&saved, out);
                    sorter.add(rank, write)
                })?;
            }
            untimed = untimed.or(Some(source).filter(|_| has_events && last.is_none()));
        }
        if let Some(source) = untimed.filter(|_| latest.0 > Nanos::MIN) {
            bail!(
                "{source} cannot be merged by time, because it has no {} that can be read; give it \
                 the same field as the other files, and set any `time_format` in [input]",
                listing(schema.network.input.time.0.iter())
            );
        }
        let (files, parser) = (sources.iter().map(Source::name).collect(), Parser::default());
        Ok(Self {
            requests: sorter.finish(),
            files,
            parser,
            unknown_fields: batch.unknown_fields,
            unread_time: batch.unread_time,
        })
    }

    fn fill(&mut self, batch: &mut Batch, wanted: usize) -> Result<bool> {
        batch.clear();
        (batch.arrival, batch.merged) = (clock::nanos(), Some(self.files.clone()));
        batch.unknown_fields.append(&mut self.unknown_fields);
        batch.unread_time = self.unread_time.take();
        while !batch.is_full()
            && batch.len() < wanted.max(1)
            && let Some(record) = self.requests.next()
        {
            let record = record.context("cannot read back what was sorted by time")?;
            batch.add_saved(&mut self.parser, postcard::from_bytes(&record)?);
        }
        Ok(!batch.is_empty())
    }
}
