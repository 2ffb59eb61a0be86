//! Writes journals and reads them back: whole, resumed and damaged.

use protocol::{
    BuildEnding, Ending, Event, Held, Outcome, StepEnd, StepNumber, StepOutcome, StepStart,
    ToCoordinator, limits,
};
use tokio::sync::mpsc;

use super::*;
use crate::recorder::Progress;

const BUILD: BuildId = BuildId(7);

fn started(number: u32) -> Progress {
    let (number, name, at) = (StepNumber(number), "step".into(), Timestamp::UNIX_EPOCH);
    Progress::Event(Event::StepStarted(StepStart { number, planned: 0, parent: None, name, at }))
}

fn finished(number: u32) -> Progress {
    Progress::Event(Event::StepFinished(StepEnd {
        number: StepNumber(number),
        outcome: StepOutcome::Passed,
        ending: Ending::Done,
        text: String::new(),
        links: Vec::new(),
        results: Default::default(),
        at: Timestamp::UNIX_EPOCH,
    }))
}

/// A step with a sub-step, each with some output.
fn a_build(sub_step_output: &str) -> Vec<Progress> {
    vec![
        Progress::Event(Event::BuildStarted { workspace: "/w".into() }),
        started(1),
        Progress::Output(StepNumber(1), "pre".into()),
        Progress::Output(StepNumber(1), "amble".into()),
        started(2),
        Progress::Output(StepNumber(2), sub_step_output.to_owned().into()),
        finished(2),
        finished(1),
        Progress::Event(Event::BuildFinished {
            outcome: Outcome::Passed,
            ending: BuildEnding::Done,
            started_clean: Some(true),
        }),
    ]
}

async fn write(folder: &Path, progress: Vec<Progress>) -> Journal {
    let (journal, writer) = Journal::create(folder, BUILD);
    let (sender, receiver) = mpsc::channel(progress.len());
    progress.into_iter().for_each(|item| sender.try_send(item).unwrap());
    drop(sender);
    if let Err(reason) = writer.record(receiver).await {
        writer.cut_short(reason);
    }
    journal
}

/// A line for each message.
async fn read(journal: &Journal, held: Held) -> Vec<String> {
    let mut cursor = Cursor::new(journal.clone(), held);
    let mut lines = Vec::new();
    while let Some(messages) = cursor.next().await {
        lines.extend(messages.into_iter().map(|message| match message {
            ToCoordinator::Output { index, chunk, .. } => {
                let output = zstd::bulk::decompress(&chunk.zstd, limits::CHUNK).unwrap();
                format!("c{index} {} {}", chunk.step, String::from_utf8(output).unwrap())
            }
            ToCoordinator::Event { index, event, .. } => match event {
                Event::BuildStarted { .. } => format!("e{index} begin"),
                Event::StepStarted(start) => format!("e{index} start {}", start.number),
                Event::StepFinished(end) => format!("e{index} {} {}", end.outcome, end.number),
                Event::BuildFinished { outcome, ending, .. } => {
                    format!("e{index} {outcome} {ending:?}")
                }
            },
            other => panic!("{other:?}"),
        }));
    }
    lines
}

async fn recover_from(journal: &Journal, bytes: &[u8], held: Held) -> Vec<String> {
    fs::remove_file(&journal.path).unwrap();
    fs::write(&journal.path, bytes).unwrap();
    read(&Journal::recover(journal.path.parent().unwrap()).unwrap()[0], held).await
}

#[tokio::test]
async fn a_cursor_sends_what_comes_after_what_is_held() {
    let folder = tempfile::tempdir().unwrap();
    let journal = write(folder.path(), a_build("text")).await;

    assert_eq!(
        read(&journal, Held::default()).await.join(", "),
        "e0 begin, e1 start 1, c0 1 preamble, e2 start 2, c1 2 text, e3 passed 2, e4 passed 1, e5 passed Done"
    );
    assert_eq!(
        read(&journal, Held { events: 4, chunks: 1 }).await,
        ["c1 2 text", "e4 passed 1", "e5 passed Done"]
    );
    assert_eq!(read(&journal, Held { events: 6, chunks: 2 }).await, [""; 0]);
}

#[test]
fn only_steps_that_follow_closely_wait_and_never_output_or_the_end() {
    let now = tokio::time::Instant::now();
    let waits = |pace_ends_in| {
        let next_steps = now + std::time::Duration::from_millis(pace_ends_in);
        let wait = |progress| (writer::due(&progress, now, next_steps) - now).as_millis();
        Vec::from_iter(a_build("text").into_iter().map(wait))
    };

    assert_eq!(waits(0), [10, 0, 10, 10, 0, 10, 10, 10, 0]);
    assert_eq!(waits(40), [40, 40, 10, 10, 40, 10, 40, 40, 0]);
}

#[tokio::test]
async fn bulk_output_makes_chunks_of_the_largest_size() {
    let folder = tempfile::tempdir().unwrap();
    let journal = write(folder.path(), a_build(&"x".repeat(2 * limits::CHUNK + 5))).await;

    let lines = read(&journal, Held { events: 6, chunks: 1 }).await;

    let sizes: Vec<_> = lines.iter().map(|line| line.matches('x').count()).collect();
    assert_eq!(sizes, [limits::CHUNK, limits::CHUNK, 5]);
}

#[tokio::test]
async fn a_journal_that_is_cut_or_damaged_anywhere_is_read_up_to_there_and_closed() {
    let folder = tempfile::tempdir().unwrap();
    let journal = write(folder.path(), a_build("text")).await;
    let (bytes, whole) = (fs::read(&journal.path).unwrap(), read(&journal, Held::default()).await);

    let mut longest = 0;
    for at in 0..bytes.len() {
        let cut = recover_from(&journal, &bytes[..at], Held::default()).await;
        let mut flipped = bytes.clone();
        flipped[at] ^= 0x10;
        assert_eq!(recover_from(&journal, &flipped, Held::default()).await, cut, "at {at}");

        let (kept, closing): (Vec<_>, Vec<_>) =
            cut.iter().partition(|line| !line.contains("error"));
        assert!(kept.iter().copied().eq(&whole[..kept.len()]) && kept.len() >= longest);
        longest = kept.len();
        let count = |word| kept.iter().filter(|line| line.contains(word)).count();
        assert_eq!(closing.len(), count("start") - count("passed") + 1, "{cut:?}");
        assert!(cut.last().unwrap().contains("Interrupted(\"the worker crashed"), "{cut:?}");
    }
    assert_eq!(longest, whole.len() - 1);
    assert_eq!(recover_from(&journal, &bytes, Held::default()).await, whole);
}

#[tokio::test]
async fn a_build_still_ends_when_the_coordinator_holds_more_than_survived() {
    let folder = tempfile::tempdir().unwrap();
    let journal = write(folder.path(), a_build("text")).await;

    let lines = recover_from(&journal, format::HEADER, Held { events: 3, chunks: 1 }).await;

    assert!(matches!(&lines[..], [last] if last.starts_with("e3 error Interrupted")), "{lines:?}");
}

#[tokio::test]
async fn a_journal_that_cannot_be_written_says_so_in_its_ending() {
    let folder = tempfile::tempdir().unwrap();
    let journal = write(&folder.path().join("missing"), a_build("text")).await;

    let lines = read(&journal, Held::default()).await;

    assert_eq!(lines[0], "e0 begin");
    assert!(lines[1].starts_with("e1 error Interrupted(\"the worker cannot write its journal"));
}
