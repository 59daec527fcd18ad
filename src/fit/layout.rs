//! How some files hold their events: the envelope, and the columns or entities that could be nodes.

use anyhow::{Context, Result, anyhow, bail, ensure};
use itertools::{Itertools, chain};

use super::column::{Guesses, Kind};
use super::entities::Entities;
use super::sample::Field;
use crate::input::{argument_time, formats_of};
use crate::network::{Input, ModelSpec, Named, Network, NodeSpec, Spelled, Words, is_boolean};
use crate::text::{Name, listing, nearest, quoted};

const END_NAMES: &str = "end until to stop finish endtime stoptime ended endedat";

/// A field or an entity that could be a node.
#[derive(Clone, Debug)]
pub(super) struct Column {
    pub name: Name,
    /// What expressions call it.
    pub path: Name,
    /// How it is read. A measurement has no states.
    pub spec: NodeSpec,
}

impl Column {
    pub fn is_number(&self) -> bool {
        self.spec.states.is_none()
    }
}

#[derive(Debug, Default)]
pub struct Layout {
    pub(super) input: Input,
    /// The label, if there is one, is the first.
    pub(super) columns: Vec<Column>,
    /// Each line is one sensor's reading.
    pub(super) is_long: bool,
    /// Each field that cannot be a node, and why.
    pub(super) left_out: Vec<String>,
    pub(super) warnings: Vec<String>,
}

impl Layout {
    pub fn new(
        mut fields: Vec<Field>,
        entities: Option<Entities>,
        guesses: &Guesses,
    ) -> Result<Self> {
        ensure!(!fields.is_empty(), "it has no rows");
        let mut layout = Self { is_long: entities.is_some(), ..Self::default() };
        let reading =
            entities.as_ref().map(|entities| [entities.node.clone(), entities.value.clone()]);
        if let Some([node, value]) = &reading {
            let [node, value] = [node, value].map(|path| Words(vec![path.into()]));
            layout.input = Input { node, value, skip_unknown: true, ..Input::default() };
        }
        let mut entities = entities.map_or(Vec::new(), Entities::fields);
        let measured = if layout.is_long { &mut entities } else { &mut fields };
        measured.iter_mut().try_for_each(|field| layout.take_unit_and_codes(field, guesses))?;
        check_names(
            guesses,
            Vec::from_iter(chain(&entities, &fields).map(|field| field.name.as_str())),
        )?;

        let is_label = |field: &&Field| guesses.label.as_ref() == Some(&field.name);
        let label = chain(&fields, &entities).find(is_label);
        if let Some(label) = label {
            let column = layout.column(
                label,
                guesses.kind(label),
                !fields.iter().any(|field| is_label(&field)),
            );
            let mut column = column
                .with_context(|| layout.left_out.concat())
                .context("the label cannot be used")?;
            // A class that was never seen is an error worth hearing of.
            if column.spec.otherwise.take().is_some() {
                column.spec.states.iter_mut().for_each(|states| _ = states.pop());
            }
            column.spec.label = true;
            layout.columns.push(column);
        }
        let others = fields.iter().filter(|field| {
            !is_label(field) && reading.iter().flatten().all(|path| *path != field.path)
        });
        let (times, others): (Vec<_>, Vec<_>) =
            others.map(|field| (field, guesses.kind(field))).partition(|(field, kind)| {
                matches!(kind, Kind::Time | Kind::Useless("it is a time"))
                    || (field.is_named(END_NAMES)
                        && matches!(kind, Kind::Numbers(_) | Kind::Useless("it is a counter"))
                        && label.is_some_and(|label| is_apart(label, field, &fields)))
            });
        layout.take_times(
            times,
            label.filter(|label| fields.iter().any(|field| field.path == label.path)),
            &fields,
        );
        layout.take_time_format(&fields, guesses)?;
        for (field, kind) in others {
            match kind {
                Kind::Key if layout.input.key == Input::default().key => {
                    layout.input.key = Words(vec![field.path.as_str().into()]);
                    layout.leave_out(
                        &field.name,
                        "it is the key; to predict from it, pass --key none",
                    );
                }
                Kind::Numbers(_) | Kind::Category(_) if layout.is_long => {
                    let node = fields.iter().find(|field| layout.input.node == *field.path);
                    if guesses.key.is_none()
                        && matches!(kind, Kind::Category(_))
                        && node.is_some_and(|node| field.divides(node))
                    {
                        let name = quoted(&field.name);
                        layout.warnings.push(format!("a sensor's lines differ in {name}; if that tells devices apart, pass --key {name}"));
                    }
                    layout.leave_out(&field.name, "each line is one sensor's reading")
                }
                kind => layout.add(field, kind, false),
            }
        }
        entities
            .iter()
            .filter(|entity| !is_label(entity))
            .for_each(|entity| layout.add(entity, guesses.kind(entity), true));
        Ok(layout)
    }

    /// Leaves a field with plain numbers, and notes its unit and its error codes.
    fn take_unit_and_codes(&mut self, field: &mut Field, guesses: &Guesses) -> Result<()> {
        let mut others =
            chain!(&guesses.label, &guesses.key, &guesses.time, &guesses.category, &guesses.ignore);
        if others.any(|name| *name == field.name) {
            return Ok(());
        }
        let (path, mut plain) = (Name::from(&field.path), field.clone());
        let unit = plain.take_unit()?;
        if matches!(guesses.kind(&plain), Kind::Numbers(_)) {
            let codes =
                if guesses.keep.contains(&field.name) { Vec::new() } else { plain.take_codes() };
            let codes = Vec::from_iter(codes.iter().map(|code| Name::from(code.to_string())));
            self.input
                .units
                .get_or_insert_default()
                .0
                .extend(unit.map(|unit| (path.clone(), unit)));
            self.input
                .error_codes
                .get_or_insert_default()
                .0
                .extend((!codes.is_empty()).then_some((path, Words(codes))));
            *field = plain;
        }
        Ok(())
    }

    /// Finds how times are written where their year comes last, and a zone that their column's name gives.
    fn take_time_format(&mut self, fields: &[Field], guesses: &Guesses) -> Result<()> {
        self.input.time_format = guesses.time_format.as_deref().map(Name::from);
        crate::input::check_times(&self.input)
            .map_err(|fault| anyhow!("--time-format: {}", fault.message))?;
        let Some(field) = fields.iter().find(|field| self.input.time.0[0] == field.path) else {
            return Ok(());
        };
        let zone =
            field.name.split_once("GMT").map(|(_, zone)| Name::from(zone.trim_end_matches(')')));
        self.input.time_zone =
            zone.filter(|zone| zone.starts_with(['+', '-']) && zone.len() == "+00:00".len());
        let times = || field.values.iter().flatten();
        let mut formats = times()
            .next()
            .filter(|_| guesses.time_format.is_none())
            .map_or(Vec::new(), |first| formats_of(first));
        formats.retain(|format| {
            let input = Input {
                time_format: Some(format.into()),
                time_zone: Some("UTC".into()),
                ..Input::default()
            };
            100 * times().filter(|time| argument_time(&input, time).is_err()).count()
                <= times().count()
        });
        match &formats[..] {
[] => {}
[format] => self.input.time_format = Some(format.into()),
formats => self.warnings.push(format!(
"{} does not say whether the day or the month comes first, so it is not read; pass --time-format {}",
quoted(&field.name), formats.iter().map(|format| quoted(format)).join(" or ")
)),
}
        Ok(())
    }

    /// Finds the time, which files may each have a name of their own for, and the end of a label's interval.
    fn take_times(
        &mut self,
        mut times: Vec<(&Field, Kind)>,
        label: Option<&Field>,
        fields: &[Field],
    ) {
        times.sort_by_key(|(field, kind)| (field.is_named(END_NAMES), !matches!(kind, Kind::Time)));
        let mut taken = Vec::<&Field>::new();
        for (field, kind) in times {
            let ends_label = !taken.is_empty()
                && field.is_named(END_NAMES)
                && label.is_some_and(|label| is_apart(label, field, fields));
            let why = if ends_label && self.input.until.is_none() {
                self.input.until = Some(field.path.as_str().into());
                "it ends a label's interval"
            } else if taken.iter().all(|other| !other.meets(field))
                && (matches!(kind, Kind::Time) || !taken.is_empty())
            {
                taken.push(field);
                self.input.time =
                    Words(taken.iter().map(|field| field.path.as_str().into()).collect());
                "it is the time"
            } else {
                "it is a time"
            };
            self.leave_out(&field.name, why);
        }
    }

    fn leave_out(&mut self, name: &str, why: &str) {
        self.left_out.push(format!("{}: {why}", quoted(name)));
    }

    fn add(&mut self, field: &Field, kind: Kind, is_entity: bool) {
        let column = self.column(field, kind, is_entity);
        self.columns.extend(column);
    }

    fn column(&mut self, field: &Field, kind: Kind, is_entity: bool) -> Option<Column> {
        let (name, path) = (Name::from(&field.name), Name::from(&field.path));
        // Beside a line's one reading, only a label that has a `field` is read.
        let has_field = !is_entity && (self.is_long || path != name || path.contains('.'));
        let mut spec = NodeSpec { field: has_field.then(|| path.clone()), ..NodeSpec::default() };
        match kind {
            _ if name == "op" => return None,
            Kind::Numbers(words) => {
                let range = words.iter().find(|word| word.starts_with(['<', '>']));
                self.warnings.extend(range.map(|word| {
                    format!(
                        "{} in {} is taken as no reading; to keep it, write a number in its place",
                        quoted(word),
                        quoted(&name)
                    )
                }));
                for word in words {
                    let missing = &mut self.input.missing.get_or_insert_default().0;
                    missing.extend((!missing.contains(&word)).then_some(word));
                }
            }
            Kind::Category(mut states) => {
                // A value that is first seen later must not cost its event the other readings.
                if !is_boolean(&states) {
                    let is_free =
                        |name: &Name| states.iter().all(|state| !state.eq_ignore_ascii_case(name));
                    let other = (0..)
                        .map(|marks| Name::from("other") + "_".repeat(marks).as_str())
                        .find(is_free)?;
                    states.push(other.clone());
                    spec.otherwise = Some(Spelled(other));
                }
                spec.states = Some(states.into_iter().map(Spelled).collect());
            }
            _ => {
                self.leave_out(
                    &name,
                    if let Kind::Useless(why) = kind {
                        why
                    } else {
                        "another field is already the time or the key"
                    },
                );
                return None;
            }
        }
        Some(Column { name, path, spec })
    }

    /// A model that reads each column as it is, and then works out some expressions.
    pub fn network(&self, expressions: &[&str]) -> Result<Network> {
        ensure!(!self.columns.is_empty(), "no field is of any use: {}", self.left_out.join("; "));
        let read = self.columns.iter().map(|column| {
            (
                column.path.clone(),
                NodeSpec { edges: column.is_number().then(|| vec![0.0]), ..column.spec.clone() },
            )
        });
        let derived = expressions.iter().enumerate().map(|(at, &expression)| {
            // These states suit any expression.
            let [no, yes] = ["0", "1"].map(|state| Spelled(state.into()));
            let spec = NodeSpec {
                derive: Some(expression.into()),
                otherwise: Some(no.clone()),
                states: Some(vec![no, yes]),
                ..NodeSpec::default()
            };
            (format!("\0{at}").into(), spec)
        });
        Ok(Network::new(&ModelSpec {
            input: self.input.clone(),
            nodes: Named(read.chain(derived).collect()),
            ..ModelSpec::default()
        })?)
    }
}

/// Whether a label and the end of an interval come in rows that have no readings.
fn is_apart(label: &Field, end: &Field, fields: &[Field]) -> bool {
    label.meets(end) && fields.iter().any(|field| !field.meets(label))
}

fn check_names(guesses: &Guesses, names: Vec<&str>) -> Result<()> {
    let Some(unknown) = guesses.named().find(|name| !names.contains(&name.as_str())) else {
        return Ok(());
    };
    match nearest(unknown, names.iter().copied()) {
        Some(name) => bail!("it has no field {}; did you mean {}?", quoted(unknown), quoted(name)),
        None => bail!(
            "it has no field {}; the fields are {}",
            quoted(unknown),
            listing(names.into_iter())
        ),
    }
}
