//! Workers that have the wrong token, or do not keep to the protocol.

use futures_util::{SinkExt, StreamExt};
use protocol::{
    BuildEnding, BuildId, Chunk, Event, Frame, Hello, Outcome, StepNumber, StepStart,
    ToCoordinator, ToWorker,
};
use tokio::net::TcpStream;
use tokio::time::timeout;
use tokio_tungstenite::tungstenite::Message;
use tokio_tungstenite::tungstenite::client::IntoClientRequest;
use tokio_tungstenite::{MaybeTlsStream, WebSocketStream};

use crate::support::api::text;
use crate::support::farm::{Farm, Site, token_of};
use crate::support::program::{PATIENCE, Program};

const CONFIG: &str = "
    workers: {rogue: {token_sha256: $TOKEN(rogue), builders: b}, honest: {token_sha256: $TOKEN(honest)}}
    builders: {b: {steps: [{run: ['true']}]}, held: {steps: [{run: 'echo go; $GATE'}]}}";

/// The worker `rogue`, which says whatever a test wants.
struct Rogue(WebSocketStream<MaybeTlsStream<TcpStream>>);

impl Rogue {
    async fn connect(farm: &Farm) -> Self {
        let mut request = format!("ws://{}/{}", farm.address(), protocol::connect_path("rogue"))
            .into_client_request()
            .unwrap();
        request
            .headers_mut()
            .insert("authorization", format!("Bearer {}", token_of("rogue")).parse().unwrap());
        let mut rogue = Self(tokio_tungstenite::connect_async(request).await.unwrap().0);
        let hello = Hello {
            version: "0".into(),
            instance: 0,
            capabilities: [].into(),
            facts: Default::default(),
            builds: vec![],
            status: Default::default(),
        };
        rogue.send(ToCoordinator::Hello(hello.into())).await;
        rogue.hears(|message| matches!(message, ToWorker::Welcome { .. }).then_some(())).await;
        rogue
    }

    async fn send(&mut self, message: ToCoordinator) {
        let message = match message.encode().unwrap() {
            Frame::Text(text) => Message::text(text),
            Frame::Binary(bytes) => Message::Binary(bytes),
        };
        self.0.send(message).await.unwrap();
    }

    async fn hears<T>(&mut self, look: impl Fn(ToWorker) -> Option<T>) -> T {
        loop {
            let message = timeout(PATIENCE, self.0.next()).await.unwrap().unwrap().unwrap();
            if let Some(found) = look(serde_json::from_str(message.to_text().unwrap()).unwrap()) {
                return found;
            }
        }
    }

    async fn is_given_a_build(&mut self) -> BuildId {
        self.hears(
            |message| if let ToWorker::Start(plan) = message { Some(plan.build) } else { None },
        )
        .await
    }
}

#[tokio::test]
#[ignore = "needs git"]
async fn a_worker_with_the_wrong_token_or_name_is_told_so_and_exits() {
    let farm = Site::new().serve(CONFIG).await;
    for (name, told) in
        [("honest", "The token is not the one"), ("nobody", "no entry for the worker `nobody`")]
    {
        let command = farm.worker_command(name, &farm.url);
        std::fs::write(farm.site.dir().join(format!("{name}.token")), "operator").unwrap();
        let mut worker = Program::spawn(command);
        worker.says(told).await;
        assert!(!worker.exit().await.success());
    }
    assert_eq!(farm.get("workers").await["workers"][1]["state"], "offline");
}

#[tokio::test]
#[ignore = "needs git"]
async fn a_malformed_or_oversized_message_ends_the_connection_and_loses_no_build() {
    let farm = Site::new().serve(CONFIG).await;
    let id = farm.start("b").await;
    let oversized = Message::binary(vec![1; protocol::limits::FROM_WORKER + 1]);
    for (message, cause) in
        [(Message::text("{\"event\":"), "malformed message"), (oversized, "too long")]
    {
        let mut rogue = Rogue::connect(&farm).await;
        assert_eq!(rogue.is_given_a_build().await, BuildId(id));
        // The coordinator may hang up before all of it is sent.
        let _ = rogue.0.send(message).await;
        farm.until("workers", |list| {
            list["workers"][0]["problem"].as_str().filter(|it| it.contains(cause)).map(drop)
        })
        .await;
    }

    let _worker = farm.worker("rogue").await;
    assert_eq!(farm.finished(id).await["outcome"], "passed");
}

#[tokio::test]
#[ignore = "needs git"]
async fn a_bomb_or_an_event_out_of_turn_ends_that_build_which_is_retried() {
    let farm = Site::new().serve(CONFIG).await;
    let mut rogue = Rogue::connect(&farm).await;
    farm.start("b").await;
    let starts = |build, number| {
        let (number, at) = (StepNumber(number), jiff::Timestamp::now());
        let event = Event::StepStarted(StepStart {
            number,
            planned: 0,
            parent: None,
            name: "checkout".into(),
            at,
        });
        ToCoordinator::Event { build, index: 0, event }
    };

    let build = rogue.is_given_a_build().await;
    rogue.send(starts(build, 1)).await;
    let zstd = zstd::bulk::compress(&vec![0; 100 << 20], 1).unwrap().into();
    rogue
        .send(ToCoordinator::Output {
            build,
            index: 0,
            chunk: Chunk { step: StepNumber(1), file: 0, zstd },
        })
        .await;
    assert!(
        text(&farm.finished(build.0).await["reason"]).contains("a chunk of output cannot be read")
    );

    let retry = rogue.is_given_a_build().await;
    rogue.send(starts(retry, 9)).await;
    let retry = farm.finished(retry.0).await;
    assert_eq!(
        retry["reason"],
        "Its worker broke the protocol: step 9 started out of order. It was queued again."
    );
}

#[tokio::test]
#[ignore = "needs git"]
async fn a_worker_cannot_touch_anothers_build() {
    let farm = Site::new().serve(CONFIG).await;
    let _honest = farm.worker("honest").await;
    let build = BuildId(farm.start("held").await);
    farm.prints(build.0, "run", "go").await;

    let mut rogue = Rogue::connect(&farm).await;
    for index in 0..10 {
        let event = Event::BuildFinished {
            outcome: Outcome::Failed,
            ending: BuildEnding::Done,
            started_clean: None,
        };
        rogue.send(ToCoordinator::Event { build, index, event }).await;
    }
    rogue.send(ToCoordinator::Heartbeat { builds: vec![build], disk: 0 }).await;
    rogue.hears(|message| (message == ToWorker::Release { build }).then_some(())).await;

    farm.site.gate.open(1);
    assert_eq!(farm.finished(build.0).await["outcome"], "passed");
}

#[tokio::test]
#[ignore = "needs git"]
async fn a_worker_that_lacks_a_capability_never_gets_the_plan() {
    let yaml = "
        workers: {rogue: {token_sha256: $TOKEN(rogue)}}
        builders: {new: {steps: [{run: 'true'}]}, old: {steps: [{run: ['true']}]}}";
    let farm = Site::new().serve(yaml).await;
    let (new, old) = (farm.start("new").await, farm.start("old").await);

    assert_eq!(Rogue::connect(&farm).await.is_given_a_build().await, BuildId(old));
    let _rogue = Rogue::connect(&farm).await;
    let told = "Waiting for rogue to be upgraded: it lacks the capability shell.";
    farm.until(&format!("builds/{new}"), |build| (build["waiting_for"] == told).then_some(()))
        .await;
}
