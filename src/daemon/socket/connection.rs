//! An open socket, Unix or TCP.

use tokio::io::{AsyncRead, AsyncWrite};

/// How long a TCP peer may be silent before the kernel checks that it is still there.
const KEEPALIVE: std::time::Duration = std::time::Duration::from_secs(15);

pub type Input = Box<dyn AsyncRead + Unpin + Send>;
pub type Output = Box<dyn AsyncWrite + Unpin + Send>;

/// Both directions of a socket of either kind.
pub struct Connection {
    pub input: Input,
    pub output: Output,
    pub is_tcp: bool,
}

impl Connection {
    pub fn unix(stream: tokio::net::UnixStream) -> Self {
        let (input, output) = stream.into_split();
        Self { input: Box::new(input), output: Box::new(output), is_tcp: false }
    }

    pub fn tcp(stream: tokio::net::TcpStream) -> Self {
        // A lone line must not wait for company, and a peer that vanished must be noticed. A socket
        // that refuses these has already failed, and its first read will say so.
        let keepalive = socket2::TcpKeepalive::new().with_time(KEEPALIVE).with_interval(KEEPALIVE);
        _ = stream
            .set_nodelay(true)
            .and(socket2::SockRef::from(&stream).set_tcp_keepalive(&keepalive));
        let (input, output) = stream.into_split();
        Self { input: Box::new(input), output: Box::new(output), is_tcp: true }
    }
}
