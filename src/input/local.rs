//! Times that name no offset, around the changes of their zone's clocks.

use foldhash::HashSet;
use jiff::civil::DateTime;
use jiff::tz::{AmbiguousOffset, Offset, TimeZone};

use crate::network::SECOND;

/// How much likelier it is that a stream goes on in its direction than that it turns back as far.
const TURNING_COST: i128 = 8;

/// Tells the two runs of a repeated hour apart, by the order of a stream's rows.
#[derive(Debug, Default)]
pub(super) struct LocalTimes {
    last: Option<i128>,
    /// The size of the last step, and whether the steps have lately gone forwards or backwards.
    step: i128,
    trend: i8,
    /// In a repeated hour, the series that have had a row at the last time.
    seen: HashSet<u64>,
}

impl LocalTimes {
    /// The instant that a time means, or `None` if the clocks skip it. A `series` is the rows that
    /// are about one thing.
    pub fn resolve(
        &mut self,
        zone: &TimeZone,
        time: DateTime,
        arrival: i128,
        series: impl FnOnce() -> u64,
    ) -> Option<i128> {
        let instant = |offset: Offset| {
            time.duration_since(DateTime::constant(1970, 1, 1, 0, 0, 0, 0)).as_nanos()
                - i128::from(offset.seconds()) * i128::from(SECOND)
        };
        let chosen = match zone.to_ambiguous_timestamp(time).offset() {
            AmbiguousOffset::Unambiguous { offset } => instant(offset),
            AmbiguousOffset::Gap { .. } => return None,
            AmbiguousOffset::Fold { before, after } => {
                let series = series();
                let chosen = self.choose([instant(before), instant(after)], arrival, series);
                if self.last != Some(chosen) {
                    self.seen.clear();
                }
                self.seen.insert(series);
                chosen
            }
        };
        if let Some(step) =
            self.last.replace(chosen).map(|last| chosen - last).filter(|step| *step != 0)
        {
            (self.step, self.trend) = (step.abs(), (self.trend + step.signum() as i8).clamp(-3, 3));
        }
        Some(chosen)
    }

    fn choose(&self, [early, late]: [i128; 2], arrival: i128, series: u64) -> i128 {
        let length = late - early;
        if let Some(live) =
            [early, late].into_iter().find(|time| (arrival - time).abs() < length / 4)
        {
            return live;
        }
        let (direction, first, second) =
            if self.trend < 0 { (-1, late, early) } else { (1, early, late) };
        let Some(last) = self.last else { return first };
        let cost = |time: i128| match (time - last) * direction {
            ahead @ 0.. => ahead,
            behind => -behind * TURNING_COST,
        };
        let starts_over = (last - second) * direction > length;
        let is_hourly = last == first && self.step >= length && self.seen.contains(&series);
        if !starts_over && (is_hourly || cost(second) < cost(first)) { second } else { first }
    }
}
