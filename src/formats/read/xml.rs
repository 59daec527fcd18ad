//! An XML document as a tree of elements that know where they were written.
//!
//! A DOCTYPE is passed over: nothing is fetched, and no entity that it defines is expanded.

use encoding_rs::Encoding;
use quick_xml::escape::unescape;
use quick_xml::events::{BytesStart, Event};
use quick_xml::{Reader, XmlVersion};

use super::flaw::{Flaw, Span, flaw, number};
use crate::text::Name;

/// Dropping a tree recurses. Only submodels nest at all, and never nearly this deep.
const MAX_DEPTH: usize = 256;

/// The encoding that the document's declaration names.
pub(super) fn declared_encoding(bytes: &[u8]) -> Option<&'static Encoding> {
    match Reader::from_reader(bytes).read_event() {
        // A declaration that can be read byte by byte is not in UTF-16, whatever it says.
        Ok(Event::Decl(declaration)) => declaration.encoder().map(Encoding::output_encoding),
        _ => None,
    }
}

/// Tags and attribute names are in lower case, since XMLBIF is found in both.
#[derive(Default)]
pub(super) struct Element {
    pub tag: String,
    pub children: Vec<Element>,
    pub span: Span,
    attributes: Vec<(String, Name)>,
    text: String,
}

impl Element {
    pub fn parse(source: &str) -> Result<Self, Flaw> {
        let (mut reader, mut open, mut current) =
            (Reader::from_str(source), Vec::new(), Self::default());
        loop {
            let start = reader.buffer_position() as usize;
            let event = reader.read_event();
            let span = start..reader.buffer_position() as usize;
            let malformed = |error: quick_xml::Error| (error.to_string(), Some(span.clone()));
            match event.map_err(malformed)? {
                Event::Start(_) if open.len() == MAX_DEPTH => {
                    return flaw(span, format!("elements nest more than {MAX_DEPTH} deep"));
                }
                Event::Start(tag) => {
                    let inner = Self::new(&tag, span.clone()).map_err(malformed)?;
                    open.push(std::mem::replace(&mut current, inner));
                }
                Event::Empty(tag) => {
                    current.children.push(Self::new(&tag, span.clone()).map_err(malformed)?);
                }
                Event::End(_) => {
                    let inner = std::mem::replace(&mut current, open.pop().unwrap_or_default());
                    current.children.push(inner);
                }
                Event::Text(text) => current.text.push_str(&text),
                Event::CData(text) => current.text.push_str(&text),
                Event::GeneralRef(name) => {
                    let reference = format!("&{};", &*name);
                    current.text.push_str(&unescape(&reference).map_err(|e| malformed(e.into()))?);
                }
                Event::Eof if !open.is_empty() => return current.wrong("this is not closed"),
                Event::Eof => break,
                _ => {}
            }
        }
        match current.children.get(1) {
            Some(second) => second.wrong("a document has only one root element"),
            None => current.children.pop().map_or_else(|| flaw(0..0, "expected XML"), Ok),
        }
    }

    fn new(tag: &BytesStart, span: Span) -> Result<Self, quick_xml::Error> {
        let mut attributes = Vec::new();
        for attribute in tag.attributes() {
            let attribute = attribute?;
            let value = attribute.normalized_value(XmlVersion::Implicit1_0)?;
            attributes.push((attribute.key.as_ref().to_ascii_lowercase(), value.into()));
        }
        let tag = tag.local_name().as_ref().to_ascii_lowercase();
        Ok(Self { tag, attributes, span, ..Self::default() })
    }

    pub fn wrong<T>(&self, message: &str) -> Result<T, Flaw> {
        flaw(self.span.clone(), message)
    }

    pub fn attribute(&self, name: &str) -> Option<&Name> {
        self.attributes.iter().find(|(key, _)| key == name).map(|(_, value)| value)
    }

    /// The children that have one of these tags.
    pub fn all<'a>(&'a self, tags: &[&str]) -> impl Iterator<Item = &'a Self> {
        self.children.iter().filter(|child| tags.contains(&child.tag.as_str()))
    }

    /// The child with this tag, of which there may not be two.
    pub fn optional(&self, tag: &str) -> Result<Option<&Self>, Flaw> {
        match self.all(&[tag]).nth(1) {
            Some(second) => second.wrong(&format!("expected only one <{tag}> here")),
            None => Ok(self.all(&[tag]).next()),
        }
    }

    pub fn one(&self, tag: &str) -> Result<&Self, Flaw> {
        self.optional(tag)?.map_or_else(|| self.wrong(&format!("expected a <{tag}> in this")), Ok)
    }

    pub fn name(&self) -> Name {
        self.text.trim().into()
    }

    pub fn words(&self) -> Vec<Name> {
        self.text.split_whitespace().map(Name::from).collect()
    }

    pub fn numbers(&self) -> Result<Vec<f64>, Flaw> {
        let words = self.text.split_whitespace().flat_map(|word| word.split_terminator(','));
        words.map(|word| number(word, self.span.clone())).collect()
    }
}
