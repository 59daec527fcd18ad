//! Options that several commands share.

use std::path::{Path, PathBuf};

use anyhow::{Result, anyhow, bail};
use clap::builder::{PossibleValuesParser, TypedValueParser};
use clap::{Args, value_parser};
use encoding_rs::Encoding;
use serde::de::{DeserializeOwned, IntoDeserializer, value};
use tracing::info;

use crate::daemon::socket::{Address, Client, Token};
use crate::daemon::{Reading, check_apart};
use crate::engine::{Engine, Limits};
use crate::formats::Source;
use crate::network::Learn;
use crate::store::{self, Durability, Journal, Model, Store};
use crate::text::{Name, share};
use crate::wire::{
    DEFAULT_LINE_LIMIT, Decimal, Dialect, Emit, EmitFilter, Precision, Renderer, Service,
};

/// Follows the note that a model learns nothing.
pub(super) const STRENGTH_HINT: &str = ", or pass --strength 10";

/// One of `words`, which help and completions list, read as a model file would have it.
pub(super) fn keyword<T: DeserializeOwned + Clone + Send + Sync + 'static>(
    words: &'static [&'static str],
) -> impl TypedValueParser<Value = T> {
    let read =
        |word: String| -> Result<T, value::Error> { T::deserialize(word.into_deserializer()) };
    PossibleValuesParser::new(words).try_map(read)
}

#[derive(Clone, Debug, Args)]
pub(super) struct ModelOptions {
    /// The model: a TOML, JSON, BIF, XMLBIF, Hugin .net or GeNIe .xdsl file
    pub model: PathBuf,
    /// The nodes whose beliefs follow each event, in place of the model's `watch`
    #[arg(long, value_name = "A,B", value_delimiter = ',')]
    watch: Option<Vec<Name>>,
    /// What to count, in place of the model's `learn`
    #[arg(long, value_name = "MODE", value_parser = keyword::<Learn>(&["observed", "inferred", "off"]))]
    learn: Option<Learn>,
    /// Let every table with no strength of its own learn, each row worth N observations
    #[arg(long, value_name = "N")]
    strength: Option<f64>,
    /// The most memory that exact inference may take, in place of the model's `max_memory_mb`
    #[arg(long, value_name = "MB")]
    max_memory_mb: Option<u32>,
}

impl ModelOptions {
    /// Reads the model, and checks it with the overrides in place.
    pub fn load(&self, reset: &[Name]) -> Result<Model> {
        check_apart(Some(&self.model), None)?;
        let source = Source::read(&self.model)?;
        let mut spec = source.spec()?;
        spec.watch = self.watch.clone().or(spec.watch);
        spec.learn = self.learn.unwrap_or(spec.learn);
        spec.strength = self.strength.or(spec.strength);
        spec.max_memory_mb = self.max_memory_mb.or(spec.max_memory_mb);
        match crate::formats::check(&spec) {
            Ok(network) => Ok(Model { spec, network, reset: reset.into() }),
            Err(fault) if fault.path == ["watch"] && self.watch.is_some() => bail!("--{fault}"),
            Err(fault) if fault.path == ["strength"] && self.strength.is_some() => {
                bail!("--{fault}")
            }
            Err(fault) => Err(source.blame(&fault).into()),
        }
    }
}

/// The options of the commands that run an engine.
#[derive(Clone, Debug, Args)]
pub(super) struct EngineOptions {
    /// Add to each reply the λ and π messages that were computed for it
    #[arg(long)]
    pub messages: bool,
    /// The digits of probabilities: about 7, or about 16
    #[arg(long, default_value = "single", value_parser = keyword::<Precision>(&["single", "double"]))]
    pub precision: Precision,
    /// Which updates to write, or under `serve` to send to subscribers
    #[arg(long, value_name = "WHICH", default_value = "all")]
    #[arg(value_parser = keyword::<Emit>(&["all", "changes", "alerts", "none"]))]
    pub emit: Emit,
    /// With --emit changes, how far a probability must have moved since it was last written
    #[arg(long, value_name = "P", default_value_t = 0.01, value_parser = share)]
    pub min_change: f64,
    /// Keep readings and what was learned in this directory
    #[arg(long, value_name = "DIR", help_heading = "State")]
    pub state: Option<PathBuf>,
    /// synced survives a power cut; unsynced is faster, and survives only a crash of the process
    #[arg(long, value_name = "MODE", default_value = "synced", help_heading = "State")]
    #[arg(value_parser = keyword::<Durability>(&["synced", "unsynced"]))]
    durability: Durability,
    /// Give up these nodes' counts if an edit to the model has invalidated them
    #[arg(long, value_name = "A,B", value_delimiter = ',', help_heading = "State")]
    pub reset: Vec<Name>,
    /// Refuse lines longer than this
    #[arg(long, value_name = "N", default_value_t = DEFAULT_LINE_LIMIT as u32, help_heading = "Limits")]
    #[arg(value_parser = value_parser!(u32).range(1..=256 << 20))]
    pub max_line_bytes: u32,
    /// Refuse new keys once there are this many
    #[arg(long, value_name = "N", default_value_t = Limits::default().keys as u32, help_heading = "Limits")]
    #[arg(value_parser = value_parser!(u32).range(..=1 << 31))]
    pub max_keys: u32,
    /// The memory for all keys' histories, in MiB. Over it, the oldest events go first
    #[arg(long, value_name = "MB", default_value_t = (Limits::default().history_bytes >> 20) as u32, help_heading = "Limits")]
    pub max_history_mb: u32,
    /// Refuse `add_node` once it has added this many
    #[arg(long, value_name = "N", default_value_t = Limits::default().added_nodes, help_heading = "Limits")]
    max_added_nodes: usize,
}

impl EngineOptions {
    /// Restores the state, if there is a directory for it. A `live` engine follows the machine's clock.
    pub fn restore(
        &self,
        model: Model,
        directory: Option<&Path>,
        live: bool,
    ) -> Result<(Service, Option<(Journal, Store)>)> {
        if let Some(note) = model.network.nothing_to_learn() {
            info!("{note}{STRENGTH_HINT}");
        }
        let prepare = |engine: &mut Engine| {
            engine.set_limits(Limits {
                keys: self.max_keys as usize,
                added_nodes: self.max_added_nodes,
                history_bytes: (self.max_history_mb as usize) << 20,
                ..Limits::default()
            });
            engine.set_time(crate::clock::now());
            if self.messages {
                engine.show_messages();
            }
            if live {
                engine.go_live();
            }
        };
        let Some(directory) = directory else {
            let mut engine = Engine::new(model.network);
            prepare(&mut engine);
            return Ok((Service::new(engine), None));
        };
        let (state, journal, store) = store::open(directory, model, self.durability, prepare)?;
        let (seq, keys) = (state.engine.seq(), state.engine.stats().keys);
        info!("the state in {} is at seq {seq}, with {keys} keys", directory.display());
        Ok((Service::around(state), Some((journal, store))))
    }

    pub fn renderer(&self) -> Renderer {
        let filter = EmitFilter::new(self.emit, self.min_change);
        let mut renderer = Renderer { filter, ..Renderer::new(self.precision) };
        renderer.style.show_messages = self.messages;
        renderer
    }
}

#[derive(Clone, Debug, Args)]
pub(super) struct ClientOptions {
    /// The server: unix:PATH, tcp:HOST:PORT, or for a cluster nats://HOST:PORT
    #[arg(value_name = "ADDR")]
    address: String,
    /// A file with the server's token
    #[arg(long, value_name = "FILE")]
    token_file: Option<PathBuf>,
    /// Write replies for people, with bars and ranges, and not as JSON
    #[arg(long)]
    readable: bool,
    #[cfg(feature = "nats")]
    #[command(flatten)]
    access: crate::cluster::Access,
}

impl ClientOptions {
    /// A client of the cluster, if that is what the address names.
    #[cfg(feature = "nats")]
    pub async fn cluster(&self) -> Result<Option<crate::cluster::Client>> {
        if !["nats://", "tls://"].iter().any(|scheme| self.address.starts_with(scheme)) {
            return Ok(None);
        }
        let link = self.access.clone().open(&self.address).await?;
        Ok(Some(crate::cluster::Client::new(link, self.readable)))
    }

    pub async fn connect(&self) -> Result<Client> {
        let token = self.token_file.as_deref().map(Token::read).transpose()?;
        let more = if cfg!(feature = "nats") { ", or nats://HOST:PORT" } else { "" };
        let address: Address = self.address.parse().map_err(|forms| anyhow!("{forms}{more}"))?;
        Ok(Client::connect(&address, token.as_ref()).await?.readable(self.readable))
    }
}

#[derive(Clone, Debug, Args)]
pub(super) struct TableOptions {
    /// Read CSV or TSV with a header, as is done anyway for a file that does not start like JSON
    #[arg(long, visible_alias = "tsv")]
    pub csv: bool,
    /// The character between a table's cells, or `tab` [default: found from the header]
    #[arg(long, value_name = "CHAR", value_parser = separator)]
    separator: Option<u8>,
    /// A table's decimal mark, `point` or `comma`, which settles numbers such as 1,234
    #[arg(long, value_name = "MARK", value_parser = decimal)]
    decimal: Option<Decimal>,
    /// The files' encoding, such as windows-1252 or shift_jis [default: UTF-8]
    #[arg(long, value_name = "LABEL", value_parser = encoding)]
    encoding: Option<&'static Encoding>,
}

impl TableOptions {
    pub fn reading(&self) -> Reading {
        let dialect = Dialect { separator: self.separator, decimal: self.decimal };
        let (all_tables, line_limit) = (self.csv, DEFAULT_LINE_LIMIT);
        Reading {
            all_tables,
            dialect,
            encoding: self.encoding,
            line_limit,
            all_recorded: false,
            sorts: false,
            shows_progress: true,
        }
    }
}

fn separator(text: &str) -> Result<u8, &'static str> {
    match text.as_bytes() {
        b"tab" | b"\\t" => Ok(b'\t'),
        [byte] if !b"\"\r\n".contains(byte) => Ok(*byte),
        _ => Err("write one ASCII character, or `tab`"),
    }
}

fn encoding(label: &str) -> Result<&'static Encoding, &'static str> {
    Encoding::for_label_no_replacement(label.as_bytes())
        .ok_or("write a label such as windows-1252, latin1, shift_jis or utf-16le")
}

fn decimal(text: &str) -> Result<Decimal, &'static str> {
    match text {
        "point" | "." => Ok(Decimal::Point),
        "comma" | "," => Ok(Decimal::Comma),
        _ => Err("write `point` or `comma`"),
    }
}
