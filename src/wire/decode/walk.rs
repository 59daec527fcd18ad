//! One pass over some JSON, noting where each wanted value lies.

use std::borrow::Cow;
use std::fmt;
use std::hash::BuildHasher;

use foldhash::HashSet;
use serde::Deserialize;
use serde::de::{DeserializeSeed, Deserializer, Error, MapAccess, SeqAccess, Visitor};
use serde_json::value::RawValue;
use smallvec::SmallVec;

use super::raw;
use crate::engine::{Code, Rejection, Result};
use crate::input::{Branch, Cell, Context, Field, Record, Target, cause};
use crate::text::{Name, quoted};

/// How many different ignored fields are remembered, and so can be logged.
pub const MOST_UNKNOWN_FIELDS: usize = 256;

/// The ignored fields of one stream.
#[derive(Debug, Default)]
pub(super) struct Walker {
    /// The hashes of those that were reported, and those that are new in the line at hand.
    reported: HashSet<u64>,
    new: Vec<(u64, Name)>,
}

impl Walker {
    /// Puts the values of the context's JSON in `record`. That JSON is a whole event, or else the
    /// value of `branch`.
    #[inline(always)]
    pub fn walk(
        &mut self,
        context: &Context,
        branch: Option<&Branch>,
        record: &mut Record,
    ) -> Result<()> {
        self.new.clear();
        let (root, mut json) =
            (&context.mapping.root, serde_json::Deserializer::from_str(context.json));
        let walk = &mut Walk { walker: self, context, record, in_batch: false };
        let walked = match branch {
            Some(branch) => Inside { walk, branch, depth: 1 }.deserialize(&mut json),
            None if root.batch && context.json.starts_with('[') => {
                json.deserialize_seq(Inside { walk, branch: root, depth: 0 })
            }
            None => json.deserialize_map(Inside { walk, branch: root, depth: 0 }),
        };
        walked.and_then(|()| json.end()).map_err(|error| not_json(context.json, &error))
    }

    #[inline(always)]
    pub fn has_unknown_fields(&self) -> bool {
        !self.new.is_empty()
    }

    /// Hands over the ignored fields that this stream has not had before.
    pub fn report_unknown_fields(&mut self, names: &mut Vec<Name>) {
        self.reported.extend(self.new.iter().map(|(hash, _)| hash));
        names.extend(self.new.drain(..).map(|(_, name)| name));
    }
}

struct Walk<'w> {
    walker: &'w mut Walker,
    context: &'w Context<'w>,
    record: &'w mut Record,
    in_batch: bool,
}

impl Walk<'_> {
    #[inline(always)]
    fn put(&mut self, targets: &[Target], cell: Cell) {
        for &target in targets {
            match self.in_batch {
                true => self.record.inner.push((target, cell)),
                false => self.record.put(target, cell),
            }
        }
    }

    #[inline(always)]
    fn place(&self, raw: &str) -> std::ops::Range<usize> {
        let start = raw.as_ptr().addr() - self.context.text.as_ptr().addr();
        start..start + raw.len()
    }

    /// A null stands for everything that would have been inside it.
    fn null_inside(&mut self, branch: &Branch) {
        for inner in branch.fields.values() {
            self.put(&inner.targets, Cell::Null);
            self.null_inside(inner);
        }
    }

    /// Drops what an earlier field of the same name gave.
    #[cold]
    fn forget_inside(&mut self, branch: &Branch) {
        for inner in branch.fields.values() {
            inner.targets.iter().for_each(|&target| self.record.forget(target, self.in_batch));
            self.forget_inside(inner);
        }
    }

    fn unknown_field(&mut self, outer: &Branch, name: &str) {
        let Walker { reported, new } = self.walker;
        if self.context.network.input.skip_unknown
            || reported.len() + new.len() >= MOST_UNKNOWN_FIELDS
        {
            return;
        }
        let hash = reported.hasher().hash_one((outer.prefix.len(), name));
        if !reported.contains(&hash) && new.iter().all(|(seen, _)| *seen != hash) {
            new.push((hash, outer.prefix.clone() + &name[..name.floor_char_boundary(128)]));
        }
    }
}

/// Visits the value of `branch`, which lies inside `depth` objects and arrays.
struct Inside<'s, 'w> {
    walk: &'s mut Walk<'w>,
    branch: &'w Branch,
    depth: usize,
}

impl<'de> DeserializeSeed<'de> for Inside<'_, 'de> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, json: D) -> Result<(), D::Error> {
        let goes_on = self.branch.batch || !self.branch.fields.is_empty();
        if self.branch.targets.is_empty() && goes_on {
            return json.deserialize_any(self);
        }
        let raw = raw::within_depth(<&RawValue>::deserialize(json)?, self.depth)?;
        self.walk.put(&self.branch.targets, Cell::json(self.walk.place(raw)));
        // Only a field that is wanted both whole and in parts is read twice.
        if goes_on && raw.starts_with(['{', '[', 'n']) {
            let mut again = serde_json::Deserializer::from_str(raw);
            again.deserialize_any(self).map_err(D::Error::custom)?;
        }
        Ok(())
    }
}

macro_rules! ignore {
    ($($visit:ident: $kind:ty),*) => { $(fn $visit<E>(self, _: $kind) -> Result<(), E> { Ok(()) })* };
}

impl<'de> Visitor<'de> for Inside<'_, 'de> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("an object")
    }

    #[inline(always)]
    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<(), A::Error> {
        let Self { walk, branch: outer, depth } = self;
        let Context { network, mapping, json, .. } = *walk.context;
        let mut entered = SmallVec::<[&Branch; 4]>::new();
        while let Some(FieldName(name)) = map.next_key()? {
            let field = match std::ptr::eq(outer, &mapping.root) {
                true => mapping.field(network, &name),
                false => outer.fields.get(&*name).map_or(Field::Unknown, Field::Branch),
            };
            let peeked = raw::peek(json, &name);
            // A string that was peeked at has no escapes, so it need not be searched again.
            let is_text = peeked.is_some_and(|raw| raw.starts_with('"'));
            match field {
                Field::Node(node) => {
                    let at = walk.place(raw::take(&mut map, peeked, depth + 1)?);
                    let cell =
                        if is_text { Cell::text(at.start + 1..at.end - 1) } else { Cell::json(at) };
                    walk.put(&[Target::Reading(node, None)], cell)
                }
                Field::Branch(branch) if !branch.batch && branch.fields.is_empty() => {
                    let at = walk.place(raw::take(&mut map, peeked, depth + 1)?);
                    walk.put(
                        &branch.targets,
                        if is_text { Cell::quoted(at) } else { Cell::json(at) },
                    )
                }
                Field::Branch(branch) => {
                    match entered.iter().any(|&earlier| std::ptr::eq(earlier, branch)) {
                        true => walk.forget_inside(branch),
                        false => entered.push(branch),
                    }
                    map.next_value_seed(Inside { walk, branch, depth: depth + 1 })?
                }
                Field::Unknown => {
                    if let Some(target) = mapping.must_understand(&name) {
                        // It is put on the pack as a whole. A name with an escape does not lie in the line.
                        let cell = if let Cow::Borrowed(name) = name {
                            Cell::text(walk.place(name))
                        } else {
                            Cell::Null
                        };
                        walk.record.put(target, cell);
                    }
                    walk.unknown_field(outer, &name);
                    raw::take(&mut map, peeked, depth + 1)?;
                }
            }
        }
        Ok(())
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<(), A::Error> {
        let (walk, depth) = (self.walk, self.depth + 1);
        if !self.branch.batch || walk.in_batch {
            while let Some(item) = items.next_element::<&RawValue>()? {
                raw::within_depth(item, depth)?;
            }
            return Ok(());
        }
        (walk.in_batch, walk.record.is_batch) = (true, true);
        walk.record.inner.clear();
        walk.record.ends.clear();
        let branch = &walk.context.mapping.root;
        while items.next_element_seed(Inside { walk, branch, depth })?.is_some() {
            walk.record.ends.push(walk.record.inner.len());
        }
        walk.in_batch = false;
        Ok(())
    }

    fn visit_unit<E>(self) -> Result<(), E> {
        // A null in place of a whole event says nothing of any node.
        if !std::ptr::eq(self.branch, &self.walk.context.mapping.root) {
            self.walk.null_inside(self.branch);
        }
        Ok(())
    }

    // A plain value where an object was expected, such as a payload of "online", has no fields.
    ignore!(visit_str: &str, visit_bool: bool, visit_i64: i64, visit_u64: u64, visit_f64: f64);
}

#[derive(Deserialize)]
#[serde(transparent)]
struct FieldName<'a>(#[serde(borrow)] Cow<'a, str>);

#[cold]
fn not_json(line: &str, error: &serde_json::Error) -> Rejection {
    let cause = match line.starts_with('{') {
        true => format!("{} at column {}", cause(error), error.column()),
        false => format!("it is {}", quoted(line)),
    };
    let remedy = match () {
        _ if line.starts_with("[{") => "for an array of events, set `batch` in [input]",
        _ if !line.starts_with(['{', '[']) && line.contains([',', ';', '\t']) => {
            "for a table, give `beliefd run` the option --csv; a server takes only JSON"
        }
        _ if line.contains('\r') => "lines end with LF or CRLF, not with CR alone",
        _ => "send each event whole on a line of its own",
    };
    Code::BadJson.because(format!("the line is not one JSON object: {cause}; {remedy}"))
}
