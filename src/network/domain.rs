//! A node's states, and every way that a value can name one.

use std::sync::OnceLock;

use foldhash::{HashMap, HashMapExt};

use super::expression::{is_text, text};
use super::lexicon::Lexicon;
use super::{Fault, Input, NodeSpec};
use crate::text::{Name, folded as fold, listing, nearest, quoted};

const BOOLEANS: [[&str; 2]; 4] = [["false", "true"], ["no", "yes"], ["off", "on"], ["0", "1"]];
const NO_READING: [&str; 4] = ["", "unavailable", "unknown", "nan"];

/// A node's states, with the bin edges if it reads measurements.
#[derive(Debug)]
pub struct Domain {
    states: Vec<Name>,
    edges: Vec<f64>,
    exact: Lexicon<usize>,
    /// By trimmed lower-case name. `None` where several states fold to the same text.
    folded: HashMap<Name, Option<usize>>,
    /// The states whose names are numbers, by the bits of that number.
    numbered: HashMap<u64, usize>,
    /// The states that mean false and true, if the two states are such a pair.
    boolean: Option<[usize; 2]>,
    /// The model's own words for no reading, folded, and those of them that are numbers.
    missing: Vec<Name>,
    missing_numbers: Vec<f64>,
    /// It is a normal node's.
    is_continuous: bool,
    data: OnceLock<StateData>,
}

/// Each state as an expression's value, and the state of each category.
#[derive(Debug)]
struct StateData {
    by_state: Vec<f64>,
    states: HashMap<u64, usize>,
}

/// What a value says of a node.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Reading {
    /// There is no reading.
    Absent,
    /// It is in this state.
    State(usize),
    /// A finite number, for a node that reads measurements.
    Measurement(f64),
}

/// Why a value gives no reading.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mismatch {
    /// It names no state.
    Unknown,
    /// It is an infinite number.
    Infinite,
}

/// Whether a text is one of the words that always mean no reading.
pub fn is_no_reading(text: &str) -> bool {
    NO_READING.contains(&fold(text).as_str())
}

/// Whether two states are a pair such as yes and no.
pub fn is_boolean(states: &[Name]) -> bool {
    let has = |word: &&str| states.iter().any(|state| fold(state) == word);
    states.len() == 2 && BOOLEANS.iter().any(|pair| pair.iter().all(has))
}

/// Adding zero gives −0 and 0 the same bits.
fn bits(number: f64) -> u64 {
    (number + 0.0).to_bits()
}

impl Domain {
    pub(super) fn new(spec: &NodeSpec, input: &Input, field: &str) -> Result<Self, Fault> {
        let edges = spec
            .edges
            .as_deref()
            .filter(|_| spec.family.is_none())
            .map_or(Ok(Vec::new()), checked_edges)?;
        let is_continuous = spec.family.is_some();
        let states: Vec<Name> = match &spec.states {
            _ if is_continuous => vec!["value".into()],
            Some(states) => states.iter().map(|state| state.0.clone()).collect(),
            None if edges.is_empty() => {
                return Err(Fault::new(&[], "needs `states` or `edges`, or `family = \"normal\"`"));
            }
            None => bin_names(&edges),
        };
        let wrong = |message: String| Err(Fault::new(&["states"], message));
        if !edges.is_empty() && states.len() != edges.len() + 1 {
            let (edges, states) = (edges.len(), states.len());
            return wrong(format!("{edges} edges make {} bins, not {states}", edges + 1));
        }
        // Other tools allow a constant, which has one state and says so in its table.
        if states.len() < 2 - usize::from(spec.table.is_some() || is_continuous) {
            return wrong("a node needs at least two states".into());
        }
        let (mut exact, mut folded, mut numbered) =
            (Lexicon::with_capacity(states.len()), HashMap::new(), HashMap::new());
        for (index, state) in states.iter().enumerate().filter(|_| !is_continuous) {
            if exact.insert(state, index).is_some() {
                return wrong(format!("{} is listed twice", quoted(state)));
            }
            let entry = folded.entry(fold(state));
            entry.and_modify(|first| *first = None).or_insert(Some(index));
            if let Ok(number) = state.trim().parse() {
                numbered.entry(bits(number)).or_insert(index);
            }
        }
        let position = |name: &str| folded.get(name).copied().flatten();
        let mut pairs = BOOLEANS.iter().filter(|_| states.len() == 2);
        let boolean = pairs.find_map(|[no, yes]| Some([position(no)?, position(yes)?]));
        let missing: Vec<_> = input.missing_in(field).map(|word| fold(word)).collect();
        let missing_numbers = missing.iter().filter_map(|word| word.parse().ok()).collect();
        let mut domain = Self {
            states,
            edges,
            exact,
            folded,
            numbered,
            boolean,
            missing,
            missing_numbers,
            is_continuous,
            data: OnceLock::new(),
        };
        for (state, words) in spec.spellings.iter().flat_map(|spellings| &spellings.0) {
            let wrong = |message| Fault::new(&["spellings", state], message);
            words.0.iter().try_for_each(|word| domain.spell(state, word)).map_err(wrong)?;
        }
        Ok(domain)
    }

    /// Makes `word` another name for `state`.
    fn spell(&mut self, state: &str, word: &str) -> Result<(), String> {
        let unknown = || format!("{} is not a state; {}", quoted(state), self.hint(state));
        let index = self.state(state).ok_or_else(unknown)?;
        let mut agrees = *self.folded.entry(fold(word)).or_insert(Some(index)) == Some(index);
        if let Ok(number) = word.trim().parse() {
            if !self.edges.is_empty() {
                return Err(format!("{} is a number, which `edges` put in a bin", quoted(word)));
            }
            agrees &= *self.numbered.entry(bits(number)).or_insert(index) == index;
        }
        agrees.then_some(()).ok_or_else(|| format!("{} already means another state", quoted(word)))
    }

    /// The states' names, in order.
    pub fn states(&self) -> &[Name] {
        &self.states
    }

    /// The state that means false, if the two states are a pair such as yes and no.
    pub fn falsehood(&self) -> Option<usize> {
        self.boolean.map(|[no, _]| no)
    }

    /// The bin edges, rising. Empty unless the node reads measurements.
    pub fn edges(&self) -> &[f64] {
        &self.edges
    }

    /// Whether its node reads measurements, with bins or without.
    #[inline]
    pub fn reads_numbers(&self) -> bool {
        !self.edges.is_empty() || self.is_continuous
    }

    /// Whether an expression can take each of its readings as a number.
    pub(super) fn has_numbers(&self) -> bool {
        self.reads_numbers() || self.data().by_state.iter().all(|datum| datum.is_finite())
    }

    fn data(&self) -> &StateData {
        self.data.get_or_init(|| {
            let datum = |(index, state): (usize, &Name)| match self.boolean {
                Some([_, yes]) => f64::from(index == yes),
                None => state
                    .trim()
                    .parse()
                    .ok()
                    .filter(|x: &f64| x.is_finite())
                    .unwrap_or_else(|| text(state)),
            };
            let words =
                self.folded.keys().map(Name::as_str).chain(BOOLEANS.as_flattened().iter().copied());
            let states =
                words.filter_map(|word| Some((text(word).to_bits(), self.state_named(word)?)));
            StateData {
                by_state: self.states.iter().enumerate().map(datum).collect(),
                states: states.collect(),
            }
        })
    }

    /// A state as an expression's value.
    pub(crate) fn datum(&self, state: usize) -> f64 {
        self.data().by_state[state]
    }

    /// The state that an expression's value names, if any.
    pub(crate) fn state_of(&self, datum: f64) -> Option<usize> {
        if is_text(datum) {
            return self.data().states.get(&datum.to_bits()).copied();
        }
        let words = BOOLEANS.iter().filter(|_| datum == 0.0 || datum == 1.0);
        let mut spelled = words.filter_map(|pair| *self.folded.get(pair[datum as usize])?);
        self.read_number(datum).ok().or_else(|| spelled.next())
    }

    /// The state with exactly this name.
    #[inline]
    pub fn state(&self, name: &str) -> Option<usize> {
        self.exact.get(name)
    }

    /// Whether `text` is a state's name or one of its spellings, in any case.
    pub fn spells_a_state(&self, text: &str) -> bool {
        self.folded.contains_key(&fold(text))
    }

    /// The state that `text` names, however loosely. Unlike a reading, it is never a measurement.
    pub fn state_named(&self, text: &str) -> Option<usize> {
        let loosely = || match self.edges.is_empty() {
            true => self.read_text(text).ok()?,
            false => *self.folded.get(&fold(text))?,
        };
        self.state(text).or_else(loosely)
    }

    /// The state that `text` names or spells, or `None` if it says that there is no reading.
    pub fn read_text(&self, text: &str) -> Result<Option<usize>, Mismatch> {
        match self.text_reading(text)? {
            Reading::Absent => Ok(None),
            Reading::State(state) => Ok(Some(state)),
            Reading::Measurement(number) => self.read_number(number).map(Some),
        }
    }

    /// What a text says.
    #[inline]
    pub fn text_reading(&self, text: &str) -> Result<Reading, Mismatch> {
        self.state(text).map_or_else(|| self.read_loosely(text), |state| Ok(Reading::State(state)))
    }

    fn read_loosely(&self, text: &str) -> Result<Reading, Mismatch> {
        let text = fold(text);
        if let Some(state) = self.folded.get(&text) {
            return state.map(Reading::State).ok_or(Mismatch::Unknown);
        }
        if NO_READING.contains(&text.as_str()) || self.missing.contains(&text) {
            return Ok(Reading::Absent);
        }
        match text.parse::<f64>() {
            Ok(number) if number.is_nan() => Ok(Reading::Absent),
            Ok(number) => self.number_reading(number),
            Err(_) => {
                let truth = BOOLEANS.iter().find_map(|pair| pair.iter().position(|w| *w == text));
                let state = self.boolean.zip(truth).map(|(states, truth)| states[truth]);
                state.map(Reading::State).ok_or(Mismatch::Unknown)
            }
        }
    }

    /// What a number says.
    #[inline(always)]
    pub fn number_reading(&self, number: f64) -> Result<Reading, Mismatch> {
        match self.reads_numbers() && number.is_finite() && self.missing_numbers.is_empty() {
            true => Ok(Reading::Measurement(number)),
            false => self.unusual_reading(number),
        }
    }

    fn unusual_reading(&self, number: f64) -> Result<Reading, Mismatch> {
        let missing = || self.missing_numbers.contains(&number).then_some(Reading::Absent);
        if !self.reads_numbers() || !number.is_finite() {
            return self.read_number(number).map(Reading::State).or_else(|m| missing().ok_or(m));
        }
        Ok(missing().unwrap_or(Reading::Measurement(number)))
    }

    /// The bin of a number or, with no edges, the state whose name is that number.
    #[inline(always)]
    pub fn read_number(&self, number: f64) -> Result<usize, Mismatch> {
        if !number.is_finite() {
            return Err(Mismatch::Infinite);
        }
        match self.reads_numbers() {
            true => Ok(self.edges.partition_point(|edge| *edge <= number)),
            false => self.numbered_state(number),
        }
    }

    fn numbered_state(&self, number: f64) -> Result<usize, Mismatch> {
        // A spelling comes first, so that a contact whose 0 means "on" can say so.
        let truth = || self.boolean.filter(|_| number == 0.0 || number == 1.0);
        let spelled = self.numbered.get(&bits(number)).copied();
        spelled.or_else(|| Some(truth()?[number as usize])).ok_or(Mismatch::Unknown)
    }

    /// Says what would have been accepted in place of `text`.
    pub fn hint(&self, text: &str) -> String {
        let states = listing(self.states.iter());
        match nearest(text, self.states.iter().take(1000).map(Name::as_str)) {
            Some(state) => format!("did you mean {}? The states are {states}", quoted(state)),
            None => format!("the states are {states}"),
        }
    }
}

fn checked_edges(edges: &[f64]) -> Result<Vec<f64>, Fault> {
    let wrong = |message: String| Err(Fault::new(&["edges"], message));
    if edges.is_empty() || !edges.iter().all(|edge| edge.is_finite()) {
        return wrong("needs one or more finite numbers; the end bins are already open".into());
    }
    match edges.windows(2).find(|pair| pair[0] >= pair[1]) {
        Some(pair) => wrong(format!("edges must rise, but {} follows {}", pair[1], pair[0])),
        None => Ok(edges.to_vec()),
    }
}

fn bin_names(edges: &[f64]) -> Vec<Name> {
    let inner = edges.windows(2).map(|pair| format!("{}..{}", pair[0], pair[1]));
    let (first, last) = (format!("<{}", edges[0]), format!(">={}", edges[edges.len() - 1]));
    [first].into_iter().chain(inner).chain([last]).map(Name::from).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::network::Spelled;

    fn named(states: &[&str]) -> Domain {
        let states = Some(states.iter().map(|&state| Spelled(state.into())).collect());
        Domain::new(&NodeSpec { states, ..NodeSpec::default() }, &Input::default(), "").unwrap()
    }

    #[test]
    fn a_number_names_a_state_and_never_a_position() {
        let domain = named(&["3", "1", "2"]);
        assert_eq!(domain.read_number(1.0), Ok(1));
        assert_eq!(domain.read_text(" 3.0"), Ok(Some(0)));
        assert_eq!(domain.read_number(0.0), Err(Mismatch::Unknown));
    }

    #[test]
    fn every_boolean_spelling_means_the_same() {
        let domain = named(&["On", "Off"]);
        for [no, yes] in BOOLEANS {
            assert_eq!(domain.read_text(&yes.to_uppercase()), Ok(Some(0)));
            assert_eq!(domain.read_text(no), Ok(Some(1)));
        }
        assert_eq!(named(&["on", "off", "idle"]).read_text("yes"), Err(Mismatch::Unknown));
    }

    #[test]
    fn a_state_wins_over_a_no_reading_word() {
        assert_eq!(named(&["ok", "unknown"]).read_text("Unknown"), Ok(Some(1)));
        assert_eq!(named(&["ok", "bad"]).read_text("Unknown"), Ok(None));
    }

    #[test]
    fn case_is_ignored_only_where_that_is_unambiguous() {
        let domain = named(&["Ab", "aB", "Été"]);
        assert_eq!(domain.read_text("aB"), Ok(Some(1)));
        assert_eq!(domain.read_text("ab"), Err(Mismatch::Unknown));
        for text in ["ÉTÉ ", "e\u{301}te\u{301}", "éｔé", "Été."] {
            assert_eq!(domain.read_text(text), Ok(Some(2)), "{text}");
        }
    }

    #[test]
    fn a_bin_includes_its_lower_edge() {
        let edges = Some(vec![100.0, 300.0]);
        let domain =
            Domain::new(&NodeSpec { edges, ..NodeSpec::default() }, &Input::default(), "").unwrap();
        assert_eq!(domain.states(), ["<100", "100..300", ">=300"]);
        assert_eq!([99.9, 100.0, 300.0].map(|x| domain.read_number(x).unwrap()), [0, 1, 2]);
        assert_eq!(domain.read_text("inf"), Err(Mismatch::Infinite));
    }
}
