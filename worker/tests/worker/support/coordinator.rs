//! The far end of the link, driven by a test, and the worker program that dials it.

use std::collections::BTreeMap;
use std::process::Stdio;
use std::time::Duration;

use buildwright_worker::Progress;
use futures_util::{SinkExt, StreamExt};
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use protocol::{
    BuildId, Frame, Held, Hello, Plan, Status, ToCoordinator, ToWorker, Unavailable, limits,
};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpListener, TcpStream};
use tokio::process::{Child, Command};
use tokio_tungstenite::WebSocketStream;
use tokio_tungstenite::tungstenite::Message;
use tokio_tungstenite::tungstenite::handshake::server::{Request, Response};

use super::{Host, Record, patiently};

pub const TOKEN: &str = "open sesame";

/// The worker program, with no tools on its `PATH` to spend time on probing.
pub fn program() -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_buildwright-worker"));
    command.env_clear().stdout(Stdio::piped()).stderr(Stdio::piped()).kill_on_drop(true);
    command
}

pub fn terminate(worker: &Child) {
    kill(Pid::from_raw(worker.id().unwrap() as i32), Signal::SIGTERM).unwrap();
}

pub struct Coordinator {
    listener: TcpListener,
    pub url: String,
}

impl Coordinator {
    pub async fn new() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        Self { url: format!("http://{}/ci", listener.local_addr().unwrap()), listener }
    }

    pub fn worker(&self, host: &Host) -> Command {
        let mut command = program();
        command.args(["run", "--dir"]).arg(&host.dir).env("BUILDWRIGHT_URL", &self.url);
        command.env("BUILDWRIGHT_WORKER", "w1").env("BUILDWRIGHT_WORKER_TOKEN", TOKEN);
        command
    }

    pub async fn stream(&self) -> TcpStream {
        patiently(self.listener.accept()).await.unwrap().0
    }

    pub async fn accept(&self) -> Link<TcpStream> {
        Link::open(self.stream().await, TOKEN).await
    }

    #[allow(clippy::result_large_err, reason = "the library chooses the type")]
    pub async fn refuse(&self, status: u16, sentence: &str) {
        let body = serde_json::json!({"error": sentence}).to_string();
        let refuse =
            |_: &Request, _| Err(Response::builder().status(status).body(Some(body)).unwrap());
        assert!(tokio_tungstenite::accept_hdr_async(self.stream().await, refuse).await.is_err());
    }
}

pub struct Link<S> {
    socket: WebSocketStream<S>,
    pub hello: Hello,
}

/// What a coordinator would have stored.
#[derive(Default)]
pub struct Store {
    pub builds: BTreeMap<i64, (Record, Held)>,
    pub last_heartbeat: Option<Vec<BuildId>>,
    pub status: Status,
    pub declined: Vec<i64>,
    pub health: Vec<Option<String>>,
    pub cleaned: bool,
}

impl Store {
    pub fn record(&self, build: i64) -> &Record {
        &self.builds[&build].0
    }

    pub fn has_finished(&self, build: i64) -> bool {
        self.builds.get(&build).is_some_and(|(record, _)| record.end.is_some())
    }

    pub fn has_printed(&self, text: &str) -> bool {
        self.builds.values().any(|(record, _)| record.has_printed(text))
    }

    pub fn is_draining(&self) -> bool {
        self.status.unavailable == Some(Unavailable::Draining)
    }

    fn add(&mut self, message: ToCoordinator) {
        match message {
            ToCoordinator::Status(status) => self.status = status,
            ToCoordinator::Declined { build } => self.declined.push(build.0),
            ToCoordinator::Health { problem } => self.health.push(problem),
            ToCoordinator::Cleaned => self.cleaned = true,
            ToCoordinator::Facts(_) => {}
            ToCoordinator::Hello(_) => panic!("a second hello"),
            ToCoordinator::Heartbeat { builds, .. } => self.last_heartbeat = Some(builds),
            ToCoordinator::Event { build, index, event } => {
                let (record, held) = self.builds.entry(build.0).or_default();
                assert_eq!(index, held.events);
                held.events += 1;
                record.add(Progress::Event(event));
            }
            ToCoordinator::Output { build, index, chunk } => {
                let (record, held) = self.builds.entry(build.0).or_default();
                assert_eq!(index, held.chunks);
                held.chunks += 1;
                let output = zstd::bulk::decompress(&chunk.zstd, limits::CHUNK).unwrap();
                record.add(match chunk.file {
                    0 => Progress::Output(chunk.step, output.into()),
                    file => Progress::ResultFile(chunk.step, file, output.into()),
                });
            }
        }
    }
}

impl<S: AsyncRead + AsyncWrite + Unpin> Link<S> {
    #[allow(clippy::result_large_err, reason = "the library chooses the type")]
    pub async fn open(stream: S, token: &str) -> Self {
        let check = |request: &Request, response| {
            assert_eq!(request.uri().path(), "/ci/api/v1/workers/w1/connect");
            assert_eq!(request.headers()["authorization"], format!("Bearer {token}"));
            Ok(response)
        };
        let mut socket = tokio_tungstenite::accept_hdr_async(stream, check).await.unwrap();
        let ToCoordinator::Hello(hello) = receive(&mut socket).await else { panic!("no hello") };
        let mut link = Self { socket, hello: *hello };
        link.send(ToWorker::Welcome { heartbeat: Duration::from_millis(50) }).await;
        link
    }

    pub async fn send(&mut self, order: ToWorker) {
        let Frame::Text(text) = order.encode().unwrap() else { unreachable!() };
        self.send_text(&text).await;
    }

    pub async fn send_text(&mut self, text: &str) {
        self.socket.send(Message::text(text)).await.unwrap();
    }

    /// Gives the steps the `PATH` that the worker lacks.
    pub async fn start(&mut self, build: i64, mut plan: Plan) {
        plan.build = BuildId(build);
        plan.env.insert("PATH".into(), std::env::var("PATH").unwrap().into());
        self.send(ToWorker::Start(plan.into())).await;
    }

    pub async fn resume(&mut self, build: i64, store: &Store) {
        let held = store.builds.get(&build).map(|(_, held)| *held).unwrap_or_default();
        self.send(ToWorker::Resume { build: BuildId(build), held }).await;
    }

    /// Plays a coordinator that is alive but too busy to read.
    pub async fn read_nothing_until(&mut self, done: impl Fn() -> bool) {
        patiently(async {
            while !done() {
                self.send(ToWorker::Alive).await;
                tokio::time::sleep(Duration::from_millis(20)).await;
            }
        })
        .await;
    }

    /// Stores what arrives, and answers heartbeats, until `done`.
    pub async fn serve_until(&mut self, store: &mut Store, done: impl Fn(&Store) -> bool) {
        patiently(async {
            while !done(store) {
                let message = receive(&mut self.socket).await;
                if matches!(message, ToCoordinator::Heartbeat { .. }) {
                    let _ = self.socket.send(Message::text("\"alive\"")).await;
                }
                store.add(message);
            }
        })
        .await;
    }
}

async fn receive<S: AsyncRead + AsyncWrite + Unpin>(
    socket: &mut WebSocketStream<S>,
) -> ToCoordinator {
    loop {
        let frame = match patiently(socket.next()).await.unwrap().unwrap() {
            Message::Text(text) => Frame::Text(text.as_str().into()),
            Message::Binary(bytes) => Frame::Binary(bytes),
            _ => continue,
        };
        return ToCoordinator::decode(frame).unwrap();
    }
}
