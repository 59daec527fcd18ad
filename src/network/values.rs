//! The kinds of value that a model is written with: words, lists, tables by name, and rows.

use std::fmt;
use std::marker::PhantomData;

use compact_str::ToCompactString;
use serde::de::{self, Deserializer, MapAccess, SeqAccess, Visitor};
use serde::{Deserialize, Serialize, Serializer};
use serde_untagged::UntaggedEnumVisitor;

use crate::text::Name;

/// A state's name or a duration, which may be written as a bare number or boolean.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Spelled(pub Name);

impl<'de> Deserialize<'de> for Spelled {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        word(Self).expecting("text or a number").deserialize(deserializer)
    }
}

/// Visits text, a number or a boolean as the word that it spells.
fn word<'de, T: 'static>(make: fn(Name) -> T) -> UntaggedEnumVisitor<'static, 'de, T> {
    UntaggedEnumVisitor::new()
        .string(move |text| Ok(make(text.into())))
        .bool(move |value| Ok(make(value.to_compact_string())))
        .i128(move |value| Ok(make(value.to_compact_string())))
        .f64(move |value| Ok(make(value.to_string().into())))
}

/// A map that keeps its order and any repeated names, so that checking can report them.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Named<T>(pub Vec<(Name, T)>);

impl<'de, T: Deserialize<'de>> Deserialize<'de> for Named<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct Entries<T>(PhantomData<T>);
        impl<'de, T: Deserialize<'de>> Visitor<'de> for Entries<T> {
            type Value = Named<T>;
            fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
                f.write_str("a table keyed by name")
            }
            fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Named<T>, A::Error> {
                let entries = std::iter::from_fn(|| map.next_entry().transpose());
                entries.collect::<Result<_, _>>().map(Named)
            }
        }
        deserializer.deserialize_map(Entries(PhantomData))
    }
}

impl<T: Serialize> Serialize for Named<T> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.0.iter().map(|(name, value)| (name, value)))
    }
}

/// Numbers for a node's rows, nested one level for each parent.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(untagged)]
pub enum Rows {
    /// A strength.
    Number(f64),
    /// One row, by state.
    Row(Vec<f64>),
    /// The rows under each state of the next parent.
    ByState(Named<Rows>),
}

impl<'de> Deserialize<'de> for Rows {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(RowsVisitor)
    }
}

struct RowsVisitor;

impl<'de> Visitor<'de> for RowsVisitor {
    type Value = Rows;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("numbers, or a table of them keyed by parent state")
    }

    fn visit_f64<E>(self, number: f64) -> Result<Rows, E> {
        Ok(Rows::Number(number))
    }

    fn visit_i64<E>(self, number: i64) -> Result<Rows, E> {
        Ok(Rows::Number(number as f64))
    }

    fn visit_u64<E>(self, number: u64) -> Result<Rows, E> {
        Ok(Rows::Number(number as f64))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Rows, A::Error> {
        let mut row = Vec::new();
        while let Some(item) = items.next_element()? {
            let Rows::Number(number) = item else {
                return Err(de::Error::custom(
                    "a row holds only numbers; key several rows by parent state, as in \
                     `table.yes = [0.9, 0.1]`",
                ));
            };
            row.push(number);
        }
        Ok(Rows::Row(row))
    }

    fn visit_map<A: MapAccess<'de>>(self, map: A) -> Result<Rows, A::Error> {
        Named::deserialize(de::value::MapAccessDeserializer::new(map)).map(Rows::ByState)
    }
}

/// One word or a list of them. A word may be written as a bare number or boolean.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Words(pub Vec<Name>);

impl PartialEq<str> for Words {
    /// Whether it is that word alone.
    #[inline]
    fn eq(&self, word: &str) -> bool {
        matches!(&*self.0, [only] if only == word)
    }
}

impl Serialize for Words {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match &*self.0 {
            [only] => only.serialize(serializer),
            all => all.serialize(serializer),
        }
    }
}

impl<'de> Deserialize<'de> for Words {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let list = |words: Vec<Spelled>| Self(words.into_iter().map(|word| word.0).collect());
        let visitor = word(|word| Self(vec![word])).seq(move |items| items.deserialize().map(list));
        visitor.expecting("a word or a list of words").deserialize(deserializer)
    }
}
