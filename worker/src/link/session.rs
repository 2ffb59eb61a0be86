//! One connection, from `Hello` to its end.

use std::collections::BTreeMap;
use std::pin::pin;
use std::time::Duration;

use futures_util::{SinkExt, Stream, StreamExt};
use protocol::{BuildId, Command, Frame, Held, Hello, Status, ToCoordinator, ToWorker, limits};
use tokio::sync::{mpsc, watch};
use tokio::time::{sleep, timeout};
use tokio_tungstenite::tungstenite::{self, Message};
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;
use tracing::warn;

use super::outgoing::{self, Outgoing, Sources};
use super::{Parting, Socket};
use crate::builds::{Admission, Builds, News};
use crate::journal::{Cursor, Journal};
use crate::recorder::clip;

const WELCOME_TIMEOUT: Duration = Duration::from_secs(30);
/// A link is stalled after two heartbeats and this long without a word.
const SLACK: Duration = Duration::from_secs(3);
/// How long a worker that stops tries to deliver the endings of its builds.
const FAREWELL: Duration = Duration::from_secs(2);
/// How many answers may wait for the link. A coordinator has far fewer questions open.
const ANSWERS: usize = 1024;

/// Says `Hello`, and returns the time between heartbeats.
pub async fn greet(
    socket: &mut Socket,
    hello: Hello,
    stop: &CancellationToken,
) -> Result<Duration, Parting> {
    let exchange = async {
        socket.send(outgoing::message(ToCoordinator::Hello(hello.into()).encode()?)).await?;
        loop {
            if let ToWorker::Welcome { heartbeat } = receive(socket, WELCOME_TIMEOUT).await? {
                return Ok(sensible(heartbeat));
            }
        }
    };
    stop.run_until_cancelled(exchange).await.unwrap_or(Err(Parting::Stopped))
}

fn sensible(heartbeat: Duration) -> Duration {
    heartbeat.clamp(Duration::from_millis(10), Duration::from_secs(3600))
}

/// Obeys the coordinator and streams journals to it, until the link ends or the worker has stopped.
///
/// `told` is the status that was in `Hello`.
pub async fn serve(
    socket: Socket,
    heartbeat: Duration,
    told: Status,
    builds: &mut Builds,
    stop: &CancellationToken,
) -> Parting {
    let (sink, mut incoming) = socket.split();
    // Senders take turns at a full channel, which makes the builds share the link fairly.
    let (queue, queued) = mpsc::channel(1);
    let heartbeat = watch::Sender::new(heartbeat);
    let (answers, answered) = mpsc::channel(ANSWERS);
    let sources = Sources {
        answers: answered,
        queue: queued,
        heartbeat: heartbeat.subscribe(),
        held: builds.ids(),
    };
    let steward = builds.steward().clone();
    let sending = Outgoing::new(sink, told).run(sources, &steward);
    let over = stop.child_token();
    let _end_the_errands = over.clone().drop_guard();
    let (queue, streams) = (Some(queue), BTreeMap::new());
    let mut session = Session { builds, heartbeat, answers, queue, streams, over, coming: 0 };
    let receiving = async {
        let mut stopping = false;
        loop {
            tokio::select! {
                order = receive(&mut incoming, session.patience()) => session.obey(order?),
                () = stop.cancelled(), if !stopping => {
                    stopping = true;
                    session.builds.interrupt_all();
                }
                news = session.builds.news() => match news {
                    News::Declined(build) => session.decline(build),
                    News::Stopped => break,
                },
            }
        }
        // The sending half closes the link once the last stream has ended.
        session.queue = None;
        let mut time_is_up = pin!(sleep(FAREWELL));
        loop {
            tokio::select! {
                order = receive(&mut incoming, session.patience()) => session.obey(order?),
                () = &mut time_is_up => return Err(Parting::Stopped),
            }
        }
    };
    // What was received comes first: a failed write must not hide a `Goodbye`.
    let Err(parting) = tokio::select! {
        biased;
        ended = receiving => ended,
        ended = sending => ended,
    };
    parting
}

/// The next order. Anything at all that arrives shows that the link is alive.
async fn receive(
    incoming: &mut (impl Stream<Item = tungstenite::Result<Message>> + Unpin),
    patience: Duration,
) -> Result<ToWorker, Parting> {
    loop {
        let next = timeout(patience, incoming.next()).await.or(Err(Parting::Stalled(patience)))?;
        let frame = match next.transpose()? {
            Some(Message::Text(text)) => Frame::Text(text.as_str().to_owned()),
            Some(Message::Binary(bytes)) => Frame::Binary(bytes),
            Some(Message::Ping(_) | Message::Pong(_) | Message::Frame(_)) => continue,
            Some(Message::Close(_)) | None => return Err(Parting::Closed),
        };
        match ToWorker::decode(frame) {
            Ok(ToWorker::Goodbye { reason }) => {
                return Err(Parting::Goodbye(clip(&reason, limits::TEXT)));
            }
            Ok(order) => return Ok(order),
            Err(error) => warn!("ignoring the coordinator's {}", clip(&error.to_string(), 200)),
        }
    }
}

struct Session<'a> {
    builds: &'a mut Builds,
    heartbeat: watch::Sender<Duration>,
    answers: mpsc::Sender<ToCoordinator>,
    /// `None` once the worker has stopped.
    queue: Option<mpsc::Sender<Vec<ToCoordinator>>>,
    streams: BTreeMap<BuildId, AbortOnDropHandle<()>>,
    /// Fires when the connection ends or the worker stops.
    over: CancellationToken,
    /// Bytes in the next message, if the coordinator has said that it is large.
    coming: usize,
}

impl Session<'_> {
    fn patience(&self) -> Duration {
        *self.heartbeat.borrow() * 2 + SLACK + protocol::slow_transfer(self.coming)
    }

    fn obey(&mut self, order: ToWorker) {
        self.coming = 0;
        match order {
            ToWorker::Coming { bytes } => self.coming = bytes,
            ToWorker::Start(plan) => {
                let build = plan.build;
                self.builds.steward().facts.doubt();
                match self.builds.start(*plan) {
                    Admission::Accepted(journal) => self.stream(journal, Held::default()),
                    Admission::AlreadyHeld => {}
                    Admission::Declined => self.decline(build),
                }
            }
            ToWorker::Resume { build, held } => {
                if let Some(journal) = self.builds.journal(build) {
                    self.stream(journal, held);
                }
            }
            ToWorker::Cancel { build } => self.builds.cancel(build),
            ToWorker::Release { build } => {
                self.streams.remove(&build);
                self.builds.release(build);
            }
            // A coordinator that reloads its configuration may want another pace.
            ToWorker::Welcome { heartbeat } => {
                self.heartbeat.send_replace(sensible(heartbeat));
            }
            ToWorker::CheckHealth { command } => self.check_health(command),
            ToWorker::Clean => self.clean(),
            ToWorker::Alive | ToWorker::Goodbye { .. } => {}
        }
    }

    fn decline(&mut self, build: BuildId) {
        self.streams.remove(&build);
        // If this is lost, the next heartbeat shows that the build is not here.
        let _ = self.answers.try_send(ToCoordinator::Declined { build });
    }

    fn check_health(&self, command: Command) {
        let (steward, over) = (self.builds.steward().clone(), self.over.clone());
        self.answer_later(async move {
            ToCoordinator::Health { problem: steward.check_health(&command, over).await }
        });
    }

    fn clean(&self) {
        let steward = self.builds.steward().clone();
        steward.order_clean();
        self.answer_later(async move {
            steward.tidy(None).await;
            ToCoordinator::Cleaned
        });
    }

    /// An errand that was cut short has no answer: a check that the worker itself killed says nothing of its health.
    fn answer_later(&self, errand: impl Future<Output = ToCoordinator> + Send + 'static) {
        let Ok(slot) = self.answers.clone().try_reserve_owned() else { return };
        let over = self.over.clone();
        self.builds.spawn(async move {
            let answer = errand.await;
            if !over.is_cancelled() {
                slot.send(answer);
            }
        });
    }

    fn stream(&mut self, journal: Journal, held: Held) {
        let Some(queue) = self.queue.clone() else { return };
        let build = journal.build();
        let mut cursor = Cursor::new(journal, held);
        let task = tokio::spawn(async move {
            while let Some(messages) = cursor.next().await {
                if queue.send(messages).await.is_err() {
                    break;
                }
            }
        });
        self.streams.insert(build, AbortOnDropHandle::new(task));
    }
}
