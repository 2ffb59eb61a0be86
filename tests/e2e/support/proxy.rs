//! A bad link between a worker and the coordinator.

use std::sync::Arc;

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::tcp::{OwnedReadHalf, OwnedWriteHalf};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::watch;
use tokio::task::JoinSet;
use tokio_util::task::AbortOnDropHandle;

pub struct Proxy {
    /// Stands for the coordinator's.
    pub url: String,
    link: Arc<watch::Sender<Link>>,
    _task: AbortOnDropHandle<()>,
}

#[derive(Default)]
struct Link {
    state: State,
    /// Each cut ends the connections that were made before it.
    cuts: u32,
    /// Bytes that may still pass before one cut.
    allowance: Option<usize>,
    connections: u32,
    /// Whether to change a byte of the next large piece.
    garble: bool,
    traffic: Traffic,
}

/// What has passed so far, in either direction.
#[derive(Clone, Copy, Default)]
pub struct Traffic {
    /// HTTP requests with that method.
    pub gets: usize,
    pub bytes: usize,
}

#[derive(Clone, Copy, Default, PartialEq)]
enum State {
    #[default]
    Up,
    Down,
    Stalled,
}

impl Proxy {
    /// `address` is the coordinator's, as `host:port`.
    pub async fn start(address: &str) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}/", listener.local_addr().unwrap());
        let (link, address) = (Arc::new(watch::Sender::new(Link::default())), address.to_owned());
        let shared = link.clone();
        let task = tokio::spawn(async move {
            let mut connections = JoinSet::new();
            while let Ok((near, _)) = listener.accept().await {
                shared.send_modify(|link| link.connections += 1);
                connections.spawn(carry(near, address.clone(), shared.clone()));
            }
        });
        Self { url, link, _task: AbortOnDropHandle::new(task) }
    }

    /// Closes every connection, and each new one until [`mend`](Self::mend).
    pub fn cut(&self) {
        self.link.send_modify(|link| (link.state, link.cuts) = (State::Down, link.cuts + 1));
    }

    /// Keeps the connections open, and passes nothing until [`mend`](Self::mend).
    pub fn stall(&self) {
        self.link.send_modify(|link| link.state = State::Stalled);
    }

    pub fn mend(&self) {
        self.link.send_modify(|link| link.state = State::Up);
    }

    /// Closes every connection once this many more bytes have passed. New ones work at once.
    pub fn cut_after(&self, bytes: usize) {
        self.link.send_modify(|link| link.allowance = Some(bytes));
    }

    /// Changes one byte in the midst of the next large transfer.
    pub fn garble(&self) {
        self.link.send_modify(|link| link.garble = true);
    }

    pub fn traffic(&self) -> Traffic {
        self.link.borrow().traffic
    }

    pub fn cuts(&self) -> u32 {
        self.link.borrow().cuts
    }

    /// Waits for somebody to dial anew.
    pub async fn next_connection(&self) {
        let so_far = self.link.borrow().connections;
        self.link.subscribe().wait_for(|link| link.connections > so_far).await.unwrap();
    }
}

async fn carry(near: TcpStream, address: String, link: Arc<watch::Sender<Link>>) {
    let (mut changes, cuts) = (link.subscribe(), link.borrow().cuts);
    let Ok(far) = TcpStream::connect(address).await else { return };
    near.set_nodelay(true).and(far.set_nodelay(true)).unwrap();
    let ((near_in, near_out), (far_in, far_out)) = (near.into_split(), far.into_split());
    tokio::select! {
        biased;
        _ = changes.wait_for(|link| link.state == State::Down || link.cuts != cuts) => {}
        _ = pump(near_in, far_out, &link) => {}
        _ = pump(far_in, near_out, &link) => {}
    }
}

async fn pump(
    mut from: OwnedReadHalf,
    mut to: OwnedWriteHalf,
    link: &watch::Sender<Link>,
) -> std::io::Result<()> {
    let mut buffer = vec![0; 16 << 10];
    loop {
        let read = from.read(&mut buffer).await;
        // A stalled link does not even pass on that the other side has hung up.
        drop(link.subscribe().wait_for(|link| link.state == State::Up).await);
        let read @ 1.. = read? else { return Ok(()) };
        link.send_modify(|link| {
            if read == buffer.len() && std::mem::take(&mut link.garble) {
                buffer[read / 2] ^= 1;
            }
            link.traffic.gets += usize::from(buffer[..read].starts_with(b"GET /"));
            link.traffic.bytes += read;
        });
        to.write_all(&buffer[..read]).await?;
        link.send_modify(|link| {
            link.allowance = link.allowance.map(|left| left.saturating_sub(read));
            link.cuts += u32::from(link.allowance.take_if(|left| *left == 0).is_some());
        });
    }
}
