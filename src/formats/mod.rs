//! Model files: reading and writing them, and pointing at the line where one is wrong.

mod native;
mod read;
mod schema;
mod write;

use std::ops::Range;
use std::path::Path;

use annotate_snippets::{AnnotationKind, Level, Renderer, Snippet};
use read::Reader;
pub use schema::schema;
pub use write::Format;

use crate::network::{Fault, ModelSpec, Network};

/// The text of a model, and the name to call it by in errors.
#[derive(Clone, Debug)]
pub struct Source {
    name: String,
    text: String,
}

/// Why a model could not be loaded. It shows an excerpt of the file, legibly even from `unwrap`.
#[derive(Clone, PartialEq, Eq, derive_more::Debug, thiserror::Error)]
#[debug("{_0}")]
#[error("{0}")]
pub struct ModelError(String);

/// The text of a model file. Whatever the format cannot carry is logged as a warning.
pub fn write(spec: &ModelSpec, format: Format) -> Result<String, ModelError> {
    write::text(spec, format).map_err(|error| ModelError(error.to_string()))
}

/// Checks a model written in TOML or JSON.
pub fn parse(text: &str) -> Result<Network, ModelError> {
    let source = Source::new("model", text);
    source.network(&source.spec()?)
}

/// Checks all of a model: its network, and the paths and the zone in its `[input]`.
pub fn check(spec: &ModelSpec) -> Result<Network, Fault> {
    let network = Network::new(spec)?;
    crate::input::check(&network).map(|()| network)
}

impl Source {
    /// A model that is already in memory. The extension of `name` gives its format.
    pub fn new(name: impl Into<String>, text: &str) -> Self {
        Self { name: name.into(), text: text.trim_start_matches('\u{feff}').into() }
    }

    /// Reads a model file.
    pub fn read(path: &Path) -> Result<Self, ModelError> {
        let name = path.display().to_string();
        let text = match Reader::of(&name) {
            Some(reader) => std::fs::read(path).map(|bytes| reader.decode(&bytes).into_owned()),
            None => std::fs::read_to_string(path),
        };
        match text {
            Ok(text) => Ok(Self::new(name, &text)),
            Err(error) => Err(ModelError(format!("cannot read the model {name}: {error}"))),
        }
    }

    /// The model as written, which the caller may change before it is checked.
    pub fn spec(&self) -> Result<ModelSpec, ModelError> {
        let spec = match Reader::of(&self.name) {
            Some(reader) => reader.read(&self.text).and_then(|draft| draft.spec()),
            None => native::read(&self.text),
        };
        spec.map_err(|(message, span)| self.error(&message, span))
    }

    /// Checks a model that came from this source.
    pub fn network(&self, spec: &ModelSpec) -> Result<Network, ModelError> {
        check(spec).map_err(|fault| self.blame(&fault))
    }

    /// Shows a fault at the place in this source that it speaks of.
    pub fn blame(&self, fault: &Fault) -> ModelError {
        let span = match Reader::of(&self.name) {
            Some(reader) => {
                reader.read(&self.text).ok().and_then(|draft| draft.locate(&fault.path))
            }
            None => native::locate(&self.text, &fault.path),
        };
        self.error(&fault.to_string(), span)
    }

    fn error(&self, message: &str, span: Option<Range<usize>>) -> ModelError {
        let Some(span) = span else { return ModelError(format!("{}: {message}", self.name)) };
        let [start, end] = [span.start, span.end].map(|at| self.text.floor_char_boundary(at));
        let first_line = self.text[start..end].lines().next().unwrap_or_default();
        let mark = AnnotationKind::Primary.span(start..start + first_line.len());
        let excerpt = Snippet::source(&self.text).path(&self.name).annotation(mark);
        let report = [Level::ERROR.no_name().primary_title(message).element(excerpt)];
        ModelError(Renderer::plain().render(&report))
    }
}
