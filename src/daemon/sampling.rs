//! Reading some files for `init`: a sample that tells their layout, and then their events.

use anyhow::Result;

use super::{Feed, Reading, Source};
use crate::fit::{Entities, Guesses, Layout, Log, Sample};

pub fn layout(sources: &[Source], reading: Reading, guesses: &Guesses) -> Result<Layout> {
    let mut all = Sample::new(1);
    // A short file of labels must not be lost beside a long one of readings.
    for source in sources {
        let mut sample = Sample::new(sources.len());
        reading.rows(source, |row| sample.offer(row))?;
        all.append(sample);
    }
    let fields = all.fields();
    let mut entities = Entities::of(&fields, guesses)?;
    if let Some(entities) = &mut entities {
        // Nor must an entity that seldom changes.
        for source in sources {
            reading.rows(source, |row| row().into_iter().for_each(|row| entities.add(&row)))?;
        }
    }
    Layout::new(fields, entities, guesses)
}

pub fn log(sources: &[Source], reading: Reading, layout: &Layout) -> Result<Log> {
    let (network, mut log) = (layout.network(&[])?, Log::default());
    Feed::new(sources.into(), reading).each(&network, |batch| {
        batch.events().for_each(|(line, key, event)| log.add(&network, line, key, event))
    })?;
    Ok(log)
}
