use std::fs;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};

use protocol::Chunk;

use super::*;

const BUILD: BuildId = BuildId(1234);

fn chunk(step: u32, output: &[u8]) -> Chunk {
    Chunk { step: StepNumber(step), file: 0, zstd: zstd::bulk::compress(output, 1).unwrap().into() }
}

fn append(writer: &mut LogWriter, step: u32, output: &[u8]) {
    let chunk = chunk(step, output);
    writer.append(&chunk, &writer.unpack(&chunk).unwrap()).unwrap();
}

fn whole(logs: &Logs, step: u32) -> Vec<u8> {
    logs.part(BUILD, Part::output(StepNumber(step))).unwrap().flat_map(Result::unwrap).collect()
}

fn new_logs() -> (tempfile::TempDir, Logs) {
    let dir = tempfile::tempdir().unwrap();
    let logs = Logs::new(dir.path().to_owned());
    (dir, logs)
}

#[test]
fn each_byte_belongs_to_one_step_and_zstd_reads_the_file() {
    let (_dir, logs) = new_logs();
    assert_eq!(whole(&logs, 1), b"");

    let mut writer = logs.writer(BUILD).unwrap();
    for (step, output) in [(1, &b"a\xff\0"[..]), (1, b"\r\n"), (3, b"c")] {
        append(&mut writer, step, output);
    }

    assert_eq!([1, 2, 3, 4].map(|step| whole(&logs, step)), [&b"a\xff\0\r\n"[..], b"", b"c", b""]);
    assert_eq!(
        zstd::decode_all(fs::File::open(logs.paths(BUILD).frames).unwrap()).unwrap(),
        b"a\xff\0\r\nc"
    );
}

#[test]
fn any_range_of_lines_reads_the_same_however_the_output_was_cut() {
    let text = "one\n\nthree is longer\n4\n\n\nseven";
    for size in 1..=text.len() {
        let (_dir, logs) = new_logs();
        let mut writer = logs.writer(BUILD).unwrap();
        append(&mut writer, 1, b"another\nstep\n");
        text.as_bytes().chunks(size).for_each(|piece| append(&mut writer, 2, piece));

        for first in 1..10 {
            let log = logs.part(BUILD, Part::output(StepNumber(2))).unwrap();
            let (total, read) = (log.total_lines(), log.lines(first..first + 3).unwrap());
            let lines: Vec<_> =
                read.iter().map(|line| (line.number, line.bytes.as_slice())).collect();
            let expected =
                (1..).zip(text.split('\n').map(str::as_bytes)).skip(first as usize - 1).take(3);
            assert_eq!(
                (total, lines),
                (7, expected.collect()),
                "chunks of {size}, from line {first}"
            );
        }
    }
}

#[test]
fn an_endless_line_is_cut_and_the_next_is_found() {
    let (_dir, logs) = new_logs();
    let mut writer = logs.writer(BUILD).unwrap();
    (0..20).for_each(|_| append(&mut writer, 1, &[b'x'; 3_000]));
    append(&mut writer, 1, b"x\nnext\n");

    let read = logs.part(BUILD, Part::output(StepNumber(1))).unwrap().lines(1..100).unwrap();
    let expected = [
        Line { number: 1, bytes: vec![b'x'; 4_000], cut: true },
        Line { number: 2, bytes: b"next".into(), cut: false },
    ];
    assert_eq!(read, expected);
}

#[test]
fn a_torn_file_goes_on_after_its_last_whole_chunk() {
    for tear_index in [false, true] {
        let (_dir, logs) = new_logs();
        let mut writer = logs.writer(BUILD).unwrap();
        ["a\n", "b\n", "c\n"].iter().for_each(|line| append(&mut writer, 1, line.as_bytes()));
        let paths = logs.paths(BUILD);
        let file = fs::File::options()
            .write(true)
            .open(if tear_index { paths.index } else { paths.frames })
            .unwrap();
        file.set_len(file.metadata().unwrap().len() - 2).unwrap();

        let mut writer = logs.writer(BUILD).unwrap();
        assert_eq!(writer.chunks(), 2);
        append(&mut writer, 1, b"c\n");
        assert_eq!(whole(&logs, 1), b"a\nb\nc\n");
    }
}

#[test]
fn a_bomb_junk_and_output_out_of_order_are_refused() {
    let (_dir, logs) = new_logs();
    let mut writer = logs.writer(BUILD).unwrap();
    append(&mut writer, 2, b"b");

    assert!(writer.unpack(&chunk(2, &vec![0; protocol::limits::CHUNK + 1])).is_err());
    assert!(writer.unpack(&Chunk { step: StepNumber(2), file: 0, zstd: "junk".into() }).is_err());
    assert!(writer.unpack(&chunk(1, b"a")).is_err());
}

/// Counts its reads.
#[derive(Clone)]
struct Memory(Arc<Vec<u8>>, Arc<AtomicU32>);

impl Source for Memory {
    fn size(&self) -> u64 {
        self.0.len() as u64
    }

    fn read(&mut self, range: Range<u64>) -> io::Result<Vec<u8>> {
        self.1.fetch_add(1, Ordering::Relaxed);
        let bytes = self.0.get(range.start as usize..range.end as usize);
        Ok(bytes.ok_or(io::ErrorKind::UnexpectedEof)?.to_vec())
    }
}

#[test]
fn a_packed_log_reads_the_same_in_a_few_reads_and_zstd_reads_it_too() {
    let (_dir, logs) = new_logs();
    let mut writer = logs.writer(BUILD).unwrap();
    // They end on, before and after the ends of the index's blocks.
    let steps = [(1, 1_024), (2, 1_023), (4, 2), (5, 5_119)];
    for (step, lines) in steps {
        (1..=lines).for_each(|line| append(&mut writer, step, format!("{line}\n").as_bytes()));
    }
    let (size, mut reader) = logs.pack(BUILD).unwrap().unwrap();
    let mut packed = Vec::new();
    assert_eq!(reader.read_to_end(&mut packed).unwrap() as u64, size);
    let all = Vec::from_iter((1..=5).flat_map(|step| whole(&logs, step)));
    assert_eq!(zstd::decode_all(packed.as_slice()).unwrap(), all);

    let source = Memory(Arc::new(packed), Arc::default());
    for part in (0..=6).map(|step| Part::output(StepNumber(step))) {
        for line in [1, 2, 1_023, 1_024, 1_025, 1_026, 3_000, 5_119, 5_120] {
            source.1.store(0, Ordering::Relaxed);
            let remote = StepLog::packed(source.clone(), part).unwrap();
            let local = logs.part(BUILD, part).unwrap();
            assert_eq!(remote.bytes(), local.bytes());
            assert_eq!(remote.lines(line..line + 1).unwrap(), local.lines(line..line + 1).unwrap());
            assert!(source.1.load(Ordering::Relaxed) <= 9, "{part:?}, line {line}");
        }
    }

    let end = |count: u64| [&count.to_be_bytes()[..], b"BWLOG001"].concat();
    for foreign in [vec![], b"some other program's file".into(), end(1), end(u64::MAX)] {
        let source = Memory(Arc::new(foreign), Arc::default());
        assert!(StepLog::packed(source, Part::output(StepNumber(1))).is_err());
    }
}
