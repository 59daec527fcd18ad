//! Binding sockets safely, or taking them from systemd.

use std::fs::{File, Permissions};
use std::io::{self, ErrorKind};
use std::net::{SocketAddr, ToSocketAddrs};
use std::os::unix::fs::{FileTypeExt, MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::pin::Pin;
use std::task::{self, Poll};
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use socket2::{Domain, SockAddr, Socket, Type};
use tokio::net::{TcpListener, UnixListener};
use tokio_stream::Stream;

use super::{Address, Connection};

/// How many clients may wait to be accepted. The kernel may allow fewer.
const BACKLOG: i32 = 4096;

#[derive(Debug)]
pub struct Listener {
    address: Address,
    socket: Kind,
    /// The socket file that this process made, with its inode, to remove at the end.
    file: Option<(PathBuf, u64)>,
}

#[derive(Debug)]
enum Kind {
    Unix(UnixListener),
    Tcp(TcpListener),
}

impl Listener {
    /// Listens at an address. Without a token, a TCP address must be on loopback.
    pub fn bind(address: &Address, has_token: bool) -> Result<Self> {
        let bound = || match address {
            Address::Unix(path) => {
                let mut listener = Self::new(bind_unix(path)?, has_token)?;
                listener.file = Some((path.clone(), path.symlink_metadata()?.ino()));
                Ok(listener)
            }
            Address::Tcp(name) => {
                // Of a name's addresses, IPv4 is the one that most clients try.
                let found = name.to_socket_addrs()?.min_by_key(SocketAddr::is_ipv6);
                let found = found.context("the host has no address")?;
                Self::new(bind_tcp(found, has_token)?, has_token)
            }
        };
        bound().with_context(|| format!("cannot listen on {address}"))
    }

    /// The sockets that the service manager has passed to this process.
    pub fn inherited(mut passed: listenfd::ListenFd, has_token: bool) -> Result<Vec<Self>> {
        let count = passed.len();
        let take = |index| {
            let socket = match passed.take_tcp_listener(index) {
                Ok(tcp) => tcp.map(Socket::from),
                Err(_) => passed.take_unix_listener(index)?.map(Socket::from),
            };
            Self::new(socket.context("it is missing")?, has_token)
        };
        let listeners: Result<_> = (0..count).map(take).collect();
        listeners.context("cannot use a socket from the service manager")
    }

    fn new(socket: Socket, has_token: bool) -> Result<Self> {
        socket.set_nonblocking(true)?;
        let local = socket.local_addr()?;
        let (address, socket) = match local.as_socket() {
            Some(tcp) => {
                check_exposure(tcp, has_token)?;
                (Address::Tcp(tcp.to_string()), Kind::Tcp(TcpListener::from_std(socket.into())?))
            }
            None => {
                let path =
                    local.as_pathname().context("an abstract socket cannot be made private")?;
                (Address::Unix(path.into()), Kind::Unix(UnixListener::from_std(socket.into())?))
            }
        };
        Ok(Self { address, socket, file: None })
    }

    /// Where it listens, with the real port if 0 was asked for.
    pub fn address(&self) -> &Address {
        &self.address
    }
}

fn check_exposure(address: SocketAddr, has_token: bool) -> Result<()> {
    ensure!(
        has_token || address.ip().to_canonical().is_loopback(),
        "other machines could reach {address}, so it needs --token-file; or listen on 127.0.0.1"
    );
    Ok(())
}

fn bind_tcp(address: SocketAddr, has_token: bool) -> Result<Socket> {
    check_exposure(address, has_token)?;
    let socket = Socket::new(Domain::for_address(address), Type::STREAM, None)?;
    socket.set_reuse_address(true)?;
    socket.bind(&address.into())?;
    socket.listen(BACKLOG)?;
    Ok(socket)
}

fn bind_unix(path: &Path) -> Result<Socket> {
    let (address, new_socket) =
        (SockAddr::unix(path)?, || Socket::new(Domain::UNIX, Type::STREAM, None));
    let _turn = lock_folder(path);
    if let Ok(found) = path.symlink_metadata() {
        ensure!(found.file_type().is_socket(), "something that is not a socket is already there");
        let probe = new_socket()?;
        probe.set_nonblocking(true)?;
        match probe.connect(&address) {
            Err(error) if error.kind() == ErrorKind::ConnectionRefused => {
                std::fs::remove_file(path)?
            }
            Err(error) if error.kind() != ErrorKind::WouldBlock => return Err(error.into()),
            _ => bail!("another process is listening there"),
        }
    }
    // Nobody can connect until it listens, and by then it is private.
    let socket = new_socket()?;
    socket.bind(&address)?;
    std::fs::set_permissions(path, Permissions::from_mode(0o600))?;
    socket.listen(BACKLOG)?;
    Ok(socket)
}

/// Locks the socket's folder, so that two servers that start together cannot each take the other's
/// new socket for a stale one. Anyone can lock a folder such as /tmp, so the wait is short.
fn lock_folder(path: &Path) -> Option<File> {
    let folder = File::open(std::path::absolute(path).ok()?.parent()?).ok()?;
    for _ in (0..50).take_while(|_| folder.try_lock().is_err()) {
        std::thread::sleep(Duration::from_millis(10));
    }
    Some(folder)
}

impl Stream for Listener {
    type Item = io::Result<Connection>;

    fn poll_next(self: Pin<&mut Self>, context: &mut task::Context) -> Poll<Option<Self::Item>> {
        match &self.socket {
            Kind::Unix(unix) => unix.poll_accept(context).map_ok(|peer| Connection::unix(peer.0)),
            Kind::Tcp(tcp) => tcp.poll_accept(context).map_ok(|peer| Connection::tcp(peer.0)),
        }
        .map(Some)
    }
}

impl Drop for Listener {
    fn drop(&mut self) {
        if let Some((path, inode)) = &self.file
            && path.symlink_metadata().is_ok_and(|found| found.ino() == *inode)
        {
            _ = std::fs::remove_file(path);
        }
    }
}
