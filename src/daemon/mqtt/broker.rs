//! Reaching a broker: its URL, TLS, credentials, and the first packets.

use std::fmt;
use std::path::{Path, PathBuf};
use std::str::FromStr;

use anyhow::{Context, Result, anyhow, ensure};
use rumqttc::{
    AsyncClient, ConnAck, ConnectReturnCode, ConnectionError, Event, EventLoop, MqttOptions,
    NetworkOptions, Packet, StateError, Transport,
};
use url::{Host, Url};

use crate::daemon::Stopped;

const KEEP_ALIVE_SECONDS: u16 = 15;

/// How many packets are written or read between system calls.
const PACKETS_AT_ONCE: usize = 128;

/// `mqtt://HOST[:PORT]` or `mqtts://HOST[:PORT]`.
#[derive(Clone, Debug, derive_more::Display)]
#[display("mqtt{}://{host}:{port}", if *tls { "s" } else { "" })]
pub struct Location {
    host: Host,
    port: u16,
    tls: bool,
}

impl FromStr for Location {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        const FORM: &str = "a broker is mqtt://HOST[:PORT], or mqtts://HOST[:PORT] for TLS";
        let url = Url::parse(text).map_err(|_| FORM)?;
        if !url.username().is_empty() || url.password().is_some() {
            return Err(
                "others can read a command line, so use --mqtt-user and --mqtt-password-file",
            );
        }
        let (tls, port) = match (url.scheme(), url.path()) {
            ("mqtt", "" | "/") => (false, 1883),
            ("mqtts", "" | "/") => (true, 8883),
            _ => return Err(FORM),
        };
        Ok(Self { host: url.host().ok_or(FORM)?.to_owned(), port: url.port().unwrap_or(port), tls })
    }
}

// How to prove who is at each end.
#[derive(Clone, Debug, clap::Args)]
pub struct Credentials {
    /// The user to log in as
    #[arg(long, value_name = "NAME", requires = "mqtt")]
    mqtt_user: Option<String>,
    /// A file with that user's password
    #[arg(long, value_name = "FILE", requires = "mqtt_user")]
    mqtt_password_file: Option<PathBuf>,
    /// The PEM certificates to trust, in place of the system's
    #[arg(long, value_name = "FILE", requires = "mqtt")]
    mqtt_ca: Option<PathBuf>,
    /// A PEM certificate to present to the broker
    #[arg(long, value_name = "FILE", requires_all = ["mqtt_ca", "mqtt_key"])]
    mqtt_cert: Option<PathBuf>,
    /// That certificate's private key
    #[arg(long, value_name = "FILE", requires = "mqtt_cert")]
    mqtt_key: Option<PathBuf>,
}

#[derive(derive_more::Debug)]
pub struct Broker {
    pub(super) location: Location,
    #[debug(skip)]
    options: MqttOptions,
}

fn read(path: &Path) -> Result<Vec<u8>> {
    std::fs::read(path).with_context(|| format!("cannot read {}", path.display()))
}

impl Broker {
    /// Reads the credentials. The broker knows the session by `client_id`.
    pub fn new(location: Location, client_id: &str, given: Credentials) -> Result<Self> {
        let host = location.host.to_string().replace(['[', ']'], "");
        let mut options = MqttOptions::new(client_id, rumqttc::Broker::tcp(host, location.port));
        let mut network = NetworkOptions::new();
        network.set_tcp_nodelay(true);
        options.set_network_options(network).set_keep_alive(KEEP_ALIVE_SECONDS);
        options.set_max_request_batch(PACKETS_AT_ONCE).set_read_batch_size(PACKETS_AT_ONCE);
        match (given.mqtt_user, given.mqtt_password_file.as_deref().map(read).transpose()?) {
            (Some(user), Some(password)) => {
                let password = String::from_utf8_lossy(&password);
                _ = options
                    .set_credentials(user, password.trim_end_matches(['\r', '\n']).to_owned())
            }
            (Some(user), None) => _ = options.set_username(user),
            (None, _) => {}
        }
        ensure!(location.tls || given.mqtt_ca.is_none(), "--mqtt-ca is for an mqtts:// broker");
        if let Some(authority) = &given.mqtt_ca {
            let identity = given
                .mqtt_cert
                .zip(given.mqtt_key)
                .map(|(chain, key)| anyhow::Ok((read(&chain)?, read(&key)?)));
            options.set_transport(Transport::tls(read(authority)?, identity.transpose()?, None));
        } else if location.tls {
            let tls = Transport::try_tls_with_default_config();
            options.set_transport(
                tls.context("cannot load the system's certificates; give --mqtt-ca")?,
            );
        }
        Ok(Self { location, options })
    }

    pub(super) fn options(&self) -> MqttOptions {
        self.options.clone()
    }
}

pub(super) type Connected = (AsyncClient, EventLoop, ConnAck);

/// A client serves one connection, so that nothing meant for it can leak into the next.
pub(super) async fn connect(options: MqttOptions) -> Result<Connected, Box<ConnectionError>> {
    let (client, mut events) = AsyncClient::builder(options).unbounded().build();
    loop {
        if let Event::Incoming(Packet::ConnAck(granted)) = events.poll().await? {
            return Ok((client, events, granted));
        }
    }
}

/// Why connecting failed.
impl From<Box<ConnectionError>> for Lost {
    fn from(error: Box<ConnectionError>) -> Self {
        use ConnectReturnCode::*;
        const ONLY_5: &str = "it must speak MQTT 5, and not only 3.1.1";
        let text = error.to_string();
        match *error {
            ConnectionError::ConnectionRefused(code) => match code {
                BadUserNamePassword | NotAuthorized => Self::Refused(anyhow!(
                    "the broker refused the login; check --mqtt-user and --mqtt-password-file"
                )),
                ServerBusy | ServerUnavailable | QuotaExceeded | ConnectionRateExceeded => {
                    Self::Link(anyhow!(text))
                }
                UnsupportedProtocolVersion => {
                    Self::Refused(anyhow!("the broker refused the protocol; {ONLY_5}"))
                }
                code => Self::Refused(anyhow!("the broker refused the connection with {code:?}")),
            },
            // A broker of an earlier version refuses in that version's words, or simply hangs up.
            ConnectionError::MqttState(StateError::Deserialization(cause)) if !matches!(&cause, rumqttc::Error::Io(error) if error.raw_os_error().is_some()) => {
                Self::Refused(anyhow!("the broker's answer is not MQTT 5; {ONLY_5}"))
            }
            ConnectionError::MqttState(_) => {
                Self::Link(anyhow!("the broker hung up before it answered; {ONLY_5}"))
            }
            // A handshake that was merely cut short says nothing of certificates.
            ConnectionError::Tls(_)
                if ["ertificate", "key", "CA"].iter().any(|w| text.contains(w)) =>
            {
                Self::Refused(anyhow!("{text}; check --mqtt-ca, --mqtt-cert and --mqtt-key"))
            }
            _ => Self::Link(anyhow!(text)),
        }
    }
}

/// Any failure of a request, which means that the connection has gone.
pub(super) fn gone(error: impl fmt::Display) -> Lost {
    Lost::Link(anyhow!("{error}"))
}

/// Why a connection ended.
#[derive(Debug)]
pub(super) enum Lost {
    /// Trying again may help.
    Link(anyhow::Error),
    /// The broker hung up over a message, which the next connection singles out or leaves out.
    Message(anyhow::Error),
    /// The broker or its certificate was not accepted, or it did not accept us.
    Refused(anyhow::Error),
    Engine,
}

impl From<Stopped> for Lost {
    fn from(_: Stopped) -> Self {
        Self::Engine
    }
}
