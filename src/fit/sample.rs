//! An even sample of a file's rows, however long the file is.

use itertools::Itertools;
use serde_json::Value;

use crate::input;

const MOST_ROWS: usize = 30_000;
/// Long rows fill a sample sooner.
const MOST_BYTES: usize = 24 << 20;
const MOST_FIELDS: usize = 2000;
/// A longer row is no sensor's, and a sample of them would not be small.
const LONGEST_ROW: usize = 64 << 10;

/// A reservoir of rows.
#[derive(Debug)]
pub struct Sample {
    /// Each as JSON, with its place among all.
    rows: Vec<(usize, String)>,
    seen: usize,
    /// How many samples share the limits, and how many rows this one may have.
    shares: usize,
    room: usize,
    random: fastrand::Rng,
}

/// A field's path, as a model writes it, and its text in each sampled row that has it.
#[derive(Clone)]
pub struct Field {
    pub path: String,
    pub name: String,
    pub values: Vec<Option<crate::text::Name>>,
}

/// A table's row as a JSON object, from the name and the value of each column.
pub fn row_as_json(cells: &mut dyn Iterator<Item = (&str, input::Value)>) -> String {
    let value = |value| match value {
        input::Value::Json(number) => number.parse().unwrap_or_default(),
        input::Value::Text(text) => text.into(),
        input::Value::Absent | input::Value::Null => Value::Null,
    };
    Value::from_iter(cells.map(|(name, cell)| (name, value(cell)))).to_string()
}

impl Sample {
    pub fn new(shares: usize) -> Self {
        Self {
            rows: Vec::new(),
            seen: 0,
            shares,
            room: MOST_ROWS.div_ceil(shares),
            random: fastrand::Rng::with_seed(0),
        }
    }

    /// Puts another's rows after its own.
    pub fn append(&mut self, other: Self) {
        self.rows.extend(other.rows.into_iter().map(|(place, row)| (self.seen + place, row)));
        self.seen += other.seen;
    }

    /// Offers the next row, whose JSON is asked for only if it is taken.
    pub fn offer(&mut self, row: &mut dyn FnMut() -> Option<String>) {
        let is_full = self.rows.len() >= self.room;
        let place = if is_full { self.random.usize(..=self.seen) } else { self.rows.len() };
        match (place < self.room).then(row).flatten().filter(|row| row.len() <= LONGEST_ROW) {
            Some(row) if is_full => self.rows[place] = (self.seen, row),
            Some(row) => {
                self.room = self
                    .room
                    .min(MOST_BYTES / self.shares / row.len().max(1))
                    .max(self.rows.len() + 1);
                self.rows.push((self.seen, row));
            }
            None => {}
        }
        self.seen += 1;
    }

    /// In the order that they were offered.
    fn rows(&self) -> impl Iterator<Item = &str> {
        self.rows.iter().sorted_unstable_by_key(|(place, _)| *place).map(|(_, row)| &**row)
    }

    /// Every field that holds a plain value, nested ones too, with the rows in the file's order.
    pub fn fields(&self) -> Vec<Field> {
        let (mut fields, mut index) = (Vec::<Field>::new(), std::collections::HashMap::new());
        let count = self.rows.len();
        for (row, text) in self.rows().enumerate() {
            let object: Value = text.parse().unwrap_or_default();
            if !object.is_object() || object.get("op").is_some() {
                continue;
            }
            flatten(&object, &mut Vec::new(), &mut |steps, text| {
                let path = path(steps);
                if fields.len() < MOST_FIELDS && !index.contains_key(&path) {
                    index.insert(path.clone(), fields.len());
                    let (name, values) = (steps.join("."), vec![None; count]);
                    fields.push(Field { path: path.clone(), name, values });
                }
                if let Some(&at) = index.get(&path) {
                    fields[at].values[row] = text;
                }
            });
        }
        fields
    }
}

pub(super) fn flatten<'a>(
    value: &'a Value,
    steps: &mut Vec<&'a str>,
    visit: &mut impl FnMut(&[&str], Option<crate::text::Name>),
) {
    match value {
        Value::Object(members) => {
            for (name, inner) in members {
                steps.push(name);
                flatten(inner, steps, visit);
                steps.pop();
            }
        }
        Value::Array(_) | Value::Null => visit(steps, None),
        Value::String(text) => {
            // Digits of another width are a number to the engine too.
            let number = (!text.is_ascii())
                .then(|| crate::text::folded(text))
                .filter(|plain| plain.parse::<f64>().is_ok());
            let value = number.unwrap_or_else(|| text.trim().into());
            visit(steps, Some(value).filter(|_| !crate::network::is_no_reading(text)))
        }
        other => visit(steps, Some(other.to_string().into())),
    }
}

pub(super) fn path(steps: &[&str]) -> String {
    steps.iter().map(|step| input::escaped(step)).join(".")
}

impl Field {
    /// Whether its last part is one of some names, whatever its case and separators.
    pub(super) fn is_named(&self, names: &str) -> bool {
        let bare = self
            .name
            .rsplit('.')
            .next()
            .unwrap_or_default()
            .to_lowercase()
            .replace([' ', '_', '-'], "");
        names.split(' ').any(|name| name == bare)
    }

    /// Whether most values of `other` come with several of its own.
    pub(super) fn divides(&self, other: &Self) -> bool {
        let pairs =
            other.values.iter().zip(&self.values).filter_map(|(a, b)| a.as_ref().zip(b.as_ref()));
        let counts = pairs.unique().counts_by(|(value, _)| value);
        2 * counts.values().filter(|&&count| count > 1).count() > counts.len()
    }

    /// Whether some row has both.
    pub(super) fn meets(&self, other: &Self) -> bool {
        self.values.iter().zip(&other.values).any(|(a, b)| a.is_some() && b.is_some())
    }
}
