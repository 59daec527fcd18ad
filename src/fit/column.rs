//! What each field of a file is: the time, a key, a number, a category, or of no use.

use std::collections::{BTreeMap, BTreeSet};

use itertools::chain;

use super::sample::Field;
use crate::input::formats_of;
use crate::text::Name;

/// A category keeps this many of its commonest values. The rest share a catch-all.
const MOST_STATES: usize = 200;

const TIME_NAMES: &str =
    "time timestamp date datetime ts when tst t timefired lastchanged lastupdated start from begin";
const KEY_NAMES: &str = "key id device deviceid sensorid host machine machineid unit unitid serial entityid engine engineid asset assetid endpoint";

// What the user has said, in place of guesses.
#[derive(Clone, Debug, clap::Args)]
pub struct Guesses {
    /// The field that holds the truth to predict. Without it, the model is for finding surprises
    #[arg(long, value_name = "FIELD")]
    pub label: Option<String>,
    /// Labels will keep coming with the events, so the model may use the last one, and forget old data
    #[arg(long, requires = "label")]
    pub labels_continue: bool,

    /// In a log with one sensor a line, the field that names the sensor, or `none`
    #[arg(long, value_name = "FIELD")]
    pub node: Option<String>,

    /// In such a log, the field that holds the sensor's value
    #[arg(long, value_name = "FIELD")]
    pub value: Option<String>,

    /// The field that holds the time, or `none`
    #[arg(long, value_name = "FIELD")]
    pub time: Option<String>,
    /// How times are written, as for strptime, such as "%d/%m/%Y %H:%M"
    #[arg(long, value_name = "FORMAT")]
    pub time_format: Option<String>,
    /// The field that names one of many like things, or `none`
    #[arg(long, value_name = "FIELD")]
    pub key: Option<String>,
    /// Fields to take as measurements
    #[arg(long, value_name = "A,B", value_delimiter = ',')]
    pub number: Vec<String>,
    /// Fields to take as categories
    #[arg(long, value_name = "A,B", value_delimiter = ',')]
    pub category: Vec<String>,
    /// Fields to keep, even if they seem to add nothing
    #[arg(long, value_name = "A,B", value_delimiter = ',')]
    pub keep: Vec<String>,
    /// Fields to leave out
    #[arg(long, value_name = "A,B", value_delimiter = ',')]
    pub ignore: Vec<String>,
}

pub(super) enum Kind {
    Time,
    Key,
    /// With the words that stand in for one.
    Numbers(BTreeSet<Name>),
    /// With its commonest values.
    Category(Vec<Name>),
    Useless(&'static str),
}

impl Guesses {
    /// Every field that a flag names.
    pub(super) fn named(&self) -> impl Iterator<Item = &String> {
        let single = chain!(&self.label, &self.time, &self.key, &self.node, &self.value)
            .filter(|name| *name != "none");
        single.chain([&self.number, &self.category, &self.keep, &self.ignore].into_iter().flatten())
    }

    pub(super) fn kind(&self, field: &Field) -> Kind {
        let is = |flag: &Option<String>| flag.as_ref() == Some(&field.name);
        let (is_label, says) = (is(&self.label), |flag: &Vec<String>| flag.contains(&field.name));
        let number =
            |text: &Option<Name>| text.as_ref()?.parse().ok().filter(|x: &f64| x.is_finite());
        let numbers: Vec<_> = field.values.iter().map(number).collect();
        // Values that `run` would take for one state are one state here too.
        let folded = |row: usize| match numbers[row] {
            Some(number) if number.abs() < 1e15 => Some(Name::from((number + 0.0).to_string())),
            _ => field.values[row].as_ref().map(|text| crate::text::folded(text)),
        };
        let mut tally = BTreeMap::<Name, (usize, Name)>::new();
        for (row, text) in field.values.iter().enumerate() {
            if let Some((key, text)) = folded(row).zip(text.as_ref()) {
                tally.entry(key).or_insert((0, text.clone())).0 += 1;
            }
        }
        let (present, distinct) = (field.values.iter().flatten().count(), tally.len());
        let known: Vec<f64> = numbers.iter().flatten().copied().collect();
        let words = field.values.iter().zip(&numbers).filter(|(_, number)| number.is_none());
        let words: BTreeSet<_> = words.filter_map(|(text, _)| text.clone()).collect();
        let has_placeholders = words.len() <= 3 && distinct > 20;
        let is_numeric = known.len() as f64 >= 0.98 * present as f64 || has_placeholders;
        let is_whole = is_numeric && known.iter().all(|number| number.fract() == 0.0);

        let forced = is_label || says(&self.number) || says(&self.category) || says(&self.keep);

        let could_name = is_whole || !is_numeric;
        let is_key = field.is_named(KEY_NAMES) && distinct * 5 <= present && could_name;
        let is_time = match is_numeric {
            true => field.is_named(TIME_NAMES) && (known.is_sorted() || known[0] > 1e8),
            false => field.values.iter().flatten().all(|text| looks_like_a_date(text)),
        };
        match () {
            _ if says(&self.ignore) => return Kind::Useless("--ignore names it"),
            _ if is(&self.time) => return Kind::Time,
            _ if is(&self.key) => return Kind::Key,
            _ if present == 0 => return Kind::Useless("it never has a plain value"),
            _ if !forced && self.key.is_none() && is_key => {
                return Kind::Key;
            }
            _ if distinct < 2 && (is_label || !says(&self.keep)) => {
                return Kind::Useless("it is constant");
            }
            _ if is_label && distinct > MOST_STATES => {
                return Kind::Useless(
                    "it has over 200 values; a label is a class, so sort a measurement into bins first",
                );
            }
            _ if forced => {}
            _ if is_time && self.time.is_none() => return Kind::Time,
            _ if is_time => return Kind::Useless("it is a time"),
            _ if is_whole && distinct * 2 > present && distinct > 20 && known.is_sorted() => {
                return Kind::Useless("it is a counter");
            }
            _ if could_name
                && distinct * 2 > present
                && (field.is_named("id") || field.name.to_lowercase().ends_with("_id")) =>
            {
                return Kind::Useless("it is an id");
            }
            _ if !is_numeric && distinct * 2 > present && distinct > 10 => {
                return Kind::Useless("it is an id or free text");
            }
            _ => {}
        }
        let is_measured = says(&self.number) || (is_numeric && distinct != 2);
        if is_measured && !is_label && !says(&self.category) {
            return Kind::Numbers(words.into_iter().take(20).collect());
        }
        let mut states: Vec<_> = tally.into_iter().collect();
        states.sort_by_key(|(_, (count, _))| std::cmp::Reverse(*count));
        states.truncate(MOST_STATES);
        states.sort_by(|a, b| a.0.cmp(&b.0));
        Kind::Category(states.into_iter().map(|(_, (_, spelling))| spelling).collect())
    }
}

/// Three groups of digits with one mark between them, as every order of a date has.
fn looks_like_a_date(text: &str) -> bool {
    if !formats_of(text).is_empty() {
        return true;
    }
    let date = text.split([' ', 'T', ',']).next().unwrap_or_default();
    ['-', '/', '.'].into_iter().any(|mark| {
        let parts: Vec<_> = date.split(mark).collect();
        parts.len() == 3 && date.len() >= 8 && parts.iter().all(|part| part.parse::<u16>().is_ok())
    })
}
