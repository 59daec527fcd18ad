//! Sorting more records than memory holds, through temporary files.

use std::fs::File;
use std::io::{self, BufRead, BufReader, BufWriter, Read, Seek, Write};
use std::ops::Range;

use anyhow::{Context, Result};
use itertools::Itertools;

use crate::network::Nanos;

/// The memory for records, before they go to a file.
const RUN_BYTES: usize = 48 << 20;

/// Records are ordered by this, and then as they were added. It is a time, and whether the record
/// goes after the others of that time.
pub type Rank = (Nanos, bool);
type Place = (Rank, u64);

pub type Sorted = Box<dyn Iterator<Item = io::Result<Vec<u8>>> + Send>;

#[derive(Debug, smart_default::SmartDefault)]
pub struct Sorter {
    #[default(RUN_BYTES)]
    run_bytes: usize,
    bytes: Vec<u8>,
    records: Vec<(Place, Range<usize>)>,
    added: u64,
    runs: Vec<File>,
}

impl Sorter {
    /// Adds the record that `write` appends.
    pub fn add(&mut self, rank: Rank, write: impl FnOnce(&mut Vec<u8>)) -> Result<()> {
        let start = self.bytes.len();
        write(&mut self.bytes);
        self.records.push(((rank, self.added), start..self.bytes.len()));
        self.added += 1;
        if self.bytes.len() + size_of_val(&*self.records) >= self.run_bytes {
            self.spill().with_context(|| {
                let folder = std::env::temp_dir();
                format!(
                    "cannot write to {} to sort by time; name another folder in TMPDIR",
                    folder.display()
                )
            })?;
        }
        Ok(())
    }

    fn spill(&mut self) -> io::Result<()> {
        self.records.sort_by_key(|(place, _)| *place);
        let mut run = BufWriter::new(tempfile::tempfile()?);
        for (((time, is_last), added), record) in self.records.drain(..) {
            let head = [time as u64, is_last.into(), added, record.len() as u64];
            run.write_all(head.map(u64::to_le_bytes).as_flattened())?;
            run.write_all(&self.bytes[record])?;
        }
        self.bytes.clear();
        run.rewind()?;
        self.runs.push(run.into_inner()?);
        Ok(())
    }

    pub fn finish(self) -> Sorted {
        type Run = Box<dyn Iterator<Item = io::Result<(Place, Vec<u8>)>> + Send>;
        let Self { bytes, mut records, runs, .. } = self;
        records.sort_by_key(|(place, _)| *place);
        let last =
            records.into_iter().map(move |(place, record)| Ok((place, bytes[record].to_vec())));
        let runs = runs
            .into_iter()
            .map(BufReader::new)
            .map(|mut run| Box::new(std::iter::from_fn(move || read(&mut run).transpose())) as Run);
        // An error comes as soon as it is met.
        let place = |record: &io::Result<(Place, _)>| record.as_ref().ok().map(|(place, _)| *place);
        let all = runs.chain([Box::new(last) as Run]).kmerge_by(move |a, b| place(a) < place(b));
        Box::new(all.map_ok(|(_, record)| record))
    }
}

fn read(run: &mut BufReader<File>) -> io::Result<Option<(Place, Vec<u8>)>> {
    if run.fill_buf()?.is_empty() {
        return Ok(None);
    }
    let mut head = [[0; 8]; 4];
    run.read_exact(head.as_flattened_mut())?;
    let [time, is_last, added, length] = head.map(u64::from_le_bytes);
    let mut record = vec![0; length as usize];
    run.read_exact(&mut record)?;
    Ok(Some((((time as Nanos, is_last > 0), added), record)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn runs_on_disk_merge_into_a_stable_order() {
        let (mut sorter, mut random) =
            (Sorter { run_bytes: 2000, ..Sorter::default() }, fastrand::Rng::with_seed(1));
        let mut records =
            Vec::from_iter((0..5000_u32).map(|at| ((random.i64(-50..50), random.bool()), at)));
        for (rank, at) in &records {
            sorter.add(*rank, |out| out.extend(at.to_le_bytes())).unwrap();
        }
        assert!(sorter.runs.len() > 50 && sorter.bytes.len() < 2000);
        records.sort_by_key(|(rank, _)| *rank);
        assert!(
            sorter
                .finish()
                .map(Result::unwrap)
                .eq(records.iter().map(|(_, at)| at.to_le_bytes().to_vec()))
        );
    }
}
